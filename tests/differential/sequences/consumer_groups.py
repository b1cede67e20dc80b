"""Members of a KIP-848 group join, reconcile and leave. A classic member converts it both ways.

The protocol leaves open how `uniform` shares partitions, so it is only asked to serve one member.
"""

from dataclasses import dataclass, field

from differential.brokers import NEVER_MS
from differential.codec import embedded
from differential.sequences.base import step
from differential.sequences.offsets import Groups

JOIN, LEAVE, PAUSE = 0, -1, -2


@dataclass
class Member:
    name: str
    instance_id: str | None
    id: str = "stranger"
    epoch: int = 0
    previous_epoch: int = 0
    # What it was last told, and what it has said that it owns.
    assigned: list = field(default_factory=list)
    owned: list = field(default_factory=list)


class ConsumerGroups(Groups):
    STEPS = 350

    def set_up(self):
        super().set_up()
        self.is_alone = self.chance(0.25)
        names = ["ann"] if self.is_alone else ["ann", "bob", "cy"]
        self.members = [Member(it, self.pick(None, f"{it}-instance")) for it in names]
        # In a consumer group Kafka's ids have no prefix, and this name gives them Ottla's alias.
        self.elder = Member("member", self.pick(None, "member"))
        self.assignor = self.pick(None, "uniform", "range") if self.is_alone else "range"
        self.present, self.is_classic = set(), True
        # Whether the targets are up to date. Until they are, Ottla counts epochs otherwise.
        self.is_assigned = True
        self.create_topic(self.prefix + "own")

    def follow_topics(self):
        super().follow_topics()
        self.is_assigned = False

    def committer(self):
        present = [it for it in self.members if it.id in self.present]
        member = self.pick(*present * 3, *self.members, self.elder)
        return member.id, member.instance_id, member.epoch + self.chance(0.1)

    def follow_group(self):
        group = self.ask("ConsumerGroupDescribe", group_ids=[self.group])["groups"][0]
        self.is_classic = group["error_code"] != "NONE"
        self.is_assigned &= group["group_state"] != "Assigning"
        if self.is_classic:
            group = self.ask("DescribeGroups", groups=[self.group])["groups"][0]
        self.present = {it["member_id"] for it in group["members"]}

    def heartbeat(self, member, epoch, version=None, **fields):
        identity = {
            "group_id": self.mostly(self.group, ""),
            "member_id": member.id,
            "instance_id": self.mostly(member.instance_id, ""),
            "member_epoch": epoch,
        }
        reply = self.ask(
            "ConsumerGroupHeartbeat", version, client_id=member.name, **identity | fields
        )
        if reply["error_code"] == "NONE":
            # Only the latest reply can have been lost, and a client that joins has no epoch.
            has_moved = reply["member_epoch"] != member.epoch and epoch == member.epoch
            member.previous_epoch = member.epoch if has_moved else 1
            member.id, member.epoch = reply["member_id"], reply["member_epoch"]
            self.is_assigned |= epoch >= JOIN
            if reply["assignment"]:
                member.assigned = reply["assignment"]["topic_partitions"]
                member.assigned.sort(key=lambda it: it["topic_id"])
        self.follow_group()

    def wishes(self):
        return {
            "rebalance_timeout_ms": self.mostly(NEVER_MS, -1),
            "rack_id": self.mostly(self.pick(None, "rack"), ""),
            "subscribed_topic_names": self.some([*self.names, self.prefix + "missing"]),
            "server_assignor": self.mostly(self.assignor, "other"),
        }

    @step(8)
    def join(self):
        member, version = self.pick(*self.members), self.version("ConsumerGroupHeartbeat")
        fields = self.wishes() | {"topic_partitions": self.mostly([], None)}
        fields |= self.mostly({}, {"subscribed_topic_names": None}, {"subscribed_topic_regex": "("})
        if member.id not in self.present or member.instance_id:
            # `range` goes by the order of the ids, so only a lone member has the broker make one.
            is_made = self.is_alone and version == 0
            fields["member_id"] = "" if is_made else f"{member.name}-{self.random.randrange(1000)}"
        member.owned = []
        self.heartbeat(member, JOIN, version, **fields)

    @step(30)
    def beat(self):
        present = [it for it in self.members if it.id in self.present and it.epoch > 0]
        member = self.pick(*present * 5, self.pick(*self.members))
        fields = self.wishes() if self.chance(0.2) else {}
        if self.chance(0.7):
            member.owned = self.pick(member.assigned, member.assigned, member.owned)
            fields["topic_partitions"] = member.owned
        fields |= self.mostly({}, {"member_id": "stranger"}, {"member_id": ""})
        epoch = self.mostly(member.epoch, member.epoch + 1, member.previous_epoch, 1, -3)
        self.heartbeat(member, epoch if epoch > 0 or epoch == -3 else 1, **fields)

    def is_last(self, member):
        """Whether the elder would be left alone, which `departures.py` deals with."""
        return member is not self.elder and self.present == {member.id, self.elder.id}

    @step(4)
    def leave(self):
        if self.is_last(member := self.pick(*self.members)):
            return
        epoch = self.pick(LEAVE, PAUSE) if member.instance_id else self.mostly(LEAVE, PAUSE)
        self.heartbeat(member, epoch, **self.mostly({}, {"member_id": "stranger"}))

    @step(1)
    def create_anew(self):
        if self.is_assigned:
            super().create_anew()

    @step(1)
    def grow(self):
        if not self.is_assigned:
            return
        name = self.pick(*self.names)
        topic = {"name": name, "count": len(self.indexes(name)) + 1, "assignments": None}
        self.ask("CreatePartitions", topics=[topic], timeout_ms=NEVER_MS)
        self.follow_topics()

    # The classic member is the only one of its kind, so none of its requests has to wait.

    @step(4)
    def join_as_elder(self):
        if self.is_alone:
            return
        # `range` would place it by an id that the broker makes up, unless it is static.
        topics = self.some(self.names) if self.elder.instance_id else [self.prefix + "own"]
        subscription = embedded("ConsumerProtocolSubscription", self.pick(0, 1, 3), topics=topics)
        fields = {
            "version": self.version("JoinGroup", 5 if self.elder.instance_id else 0),
            "client_id": self.elder.name,
            "group_instance_id": self.elder.instance_id,
            "group_id": self.group,
            "session_timeout_ms": NEVER_MS,
            "rebalance_timeout_ms": NEVER_MS,
            "protocol_type": self.mostly("consumer", "connect")
            if not self.is_classic
            else "consumer",
            "protocols": [{"name": "range", "metadata": subscription}],
        }
        known_id = self.elder.id if self.elder.id in self.present else ""
        reply = self.ask("JoinGroup", member_id=known_id, **fields)
        if reply["error_code"] == "MEMBER_ID_REQUIRED":
            reply = self.ask("JoinGroup", member_id=reply["member_id"], **fields)
        if reply["error_code"] == "NONE":
            self.is_assigned = True
            self.elder.id, self.elder.epoch = reply["member_id"], reply["generation_id"]
            if self.chance(0.8):
                self.sync_as_elder()
        self.follow_group()

    def elder_fields(self):
        generation = self.mostly(self.elder.epoch, self.elder.epoch + 1)
        return {"group_id": self.group, "member_id": self.elder.id, "generation_id": generation}

    def sync_as_elder(self):
        own = [{"topic": self.prefix + "own", "partitions": [0]}]
        assignment = embedded("ConsumerProtocolAssignment", 0, assigned_partitions=own)
        assignments = [{"member_id": self.elder.id, "assignment": assignment}]
        protocol = {"protocol_type": "consumer", "protocol_name": "range"}
        self.ask("SyncGroup", assignments=assignments, **protocol, **self.elder_fields())

    @step(4)
    def beat_as_elder(self):
        if self.is_assigned:
            self.ask("Heartbeat", **self.elder_fields())

    @step(3)
    def delete_offsets(self):
        if self.is_assigned and not self.is_classic:
            super().delete_offsets()

    @step(2)
    def leave_by_the_classic_api(self):
        if self.is_last(member := self.pick(self.elder, self.pick(*self.members))):
            return
        identity = {"member_id": member.id, "group_instance_id": member.instance_id}
        self.ask("LeaveGroup", group_id=self.group, member_id=member.id, members=[identity])
        self.follow_group()
