"""Small Java programs on Kafka's own client."""

from pathlib import Path

from harness.paths import TOOLS
from harness.process import run


def compile_java(source: Path, classes: Path, *jvm_flags: str) -> list[str]:
    """Compiles a one-file program into `classes`, and returns the command that starts it."""
    jars = TOOLS / "kafka/*"
    run("javac", "-proc:none", "-cp", jars, "-d", classes, source)
    logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *jvm_flags, logging, "-cp", f"{classes}:{jars}", source.stem]
