"""How the examples show what they do, and what they find."""

import shlex

from harness.brokers import Broker
from harness.process import PATIENCE_SECONDS, Failure, run


def check(holds: object, claim: str) -> None:
    if not holds:
        raise Failure(f"it is not so that {claim}")
    print(f"ok: {claim}")


def type_command(broker: Broker, command: str, seconds: float = PATIENCE_SECONDS) -> str:
    """Runs one of Kafka's tools against the broker, and shows the end of what it printed."""
    tool, arguments = command.split(" ", 1)
    command = f"{tool} --bootstrap-server {broker.bootstrap} {arguments}"
    print(f"$ {command}")
    output = run(*shlex.split(command), seconds=seconds)
    print(*output.splitlines()[-3:], sep="\n")
    return output
