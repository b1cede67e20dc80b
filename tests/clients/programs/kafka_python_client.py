"""kafka-python, current or 2.0.2, behind the interface that clients.py describes."""

from contextlib import closing, suppress

import kafka
from calls import announcer, keywords, records_to_send, serve, show
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, NewPartitions, NewTopic
from kafka.errors import KafkaConnectionError
from kafka.structs import OffsetAndMetadata

OLD = kafka.__version__ == "2.0.2"
transactional = None


def answer(request):
    global transactional
    settings = keywords(request.settings)
    match request.call:
        case "produce":
            with closing(KafkaProducer(**settings)) as producer:
                write(request, producer)
        case "init":
            if transactional:
                transactional.close()
            transactional = KafkaProducer(**settings)
            transactional.init_transactions()
        case "send":
            transactional.begin_transaction()
            write(request, transactional)
        case "end":
            end(request)
        case "read" | "join" | "relay" | "offset_at" | "set_offset":
            if request.call == "set_offset":
                settings["group_id"] = request.topic
            with closing(KafkaConsumer(**settings)) as consumer:
                return consume(request, consumer)
        case _:
            with closing(KafkaAdminClient(**settings)) as admin:
                return administer(request, admin)


def write(request, producer):
    for reply in [producer.send(**record) for record in records_to_send(request)]:
        reply.get()


def end(request):
    transactional.commit_transaction() if request.commit else transactional.abort_transaction()


def consume(request, consumer):
    first = TopicPartition(request.topic, 0)
    match request.call:
        case "read":
            consumer.assign([first])
            for record in poll(consumer):
                if show(record) >= request.offset:
                    break
        case "join":
            consumer.subscribe([request.topic], listener=announcer(kafka.ConsumerRebalanceListener))
            consumer.partitions_for_topic(request.topic)  # or a leader may assign before it knows
            for record in poll(consumer):
                show(record)
        case "relay":
            consumer.subscribe([request.topic])
            record = next(poll(consumer))
            transactional.begin_transaction()
            transactional.send(request.target, record.value).get()
            offsets = {first: OffsetAndMetadata(record.offset + 1)}
            transactional.send_offsets_to_transaction(offsets, consumer.group_metadata())
            end(request)
        case "offset_at":
            return consumer.offsets_for_times({first: request.ts})[first].offset
        case "set_offset":
            consumer.commit({first: OffsetAndMetadata(request.offset, "")})


def poll(consumer):
    # Release 3.0 loses an assignment that arrives between two polls, so no poll may time out.
    while True:
        # It also lets a refused connection through to the application, which is to poll again.
        with suppress(KafkaConnectionError):
            for batch in consumer.poll(120_000).values():
                yield from batch


def administer(request, admin):
    topic = group = request.topic
    first = TopicPartition(topic, 0)
    match request.call:
        case "create_topic":
            admin.create_topics([NewTopic(topic, request.count, 1, topic_configs=request.configs)])
        case "partitions":
            return len(admin.describe_topics([topic])[0]["partitions"])
        case "add_partitions":
            admin.create_partitions({topic: NewPartitions(request.count)})
        case "delete_topic":
            admin.delete_topics([topic])
        case "configs" if OLD:
            [reply] = admin.describe_configs([ConfigResource("topic", topic)])
            return {name: value for name, value, *_ in reply.resources[0][-1]}
        case "configs":
            reply = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
            return {name: entry["value"] for name, entry in reply["topic"][topic].items()}
        case "set_configs":
            admin.alter_configs([ConfigResource("topic", topic, request.configs)])
        case "delete_records":
            admin.delete_records({first: request.offset})
        case "groups" if OLD:
            return [name for name, _ in admin.list_consumer_groups()]
        case "groups":
            return [each["group_id"] for each in admin.list_groups()]
        case "assignment" if OLD:
            [member] = admin.describe_consumer_groups([group])[0].members
            return dict(member.member_assignment.assignment)[topic]
        case "assignment":
            [member] = admin.describe_groups([group])[group]["members"]
            return member["member_assignment"]["assigned_partitions"][0]["partitions"]
        case "delete_group":
            admin.delete_consumer_groups([group]) if OLD else admin.delete_groups([group])
        case "committed" if OLD:
            return admin.list_consumer_group_offsets(group)[first].offset
        case "committed":
            return admin.list_group_offsets(group)[group][first].offset
        case "delete_offset":
            admin.delete_group_offsets(group, [first])
        case _:
            raise NotImplementedError(request.call)


serve(answer)
