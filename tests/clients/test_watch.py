"""The real Prometheus and its own parsers read the metrics; probes meet a disk that hangs."""

import fcntl
import json
import re
import signal
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient
from prometheus_client import parser
from prometheus_client.openmetrics import parser as open_metrics

from harness import TOOLS, Ottla, Process, wait_for
from harness.admin import connection, create_topic
from harness.paths import OTTLA, REPOSITORY
from harness.server import free_address
from helpers import produce

pytestmark = pytest.mark.ottla_only

RULES = REPOSITORY / "docs/alerts.yml"
GROUP = 'a"b\\c\n} 1'
SHOWN_GROUP = r'a"b\\c\n} 1'


def get(address, path, **headers):
    """The status and the body, or nothing while the port is closed."""
    with closing(HTTPConnection(address, timeout=120)) as http:
        try:
            http.request("GET", path, headers=headers)
        except ConnectionRefusedError:
            return None, ""
        response = http.getresponse()
        return response.status, response.read().decode()


@pytest.fixture
def lagging(tmp_path):
    """A broker with a group that is three records behind."""
    with Ottla(tmp_path / "broker", {}, tier=f"file://{tmp_path}", volumes=2) as broker:
        topic = create_topic(broker)
        produce(broker, topic, [b"work"] * 5)
        admin = AdminClient(connection(broker))
        commit = ConsumerGroupTopicPartitions(GROUP, [TopicPartition(topic, 0, 2)])
        admin.alter_consumer_group_offsets([commit])[GROUP].result()
        yield broker


def test_both_formats_parse_agree_and_keep_the_conventions(lagging):
    _, classic = get(lagging.http_address, "/metrics")
    _, strict = get(lagging.http_address, "/metrics", Accept="application/openmetrics-text")
    families = {it.name: it for it in open_metrics.text_string_to_metric_families(strict)}
    described = parser.text_string_to_metric_families(classic)
    assert {it.name: it.type for it in described} == {it.name: it.type for it in families.values()}

    lags = {it.labels["group"]: it.value for it in families["ottla_group_lag_records"].samples}
    assert lags == {SHOWN_GROUP: 3, "(other)": 0}
    resident = families["process_resident_memory_bytes"].samples[0].value
    assert 0 < resident <= lagging.process.peak_resident_bytes() * 2
    for name, family in families.items():
        assert re.fullmatch("(ottla|process)(_[a-z]+)+", name)
        assert family.documentation
        units = set(name.split("_")) & {"bytes", "seconds", "ms", "percent"}
        assert units == {family.unit} - {""}, name


def test_prometheus_scrapes_it_and_the_alerts_notice_a_lost_volume_and_a_lost_broker(
    lagging, tmp_path
):
    job = {"job_name": "ottla", "static_configs": [{"targets": [lagging.http_address]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [job],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = free_address()
    command = [
        TOOLS / "prometheus/bin/prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/series",
        f"--web.listen-address={address}",
    ]

    def ask(path):
        prometheus.check_running()
        status, body = get(address, f"/api/v1/{path}")
        return json.loads(body)["data"] if status == 200 else {}

    def alerts():
        labels = (alert["labels"] for alert in ask("alerts")["alerts"])
        return {(it["alertname"], it.get("kind")) for it in labels}

    def rules():
        return [rule for group in ask("rules")["groups"] for rule in group["rules"]]

    with Process(command, tmp_path / "prometheus.log", {}) as prometheus:
        lags = wait_for(
            "a scrape", lambda: ask("query?query=ottla_group_lag_records").get("result")
        )
        assert {it["metric"]["group"]: it["value"][1] for it in lags}[SHOWN_GROUP] == "3"
        wait_for("every rule to run", lambda: {rule["health"] for rule in rules()} == {"ok"})
        assert not {name for name, _ in alerts()} & {"OttlaDown", "OttlaCannotServe"}

        (lagging.data / "volume-2").rename(tmp_path / "away")
        wait_for("the alert", lambda: ("OttlaDegraded", "volume_failed") in alerts())
        lagging.process.kill()
        wait_for("the alert", lambda: ("OttlaDown", None) in alerts())


@contextmanager
def hanging(path):
    """Whoever else opens the file waits, as for a disk that does not answer: it is leased."""
    usual = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with path.open() as file:

        def lease():
            try:
                return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK) == 0
            except BlockingIOError:
                return False

        wait_for("the file to be closed", lease)
        yield
    signal.signal(signal.SIGIO, usual)


def await_verdict(address, status, start):
    def is_given():
        given, body = get(address, "/readyz")
        return given == status and body.startswith(start)

    wait_for(repr(start), is_given)
    assert get(address, "/healthz") == (200, "ok\n")


def test_probes_and_scrapes_are_answered_while_the_disk_hangs(tmp_path):
    with Ottla(tmp_path / "broker", {"replica.lag.time.max.ms": 1000}) as broker:
        with hanging(broker.data / "volume-1/volume.json"):
            await_verdict(broker.http_address, 503, "unready\nvolume_stalled: volume 1 has not")
            assert broker.metric("ottla_volume_stall_seconds", volume="1") > 1
            wait_for("the log to say so", lambda: "the disk has not answered" in broker.log())
        await_verdict(broker.http_address, 200, "ok\n")


def test_a_broker_that_recovers_is_alive_and_not_ready(tmp_path):
    with Ottla(tmp_path / "broker", {}) as broker:
        produce(broker, create_topic(broker), [b"work"])
        broker.process.kill()
        [segment] = broker.data.glob("volume-1/logs/**/*.log")
        places = ["--data-dir", broker.data, "--listen", broker.address]
        command = [OTTLA, "serve", *places, "--http", broker.http_address]
        with hanging(segment):
            again = Process(command, tmp_path / "again.log", {})
            await_verdict(broker.http_address, 503, "unready\nstarting: ")
            wait_for("the recovery", lambda: "was not closed cleanly" in again.log())
            assert get(broker.http_address, "/api/v1/volumes")[0] == 503
        with again:
            await_verdict(broker.http_address, 200, "ok\n")


def test_a_broker_that_uploads_before_it_stops_is_alive_and_not_ready(tmp_path, store):
    with Ottla(tmp_path / "broker", {}, "s3://tier/ottla", store.credentials()) as broker:
        produce(broker, create_topic(broker), [b"work"])
        store.process.freeze()
        broker.process.send(signal.SIGTERM)
        await_verdict(broker.http_address, 503, "unready\nstopping: ")
        assert broker.metric("ottla_tier_backup_lag_seconds") > 0
        assert get(broker.http_address, "/api/v1/volumes")[0] == 503
        store.process.send(signal.SIGCONT)
        assert broker.process.wait() == 0
