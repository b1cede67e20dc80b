"""TLS on the Kafka ports, with librdkafka, the Java client and Python's own sockets."""

import random
import re
import resource
import shutil
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPSConnection

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AclBinding, AdminClient

from clients import PROGRAMS
from differential.codec import write_request
from harness import TOOLS, Failure, Ottla, run, wait_for
from harness.admin import connection, create_topic
from harness.certificates import Authority
from harness.java import QUICK_START
from harness.process import PATIENCE_SECONDS
from helpers import MIB, kafka_tool, produce, read_all

pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("tls")]

FOR_CLIENTS = "extendedKeyUsage=clientAuth"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def alice(authority):
    return authority.issue("/CN=alice", FOR_CLIENTS)


def with_tls(directory, settings, **more):
    broker = Ottla(directory, settings, **more)
    broker.settings["listeners"] = f"SSL://{broker.address}"
    return broker


@pytest.fixture(scope="module")
def strict(tmp_path_factory, authority, alice):
    """Shared. It requires certificates, and the helpers reach it as alice."""
    settings = authority.broker_settings() | {"ssl.client.auth": "required"}
    settings |= {"log.segment.bytes": 4 * MIB, "group.initial.rebalance.delay.ms": 0}
    settings |= {"remote.log.manager.task.interval.ms": 100}
    with with_tls(tmp_path_factory.mktemp("strict"), settings) as broker:
        broker.client_settings = authority.librdkafka_settings(alice)
        yield broker


def dial(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE_SECONDS)


def connect(broker, context):
    """Reading from it fails if the broker closes without close_notify."""
    return context.wrap_socket(
        dial(broker.address), server_hostname="localhost", suppress_ragged_eofs=False
    )


def greet(stream, count=1):
    """Sends requests all at once, and expects their replies in order."""
    stream.sendall(b"".join(struct.pack(">ihhih", 10, 18, 0, it, -1) for it in range(count)))
    with stream.makefile("rb") as replies:
        for number in range(count):
            assert replies.read(int.from_bytes(replies.read(4)))[:6] == number.to_bytes(4) + b"\0\0"


def fetch(topic):
    """A request for all of it, which waits for minutes if there is nothing."""
    partitions = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": 50 * MIB}]
    fields = {"max_wait_ms": 600_000, "min_bytes": 1, "max_bytes": 50 * MIB}
    fields["topics"] = [{"topic": topic, "partitions": partitions}]
    return write_request("Fetch", 4, 1, "test", fields)


def served_name(broker, context):
    with connect(broker, context) as stream:
        greet(stream)
        return stream.getpeercert()["subject"][0][0][1]


def await_log(broker, text, since=0):
    wait_for(f"the log to say: {text}", lambda: text in broker.log()[since:])


def refusal(directory, settings):
    with with_tls(directory, settings).launch() as process:
        assert process.wait() != 0
        return process.log()


def test_librdkafka_reads_back_from_the_disk_and_the_tier(strict):
    values = [random.Random(it).randbytes([100, 20_000, 900_000][it % 3]) for it in range(60)]
    evicted = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
    on_disk, tiered = create_topic(strict), create_topic(strict, configs=evicted)
    for topic in (on_disk, tiered):
        assert produce(strict, topic, values) == list(range(len(values)))
    wait_for("the closed segments to leave the disk", lambda: len(strict.segments(tiered)) == 1)
    for topic in (on_disk, tiered):
        is_equal = list(read_all(strict, topic)) == values
        assert is_equal


def test_the_java_client_is_served_only_with_a_certificate(strict, authority, alice, tmp_path):
    def config(settings):
        (tmp_path / "client").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        return "--command-config", tmp_path / "client"

    topic, lines = create_topic(strict), "".join(f"{it:05000}\n" for it in range(400))
    as_alice = authority.java_settings(alice)
    kafka_tool("kafka-console-producer", strict, "--topic", topic, *config(as_alice), stdin=lines)
    reading = ("--topic", topic, "--from-beginning", "--max-messages", "400")
    older = config(as_alice | {"ssl.enabled.protocols": "TLSv1.2"})
    is_equal = kafka_tool("kafka-console-consumer", strict, *reading, *older) == lines
    assert is_equal

    listing = [TOOLS / "bin/kafka-topics", "--bootstrap-server", strict.bootstrap, "--list"]
    with pytest.raises(Failure, match=r"Failed to process post-handshake|SSL handshake failed"):
        run(*listing, *config(authority.java_settings()))


