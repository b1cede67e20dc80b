"""confluent-kafka behind the command line that clients.py describes."""

from contextlib import closing

from command_line import main, print_event, print_record, records_to_send
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition


def produce(topic, settings):
    def check(error, _):
        if error:
            raise KafkaException(error)

    producer = Producer(settings)
    for partition, timestamp, key, value, headers in records_to_send():
        producer.produce(topic, value, key, partition, check, timestamp=timestamp, headers=headers)
    producer.flush()


def read(topic, settings):
    # The library wants a group id even when it joins no group.
    alone = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer({**settings, **alone, "check.crcs": True})
    consumer.assign([TopicPartition(topic, 0, 0)])
    while not (error := (message := consumer.poll()).error()):
        show(message)
    if error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    consumer.close()


def join(topic, settings):
    consumer = Consumer(settings)
    consumer.subscribe(
        [topic],
        on_assign=lambda _, partitions: print_event("assigned", partitions),
        on_revoke=lambda _, partitions: print_event("revoked", partitions),
    )
    with closing(consumer):
        while True:
            if (message := consumer.poll(0.1)) is not None:
                show(message)


def show(message):
    if message.error():
        raise KafkaException(message.error())
    place = message.partition(), message.offset(), message.timestamp()[1]
    print_record(*place, message.key(), message.value(), message.headers())


main(produce=produce, read=read, join=join)
