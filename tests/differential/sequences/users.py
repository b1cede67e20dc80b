"""SCRAM credentials, quotas, and SASL's requests on a port that asks for no login."""

from differential.sequences.base import Sequence, step

EXACT, DEFAULT, ANY = range(3)


class Users(Sequence):
    STEPS = 30

    def set_up(self):
        self.ask("SaslHandshake", mechanism="PLAIN")
        self.ask("SaslAuthenticate", auth_bytes=b"\0a\0b")
        # Too few steps follow for chance to meet each of these.
        for fault in ({"name": ""}, {"mechanism": 3}, {"iterations": 4095}, {"iterations": 16385}):
            self.alter([], [self.upsertion() | fault])
        self.alter([], [self.upsertion() | {"name": self.names[0]} for _ in range(2)])
        self.alter([self.deletion()], [])
        for filters in (
            [("user", EXACT, "a"), ("client-id", DEFAULT, None)],
            [("user", EXACT, None)],
            [("user", ANY, "a")],
            [("user", 3, None)],
            [("user", ANY, None)] * 2,
            [("user", ANY, None), ("ip", ANY, None)],
            [("", ANY, None)],
            [("topic", ANY, None)],
        ):
            fields = ("entity_type", "match_type", "match")
            components = [dict(zip(fields, it, strict=True)) for it in filters]
            self.ask("DescribeClientQuotas", components=components, strict=self.chance(0.5))

    def clean_up(self):
        for broker in self.brokers.both:
            for mechanism in (1, 2):
                deletions = [{"name": name, "mechanism": mechanism} for name in self.names]
                broker.call("AlterUserScramCredentials", 0, deletions=deletions)
        self.brokers.settle_metadata()

    def deletion(self):
        return {"name": self.pick(*self.names), "mechanism": self.mostly(self.pick(1, 2), 0)}

    def upsertion(self):
        keys = {"salt": b"salt", "salted_password": b"salted"}
        return self.deletion() | keys | {"iterations": self.mostly(self.pick(4096, 16384), -1)}

    def alter(self, deletions, upsertions):
        self.ask("AlterUserScramCredentials", deletions=deletions, upsertions=upsertions)

    @step(2)
    def change(self):
        deletions = [self.deletion() for _ in range(self.pick(0, 1))]
        self.alter(deletions, [self.upsertion() for _ in range(self.pick(0, 1, 2))])

    @step(1)
    def describe(self):
        self.brokers.settle_metadata()
        users = [{"name": self.pick(*self.names)} for _ in range(self.pick(0, 1, 2, 3))]
        self.ask("DescribeUserScramCredentials", users=users or self.pick([], None))
