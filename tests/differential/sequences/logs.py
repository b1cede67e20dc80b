"""Sound, strange and idempotent batches are written, and read with and without a fetch session."""

from differential.batches import CONTROL, DAMAGE, LOG_APPEND_TIME
from differential.connection import CLOSED
from differential.sequences.base import step
from differential.sequences.records import HOUR_MS, YESTERDAY, Producer, Records

HEADER_FAULTS = (
    *({"crc": 1}, {"base_offset": 5}, {"magic": 1}, {"magic": 3}, {"length": 5}, {"attributes": 7}),
    *({"count": 0}, {"count": 9}, {"last_offset_delta": 9}, {"count": 9, "last_offset_delta": 8}),
    *({"max_timestamp": -1}, {"max_timestamp": YESTERDAY + HOUR_MS}, {"leader_epoch": 7}),
)


class Logs(Records):
    STEPS = 500

    def set_up(self):
        super().set_up()
        self.producers = [Producer(), Producer()]
        self.session = (0, 0, 0)

    @step(25)
    def produce_plainly(self):
        chosen, version = self.some_partitions(), self.version("Produce")
        # Before version 7, zstd is a fault already.
        self.may_fault &= version >= 7
        acks = self.mostly(self.pick(-1, -1, -1, 1, 0), 2, -2)
        batches = {name: {it: self.batch(name) for it in own} for name, own in chosen.items()}
        if self.produce(batches, version, acks=acks) == CLOSED:
            # A session is not taken to a new connection; see `departures.py`.
            self.session = (self.session[0], 0, 0)

    @step(12)
    def produce_a_strange_batch(self):
        self.may_fault = False
        if not self.topics:
            return
        name = self.pick(*self.topics)
        batch = self.batch(name)
        record = self.pick(*batch.records)
        target, attribute, values = self.pick(
            *[(batch, "header", HEADER_FAULTS)] * 4,
            *[(batch, "damage", DAMAGE)] * 2,
            (batch, "flags", (CONTROL, LOG_APPEND_TIME)),
            (record, "timestamp", (-1, YESTERDAY - 12 * HOUR_MS, YESTERDAY + 72 * HOUR_MS)),
            (record, "key", (None,)),
            (record, "value", (self.random.randbytes(500),)),
        )
        setattr(target, attribute, self.pick(*values))
        if batch.flags & LOG_APPEND_TIME:
            del batch.records[1:]
        self.produce({name: {0: batch}}, self.version("Produce", 7))

    @step(20)
    def produce_idempotently(self):
        producer = self.pick(*self.producers)
        batches = {
            name: {it: self.batch_from(producer, name, it) for it in indexes}
            for name, indexes in self.some_partitions(1).items()
        }
        self.produce(batches, self.version("Produce", 7), producer)

    @step(2)
    def renew_producer(self):
        producer = self.pick(*self.producers)
        if self.chance(0.6):
            producer.become(producer.id, producer.epoch + 1)
            return
        known = {"producer_id": producer.id, "producer_epoch": producer.epoch}
        fields = self.mostly(
            self.pick({}, known), {"producer_id": producer.id}, {"producer_epoch": 0}
        )
        reply = self.ask("InitProducerId", transactional_id=None, **fields)
        if reply["error_code"] == "NONE":
            producer.become(reply["producer_id"], reply["producer_epoch"])

    @step(3)
    def end_of_epoch(self):
        def wanted(index):
            epochs = {
                "current_leader_epoch": self.leader_epoch(),
                "leader_epoch": self.pick(-1, 0, 1),
            }
            return {"partition": index} | epochs

        chosen = self.some_partitions().items()
        topics = [{"topic": name, "partitions": list(map(wanted, it))} for name, it in chosen]
        self.ask("OffsetForLeaderEpoch", replica_id=-1, topics=topics)

    @step(15)
    def fetch_in_a_session(self):
        session_id, epoch, version = self.session
        if not (session_id and epoch) or self.chance(0.08):
            epoch, version = self.pick(0, 0, 0, -1), self.fetch_version(7)
        chosen = self.some_partitions() if epoch <= 0 or self.chance(0.5) else {}
        forgotten = self.some_partitions(1) if epoch > 0 and self.chance(0.2) else {}
        sent_id, sent_epoch = session_id, epoch
        if epoch > 0:
            sent_id, sent_epoch = self.mostly((session_id, epoch), (session_id, epoch + 1), (-7, 1))
        reply = self.ask(
            "Fetch",
            version,
            session_id=sent_id,
            session_epoch=sent_epoch,
            topics=self.fetched_topics(chosen),
            forgotten_topics_data=[
                {"topic": name, "topic_id": self.topic_id(name), "partitions": indexes}
                for name, indexes in forgotten.items()
            ],
            isolation_level=self.pick(0, 1),
        )
        if reply["error_code"] == "NONE":
            self.session = (reply["session_id"], epoch + 1, version)
