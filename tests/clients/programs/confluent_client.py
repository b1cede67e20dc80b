"""confluent-kafka behind the interface that clients.py describes."""

from contextlib import closing

from calls import print_event, print_record, records_to_send, serve
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

transactional = None


def answer(request):
    global transactional
    match request.call:
        case "produce":
            write(request, Producer(request.settings))
        case "read":
            read(request)
        case "join":
            join(request)
        case "init":
            transactional = Producer(request.settings)
            transactional.init_transactions()
        case "send":
            transactional.begin_transaction()
            write(request, transactional)
        case "end":
            end(request)
        case "relay":
            relay(request)
        case _:
            return administer(request)


def write(request, producer):
    def check(error, _):
        if error:
            raise KafkaException(error)

    producer.list_topics(request.topic)  # or it may wait a second before it asks
    for record in records_to_send(request):
        producer.produce(timestamp=record.pop("timestamp_ms"), on_delivery=check, **record)
    producer.flush()


def end(request):
    transactional.commit_transaction() if request.commit else transactional.abort_transaction()


def read(request):
    # The library wants a group id even when it joins no group.
    alone = {"group.id": "unused", "enable.auto.commit": False, "check.crcs": True}
    with closing(Consumer({**request.settings, **alone})) as consumer:
        consumer.assign([TopicPartition(request.topic, 0, 0)])
        while show(poll(consumer)) < request.offset:
            pass


def join(request):
    with closing(Consumer(request.settings)) as consumer:
        consumer.subscribe(
            [request.topic],
            on_assign=lambda _, partitions: print_event("assigned", partitions),
            on_revoke=lambda _, partitions: print_event("revoked", partitions),
        )
        while True:
            show(poll(consumer))


def relay(request):
    with closing(Consumer(request.settings)) as consumer:
        consumer.subscribe([request.topic])
        message = poll(consumer)
        transactional.begin_transaction()
        transactional.produce(request.target, message.value())
        transactional.flush()
        offsets = consumer.position(consumer.assignment())
        transactional.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        end(request)


def poll(consumer):
    while (message := consumer.poll(0.1)) is None:  # Python handles signals between polls.
        pass
    if message.error():
        raise KafkaException(message.error())
    return message


def show(message):
    place = message.partition(), message.offset(), message.timestamp()[1]
    print_record(*place, message.key(), message.value(), message.headers())
    return message.offset()


def administer(request):
    admin = AdminClient(request.settings)
    topic = group = request.topic
    first = TopicPartition(topic, 0, getattr(request, "offset", -1))
    offsets = [ConsumerGroupTopicPartitions(group, [first])]
    match request.call:
        case "create_topic":
            only(admin.create_topics([NewTopic(topic, request.count, config=request.configs)]))
        case "partitions":
            return len(admin.list_topics().topics[topic].partitions)
        case "add_partitions":
            only(admin.create_partitions([NewPartitions(topic, request.count)]))
        case "delete_topic":
            only(admin.delete_topics([topic]))
        case "configs":
            entries = only(admin.describe_configs([ConfigResource("topic", topic)]))
            return {name: entry.value for name, entry in entries.items()}
        case "set_configs":
            resource = ConfigResource("topic", topic)
            for name, value in request.configs.items():
                entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
                resource.add_incremental_config(entry)
            only(admin.incremental_alter_configs([resource]))
        case "offset_at":
            return only(admin.list_offsets({first: OffsetSpec.for_timestamp(request.ts)})).offset
        case "delete_records":
            only(admin.delete_records([first]))
        case "groups":
            return [each.group_id for each in admin.list_consumer_groups().result().valid]
        case "assignment":
            [member] = only(admin.describe_consumer_groups([group])).members
            return [each.partition for each in member.assignment.topic_partitions]
        case "delete_group":
            only(admin.delete_consumer_groups([group]))
        case "committed":
            everything = [ConsumerGroupTopicPartitions(group)]
            return only(admin.list_consumer_group_offsets(everything)).topic_partitions[0].offset
        case "set_offset":
            only(admin.alter_consumer_group_offsets(offsets))
        case _:
            raise NotImplementedError(request.call)


def only(futures):
    [future] = futures.values()
    return future.result()


serve(answer)
