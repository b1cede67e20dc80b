"""Small Java programs on Kafka's own client."""

from collections.abc import Iterable
from pathlib import Path

from harness.paths import TOOLS
from harness.process import run

# For a JVM that ends before the optimising compiler would pay.
QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


def javac(sources: Iterable[Path], classes: Path, jars: str) -> str:
    """Compiles against a folder of jars among the tools, and returns the class path to run."""
    libraries = TOOLS / jars / "*"
    quickly = (f"-J{flag}" for flag in QUICK_START)
    run("javac", *quickly, "-proc:none", "-cp", libraries, "-d", classes, *sources)
    return f"{classes}:{libraries}"


def compile_java(source: Path, classes: Path, *jvm_flags: str, jars: str = "kafka") -> list[str]:
    """Compiles a one-file program into `classes`, and returns the command that starts it."""
    logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *jvm_flags, logging, "-cp", javac([source], classes, jars), source.stem]
