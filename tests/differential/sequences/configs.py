"""The configs of topics and of the broker are set, edited and described. No topic has records."""

from differential.brokers import NEVER_MS
from differential.sequences.base import Sequence, step

TOPIC, BROKER, CLIENT_METRICS = 2, 4, 16
SET, DELETE, APPEND, SUBTRACT = range(4)

NUMBERS = (
    "-3",
    "-2",
    "-1",
    "0",
    "1",
    "3",
    "4",
    "9",
    "17",
    "23",
    "1048575",
    "1048576",
    " 70000000 ",
)
NUMBERS += ("2147483647", "2147483648", "9223372036854775807", "9223372036854775808", "+5", "05")
BOOLEAN, STRING, INT, LONG, DOUBLE, LIST = 1, 2, 3, 5, 6, 7
VALUES = {
    BOOLEAN: ("true", "false", "TRUE", " false", "1"),
    STRING: ("producer", "uncompressed", "none", "gzip", "CreateTime", "LogAppendTime"),
    INT: NUMBERS,
    LONG: NUMBERS,
    DOUBLE: ("0", "0.25", "1", "1.5", "-0.1", "1e-2", ".5"),
    LIST: (
        "delete",
        "compact",
        "compact,delete",
        "delete, compact",
        "delete,delete",
        "",
        "*",
        "0:1,1:1",
    ),
}
# Kafka takes other values for these than for their topic configs; see `departures.py`.
BROKER_VALUES = {
    "log.retention.ms": ("-1", "1", "+5"),
    "log.cleanup.policy": ("delete", "compact", "delete, compact", "*"),
}
# Kafka would need a plug-in for this one, and Ottla has a tier without being given one.
NOT_COMPARABLE = {"remote.storage.enable"}
# Which of them may change while the broker runs is part of the comparison.
BROKER_KEYS = (
    *("log.retention.ms", "log.retention.bytes", "log.cleanup.policy", "log.segment.bytes"),
    *("log.roll.ms", "message.max.bytes", "compression.type", "min.insync.replicas"),
    *("log.message.timestamp.type", "log.cleaner.min.cleanable.ratio", "log.preallocate"),
    *("log.cleaner.delete.retention.ms", "compression.zstd.level", "log.index.interval.bytes"),
    *("auto.create.topics.enable", "offset.metadata.max.bytes", "log.retention.hours"),
)


class Configs(Sequence):
    STEPS = 120

    def set_up(self):
        super().set_up()
        # Neither broker has an authorizer. tests/clients/test_acl_walk.py is for when they do.
        terms = {"operation": 3, "permission_type": 3}
        wanted = {"resource_type_filter": TOPIC, **terms}
        self.ask("DescribeAcls", **wanted)
        self.ask("DeleteAcls", filters=[wanted])
        self.ask("CreateAcls", creations=[{"resource_type": TOPIC, **terms}])
        topic = self.describe(TOPIC, self.names[0], None, version=4)
        broker = self.describe(BROKER, "1", list(BROKER_KEYS), version=4)
        self.types = {it["name"]: it["config_type"] for it in topic + broker}
        topic_keys = sorted({it["name"] for it in topic} - NOT_COMPARABLE)
        # Few enough that they meet: some limits are checked against each other.
        self.keys = {
            TOPIC: ["cleanup.policy", *self.some(topic_keys, 12, 12)],
            BROKER: self.some(BROKER_KEYS, 6, 6),
        }

    def clean_up(self):
        self.brokers.reset_configs()
        super().clean_up()

    def describe(self, kind, name, keys, version=None):
        resource = {"resource_type": kind, "resource_name": name, "configuration_keys": keys}
        reply = self.ask(
            "DescribeConfigs",
            version,
            resources=[resource],
            include_synonyms=self.chance(0.7),
            include_documentation=self.chance(0.1),
        )
        return reply["results"][0]["configs"]

    def resource(self):
        if self.chance(0.7):
            return TOPIC, self.mostly(self.pick(*self.names), self.prefix + "missing", "a b", "")
        return self.mostly((BROKER, self.pick("", "1")), (BROKER, "2"), (BROKER, "x"), (0, "x"))

    def entries(self, kind):
        keys = self.some(sorted(set(self.keys.get(kind, ["x"]))), 0, 2)
        entries = [{"name": it, "value": self.value(it)} for it in keys]
        unknown = [{"name": "no.such.config", "value": "1"}] if kind == TOPIC else []
        return entries + self.mostly([], entries[:1], unknown)

    def value(self, key):
        values = BROKER_VALUES.get(key) or VALUES[self.types.get(key, INT)]
        return self.mostly(self.pick(*values), None, "", "words", "1.0")

    def alter(self, api, kind, name, configs):
        configs = configs if name in (*self.names, "", "1") else []
        resources = [{"resource_type": kind, "resource_name": name, "configs": configs}]
        # Kafka never answers an AlterConfigs that names a resource twice.
        if api == "IncrementalAlterConfigs":
            resources *= self.mostly(1, 2)
        reply = self.ask(api, resources=resources, validate_only=self.chance(0.1))
        if reply["responses"][0]["error_code"] == "NONE":
            self.brokers.settle_metadata()
        self.describe(kind, name, [it["name"] for it in configs] + self.keys.get(kind, []))

    @step(2)
    def look(self):
        kind, name = self.resource()
        some = self.some(self.keys.get(kind, ["x"])) + self.mostly([], ["no.such.config"])
        self.describe(kind, name, self.pick(some, [], None) if kind == TOPIC or not name else some)

    @step(1)
    def list_resources(self):
        types = self.some((TOPIC, BROKER, CLIENT_METRICS)) + self.mostly([], [0])
        self.ask("ListConfigResources", resource_types=types)

    @step(2)
    def replace(self):
        kind, name = self.resource()
        self.alter("AlterConfigs", kind, name, self.entries(kind))

    @step(8)
    def edit(self):
        kind, name = self.resource()
        configs = self.entries(kind)
        for config in configs:
            operations, wrong = (SET, SET, DELETE), (4,)
            if self.types.get(config["name"]) != LIST:
                wrong += (APPEND, SUBTRACT)
            # Kafka would not start from a list that the broker sets; see `departures.py`.
            elif config["value"] != "" and "log.cleanup.policy" not in self.keys[BROKER]:
                operations += (APPEND, SUBTRACT)
            config["config_operation"] = self.mostly(self.pick(*operations), *wrong)
        self.alter("IncrementalAlterConfigs", kind, name, configs)

    @step(2)
    def create_anew(self):
        if (name := self.pick(*self.names)) in self.topics:
            self.delete_topic(name)
        topic = {"name": name, "num_partitions": 1, "replication_factor": 1}
        self.ask(
            "CreateTopics", topics=[topic | {"configs": self.entries(TOPIC)}], timeout_ms=NEVER_MS
        )
        self.follow_topics()
        if name not in self.topics:
            self.create_topic(name)
