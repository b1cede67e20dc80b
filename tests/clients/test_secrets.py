"""A canary in every secret, and a search for each in all that the broker says or stores."""

import base64
import hashlib
import hmac
import json
import socket
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import zstandard
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, ConfigResource

from harness import Ottla, wait_for
from harness.admin import connection, create_topic
from harness.certificates import Authority
from harness.paths import OTTLA
from harness.server import free_address
from harness.store import ACCESS_KEY, SECRET_KEY
from helpers import produce, set_password

pytestmark = pytest.mark.ottla_only

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
TOKEN = "canary-of-the-http-port"
SALT = b"the salt of a stored user"
ROUTES = ["/", "/metrics", "/healthz", "/readyz", "/kafkacruisecontrol/state?verbose=true"]
ROUTES += [f"/api/v1/{it}" for it in ("volumes", "policies", "decisions", "topics", "overview")]


def ottla(environment, *arguments):
    """All that a command prints, and whether it has succeeded."""
    command = [OTTLA, *arguments]
    environment = {"OTTLA_LOG": "trace", **environment}
    done = subprocess.run(command, env=environment, capture_output=True, timeout=120)
    return done.stdout + done.stderr, done.returncode == 0


def assert_absent(secrets, places):
    lines = ((name, line) for name, data in places.items() for line in data.splitlines())
    found = [
        f"{name}: {line}" for name, line in lines if any(it.encode() in line for it in secrets)
    ]
    assert not found, "\n".join(found)


