"""Stages each difference that would leave the brokers in different states.

The other sequences keep clear of these. Each scene has a topic and a group of its own, both called
`self.name`, and its entry in `known.py` counts only while it plays.
"""

from differential.batches import TRANSACTIONAL, Batch, Record
from differential.brokers import NEVER_MS, until
from differential.codec import embedded
from differential.known import STAGED
from differential.sequences.base import Sequence
from differential.sequences.configs import APPEND, BROKER, TOPIC
from differential.sequences.records import PLENTY, YESTERDAY
from differential.sequences.transactions import TIMEOUT_MS, in_old_layout


class Departures(Sequence):
    def play(self):
        for scene, difference in STAGED.items():
            self.name = self.dialogue.prefix = self.prefix + scene.replace("_", "-")
            self.create_topic(self.name)
            self.dialogue.staged = difference
            getattr(self, scene)()
            self.dialogue.staged = None
        self.name = self.prefix + "rare"
        self.rarities()

    def rarities(self):
        """What the other sequences draw too seldom for a few seeds to be sure of."""
        epoch = self.beat()["member_epoch"]
        self.beat(epoch, subscribed_topic_names=[])
        self.beat(epoch, subscribed_topic_names=None)
        stranger = {"group_id": self.name, "member_id": "stranger", "member_epoch": epoch}
        self.ask("OffsetFetch", 9, groups=[stranger])
        self.ask("LeaveGroup", 0, group_id="")
        self.ask("InitProducerId", transactional_id=self.name, transaction_timeout_ms=0)

    def produce(self, timestamp=YESTERDAY, offset_delta=0, transactional_id=None, **fields):
        batch = Batch([Record(timestamp, b"key", b"value", [], offset_delta)], **fields)
        topic = {"name": self.name, "partition_data": [{"index": 0, "records": batch}]}
        fields = {"transactional_id": transactional_id, "acks": -1, "timeout_ms": NEVER_MS}
        self.ask("Produce", 4, topic_data=[topic], **fields)

    def fetch(self, version, **fields):
        partition = {"partition": 0, "partition_max_bytes": PLENTY, **fields}
        self.ask("Fetch", version, topics=[{"topic": self.name, "partitions": [partition]}])

    def join(self, version, protocol_type="connect", metadata=b"", **fields):
        fields |= {
            "rebalance_timeout_ms": NEVER_MS,
            "session_timeout_ms": NEVER_MS,
            "protocols": [{"name": "only", "metadata": metadata}],
        }
        return self.ask(
            "JoinGroup",
            version,
            client_id="member",
            group_id=self.name,
            protocol_type=protocol_type,
            **fields,
        )

    def alter(self, kind, name, key, value, validate_only=False):
        configs = [{"name": key, "value": value}]
        resource = {"resource_type": kind, "resource_name": name, "configs": configs}
        self.ask("AlterConfigs", resources=[resource], validate_only=validate_only)
        self.brokers.settle_metadata()

    def list_offset(self, timestamp):
        topics = [{"name": self.name, "partitions": [{"timestamp": timestamp}]}]
        self.ask("ListOffsets", 7, replica_id=-1, isolation_level=1, topics=topics)

    def new_producer(self):
        name = {"transactional_id": self.name}
        reply = self.ask("InitProducerId", transaction_timeout_ms=TIMEOUT_MS, **name)
        return name | {it: reply[it] for it in ("producer_id", "producer_epoch")}

    def begin_and_write(self, producer):
        wish = producer | {"topics": [{"name": self.name, "partitions": [0]}]}
        self.ask("AddPartitionsToTxn", 3, **in_old_layout(wish))
        self.produce(flags=TRANSACTIONAL, base_sequence=0, **producer)

    def end(self, producer, committed):
        self.ask("EndTxn", 4, committed=committed, **producer)
        self.brokers.settle_transactions()

    def first_sequence(self):
        self.produce(producer_id=1_000_000_000, producer_epoch=0, base_sequence=5)

    def stray_offset(self):
        self.produce(offset_delta=7)

    def retry_after_abort(self):
        producer = self.new_producer()
        for _ in range(2):
            self.begin_and_write(producer)
            self.end(producer, committed=False)

    def retry_after_commit(self):
        self.begin_and_write(producer := self.new_producer())
        self.end(producer, committed=True)
        self.begin_and_write(producer)
        self.produce(flags=TRANSACTIONAL, base_sequence=1, **producer)
        self.end(producer, committed=False)

    def bump_of_a_wrong_epoch(self):
        self.begin_and_write(producer := self.new_producer())
        wrong = producer | {"producer_epoch": 7}
        self.ask("InitProducerId", 4, transaction_timeout_ms=TIMEOUT_MS, **wrong)
        self.end(producer, committed=True)

    def commit_for_another_group(self):
        producer = self.new_producer()
        self.ask("AddOffsetsToTxn", group_id=self.name, **producer)
        topics = [{"name": self.name, "partitions": [{"partition_index": 0}]}]
        self.ask("TxnOffsetCommit", 2, group_id=self.prefix + "other", topics=topics, **producer)
        self.end(producer, committed=False)

    def abort_by_force(self):
        self.begin_and_write(producer := self.new_producer())
        marker = {it: producer[it] for it in ("producer_id", "producer_epoch")}
        topics = [{"name": self.name, "partition_indexes": [0]}]
        self.ask("WriteTxnMarkers", markers=[marker | {"topics": topics}])
        self.list_offset(-1)
        self.end(producer, committed=True)

    def topic_deleted_in_transaction(self):
        self.begin_and_write(producer := self.new_producer())
        self.delete_topic(self.name)
        self.ask("DescribeTransactions", transactional_ids=[self.name])
        self.end(producer, committed=True)

    def old_fetch_of_zstd(self):
        self.alter(TOPIC, self.name, "compression.type", "zstd")
        self.fetch(4)

    def last_fetched_epoch(self):
        self.fetch(12, last_fetched_epoch=1)

    def session_on_a_new_connection(self):
        topics = [{"topic": self.name, "partitions": [{"partition": 0}]}]
        session_id = self.ask("Fetch", 12, session_epoch=0, topics=topics)["session_id"]
        self.dialogue.close()
        self.ask("Fetch", 12, session_id=session_id, session_epoch=1)

    def mixed_metadata(self):
        by_id = {"name": None, "topic_id": self.topic_id(self.name)}
        self.ask("Metadata", 11, topics=[by_id | {"name": self.name}])
        self.ask("Metadata", 12, topics=[by_id, {"name": "a b"}])

    def colliding_names(self):
        names = [self.name + ".", self.name + "_"]
        topics = [{"name": it, "num_partitions": 1, "replication_factor": 1} for it in names]
        self.ask("CreateTopics", 2, topics=topics, timeout_ms=NEVER_MS)
        for broker in self.brokers.both:
            broker.call("DeleteTopics", 1, topic_names=names, timeout_ms=NEVER_MS)

    def repeated_partition(self):
        wish = {"partition_index": 0, "replicas": [1]}
        topics = [{"name": self.name, "partitions": [wish, wish]}]
        self.ask("AlterPartitionReassignments", topics=topics, timeout_ms=NEVER_MS)

    def value_in_capitals(self):
        self.alter(TOPIC, self.name, "compression.type", "ZSTD")

    def unknown_broker_config(self):
        self.alter(BROKER, "", "no.such.config", "1", validate_only=True)

    def no_retention_at_all(self):
        self.alter(BROKER, "", "log.retention.ms", "0", validate_only=True)

    def append_to_the_brokers_list(self):
        self.alter(BROKER, "", "log.cleanup.policy", "compact")
        topic = {"resource_type": TOPIC, "resource_name": self.name}
        edit = {"name": "cleanup.policy", "config_operation": APPEND, "value": "compact"}
        self.ask("IncrementalAlterConfigs", resources=[topic | {"configs": [edit]}])
        self.alter(BROKER, "", "log.cleanup.policy", "delete")
        self.ask("DescribeConfigs", resources=[topic | {"configuration_keys": ["cleanup.policy"]}])
        self.brokers.reset_configs()

    def stored_record_too_large(self):
        self.produce(codec="gzip")
        self.alter(TOPIC, self.name, "max.decompressed.message.bytes", "1")
        self.list_offset(0)

    def newest_record_deleted(self):
        self.produce(timestamp=YESTERDAY + 1)
        self.produce()
        topics = [{"name": self.name, "partitions": [{"offset": 1}]}]
        self.ask("DeleteRecords", topics=topics, timeout_ms=NEVER_MS)
        self.list_offset(-3)

    def refused_join(self):
        self.join(0, protocol_type="")
        self.ask("DescribeGroups", 0, groups=[self.name])

    def early_leave(self):
        member = {"group_id": self.name, "member_id": self.join(0)["member_id"], "generation_id": 1}
        self.ask("SyncGroup", 0, **member)
        self.ask("LeaveGroup", 0, group_id=self.name, member_id=self.join(4)["member_id"])
        self.ask("Heartbeat", 0, **member)

    def subscription_of_a_newcomer(self):
        def subscription(topic):
            return embedded("ConsumerProtocolSubscription", 0, topics=[topic])

        def join(topic):
            return self.join(5, "consumer", subscription(topic), group_instance_id="instance")

        self.ask(
            "SyncGroup",
            0,
            group_id=self.name,
            member_id=join("other")["member_id"],
            generation_id=1,
        )
        join(self.name)
        topics = [{"name": self.name, "partitions": [{"partition_index": 0}]}]
        self.ask("OffsetDelete", group_id=self.name, topics=topics)

    def beat(self, epoch=0, **fields):
        usual = {"rebalance_timeout_ms": NEVER_MS, "subscribed_topic_names": [self.name]}
        usual |= {"group_id": self.name, "member_id": "ann", "topic_partitions": []}
        return self.ask("ConsumerGroupHeartbeat", 1, member_epoch=epoch, **usual | fields)

    def mixed_group(self):
        """Returns the classic member, which is in step."""
        self.beat(subscribed_topic_names=[self.prefix + "missing"])
        subscription = embedded("ConsumerProtocolSubscription", 0, topics=[self.name])
        reply = self.join(0, "consumer", subscription)
        member = {"group_id": self.name} | {it: reply[it] for it in ("member_id", "generation_id")}
        self.ask("SyncGroup", 0, **member)
        return member

    def pattern(self):
        def epoch():
            reply = self.brokers.kafka.call("ConsumerGroupDescribe", 0, group_ids=[self.name])
            return reply["groups"][0]["group_epoch"]

        wish = {"subscribed_topic_names": [], "subscribed_topic_regex": f"{self.prefix}pat+er."}
        first = self.beat(**wish)["member_epoch"]
        until("Kafka to match the pattern", lambda: epoch() > first)
        assert self.beat(**wish)["assignment"]["topic_partitions"]

    def classic_heartbeat_after_growth(self):
        member = self.mixed_group()
        topics = [{"name": self.name, "count": 9, "assignments": None}]
        self.ask("CreatePartitions", topics=topics, timeout_ms=NEVER_MS)
        self.follow_topics()
        self.ask("Heartbeat", **member)

    def repeated_static_join(self):
        for _ in range(2):
            self.beat(instance_id="instance")

    def join_without_assignor(self):
        for assignor in ("range", None):
            self.beat(server_assignor=assignor)

    def last_consumer_leaves(self):
        self.mixed_group()
        # This leaves the classic member an epoch behind.
        self.beat()
        self.beat(epoch=-1)
        self.ask("ListGroups", 5)
