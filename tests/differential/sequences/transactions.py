"""Two transactional producers, in the classic flow or in that of KIP-890, among plain writes."""

from differential.batches import TRANSACTIONAL
from differential.sequences.base import step
from differential.sequences.offsets import Offsets
from differential.sequences.records import Producer, Records

TIMEOUT_MS = 900_000
STATES = ("Empty", "Ongoing", "CompleteCommit", "CompleteAbort")
# The first version of each API that belongs to the flow of KIP-890.
NEW_FLOW = {"Produce": 12, "TxnOffsetCommit": 5, "EndTxn": 5}


def in_old_layout(wish):
    return {f"v3_and_below_{name}": it for name, it in wish.items()}


class Transactions(Records, Offsets):
    STEPS = 450

    def set_up(self):
        self.producers = [Producer(transactional_id=self.prefix + it) for it in ("one", "two")]
        self.is_new_flow = {}
        super().set_up()
        for producer in self.producers:
            self.initialise(producer, {})

    def clean_up(self):
        """Open transactions would time out in the middle of a later sequence."""
        for producer in self.producers:
            fields = {"transactional_id": producer.transactional_id}
            for broker in self.brokers.both:
                broker.call("InitProducerId", 0, transaction_timeout_ms=TIMEOUT_MS, **fields)
        self.brokers.settle_transactions()
        super().clean_up()

    @step(1)
    def create_anew(self):
        """Not in the middle of a transaction; see `departures.py`."""
        self.may_fault = False
        for producer in self.producers:
            self.initialise(producer, {})
        super().create_anew()

    def some_configs(self):
        """Without limits on sizes, which would add a second fault to some requests."""
        return {key: it for key, it in super().some_configs().items() if not key.startswith("max.")}

    def committer(self):
        return "", None, -1

    def flow_version(self, api, producer):
        if self.is_new_flow[producer.transactional_id]:
            return self.version(api, first=NEW_FLOW[api])
        return self.version(api, first=7 if api == "Produce" else 0, last=NEW_FLOW[api] - 1)

    def identity(self, producer):
        return {
            "transactional_id": self.mostly(producer.transactional_id, self.prefix + "unknown"),
            "producer_id": self.mostly(producer.id, Producer.id),
            "producer_epoch": self.mostly(
                producer.epoch, max(producer.epoch - 1, 0), producer.epoch + 1
            ),
        }

    def initialise(self, producer, fields):
        timeout_ms = self.mostly(TIMEOUT_MS, TIMEOUT_MS + 1, 0)
        name = self.mostly(producer.transactional_id, "")
        fields |= {"transactional_id": name, "transaction_timeout_ms": timeout_ms}
        reply = self.ask("InitProducerId", **fields)
        self.brokers.settle_transactions()
        if reply["error_code"] == "NONE":
            producer.become(reply["producer_id"], reply["producer_epoch"])
            self.is_new_flow[name] = self.chance(0.5)

    @step(4)
    def restart_or_bump(self):
        producer = self.pick(*self.producers)
        reply = self.ask("DescribeTransactions", transactional_ids=[producer.transactional_id])
        # Kafka would let even a wrong epoch abort it; see `departures.py`.
        self.may_fault &= reply["transaction_states"][0]["transaction_state"] != "Ongoing"
        self.initialise(producer, self.pick({}, self.identity(producer)))

    def add_partitions(self, producer, chosen):
        topics = [{"name": name, "partitions": indexes} for name, indexes in chosen.items()]
        wish = self.identity(producer) | {"topics": topics}
        wishes = [wish | {"verify_only": self.chance(0.2)}]
        self.ask("AddPartitionsToTxn", transactions=wishes, **in_old_layout(wish))

    @step(25)
    def write(self):
        producer, chosen = self.pick(*self.producers), self.some_partitions(1)
        if not self.is_new_flow[producer.transactional_id] and self.chance(0.9):
            self.add_partitions(producer, chosen)
        flags = self.mostly(TRANSACTIONAL, 0)
        batches = {
            name: {it: self.batch_from(producer, name, it, flags) for it in indexes}
            for name, indexes in chosen.items()
        }
        self.produce(batches, self.flow_version("Produce", producer), producer)

    @step(4)
    def write_plainly(self):
        chosen = self.some_partitions().items()
        batches = {name: {it: self.batch(name) for it in own} for name, own in chosen}
        self.produce(batches, self.version("Produce", 7))

    @step(8)
    def commit_within(self):
        # Each keeps to one group; see `departures.py`.
        producer, group = self.pick(
            *zip(self.producers, (self.group, self.simple_group), strict=True)
        )
        if not self.is_new_flow[producer.transactional_id] and self.mostly(True, False):
            self.ask("AddOffsetsToTxn", group_id=group, **self.identity(producer))
        # Once Kafka has taken offsets in a transaction, it no longer looks at the id.
        identity = self.identity(producer) | {"transactional_id": producer.transactional_id}
        fields = self.commit_fields(group) | identity
        self.ask("TxnOffsetCommit", self.flow_version("TxnOffsetCommit", producer), **fields)

    @step(12)
    def end(self):
        producer = self.pick(*self.producers)
        fields, version = self.identity(producer), self.flow_version("EndTxn", producer)
        committed = self.chance(0.5)
        # Now and then the reply is lost, and the producer asks again or changes its mind.
        for outcome in (committed, *self.pick((), (), (), (committed,), (not committed,))):
            reply = self.ask("EndTxn", version, committed=outcome, **fields)
            self.brokers.settle_transactions()
            producer.ended = [it for own in producer.sent.values() for it in own]
            if reply["error_code"] == "NONE" and "producer_epoch" in reply:
                producer.become(reply["producer_id"], reply["producer_epoch"])

    @step(1)
    def abort_by_force(self):
        """From too old an epoch, so that it is refused; `departures.py` has one that is not."""
        producer = self.pick(*self.producers)
        places = [place for place, sent in producer.sent.items() if sent and producer.epoch]
        name, index = self.pick((self.prefix + "missing", 0), *places)
        marker = {
            "producer_id": producer.id,
            "producer_epoch": producer.epoch - 1,
            "transaction_result": False,
            "topics": [{"name": name, "partition_indexes": [index]}],
            "coordinator_epoch": 0,
        }
        self.ask("WriteTxnMarkers", markers=[marker])

    @step(6)
    def describe(self):
        names = [it.transactional_id for it in self.some(self.producers)]
        names += self.mostly([], [""], [self.prefix + "unknown"])
        self.ask("DescribeTransactions", transactional_ids=names)

    @step(3)
    def list_transactions(self):
        self.ask(
            "ListTransactions",
            state_filters=self.pick([], self.some(STATES)) + self.mostly([], ["Unheard-of"]),
            producer_id_filters=[it.id for it in self.some(self.producers, 0)],
            duration_filter=self.pick(-1, -1, TIMEOUT_MS),
            transactional_id_pattern=self.mostly(self.pick(None, "", ".*one", "one"), "("),
        )
