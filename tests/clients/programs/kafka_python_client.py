"""kafka-python, current or 2.0.2, behind the command line that clients.py describes."""

import pkgutil
from contextlib import closing

from command_line import main, print_event, print_record, records_to_send
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition


def keywords(settings):
    def convert(key, value):
        if key == "partition.assignment.strategy":
            return [pkgutil.resolve_name(value)]
        return int(value) if value.isdigit() else None if value == "none" else value

    return {key.replace(".", "_"): convert(key, value) for key, value in settings.items()}


def produce(topic, settings):
    producer = KafkaProducer(**keywords(settings))
    replies = [
        producer.send(topic, value, key, headers, partition, timestamp)
        for partition, timestamp, key, value, headers in records_to_send()
    ]
    producer.flush()
    for reply in replies:
        reply.get()
    producer.close()


def read(topic, settings):
    consumer = KafkaConsumer(**keywords(settings))
    partition = TopicPartition(topic, 0)
    consumer.assign([partition])
    end = consumer.end_offsets([partition])[partition]
    offset = 0
    while offset < end:
        for record in poll(consumer):
            offset = record.offset + 1
    consumer.close()


class Announcer(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        print_event("assigned", assigned)

    def on_partitions_revoked(self, revoked):
        print_event("revoked", revoked)


def join(topic, settings):
    consumer = KafkaConsumer(**keywords(settings))
    consumer.subscribe([topic], listener=Announcer())
    consumer.partitions_for_topic(topic)  # or a leader may assign before it knows the topic
    with closing(consumer):
        while True:
            poll(consumer)


def poll(consumer):
    # Release 3.0 loses an assignment that arrives between two polls, so no poll may time out.
    records = [record for batch in consumer.poll(120_000).values() for record in batch]
    for each in records:
        print_record(
            each.partition, each.offset, each.timestamp, each.key, each.value, each.headers
        )
    return records


main(produce=produce, read=read, join=join)