def test_librdkafka_and_the_log_both_say_why_a_client_is_refused(strict, authority, tmp_path):
    # Of the same name, or librdkafka would not even show its certificate.
    stranger = Authority(tmp_path)
    trusting = authority.librdkafka_settings

    def failures():
        return strict.metric("ottla_authentication_failures_total", method="tls")

    for settings, told, logged in [
        (trusting(), "certificate required", "the client showed no certificate"),
        (trusting(stranger.issue()), "alert", "is not from an authority in the truststore"),
        (trusting(authority.issue(days=-1)), "expired", "the client's certificate has expired"),
        (
            trusting(authority.issue(extensions="extendedKeyUsage=serverAuth")),
            "alert",
            "clientAuth",
        ),
        (trusting(authority.issue(extensions="basicConstraints=CA:TRUE")), "alert", "CA:FALSE"),
        (stranger.librdkafka_settings(), "verify failed", "refused the broker's certificate"),
        ({}, "brokers are down", "speaks plain text to a port with TLS"),
    ]:
        errors, since, before = [], len(strict.log()), failures()
        reporting = {"bootstrap.servers": strict.bootstrap, "error_cb": errors.append}
        producer = Producer(settings | reporting | {"log_level": 0})

        def is_told(producer=producer, errors=errors, told=told):
            return producer.poll(0) is not None and any(told in it.str() for it in errors)

        wait_for(f"the client to hear: {told}", is_told)
        await_log(strict, logged, since)
        wait_for("it to be counted", lambda before=before: failures() > before)
        del producer, is_told


def test_a_certificate_names_the_user_that_java_reads_from_it(authority, alice, tmp_path):
    subjects = [
        "/C=DE/ST=Bayern/L=München/street=Weg 1/O=Acme, Inc./OU=Ops/CN=Zoë 张",
        "/DC=org/DC=example/OU=b+CN=a+UID=u/emailAddress=a@example.org/serialNumber=7/title=Dr",
        r'/O=  a\+b=c;d<e>"f\\g#h  /CN=#1',
    ]
    users = [authority.issue(subject, FOR_CLIENTS) for subject in subjects]
    names = run("java", *QUICK_START, PROGRAMS / "Subjects.java", *(it.certificate for it in users))
    settings = authority.broker_settings() | {
        "ssl.client.auth": "requested",
        "ssl.principal.mapping.rules": "RULE:CN=(alice)/$1/U,RULE:(.*,.*)/$1/",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ALICE",
    }

    def visible_to(user):
        client = AdminClient(connection(broker) | authority.librdkafka_settings(user))
        return list(client.list_topics(timeout=PATIENCE_SECONDS).topics)

    with with_tls(tmp_path, settings) as broker:
        broker.client_settings = authority.librdkafka_settings(alice)
        admin = AdminClient(connection(broker))
        named = ["ANONYMOUS", *(bytes.fromhex(it).decode() for it in names.split())]
        for user, name in zip([None, *users], named, strict=True):
            topic = create_topic(broker)
            rule = AclBinding("topic", topic, "literal", f"User:{name}", "*", "describe", "allow")
            admin.create_acls([rule])[rule].result()
            assert visible_to(user) == [topic], name

        with connect(broker, authority.context(authority.issue("/CN=bob"))):
            await_log(broker, "no rule in ssl.principal.mapping.rules fits")


def test_requests_are_pipelined_and_a_connection_ends_with_close_notify(strict, authority, alice):
    with connect(strict, authority.context(alice)) as stream:
        greet(stream, 500)
        stream.sendall(b"\0\0\0\0")
        assert stream.recv(1) == b""


def test_a_long_poll_ends_when_its_client_hangs_up(authority, tmp_path):
    with with_tls(tmp_path, authority.broker_settings()) as broker:
        broker.client_settings = authority.librdkafka_settings()
        topic = create_topic(broker)
        for hang_up in (ssl.SSLSocket.unwrap, ssl.SSLSocket.close):
            with connect(broker, authority.context()) as stream:
                stream.sendall(fetch(topic))
                hang_up(stream)
            wait_for("the connection to end", lambda: broker.metric("ottla_connections") == 0)


