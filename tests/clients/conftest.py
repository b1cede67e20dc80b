from contextlib import closing

import pytest

pytest.register_assert_rewrite("acl_scene", "clients", "helpers", "records")

from acl_scene import GuardedKafka, GuardedOttla, SuperUser  # noqa: E402
from clients import PROGRAMS, all_clients, names_with  # noqa: E402
from harness import Kafka, Minio, Ottla, Server  # noqa: E402
from harness.java import javac  # noqa: E402
from helpers import produce  # noqa: E402

BROKERS = {"ottla": Ottla, "kafka": Kafka}
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 200,
    # Longer than a test waits: whatever must happen cannot happen by a timeout.
    "group.consumer.session.timeout.ms": 240_000,
    "group.consumer.max.session.timeout.ms": 240_000,
    "log.cleaner.backoff.ms": 200,
}


def pytest_addoption(parser):
    parser.addoption(
        "--broker",
        choices=BROKERS,
        default="ottla",
        help="kafka runs the tests against Apache Kafka, to check the tests themselves",
    )


def pytest_collection_modifyitems(config, items):
    def needs_ottla(item):
        # At its defaults, that release sends versions which Kafka 4 has dropped.
        return item.get_closest_marker("ottla_only") or "sarama-1.38" in item.name

    if config.getoption("broker") != "ottla":
        items[:] = [item for item in items if not needs_ottla(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A fixture's context never sees the test's failure, so its log is attached here."""
    report = yield
    if report.failed:
        for name, value in getattr(item, "funcargs", {}).items():
            if isinstance(value, Server) and value.log():
                report.sections.append((f"log of {name}", value.process.log_tail()))
    return report


@pytest.fixture(scope="session")
def compiled_defaults(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compiler")
    brisk = {"log.retention.check.interval.ms": 50, "remote.log.manager.task.interval.ms": 50}
    with Ottla(directory, brisk, f"file://{directory}/tier") as broker:
        produce(broker, "first", [b"record"])
        broker.stop()
    return broker.data / "compiled"


@pytest.fixture(autouse=True)
def _spare_compiling(request, monkeypatch):
    if request.config.getoption("broker") == "ottla":
        monkeypatch.setattr(Ottla, "compiled", request.getfixturevalue("compiled_defaults"))


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """Shared, so tests use topics of their own, and leave it running."""
    start = BROKERS[request.config.getoption("broker")]
    with start(tmp_path_factory.mktemp("broker"), SETTINGS) as broker:
        yield broker


@pytest.fixture
def own_broker(request, tmp_path):
    """For a test that kills the broker, changes its settings or waits for compaction."""
    start = BROKERS[request.config.getoption("broker")]
    with start(tmp_path / "broker", SETTINGS) as broker:
        yield broker


@pytest.fixture(scope="session")
def guarded_broker(request, tmp_path_factory):
    """It enforces ACLs. Shared, so each test begins by saying what its one user may do."""
    start = GuardedKafka if request.config.getoption("broker") == "kafka" else GuardedOttla
    with start(tmp_path_factory.mktemp("guarded")) as broker:
        yield broker


@pytest.fixture(scope="session")
def super_user(guarded_broker):
    with closing(SuperUser(guarded_broker.address)) as connection:
        yield connection


@pytest.fixture
def store(tmp_path):
    with Minio(tmp_path / "store") as store:
        store.create_bucket("tier")
        yield store


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    javac([PROGRAMS / "JavaClient.java"], classes, "kafka")
    clients = all_clients(classes)
    yield clients
    for client in clients.values():
        client.program.close()


@pytest.fixture(params=names_with())
def client(request, clients):
    return clients[request.param]
