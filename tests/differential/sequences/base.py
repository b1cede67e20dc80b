"""What all sequences share: weighted steps, a fault now and then, and a few topics."""

from random import Random
from uuid import UUID

from differential.brokers import NEVER_MS

UNKNOWN_ID = UUID(int=0xBAD)
FAULT_CHANCE = 0.06


def step(weight):
    """Marks a method as something that the sequence may do next."""

    def mark(method):
        method.weight = weight
        return method

    return mark


class Sequence:
    """Every choice follows from the seed and from Kafka's replies so far."""

    STEPS = 300

    def __init__(self, dialogue, seed):
        self.dialogue, self.brokers, self.prefix = dialogue, dialogue.brokers, dialogue.prefix
        self.random = Random(seed)
        self.may_fault = False
        self.names = [self.prefix + it for it in "abc"]
        # The sequence's topics as Metadata last described them, and the ids that they have had.
        self.topics, self.ids = {}, {}

    def run(self):
        try:
            self.play()
        finally:
            self.clean_up()

    def play(self):
        self.set_up()
        members = [getattr(self, name) for name in dir(self)]
        steps = [it for it in members if hasattr(it, "weight")]
        for take in self.random.choices(steps, [it.weight for it in steps], k=self.STEPS):
            self.may_fault = True
            take()

    def set_up(self):
        for name in self.names:
            self.create_topic(name)

    def clean_up(self):
        for broker in self.brokers.both:
            topics = broker.call("Metadata", 1, topics=None)["topics"]
            names = [it["name"] for it in topics if not it["is_internal"]]
            broker.call("DeleteTopics", 1, topic_names=names, timeout_ms=NEVER_MS)
        self.brokers.settle_metadata()

    # Requests

    def version(self, api, first=0, last=99):
        return self.pick(*(it for it in self.brokers.versions[api] if first <= it <= last))

    def send(self, api, version=None, client_id="client", **fields):
        version = self.version(api) if version is None else version
        return self.dialogue.send(api, version, fields, client_id)

    def ask(self, api, version=None, **fields):
        return self.dialogue.receive(*self.send(api, version, **fields))

    # Choices

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def some(self, options, fewest=1, most=3):
        count = self.random.randint(min(fewest, len(options)), min(most, len(options)))
        return self.random.sample(list(options), count)

    def mostly(self, right, *wrong):
        """A step has one fault at most: no client depends on which of two is reported."""
        if not (self.may_fault and self.chance(FAULT_CHANCE)):
            return right
        self.may_fault = False
        return self.pick(*wrong)

    # Topics

    def create_topic(self, name, **configs):
        configs = [{"name": key, "value": value} for key, value in configs.items()]
        topic = {"name": name, "num_partitions": self.pick(1, 2, 3), "replication_factor": 1}
        self.ask("CreateTopics", topics=[topic | {"configs": configs}], timeout_ms=NEVER_MS)
        self.follow_topics()

    def delete_topic(self, name):
        self.ask("DeleteTopics", 5, topic_names=[name], timeout_ms=NEVER_MS)
        self.follow_topics()

    def follow_topics(self):
        self.brokers.settle_metadata()
        described = self.ask("Metadata", self.version("Metadata", 10), topics=None)["topics"]
        described.sort(key=lambda it: it["name"])
        self.topics = {it["name"]: it for it in described if not it["is_internal"]}
        for name, topic in self.topics.items():
            if topic["topic_id"] not in self.ids.setdefault(name, [UNKNOWN_ID]):
                self.ids[name].append(topic["topic_id"])

    def topic_id(self, name):
        """For a topic that is gone, the id that it had."""
        *earlier, latest = self.ids.get(name, [UNKNOWN_ID])
        return self.mostly(latest, earlier[-1]) if earlier else latest

    def indexes(self, name):
        return range(len(self.topics[name]["partitions"]) if name in self.topics else 1)

    def some_partitions(self, most=2):
        """Indexes by topic, without repeats."""
        chosen = {
            name: self.some(self.indexes(name), 1, most) for name in self.some(self.names, 1, most)
        }
        self.may_fault &= chosen.keys() <= self.topics.keys()
        name, indexes = next(iter(chosen.items()))
        strays = [{name: [*indexes, it]} for it in (-1, len(self.indexes(name)))]
        return chosen | self.mostly({}, {self.prefix + "missing": [0]}, *strays)
