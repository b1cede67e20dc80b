"""What the two Python programs share of the command line that clients.py describes."""

import json
import signal
import sys


def main(**commands):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    command, topic, *settings = sys.argv[1:]
    commands[command](topic, dict(setting.split("=", 1) for setting in settings))


def records_to_send():
    """Yields partition, timestamp, key, value and headers."""
    for line in map(json.loads, sys.stdin):
        names, values = line["headers"][::2], map(_encode, line["headers"][1::2])
        headers = list(zip(names, values, strict=True))
        yield line["partition"], line["ts"], _encode(line["key"]), _encode(line["payload"]), headers


def print_record(partition, offset, timestamp, key, value, headers):
    flat = [text for name, data in headers or [] for text in (name, _decode(data))]
    place = {"partition": partition, "offset": offset, "ts": timestamp}
    _print({**place, "key": _decode(key), "payload": _decode(value), "headers": flat})


def print_event(event, partitions):
    _print({event: [each.partition for each in partitions]})


def _print(line):
    print(json.dumps(line) + "\n", end="", flush=True)


def _encode(text):
    return None if text is None else text.encode()


def _decode(data):
    return None if data is None else data.decode()
