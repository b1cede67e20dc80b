"""What the Python programs share of the interface that clients.py describes."""

import json
import pkgutil
import signal
import sys
import traceback
from types import SimpleNamespace


def serve(answer):
    """Answers the request that is the program's argument, or else those on standard input."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for line in sys.argv[1:] or sys.stdin:
        try:
            _print({"result": answer(SimpleNamespace(**json.loads(line)))})
        except Exception as error:
            traceback.print_exc()
            _print({"error": repr(error)})


def keywords(settings):
    """The settings as kafka-python and aiokafka take them."""

    def convert(name, value):
        if name == "partition.assignment.strategy":
            return [pkgutil.resolve_name(value)]
        return int(value) if value.isdigit() else {"none": None, "false": False}.get(value, value)

    return {name.replace(".", "_"): convert(name, value) for name, value in settings.items()}


def records_to_send(request):
    """Yields the keyword arguments of kafka-python's and aiokafka's `send`."""
    for record in request.records:
        names, values = record["headers"][::2], map(_encode, record["headers"][1::2])
        yield {
            "topic": request.topic,
            "timestamp_ms": record["ts"],
            "key": _encode(record["key"]),
            "value": _encode(record["payload"]),
            "headers": list(zip(names, values, strict=True)),
        }


def print_record(partition, offset, timestamp, key, value, headers):
    flat = [text for name, data in headers or [] for text in (name, _decode(data))]
    place = {"partition": partition, "offset": offset, "ts": timestamp}
    _print({**place, "key": _decode(key), "payload": _decode(value), "headers": flat})


def print_event(event, partitions):
    _print({event: [each.partition for each in partitions]})


def show(it):
    """Prints a record of kafka-python or aiokafka, and returns its offset."""
    print_record(it.partition, it.offset, it.timestamp, it.key, it.value, it.headers)
    return it.offset


def announcer(listener):
    """A rebalance listener for kafka-python or aiokafka, which each demand their own base class."""

    class Announcer(listener):
        def on_partitions_assigned(self, assigned):
            print_event("assigned", assigned)

        def on_partitions_revoked(self, revoked):
            print_event("revoked", revoked)

    return Announcer()


def _print(line):
    print(json.dumps(line) + "\n", end="", flush=True)


def _encode(text):
    return None if text is None else text.encode()


def _decode(data):
    return None if data is None else data.decode()
