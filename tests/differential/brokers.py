"""The two brokers, set up alike, and the conditions under which they have come to rest."""

from contextlib import contextmanager
from itertools import count

from differential.codec import api_names, schemas, versions
from differential.compare import error_codes
from differential.connection import Connection
from harness import Kafka, Ottla, wait_for

# Longer than any run, so that nothing happens because time has passed.
NEVER_MS = 1_800_000

SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.session.timeout.ms": NEVER_MS,
    "group.consumer.max.session.timeout.ms": NEVER_MS,
    "log.retention.check.interval.ms": NEVER_MS,
}
KAFKA_SETTINGS = {
    "broker.rack": "volume-1",
    "broker.session.timeout.ms": NEVER_MS,
    "log.initial.task.delay.ms": NEVER_MS,
    "offsets.commit.timeout.ms": NEVER_MS,
    # An assignment is made by the heartbeat that calls for it, and not some time later.
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
}
# With eligible leader replicas, Kafka gives itself a `min.insync.replicas` that cannot be removed.
KAFKA_FEATURES = ["eligible.leader.replicas.version=0"]


def until(what, probe):
    return wait_for(what, probe, interval=0.002)


class BriefKafka(Kafka):
    """The run is over before the optimising compiler would have paid for itself."""

    def _environment(self):
        return {**super()._environment(), "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}


@contextmanager
def start_brokers(directory):
    with (
        BriefKafka(directory / "kafka", SETTINGS | KAFKA_SETTINGS, KAFKA_FEATURES) as kafka,
        Ottla(directory / "ottla", SETTINGS) as ottla,
    ):
        yield Brokers(kafka.address, ottla.address)


class Brokers:
    """What goes over these connections is not compared."""

    def __init__(self, kafka_address, ottla_address):
        self.addresses = (kafka_address, ottla_address)
        self.kafka, self.ottla = self.both = tuple(map(Connection, self.addresses))
        kafka, ottla = map(served, self.both)
        self.versions = {api: sorted(kafka[api] & ottla[api]) for api in kafka.keys() & ottla}
        self._marks = count(1)
        self._load_coordinators()

    def _load_coordinators(self):
        def succeeds(api, version, **fields):
            return error_codes(self.kafka.call(api, version, **fields)) == {"NONE"}

        for key_type in (0, 1):
            until("a coordinator", lambda it=key_type: succeeds("FindCoordinator", 1, key_type=it))
        until("the group coordinator", lambda: succeeds("OffsetFetch", 2))
        until("the transaction coordinator", lambda: succeeds("ListTransactions", 0))
        # This also uses up producer id 0, which cannot be told from a field that is not set.
        until("producer ids", lambda: succeeds("InitProducerId", 0, transactional_id=None))
        self.ottla.call("InitProducerId", 0, transactional_id=None)

    def reset_configs(self):
        resources = [{"resource_type": 4, "resource_name": it} for it in ("", "1")]
        for broker in self.both:
            broker.call("AlterConfigs", 0, resources=resources)

    def settle_metadata(self):
        """Kafka's controller answers before its broker has acted on a change.

        The broker takes changes in order and in batches, and shows each batch before it acts on
        it. So once it shows a second later change, it has acted on the batch with the first.
        """
        group, key = {"resource_type": 32, "resource_name": "mark"}, "consumer.session.timeout.ms"

        def shown():
            resources = [group | {"configuration_keys": [key]}]
            reply = self.kafka.call("DescribeConfigs", 1, resources=resources)
            return reply["results"][0]["configs"][0]["value"]

        for _ in range(2):
            mark = str(NEVER_MS - next(self._marks))
            resources = [group | {"configs": [{"name": key, "value": mark}]}]
            self.kafka.call("IncrementalAlterConfigs", 0, resources=resources)
            until("Kafka's broker to follow its controller", lambda it=mark: shown() == it)
        # This queues behind whatever the change has given the group coordinator to write.
        self.kafka.call("OffsetFetch", 7, require_stable=True)

    def settle_transactions(self):
        """Markers may be written after the reply that decides the outcome."""
        ending = ["PrepareCommit", "PrepareAbort", "PrepareEpochFence"]

        def is_at_rest(broker):
            states = broker.call("ListTransactions", 0, state_filters=ending)["transaction_states"]
            return not states

        until("the markers", lambda: all(map(is_at_rest, self.both)))

    def settle_log(self, topic, partition):
        """Ottla shows records once they are synced, which only `acks=all` waits for."""

        def end(broker):
            wanted = {
                "name": topic,
                "partitions": [{"partition_index": partition, "timestamp": -1}],
            }
            reply = broker.call("ListOffsets", 1, replica_id=-1, topics=[wanted])
            return reply["topics"][0]["partitions"][0]["offset"]

        until(f"{topic}-{partition} to be level", lambda: end(self.ottla) == end(self.kafka))


def served(broker):
    """The versions that it advertises, less those for which Kafka no longer has a schema."""
    found = {}
    for it in broker.call("ApiVersions", 0)["api_keys"]:
        api = api_names()[it["api_key"]]
        described = versions(schemas()[f"{api}Request"]["validVersions"])
        found[api] = set(described) & set(range(it["min_version"], it["max_version"] + 1))
    return found