def test_no_secret_is_in_any_output_or_stored_file(tmp_path, store):
    authority = Authority(tmp_path / "ca")
    certificate, key, _ = authority.issue()
    (jaas := tmp_path / "jaas.conf").write_text(f'KafkaServer {{ {PLAIN} user_f="canary-file"; }};')
    ports = {name: free_address() for name in ("SASL_SSL", "SASL_PLAINTEXT")}
    broker = Ottla(tmp_path / "broker", {"tier.upload.lag.ms": 200}, "s3://tier/secrets")
    listeners = {"PLAINTEXT": broker.address, **ports}
    (properties := tmp_path / "server.properties").write_text(
        f"listeners={','.join(f'{name}://{it}' for name, it in listeners.items())}\n"
        f'listener.name.sasl_ssl.plain.sasl.jaas.config={PLAIN} \\\n user_j="canary-jaas";\n'
        f'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=X required password="canary-own";\n'
        f"ssl.keystore.location={certificate}\n"
        "ssl.truststore.password=canary-truststore\n"
        "sasl.users=beaten:canary-beaten\n"
        "zookeeper.ssl.keystore.password=canary-passed-over\n"
    )
    broker.env = store.credentials() | {
        "OTTLA_LOG": "trace",
        "OTTLA_CONFIG": str(properties),
        "OTTLA_HTTP_TOKEN": TOKEN,
        "OTTLA_SASL_USERS": "admin:canary-given",
        "KAFKA_SSL_KEYSTORE_KEY": key.read_text(),
        "KAFKA_OPTS": f"-Dx.password=canary-option -Djava.security.auth.login.config={jaas}",
    }
    said = {}

    def ask(route, token=TOKEN):
        url, headers = f"http://{broker.http_address}{route}", {"Authorization": f"Bearer {token}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, headers=headers)) as reply:
            return reply.read()

    def log_in(port, mechanism, user, password):
        outcomes = []
        settings = {"bootstrap.servers": ports[port], "security.protocol": port, "log_level": 0}
        settings |= {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}
        settings |= {"ssl.ca.location": str(authority.certificate), "error_cb": outcomes.append}
        producer = Producer(settings)
        producer.produce(topic, b"a record", on_delivery=lambda error, _: outcomes.append(error))
        wait_for("the login", lambda: producer.poll(0) is None or outcomes)
        producer.purge()
        said[f"{user} is told"] = str(outcomes).encode()
        return outcomes[0] is None

    with broker:
        topic = create_topic(broker)
        produce(broker, topic, [b"a record"])
        set_password(broker, "stored", "canary-stored", SALT)
        assert log_in("SASL_SSL", "PLAIN", "j", "canary-jaas")
        assert log_in("SASL_PLAINTEXT", "PLAIN", "f", "canary-file")
        assert log_in("SASL_SSL", "SCRAM-SHA-512", "admin", "canary-given")
        assert log_in("SASL_PLAINTEXT", "PLAIN", "stored", "canary-stored")
        assert not log_in("SASL_SSL", "PLAIN", "admin", "canary-typed")
        # As a client sends it that has left out the handshake.
        for address in (broker.address, ports["SASL_PLAINTEXT"]):
            with socket.create_connection(address.split(":"), 120) as bare:
                bare.sendall(b"\0\0\0\x12\0admin\0canary-bare")
                assert bare.recv(1) == b""

        admin, resource = AdminClient(connection(broker)), ConfigResource("broker", "1")
        configs = admin.describe_configs([resource])[resource].result().values()
        configs = [it for config in configs for it in (config, *config.synonyms.values())]
        said["DescribeConfigs"] = repr([(it.name, it.value) for it in configs]).encode()
        assert b"('sasl.users', None)" in said["DescribeConfigs"]
        said |= {route: ask(route) for route in ROUTES}
        with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
            ask("/api/v1/volumes", "canary-of-a-wrong-token")
        said["a wrong token"] = refusal.value.read()
        broker.stop()

    tier, restored = ("--tier", broker.tier), tmp_path / "restored"
    for command in [
        ("config",),
        ("inspect", broker.data),
        ("inspect", broker.data / "volume-1/catalog"),
        ("inspect", broker.tier),
        ("verify", "--data-dir", broker.data, *tier),
    ]:
        for form in ((), ("--json",)):
            said[command + form], succeeded = ottla(broker.env, *command, *form)
            assert succeeded, said[command + form]
    for form, directory in [((), restored), (("--json",), tmp_path / "again")]:
        said[form], succeeded = ottla(broker.env, "restore", "--data-dir", directory, *tier, *form)
        assert succeeded, said[form]
    said["log"] = broker.log().encode()
    assert b"TRACE" in said["log"]

    files = [it for root in (broker.data, restored) for it in root.rglob("*") if it.is_file()]
    stored = {it: it.read_bytes() for it in files}
    for name in store.objects("tier"):
        stored[name] = data = store.read("tier", name)
        if name.endswith(".manifest"):
            stored[name] = zstandard.ZstdDecompressor().decompressobj().decompress(data[16:])

    salted = hashlib.pbkdf2_hmac("sha256", b"canary-stored", SALT, 4096)
    client_key, server_key = (
        hmac.digest(salted, it, "sha256") for it in (b"Client Key", b"Server Key")
    )
    secrets = ["canary", ACCESS_KEY, SECRET_KEY, *key.read_text().splitlines()[1:3]]
    secrets += [base64.b64encode(it).decode() for it in (salted, client_key)]
    assert_absent(secrets, said | stored)

    # These are meant to be stored, and finding them there shows that the search can find.
    newest = stored[max(store.objects("tier", ".manifest"))]
    kept = [
        base64.b64encode(it).decode()
        for it in (SALT, hashlib.sha256(client_key).digest(), server_key)
    ]
    kept.append(json.loads(newest)["accounts"]["salt_key"])
    assert all(
        it.encode() in newest and it.encode() in stored[restored / "volume-1/catalog"]
        for it in kept
    )
    assert_absent(kept, said)


class Echo(BaseHTTPRequestHandler):
    """Refuses a signature as S3 does, with the key's id and the signed headers in its reply."""

    def do_GET(self):
        error = "<Code>SignatureDoesNotMatch</Code><Message>It does not match.</Message>"
        body = f"<Error>{error}<CanonicalRequest>{self.headers}</CanonicalRequest></Error>".encode()
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_no_secret_is_in_a_refusal(tmp_path):
    said = {}

    def refuse(name, environment, *arguments):
        said[name, *arguments], succeeded = ottla(environment, *arguments)
        assert not succeeded, name

    for name, text in {
        "lost-backslash.properties": f'plain.sasl.jaas.config={PLAIN}\n user_a="canary";\n',
        "broken-line.properties": "sasl.users=admin:\ncanary\n",
        "misspelt.properties": "ssl.keystore.pasword=canary\n",
        "no-sign.properties": "ssl.keystore.password-canary\n",
        "pasted-key.properties": "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\ncanary+/A==\n",
        "no-name.properties": "sasl.users=canary\n",
        "escape.properties": "sasl.users=admin:canary\\user\n",
        "short.properties": "http.token=canary\n",
        "unquoted.toml": "[settings]\nsasl.users = admin:canary\n",
        "open.toml": '[settings]\nhttp.token = "canary\n',
        "misplaced.toml": 'sasl.users = "admin:canary"\n',
        "url.toml": 'tier = "s3://key:canary@bucket/prefix"\n',
        "address.toml": 'http = "http://user:canary@127.0.0.1:0"\n',
        "listener.properties": "listeners=SASL_SSL://user:canary@127.0.0.1:0\n",
        "jaas.conf": f'KafkaServer {{ {PLAIN} user_a="canary"; }};\n',
    }.items():
        (tmp_path / name).write_text(text)
        refuse(name, {}, "config", "--config", tmp_path / name)
    for assignment in ("sasl.users:admin:canary", "sasl.user=admin:canary", "http.token canary"):
        refuse("--set", {}, "config", "--set", assignment)
    refuse("no value", {}, "config", "--set", "sasl.users", "admin:canary")
    said["variable"], _ = ottla({"KAFKA_SASL_USER": "admin:canary"}, "config")

    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        keys = {"AWS_ACCESS_KEY_ID": "canary-id", "AWS_SECRET_ACCESS_KEY": "canary-key"}
        keys |= {"AWS_SESSION_TOKEN": "canary-token", "AWS_ENDPOINT_URL": f"http://{address}"}
        places = ("--tier", "s3://tier/a", "--data-dir", tmp_path / "data")
        ports = ("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
        refuse(
            "endpoint", keys | {"AWS_ENDPOINT_URL": f"http://a:canary@{address}"}, "config", *places
        )
        for command in (
            ("restore", *places),
            ("serve", *places, *ports),
            ("inspect", "s3://tier/a"),
        ):
            refuse("signature", keys, *command)
            assert b"SignatureDoesNotMatch" in said["signature", *command]
        for url in ("s3://a:canary@tier/a", f"http://a:canary@{address}/tier"):
            refuse("url", keys, "inspect", url)
        for url in (f"http://a:canary@{address}", f"ftp://a:canary@{address}"):
            refuse("admin", {}, "volume", "list", "--admin", url)
        server.shutdown()
    said["help"], _ = ottla(
        {"OTTLA_ADMIN": "http://a:canary@host", "OTTLA_HTTP_TOKEN": TOKEN},
        "volume",
        "list",
        "--help",
    )
    assert_absent(["canary"], said)
