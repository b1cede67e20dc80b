"""Kafka's own perf tools. Each method returns the records a second that the tool reports."""

import re
import subprocess
import threading
from pathlib import Path

from compare.parts.traffic.workloads import Workload
from harness import Broker, Failure, compile_java
from harness.admin import unique_name
from harness.java import QUICK_START
from harness.process import PATIENCE_SECONDS, TIED_TO_US


class PerfTools:
    def __init__(self, classes: Path, is_toy: bool) -> None:
        self._classes = classes
        self._flags = QUICK_START if is_toy else ("-Xms512m", "-Xmx512m", "-XX:+UseParallelGC")
        self._child: subprocess.Popen[str] | None = None

    def produce(self, broker: Broker, topic: str, workload: Workload, records: int) -> float:
        output = self._run(
            f"kafka-producer-perf-test --bootstrap-server {broker.address} --topic {topic}"
            f" --num-records {records} --record-size {workload.record_bytes} --throughput -1"
            f" --command-property acks=all batch.size={workload.batch_bytes}"
        )
        # The tool counts a record only when it is acknowledged.
        if not (summary := re.match(rf"{records} records sent, ([\d.]+) records/sec", output[-1])):
            raise Failure(f"not all of {records} records were acknowledged: {output[-1]}")
        return float(summary[1])

    def consume(self, broker: Broker, topic: str, records: int) -> float:
        output = self._run(
            f"kafka-consumer-perf-test --bootstrap-server {broker.address} --topic {topic}"
            f" --num-records {records} --group {unique_name()} --timeout 60000"
        )
        names, values = (line.split(", ") for line in output if ", " in line)
        report = dict(zip(names, values, strict=True))
        if (received := int(report["data.consumed.in.nMsg"])) != records:
            raise Failure(f"{received} of {records} records were read")
        # This one leaves out the time taken to join the group.
        return float(report["fetch.nMsg.sec"])

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
            self._child = None

    def _run(self, command: str) -> list[str]:
        child = self._child = self._child or self._start()
        assert child.stdout
        print(command, file=child.stdin, flush=True)
        output: list[str] = []
        watchdog = threading.Timer(PATIENCE_SECONDS, child.kill)
        watchdog.start()
        try:
            for line in child.stdout:
                if line == "done\n":
                    return output
                output.append(line.strip())
        finally:
            watchdog.cancel()
        self.close()
        raise Failure(f"`{command}` failed: {output}")

    def _start(self) -> subprocess.Popen[str]:
        source, pipe = Path(__file__).with_name("PerfTools.java"), subprocess.PIPE
        # The tools print numbers as the locale has them.
        java = compile_java(source, self._classes, *self._flags, "-Duser.language=en")
        return subprocess.Popen([*TIED_TO_US, *java], stdin=pipe, stdout=pipe, text=True)
