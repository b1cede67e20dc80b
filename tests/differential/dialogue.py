"""One sequence's requests: each goes to both brokers, and the replies have to agree."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pprint import pformat

from differential.aliases import Aliases, Timeline
from differential.compare import Request, error_codes, mismatches
from differential.connection import CLOSED, Connection
from differential.known import ASK_AGAIN, DIFFERENCES


class Disagreement(AssertionError):
    pass


@dataclass
class Tally:
    """What sequences have reached."""

    requests: Counter = field(default_factory=Counter)
    # Those that both brokers gave in reply to the same request, by API.
    error_codes: defaultdict = field(default_factory=lambda: defaultdict(set))
    differences: Counter = field(default_factory=Counter)

    def __str__(self):
        codes = set().union(*self.error_codes.values()) - {"NONE", CLOSED["error_code"]}
        return (
            f"{self.requests.total()} requests, {len(self.requests)} APIs, {len(codes)} error codes"
        )


class Dialogue:
    """`prefix` starts the name of every topic, group and transaction of the sequence."""

    def __init__(self, brokers, prefix, tally):
        self.brokers, self.prefix, self._tally = brokers, prefix, tally
        # A further difference that is allowed for the moment.
        self.staged = None
        self._timeline = Timeline()
        self._aliases = [Aliases(self._timeline) for _ in brokers.addresses]
        self._opened, self._idle = [], []

    def close(self):
        for connection in self._opened:
            connection.close()

    def send(self, api, version, fields, client_id):
        """Returns the request and its connections, which `receive` takes."""
        request = Request(self._timeline.next_request(), api, version, fields)
        print(request)
        connections = self._idle.pop() if self._idle else self._connect()
        for connection, aliases in zip(connections, self._aliases, strict=True):
            connection.send(api, version, client_id, aliases.resolve(fields))
        return request, connections

    def receive(self, request, connections):
        """Returns Kafka's reply."""
        replies = [it.receive() for it in connections]
        if replies[0].get("error_code") == "CONCURRENT_TRANSACTIONS":
            self._tally.differences[ASK_AGAIN] += 1
            self.brokers.settle_transactions()
            fields = self._aliases[0].resolve(request.fields)
            replies[0] = connections[0].call(request.api, request.version, **fields)
        kafka, ottla = (
            aliases.disguise(self._own_part(request, reply))
            for reply, aliases in zip(replies, self._aliases, strict=True)
        )
        self._idle.append(connections)
        print(f"Reply {request.number}:", *sorted(error_codes(kafka)))
        self._tally.requests[request.api] += 1
        self._tally.error_codes[request.api] |= error_codes(kafka) & error_codes(ottla)
        known, unexplained = (*filter(None, [self.staged]), *DIFFERENCES), []
        for mismatch in mismatches(request, kafka, ottla):
            if difference := next((it for it in known if it.explains(mismatch)), None):
                self._tally.differences[difference] += 1
            else:
                unexplained.append(mismatch)
        if unexplained:
            self.disagree(request, unexplained, kafka, ottla)
        return kafka

    def disagree(self, request, unexplained, kafka, ottla):
        lines = [f"request {request.number}, {request.api} v{request.version}:", *unexplained]
        for title, body in (("Request", request.fields), ("Kafka", kafka), ("Ottla", ottla)):
            lines += [f"--- {title}", pformat(body, width=100, sort_dicts=False)]
        raise Disagreement("\n".join(map(str, lines)))

    def _connect(self):
        connections = [Connection(address) for address in self.brokers.addresses]
        self._opened += connections
        return connections

    def _own_part(self, request, reply):
        """Without the groups and transactions of earlier sequences, which cannot all be removed."""
        listings = {
            "ListGroups": ("groups", "group_id"),
            "ListTransactions": ("transaction_states", "transactional_id"),
        }
        if request.api not in listings:
            return reply
        items, name = listings[request.api]
        return reply | {items: [it for it in reply[items] if it[name].startswith(self.prefix)]}
