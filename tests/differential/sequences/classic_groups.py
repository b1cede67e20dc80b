"""Three clients, dynamic or static, pass through the states of a classic group.

A join may be held until the others have joined, so it stays under way while the sequence goes on.
"""

from differential.brokers import NEVER_MS, until
from differential.codec import embedded
from differential.sequences.base import step
from differential.sequences.offsets import Groups

CLIENTS = ("ann", "bob", "cy")
# All clients rank these alike, since Kafka settles a tied vote by the order of a hash table.
PROTOCOLS = (["range"], ["sticky", "range"], ["sticky", "range"], ["sticky"])


class ClassicGroups(Groups):
    STEPS = 400

    def set_up(self):
        super().set_up()
        self.instances = {it: self.pick(None, None, f"{it}-instance") for it in CLIENTS}
        self.protocol_type = self.pick("consumer", "consumer", "connect")
        self.state, self.generation, self.leader, self.protocol = "Dead", 0, None, "range"
        # By client: its member id now, the last that it had, its offer, and its join under way.
        self.members, self.former_ids, self.offers, self.joining = {}, {}, {}, {}
        # Whether the members and their subscriptions are those with which the generation began.
        self.is_as_generated = False

    def identity(self, client):
        member_id = self.members.get(client) or self.former_ids.get(client, "stranger")
        wrong_id = self.former_ids.get(client, "stranger")
        return {
            "member_id": self.mostly(member_id, wrong_id),
            "group_instance_id": self.mostly(self.instances[client], "other-instance"),
        }

    def some_client(self):
        client = self.pick(*list(self.members) * 4, self.pick(*CLIENTS))
        self.may_fault &= client in self.members
        return client

    def committer(self):
        return *self.identity(self.some_client()).values(), self.generation

    def glance(self, broker):
        """The group's state, and its member ids by client."""
        group = broker.call("DescribeGroups", 0, groups=[self.group])["groups"][0]
        return group["group_state"], {it["client_id"]: it["member_id"] for it in group["members"]}

    def follow_group(self):
        def is_at_rest(broker):
            state, members = self.glance(broker)
            return state != "PreparingRebalance" or members.keys() - self.joining

        until("the rebalance to go on", lambda: all(map(is_at_rest, self.brokers.both)))
        version = self.version("DescribeGroups")
        group = self.ask("DescribeGroups", version, groups=[self.group])["groups"][0]
        members = dict(sorted((it["client_id"], it["member_id"]) for it in group["members"]))
        self.former_ids |= dict(self.members.items() - members.items())
        self.state, self.members = group["group_state"], members
        if self.leader not in members:
            self.leader = next(iter(members), None)
        for client in list(self.joining):
            if self.state != "PreparingRebalance" or client not in members:
                self.finish_join(client)

    # Joining

    def offer(self):
        topics = self.some(self.names)
        subscription = embedded("ConsumerProtocolSubscription", self.pick(0, 1, 3), topics=topics)
        return [{"name": it, "metadata": subscription} for it in self.pick(*PROTOCOLS)]

    def start_join(self, client, member_id, offer):
        self.is_as_generated = False
        instance_id = self.instances[client]
        self.joining[client] = self.send(
            "JoinGroup",
            self.version("JoinGroup", 5 if instance_id else 0),
            client_id=client,
            group_id=self.mostly(self.group, ""),
            session_timeout_ms=self.mostly(NEVER_MS, 5999, NEVER_MS + 1),
            rebalance_timeout_ms=NEVER_MS,
            member_id=member_id,
            group_instance_id=instance_id,
            protocol_type=self.mostly(self.protocol_type, ""),
            protocols=self.mostly(offer, []),
        )

    def finish_join(self, client):
        reply = self.dialogue.receive(*self.joining.pop(client))
        if reply["error_code"] == "NONE":
            self.is_as_generated |= reply["generation_id"] > self.generation
            self.generation, self.protocol = reply["generation_id"], reply["protocol_name"]
        return reply

    @step(12)
    def join(self):
        client = self.pick(*CLIENTS)
        # Kafka makes a group even for a join that it refuses; see `departures.py`.
        self.may_fault &= self.state != "Dead"
        restarts = self.instances[client] and self.chance(0.4)
        member_id = "" if restarts else self.members.get(client, "")
        if client in self.joining or (member_id and self.state == "PreparingRebalance"):
            return
        offer = self.pick(self.offer(), self.offers.get(client) or self.offer())
        member_id = self.mostly(member_id, "stranger", self.former_ids.get(client, "stranger"))
        refusal = self.try_join(client, member_id, offer)
        if refusal and refusal["error_code"] == "MEMBER_ID_REQUIRED":
            # An id that is left unused would hold up every rebalance.
            self.may_fault = False
            self.try_join(client, refusal["member_id"], offer)
        self.follow_group()

    def try_join(self, client, member_id, offer):
        """Returns the reply if the join has left the group as it was."""
        before = [self.glance(it) for it in self.brokers.both]
        self.start_join(client, member_id, offer)
        sides = list(zip(self.joining[client][1], self.brokers.both, before, strict=True))
        for connection, broker, was in sides:
            until("a join to arrive", lambda: connection.has_reply() or self.glance(broker) != was)  # noqa: B023
        state, members = self.glance(self.brokers.kafka)
        if state == "PreparingRebalance" and (state, members) != before[0]:
            self.offers[client] = offer
            return None
        reply = self.finish_join(client)
        if reply["error_code"] == "NONE":
            self.offers[client] = offer
        return reply

    @step(8)
    def join_all(self):
        """Nothing shows that a member's join has arrived during a rebalance, until the last has."""
        self.may_fault = False
        if self.state == "PreparingRebalance":
            for client, member_id in self.members.items():
                if client not in self.joining:
                    self.start_join(client, member_id, self.offers[client])
            self.follow_group()

    @step(5)
    def delete_offsets(self):
        """Kafka goes by the subscriptions of the generation; see `departures.py`."""
        if self.is_as_generated or not self.members:
            super().delete_offsets()

    # The rest of a member's life

    def start_sync(self, client):
        assignments = [
            {
                "member_id": it,
                "assignment": embedded("ConsumerProtocolAssignment", 0, user_data=it.encode()),
            }
            for it in self.members.values()
            if client == self.leader and self.chance(0.9)
        ]
        return self.send(
            "SyncGroup",
            group_id=self.mostly(self.group, "", self.prefix + "none"),
            generation_id=self.mostly(self.generation, self.generation - 1),
            protocol_type=self.mostly(self.protocol_type, "other", None),
            protocol_name=self.mostly(self.protocol, "other", None),
            assignments=assignments,
            **self.identity(client),
        )

    @step(10)
    def sync(self):
        client = self.some_client()
        syncs = [self.start_sync(client)]
        if self.state == "CompletingRebalance" and client != self.leader:
            # A follower waits for the leader, and gets the same reply whichever arrives first.
            self.may_fault = False
            syncs.append(self.start_sync(self.leader))
        for sync in syncs:
            self.dialogue.receive(*sync)
        self.follow_group()

    @step(8)
    def heartbeat(self):
        client = self.some_client()
        self.ask(
            "Heartbeat",
            group_id=self.mostly(self.group, "", self.prefix + "none"),
            generation_id=self.mostly(self.generation, self.generation - 1, self.generation + 1),
            **self.identity(client),
        )

    @step(5)
    def leave(self):
        clients = self.some(CLIENTS, 1, 2)
        # Kafka would choose between two heirs by the order of a hash table.
        if self.leader in clients and len(self.members) > 2:
            return
        members = [self.identity(it) for it in clients]
        if members[0]["group_instance_id"] and self.chance(0.3):
            members[0]["member_id"] = ""
        group = self.mostly(self.group, "", self.prefix + "none")
        self.is_as_generated = False
        self.ask("LeaveGroup", group_id=group, member_id=members[0]["member_id"], members=members)
        self.follow_group()
