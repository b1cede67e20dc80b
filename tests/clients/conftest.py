import pytest

pytest.register_assert_rewrite("clients", "helpers", "records")

from clients import NAMES, PROGRAMS, all_clients  # noqa: E402
from harness import Kafka, Minio, Ottla, Server, compile_java  # noqa: E402

BROKERS = {"ottla": Ottla, "kafka": Kafka}


def pytest_addoption(parser):
    parser.addoption(
        "--broker",
        choices=BROKERS,
        default="ottla",
        help="kafka runs the tests against Apache Kafka, to check the tests themselves",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("broker") != "ottla":
        items[:] = [item for item in items if not item.get_closest_marker("ottla_only")]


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
def broker(request, tmp_path_factory):
    """Shared, so tests use topics of their own, and leave it running."""
    start = BROKERS[request.config.getoption("broker")]
    settings = {"group.initial.rebalance.delay.ms": 0}
    with start(tmp_path_factory.mktemp("broker"), settings) as broker:
        yield broker


@pytest.fixture
def own_broker(request, tmp_path):
    """For a test that kills the broker, changes its settings or waits for compaction."""
    start = BROKERS[request.config.getoption("broker")]
    settings = {"group.initial.rebalance.delay.ms": 0, "log.cleaner.backoff.ms": 200}
    with start(tmp_path / "broker", settings) as broker:
        yield broker


@pytest.fixture
def store(tmp_path):
    with Minio(tmp_path / "store") as store:
        store.create_bucket("tier")
        yield store


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    quick_start = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    classes = tmp_path_factory.mktemp("classes")
    return all_clients(compile_java(PROGRAMS / "JavaClient.java", classes, *quick_start))


@pytest.fixture(params=NAMES)
def client(request, clients):
    return clients[request.param]