def test_readers_that_stall_hold_up_no_other(authority, tmp_path):
    # One reply's buffer takes all that this leaves for copies.
    settings = authority.broker_settings() | {"queued.max.request.bytes": MIB}
    with with_tls(tmp_path, settings) as broker, ExitStack() as stalled:
        broker.client_settings = authority.librdkafka_settings()
        topic = create_topic(broker)
        values = [random.Random(it).randbytes(500_000) for it in range(40)]
        produce(broker, topic, values)
        for _ in range(3):
            stream = stalled.enter_context(connect(broker, authority.context()))
            stream.sendall(fetch(topic))
            assert int.from_bytes(stream.recv(4)) > 20_000_000
        is_equal = list(read_all(broker, topic)) == values
        assert is_equal


def test_stalled_handshakes_give_way_and_do_not_hold_up_a_stop(authority, tmp_path):
    settings = authority.broker_settings() | {"max.connections": 4}
    with with_tls(tmp_path, settings) as broker, ExitStack() as stalled:
        for start in [b"", b"\x16\3\1\2\0\1"] * 3:
            stalled.enter_context(dial(broker.address)).sendall(start)
        assert served_name(broker, authority.context()) == "broker"
        assert broker.metric("ottla_connections") <= 4
        broker.stop()
        assert "handshake failed" not in broker.log()


def test_handshakes_are_bounded_in_number(authority, tmp_path):
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    with with_tls(tmp_path, authority.broker_settings()) as broker, ExitStack() as stalled:
        for _ in range(1100):
            stalled.enter_context(dial(broker.address)).sendall(b"\x16")
        assert served_name(broker, authority.context()) == "broker"
        await_log(broker, "that others were waiting for")


def test_a_renewal_is_picked_up_unless_it_is_bad(authority, alice, tmp_path):
    files = {
        "ssl.keystore.location": tmp_path / "tls.crt",
        "ssl.key.location": tmp_path / "tls.key",
    }
    certificate, key = files.values()
    trusted = shutil.copy(authority.certificate, tmp_path)
    settings = files | {"ssl.client.auth": "requested", "ssl.truststore.location": trusted}

    def install(identity):
        shutil.copy(identity.certificate, certificate)
        shutil.copy(identity.key, key)

    def await_complaint(complaint):
        def has_complained():
            assert served_name(broker, anonymous) == "first"
            return re.search(f"keeps the certificates that it had: .*{complaint}", broker.log())

        wait_for(complaint, has_complained)

    anonymous, second = authority.context(), authority.issue("/CN=second", key=["rsa:2048"])
    install(authority.issue("/CN=first"))
    with with_tls(tmp_path, settings) as broker, connect(broker, anonymous) as from_before:
        shutil.copy(second.certificate, certificate)
        await_complaint("does not match")
        install(authority.issue("/CN=old", days=-1))
        await_complaint("expired at")
        install(second)
        wait_for("the renewal", lambda: served_name(broker, anonymous) == "second")
        greet(from_before)

        def is_refused():
            with suppress(ssl.SSLError):
                return not served_name(broker, authority.context(alice))
            return True

        assert not is_refused()
        shutil.copy(Authority(tmp_path / "next", "Next").certificate, trusted)
        wait_for("the old authority to be dropped", is_refused)


def test_a_listener_has_keys_and_versions_of_its_own(authority, tmp_path):
    own = authority.issue("/CN=own")
    prefixed = {
        "ssl.keystore.location": "",
        # As server.properties and a variable leave them.
        "ssl.keystore.key": own.key.read_text().replace("\n", " "),
        "ssl.keystore.certificate.chain": own.certificate.read_text().replace("\n", "\\n"),
        "ssl.enabled.protocols": "TLSv1.3",
        "ssl.cipher.suites": "TLS_CHACHA20_POLY1305_SHA256,TLS_RSA_WITH_RC4_128_MD5",
    }
    settings = {f"listener.name.ssl.{name}": value for name, value in prefixed.items()}
    with with_tls(tmp_path, authority.broker_settings() | settings) as broker:
        context = authority.context()
        assert served_name(broker, context) == "own"
        with connect(broker, context) as stream:
            assert stream.cipher()[0] == "TLS_CHACHA20_POLY1305_SHA256"
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
            connect(broker, context)
        await_log(broker, "shares no version or cipher")


