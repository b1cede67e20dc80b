"""What both kinds of group share: committed offsets, and being listed and deleted."""

from abc import ABC, abstractmethod

from differential.sequences.base import Sequence, step

STATES = ("Empty", "Stable", "stable", "PreparingRebalance", "CompletingRebalance", "Reconciling")


class Offsets(Sequence, ABC):
    def __init__(self, dialogue, seed):
        super().__init__(dialogue, seed)
        self.group = self.prefix + "group"
        # Nobody joins this one.
        self.simple_group = self.prefix + "simple"

    @abstractmethod
    def committer(self):
        """The member id, instance id and generation or epoch of some member of `group`."""

    def some_group(self):
        return self.mostly(
            self.pick(self.group, self.group, self.simple_group), self.prefix + "none"
        )

    def commit_fields(self, group):
        def offset(index):
            return {
                "partition_index": index,
                "committed_offset": self.pick(-1, *[self.random.randrange(100)] * 9),
                "committed_leader_epoch": self.pick(-1, 0, 3),
                "committed_metadata": self.mostly(self.pick(None, "", "é"), "m" * 4096),
            }

        is_member = group == self.group and self.chance(0.8)
        member_id, instance_id, epoch = self.committer() if is_member else ("", None, -1)
        topics = [
            {"name": name, "topic_id": self.topic_id(name), "partitions": list(map(offset, it))}
            for name, it in self.some_partitions().items()
        ]
        # Not as the only offset, which would leave Kafka with a group; see `departures.py`.
        if group == self.simple_group and len(topics) > 1 and self.mostly(False, True):
            topics[0]["partitions"][0]["committed_metadata"] = "m" * 4097
        return {
            "group_id": group,
            "member_id": self.mostly(member_id, "stranger", ""),
            "group_instance_id": instance_id,
            "generation_id_or_member_epoch": self.mostly(epoch, epoch - 1, epoch + 1, -1),
            "topics": topics,
        }

    @step(8)
    def fetch_offsets(self):
        version = self.version("OffsetFetch")

        def topics():
            if version >= 2 and self.chance(0.4):
                return None
            chosen = self.some_partitions().items()
            return [{"name": name, "partition_indexes": it} for name, it in chosen]

        def of_group(group):
            own = topics()
            for topic in own or []:
                topic["topic_id"] = self.topic_id(topic["name"])
            if group != self.group or self.chance(0.5):
                return {"group_id": group, "topics": own}
            member_id, _, epoch = self.committer()
            member_id, epoch = self.mostly(
                (member_id, epoch), ("stranger", epoch), (member_id, epoch + 1)
            )
            return {"group_id": group, "topics": own, "member_id": member_id, "member_epoch": epoch}

        if version < 8:
            fields = {"group_id": self.some_group(), "topics": topics()}
        else:
            groups = dict.fromkeys(self.some_group() for _ in range(self.pick(1, 2)))
            fields = {"groups": list(map(of_group, groups))}
        self.ask("OffsetFetch", version, require_stable=self.chance(0.5), **fields)

    @step(8)
    def commit(self):
        self.ask("OffsetCommit", **self.commit_fields(self.some_group()))

    @step(3)
    def delete_offsets(self):
        topics = [
            {"name": name, "partitions": [{"partition_index": it} for it in indexes]}
            for name, indexes in self.some_partitions().items()
        ]
        self.ask("OffsetDelete", group_id=self.mostly(self.some_group(), ""), topics=topics)


class Groups(Offsets):
    def some_groups(self):
        return list(dict.fromkeys(self.some_group() for _ in range(2))) + self.mostly([], [""])

    @abstractmethod
    def follow_group(self):
        """Learns the state of `group` after something that may have changed it."""

    @step(2)
    def delete_groups(self):
        self.ask("DeleteGroups", groups_names=self.some_groups())
        self.follow_group()

    @step(3)
    def list_groups(self):
        states = self.pick([], self.some(STATES)) + self.mostly([], ["Unheard-of"])
        types = self.pick([], self.some(("classic", "Consumer", "share"))) + self.mostly(
            [], ["odd"]
        )
        self.ask("ListGroups", states_filter=states, types_filter=types)

    @step(3)
    def describe_groups(self):
        operations = {"include_authorized_operations": self.chance(0.5)}
        self.ask("DescribeGroups", groups=self.some_groups(), **operations)
        self.ask("ConsumerGroupDescribe", group_ids=self.some_groups(), **operations)

    @step(1)
    def create_anew(self):
        name = self.pick(*self.names)
        self.delete_topic(name)
        self.create_topic(name)
