"""Real clients log in, or are refused, with and without TLS. Kafka's tools make their users."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient

from clients import kcat
from harness import Ottla, run, wait_for
from harness.admin import connection, create_topic
from harness.certificates import Authority
from harness.paths import REPOSITORY
from harness.server import free_address
from helpers import produce, read_all, set_password
from program import Refused
from terminal import Terminal, blocks

pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("sasl")]

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# SCRAM escapes both signs in this name, which kafka-python does not know.
ODD_USER = "a=b,c"
# Normalising it would change it.
PASSWORD = "pässwörd \N{ROMAN NUMERAL NINE}"
RECORD = {"key": None, "payload": "let in", "headers": [], "ts": 1000}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Its first listener asks for nothing, and `ports` has the others by their names."""
    directory = tmp_path_factory.mktemp("guarded")
    authority = Authority(directory / "ca")
    ports = {name: free_address() for name in ("SASL_PLAINTEXT", "SASL_SSL", "BRIEF")}
    settings = {
        **authority.broker_settings(),
        "listener.security.protocol.map": "BRIEF:SASL_PLAINTEXT",
        "listener.name.brief.connections.max.reauth.ms": 1000,
        "group.initial.rebalance.delay.ms": 0,
        "log.retention.ms": -1,
    }
    broker = Ottla(directory, settings, env={"OTTLA_LOG": "ottla::api::login=debug"})
    listeners = {"PLAINTEXT": broker.address, **ports}
    broker.settings["listeners"] = ",".join(f"{name}://{it}" for name, it in listeners.items())
    broker.ports, broker.certificate = ports, authority.certificate
    with broker:
        for user in ("alice", ODD_USER):
            set_password(broker, user, PASSWORD)
        yield broker


def login(client, broker, protocol, mechanism, password=PASSWORD, user="alice"):
    settings = {"bootstrap.servers": broker.ports[protocol], "security.protocol": protocol}
    settings["sasl.mechanism"] = mechanism
    if client.startswith("java"):
        module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
        jaas = f'org.apache.kafka.common.security.{module}LoginModule required username="{user}"'
        settings |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": broker.certificate}
        return settings | {"sasl.jaas.config": f'{jaas} password="{password}";'}
    if "kafka-python" in client or client == "aiokafka":
        return settings | {"sasl.plain.username": user, "sasl.plain.password": password}
    settings["ssl.ca.location"] = broker.certificate
    return settings | {"sasl.username": user, "sasl.password": password}


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        *(
            (name, it)
            for name in ("java", "confluent-kafka")
            for it in ("SASL_PLAINTEXT", "SASL_SSL")
        ),
        *((name, "SASL_PLAINTEXT") for name in ("kafka-python", "kafka-python-2.0.2", "aiokafka")),
    ],
)
def test_a_client_writes_with_each_mechanism(guarded, clients, name, protocol):
    topic = create_topic(guarded)
    user = "alice" if "kafka-python" in name else ODD_USER
    for mechanism in MECHANISMS:
        settings = login(name, guarded, protocol, mechanism, user=user)
        clients[name].call("produce", guarded, topic, settings, records=[RECORD])
    assert list(read_all(guarded, topic)) == [b"let in"] * 3
    [*_, last] = clients[name].read(guarded, topic, 2, settings)
    assert last["payload"] == "let in"


def test_old_librdkafka_repeats_its_nonce_and_is_let_in(guarded):
    settings = login("kcat", guarded, "SASL_SSL", "SCRAM-SHA-256")
    port = SimpleNamespace(address=settings.pop("bootstrap.servers"))
    assert f"at {port.address}" in run(*kcat(port, settings), "-L", "-m", "120")


@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL"])
@pytest.mark.parametrize(
    ("mechanism", "wrong"), [("PLAIN", {"user": "nobody"}), ("SCRAM-SHA-512", {"password": "no"})]
)
def test_java_and_librdkafka_report_a_refusal(guarded, clients, protocol, mechanism, wrong):
    settings = login("java", guarded, protocol, mechanism, **wrong)
    with pytest.raises(Refused, match=r"SaslAuthenticationException: .*invalid credentials"):
        clients["java"].call("produce", guarded, "never", settings, records=[RECORD])

    errors = []
    settings = login("librdkafka", guarded, protocol, mechanism, **wrong)
    producer = Producer(settings | {"error_cb": errors.append})
    producer.produce("never", b"kept out")
    wait_for("the refusal", lambda: producer.poll(0) is None or errors)
    assert errors[0].code() == KafkaError._AUTHENTICATION
    assert "invalid credentials" in errors[0].str()
    producer.purge()
    assert "never" not in AdminClient(connection(guarded)).list_topics().topics


@pytest.mark.parametrize("name", ["java", "confluent-kafka"])
def test_a_member_repeats_its_login_until_its_password_changes(guarded, clients, name, tmp_path):
    def logged(*parts):
        lines = guarded.log().splitlines()
        return sum(all(it in line for it in (*parts, f"{name}-member")) for line in lines)

    set_password(guarded, user := f"{name}-member", PASSWORD)
    settings = login(name, guarded, "SASL_PLAINTEXT", "SCRAM-SHA-256", user=user)
    settings["bootstrap.servers"], topic = guarded.ports["BRIEF"], create_topic(guarded)
    with clients[name].join(guarded, topic, tmp_path / "member.log", settings) as member:
        wait_for("repeated logins", lambda: member.partitions() and logged("logged in again") > 2)
        produce(guarded, topic, [b"still here"])
        wait_for("the record", member.received)
        set_password(guarded, user, "another")
        wait_for("the refusal", lambda: logged("the password is wrong"))


def test_the_manual_leads_from_nothing_to_tls_a_user_and_acls(tmp_path):
    terminal = Terminal(tmp_path, OTTLA_HTTP=free_address())
    manual = (REPOSITORY / "docs/security.md").read_text().split("\n## ")[1]
    manual = manual.replace("127.0.0.1:9093", free_address())
    prepare, serve, use = blocks(manual, "sh")

    assert terminal.type(prepare).returncode == 0
    with terminal.serving(serve):
        done = terminal.type(use)
        assert "'alice' are SCRAM-SHA-512=iterations=4096" in done.stdout, done.stderr
        assert done.stdout.endswith("\nhello\n"), done.stderr
        assert "Topic authorization failed" in done.stderr