def test_a_start_says_what_is_wrong_with_its_keys(authority, alice, tmp_path):
    identity, cut = authority.issue(), tmp_path / "cut.pem"
    cut.write_text(identity.keystore.read_text()[:-40])
    for keystore, more, expected in [
        (tmp_path / "absent.pem", {}, "cannot read"),
        (identity.certificate, {}, "has no private key"),
        (identity.key, {}, "has no certificate"),
        (cut, {}, "cut short"),
        (identity.certificate, {"ssl.key.location": alice.key}, "does not match"),
        (identity.keystore, {"ssl.cipher.suites": "RC4"}, "TLS_AES_128_GCM_SHA256"),
    ]:
        assert expected in refusal(tmp_path, {"ssl.keystore.location": keystore} | more)

    with with_tls(tmp_path, {"ssl.keystore.location": authority.issue(days=-1).keystore}) as broker:
        assert re.search("clients will refuse listener SSL: .* expired at", broker.log())


def test_other_stores_are_refused_with_a_command_that_converts_them(authority, alice, tmp_path):
    def shell(command):
        # In a session of its own it has no terminal, and asks its input for the passwords.
        quiet = {"input": b"secret\n" * 3, "start_new_session": True, "timeout": PATIENCE_SECONDS}
        subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True, **quiet)

    def convert(settings):
        for step in re.search("`(.*)`", refusal(tmp_path, settings))[1].split(" && "):
            shell(step)

    own, password = authority.issue("/CN=converted"), "-passout pass:secret"
    chain = f"-in {own.keystore} -certfile {authority.certificate}"
    shell(f"openssl pkcs12 -export {chain} -out 'a b.p12' {password}")
    shell(f"openssl pkey -in {own.key} -aes256 -out locked.pem {password}")
    shell("keytool -importkeystore -srckeystore 'a b.p12' -destkeystore k.jks -deststoretype JKS")
    trusted = f"-file {authority.certificate} -noprompt"
    shell(f"keytool -importcert {trusted} -keystore t.jks -storetype JKS")

    settings = {"ssl.keystore.location": tmp_path / "keystore.pem", "ssl.client.auth": "required"}
    settings["ssl.truststore.location"] = authority.certificate
    for name, given, made in [
        ("ssl.keystore.location", "a b.p12", "keystore.pem"),
        ("ssl.keystore.location", "k.jks", "keystore.pem"),
        ("ssl.key.location", "locked.pem", "key.pem"),
        ("ssl.truststore.location", "t.jks", "truststore.pem"),
    ]:
        (tmp_path / made).unlink(missing_ok=True)
        convert(settings | {name: tmp_path / given})
        with with_tls(tmp_path, settings | {name: tmp_path / made}) as broker:
            assert served_name(broker, authority.context(alice)) == "converted"


def test_the_http_port_keeps_connections_and_serves_a_crowd(authority, tmp_path):
    def ask(client):
        client.request("GET", "/healthz")
        reply = client.getresponse()
        return reply.status, reply.read()

    def visit(_):
        client = HTTPSConnection(broker.http_address, timeout=PATIENCE_SECONDS, context=context)
        clients.callback(client.close)
        assert ask(client) == (200, b"ok\n")
        return client

    # The Kafka listeners' ssl.client.auth must not shut out browsers and probes.
    settings = authority.broker_settings() | {"http.tls": "true", "ssl.client.auth": "required"}
    context = authority.context()
    with Ottla(tmp_path, settings) as broker, ExitStack() as clients:
        client = visit(0)
        first = client.sock
        assert (ask(client), client.sock) == ((200, b"ok\n"), first)
        # They all stay connected, so the later ones need the places of the idle.
        with ThreadPoolExecutor(6) as browser:
            list(browser.map(visit, range(100)))
        with closing(HTTPConnection(broker.http_address, timeout=PATIENCE_SECONDS)) as plain:
            assert ask(plain) == (400, b"This port uses TLS: connect with https://\n")
