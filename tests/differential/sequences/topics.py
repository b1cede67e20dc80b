"""Topics come, grow and go, and the cluster is described."""

from differential.brokers import NEVER_MS, until
from differential.sequences.base import UNKNOWN_ID, Sequence, step

BAD_NAMES = ("", ".", "..", "a b", "ü", "x" * 250)
BAD_REPLICAS = ([], [1, 1], [2], [1, 2], [-1])


class Topics(Sequence):
    def set_up(self):
        # These two collide, since Kafka's metrics spell them alike.
        self.names += [self.prefix + "d.e", self.prefix + "d_e"]
        self.ask("DescribeLogDirs", topics=[])

    def some_names(self):
        # Kafka does not see a collision within one request.
        names = self.some([*self.names[:3], self.pick(*self.names[3:])])
        return names + self.mostly([], [names[0]], [self.pick(*BAD_NAMES)])

    @step(12)
    def create(self):
        topics = [self.new_topic(name) for name in self.some_names()]
        self.ask("CreateTopics", topics=topics, validate_only=self.chance(0.2), timeout_ms=NEVER_MS)
        self.follow_topics()

    def new_topic(self, name):
        self.may_fault &= name in self.names[:3] and name not in self.topics
        if self.chance(0.6):
            count = self.mostly(self.pick(-1, 1, 2, 4), 0, -2, 10_001)
            factor = self.mostly(self.pick(-1, 1), 0, -2, 2)
            return {"name": name, "num_partitions": count, "replication_factor": factor}
        assignments = [
            {"partition_index": index, "broker_ids": self.mostly([1], *BAD_REPLICAS)}
            for index in self.mostly(self.pick([0], [1, 0]), [1], [0, 0], [0, 2], [-1])
        ]
        count, factor = self.mostly((-1, -1), (1, -1), (-1, 1))
        sizes = {"num_partitions": count, "replication_factor": factor}
        return {"name": name, "assignments": assignments} | sizes

    @step(10)
    def delete(self):
        names = self.some_names()
        # Two missing topics would both go by the unknown id.
        by_id = [it for it in names if it in self.ids and self.chance(0.5)]
        topics = [{"topic_id": self.topic_id(it)} if it in by_id else {"name": it} for it in names]
        both = {"name": names[0], "topic_id": self.ids.get(names[0], [UNKNOWN_ID])[-1]}
        topics += self.mostly([], [{}], [both], [{"topic_id": both["topic_id"]}])
        # Kafka takes these repeats otherwise, as `docs/compatibility.md` says.
        if both in topics:
            topics = [it for it in topics if it == both or not it.items() <= both.items()]
        topics = [it for at, it in enumerate(topics) if "name" in it or it not in topics[:at]]
        self.ask("DeleteTopics", topic_names=names, topics=topics, timeout_ms=NEVER_MS)
        self.follow_topics()

    @step(8)
    def grow(self):
        topics = []
        for name in self.some_names():
            present = len(self.indexes(name))
            added = self.mostly(self.pick(1, 2), 0, -1, -present)
            topics.append({"name": name, "count": present + added, "assignments": None})
            if self.chance(0.4):
                lists = [self.mostly([1], *BAD_REPLICAS) for _ in range(self.mostly(added, 0, 3))]
                topics[-1]["assignments"] = [{"broker_ids": it} for it in lists]
        only = self.chance(0.2)
        self.ask("CreatePartitions", topics=topics, validate_only=only, timeout_ms=NEVER_MS)
        self.follow_topics()

    @step(10)
    def metadata(self):
        version, names = self.version("Metadata"), self.some_names()
        topics = self.pick([], *[[{"name": it} for it in names]] * 4, None if version else [])
        if version >= 12 and self.chance(0.4):
            topics = [{"name": self.pick(None, ""), "topic_id": self.topic_id(it)} for it in names]
        self.ask(
            "Metadata",
            version,
            topics=topics,
            allow_auto_topic_creation=self.chance(0.3),
            include_cluster_authorized_operations=self.chance(0.5),
            include_topic_authorized_operations=self.chance(0.5),
        )
        self.await_automatic_creation()

    def await_automatic_creation(self):
        made = self.brokers.ottla.call("Metadata", 1, topics=None)["topics"]
        if new := [{"name": it["name"]} for it in made if it["name"] not in self.topics]:

            def exist():
                reply = self.brokers.kafka.call("Metadata", 1, topics=new)
                return all(it["error_code"] == "NONE" for it in reply["topics"])

            until(f"Kafka to create {new}", exist)
        self.follow_topics()

    @step(6)
    def describe_in_pages(self):
        names = self.pick([], self.some_names(), self.some_names())
        # A cursor keeps Kafka's internal topics, which sort first, out of the pages.
        first = self.mostly(self.pick(*names or self.names), self.prefix + "missing")
        cursor = {"topic_name": first, "partition_index": self.mostly(self.pick(0, 1), -1, 99)}
        self.ask(
            "DescribeTopicPartitions",
            topics=[{"name": it} for it in names],
            response_partition_limit=self.mostly(self.pick(1, 2, 3, 2000), 0, -1),
            cursor=self.pick(cursor, None) if names else cursor,
        )

    @step(2)
    def describe_cluster(self):
        self.ask(
            "DescribeCluster",
            include_cluster_authorized_operations=self.chance(0.5),
            endpoint_type=self.pick(1, 1, 1, 2, 0, 3),
            include_fenced_brokers=self.chance(0.5),
        )

    @step(2)
    def api_versions(self):
        cluster = self.ask("DescribeCluster", 0)["cluster_id"]
        ids = self.pick(
            (None, -1), (cluster, 1), (cluster, 2), ("other", 1), (cluster, -1), (None, 1)
        )
        name, version = self.mostly(("a-client", "1.2"), ("", "1"), ("a b", "1"), ("a", "-1"))
        fields = {"client_software_name": name, "client_software_version": version}
        self.ask("ApiVersions", cluster_id=ids[0], node_id=ids[1], **fields)

    @step(3)
    def find_coordinator(self):
        keys = self.some(["", "one", "two"], 0)
        key_type = self.mostly(self.pick(0, 1), -1, 9)
        self.ask("FindCoordinator", key="".join(keys), coordinator_keys=keys, key_type=key_type)

    @step(3)
    def elect_leaders(self):
        named = [{"topic": name, "partitions": it} for name, it in self.some_partitions().items()]
        self.ask(
            "ElectLeaders",
            election_type=self.mostly(self.pick(0, 1), 2),
            topic_partitions=self.pick(named, named, None),
            timeout_ms=NEVER_MS,
        )

    @step(4)
    def reassign(self):
        def wish(index):
            return {
                "partition_index": index,
                "replicas": self.pick([1], None, self.pick(*BAD_REPLICAS)),
            }

        chosen = self.some_partitions()
        self.ask(
            "AlterPartitionReassignments",
            topics=[
                {"name": name, "partitions": list(map(wish, it))} for name, it in chosen.items()
            ],
            allow_replication_factor_change=self.chance(0.5),
            timeout_ms=NEVER_MS,
        )
        named = [{"name": name, "partition_indexes": it} for name, it in chosen.items()]
        self.ask("ListPartitionReassignments", topics=self.pick(named, None), timeout_ms=NEVER_MS)

    @step(4)
    def log_directories(self):
        chosen = self.some_partitions()
        named = [{"topic": name, "partitions": it} for name, it in chosen.items()]
        self.ask("DescribeLogDirs", topics=self.pick(named, named, None))
        topics = [{"name": name, "partitions": it} for name, it in chosen.items()]
        path = self.mostly("directory#1", "/elsewhere", "relative")
        self.ask("AlterReplicaLogDirs", dirs=[{"path": path, "topics": topics}])
