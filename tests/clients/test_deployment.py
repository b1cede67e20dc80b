"""The compose file, the Dockerfile and the systemd unit, with no Docker engine and no systemd.

Their commands and variables run as they are written, on a network of their own that has only
loopback. So the ports are the real ones, 0.0.0.0 exposes nothing, and Amazon is out of reach.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import TOOLS, Failure, Process, run, wait_for
from harness.paths import OTTLA, REPOSITORY
from harness.process import PATIENCE_SECONDS, TIED_TO_US

pytestmark = pytest.mark.ottla_only

UNIT = REPOSITORY / "deploy/ottla.service"
INSTALLED = "/usr/local/bin/ottla"
ON_S3 = {
    "BUCKET_NAME": "my-bucket",
    "REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "my-key",
    "AWS_SECRET_ACCESS_KEY": "my-secret",
}


class Network:
    def __init__(self, holder, directory):
        self.directory = directory
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--net"]
        self.enter += ["--preserve-credentials", *TIED_TO_US]

    def command(self, words, variables=None, volume="client"):
        """`volume` stands for the working directory of a container or a service."""
        (self.directory / volume).mkdir(exist_ok=True)
        path = [self.directory / "bin", TOOLS / "bin", os.environ["PATH"]]
        variables = {"PATH": os.pathsep.join(map(str, path)), **(variables or {})}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        return [*self.enter, "env", "-i", "-C", self.directory / volume, *assignments, *words]

    def run(self, line, stdin=""):
        return run(*self.command(shlex.split(line)), stdin=stdin)

    def start(self, words, variables, volume):
        return Process(self.command(words, variables, volume), self.directory / f"{volume}.log")

    def passes(self, check, variables=None):
        command = self.command(check, variables)
        return subprocess.run(command, timeout=PATIENCE_SECONDS).returncode == 0

    def wait_until_healthy(self, process, check, variables):
        wait_for(
            check, lambda: process.check_running() or self.passes(check, variables), interval=0.2
        )

    def status(self, url, *flags):
        return int(self.run(f"curl -s -o /dev/null -w %{{http_code}} {shlex.join(flags)} {url}"))


@pytest.fixture
def network(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ottla").symlink_to(OTTLA)
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost ottla minio {socket.gethostname()}\n")
    script = 'ip link set lo up && mount --bind "$0" /etc/hosts && echo apart && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", script]
    command += [tmp_path / "hosts", *TIED_TO_US, "sleep", "infinity"]
    variables = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    with Process(command, tmp_path / "network.log", variables) as holder:
        wait_for("a network", lambda: holder.check_running() or "apart" in holder.log())
        yield Network(holder, tmp_path)


class Image:
    """The last stage of the Dockerfile."""

    def __init__(self):
        stage = (REPOSITORY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
        self.said = dict(re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE))
        self.variables = dict(pair.split("=") for pair in self.said["ENV"].split())
        self.command = json.loads(self.said["ENTRYPOINT"]) + json.loads(self.said["CMD"])
        self.health_check = json.loads(self.said["HEALTHCHECK"].partition(" CMD ")[2])


def compose(**variables):
    assignments = [f"{name}={value}" for name, value in variables.items()]
    program = TOOLS / "docker-compose/bin/docker-compose"
    file = REPOSITORY / "examples/tiered-storage/compose.yaml"
    flags = ["--file", file, "--env-file", "/dev/null"]
    assignments.append("DOCKER_HOST=unix:///dev/null")
    services = run("env", "-i", *assignments, program, *flags, "config", "--format", "json")
    return json.loads(services.replace("$$", "$"))["services"]


def variables_of(service):
    return {name: value for name, value in service["environment"].items() if value is not None}


@contextmanager
def container(network, variables):
    image = Image()
    variables = image.variables | variables
    with network.start(image.command, variables, "ottla") as broker:
        network.wait_until_healthy(broker, image.health_check, variables)
        yield broker
        assert broker.stop() == 0
    assert not network.passes(image.health_check, variables)


def write_and_read(network, write_to, read_from):
    network.run(f"kcat -P -b {write_to} -t greetings", stdin="hello\n")
    assert network.run(f"kcat -C -b {read_from} -t greetings -e") == "hello\n"


def test_compose_tiers_to_minio_and_serves_the_host_and_containers(network):
    services = compose(AWS_ACCESS_KEY_ID="meant-for-something-else")
    assert "meant-for-something-else" not in json.dumps(services)
    ottla, minio = services["ottla"], services["minio"]
    assert (
        f"minio-server={(TOOLS / 'minio/.pin').read_text()}" in minio["build"]["dockerfile_inline"]
    )
    assert [volume["target"] for volume in ottla["volumes"]] == [Image().said["WORKDIR"]]
    assert [volume["target"] for volume in minio["volumes"]] == [minio["working_dir"]]
    kafka, http = (f"{port['host_ip']}:{port['published']}" for port in ottla["ports"])

    def execute(line):
        variables = Image().variables | variables_of(ottla)
        return run(*network.command(line.split(), variables, "ottla"))

    home = {"HOME": network.directory}
    with network.start(minio["command"], variables_of(minio) | home, "minio") as store:
        network.wait_until_healthy(store, minio["healthcheck"]["test"][1:], {})
        with container(network, variables_of(ottla)) as broker:
            write_and_read(network, kafka, "ottla:29092")
            for address in (kafka, "ottla:29092"):
                assert f"broker 1 at {address}" in network.run(f"kcat -L -b {address}")
            token = (network.directory / "ottla/ottla-data/http-token").read_text().strip()
            assert token in broker.log()
            assert network.status(f"{http}/api/v1/volumes") == 401
            assert network.status(f"{http}/api/v1/volumes", "--user", f"any:{token}") == 200
            assert "online" in execute("ottla volume list")
        assert "greetings-0, offsets 0-0" in execute("ottla inspect s3://ottla")


def test_compose_takes_s3_in_the_place_of_minio(network):
    services = compose(**ON_S3)
    assert list(services) == ["ottla"]
    variables = Image().variables | variables_of(services["ottla"])
    assert ON_S3["AWS_SECRET_ACCESS_KEY"] in variables.values()
    assert "AWS_ENDPOINT_URL" not in variables
    settings = run(*network.command(["ottla", "config"], variables))
    assert "my-bucket" in settings
    assert "eu-west-1" in settings


@pytest.mark.parametrize("missing", list(ON_S3)[1:])
def test_compose_names_what_s3_lacks(missing, capfd):
    with pytest.raises(Failure):
        compose(**{name: value for name, value in ON_S3.items() if name != missing})
    assert f"variable {missing} is missing" in capfd.readouterr().err


def test_the_image_serves_with_no_settings_and_keeps_its_data_on_its_volume(network):
    said = Image().said
    assert said["VOLUME"] == said["WORKDIR"]
    assert int(said["USER"].partition(":")[0]) > 0
    kafka, http = said["EXPOSE"].split()
    with container(network, {}):
        # Bound to 127.0.0.1, it could not be reached from outside the container.
        write_and_read(network, f"127.0.0.2:{kafka}", f"127.0.0.2:{kafka}")
        assert network.status(f"127.0.0.2:{http}/metrics") == 200
    assert list((network.directory / "ottla").rglob("*.log"))


def test_the_image_is_built_from_a_whole_workspace(tmp_path):
    for name in re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE):
        if (REPOSITORY / name).is_dir():
            shutil.copytree(REPOSITORY / name, tmp_path / name, symlinks=True)
        else:
            shutil.copy(REPOSITORY / name, tmp_path)
    assert [link for link in tmp_path.rglob("*") if not link.exists()] == []
    tree = run("cargo", "tree", "--locked", "--manifest-path", tmp_path / "broker/Cargo.toml")
    assert tree.startswith("ottla v")
    (rust,) = re.findall(r'rust-version = "(.*)"', (tmp_path / "Cargo.toml").read_text())
    assert f"FROM rust:{rust}-" in (REPOSITORY / "Dockerfile").read_text()


def test_an_install_from_git_has_only_one_binary_to_choose():
    """Cargo looks at every manifest in the repository, also outside the workspace."""
    binaries = set()
    for name in run("git", "-C", REPOSITORY, "ls-files", "*Cargo.toml").splitlines():
        flags = ["--no-deps", "--format-version=1", "--manifest-path", REPOSITORY / name]
        for package in json.loads(run("cargo", "metadata", *flags))["packages"]:
            binaries |= {it["name"] for it in package["targets"] if "bin" in it["kind"]}
    assert binaries == {"ottla"}


def test_systemd_understands_the_unit_and_finds_it_confined(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace(INSTALLED, str(OTTLA)))
    # A line that it does not understand is only a warning, unless errors are asked for.
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_unit_is_ready_once_clients_are_served(network):
    said = dict(re.findall(r"^(\w+)=(.*)", UNIT.read_text(), re.MULTILINE))
    assert said["Type"] == "notify"
    assert Path("/var/lib", said["StateDirectory"]) == Path(said["WorkingDirectory"])
    command = shlex.split(said["ExecStart"].replace(INSTALLED, "ottla"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(network.directory / "notify"))
        manager.settimeout(PATIENCE_SECONDS)
        with network.start(command, {"NOTIFY_SOCKET": manager.getsockname()}, "state") as broker:
            assert manager.recv(100) == b"READY=1"
            assert "ottla ready" in broker.log()
            write_and_read(network, "127.0.0.1:9092", "127.0.0.1:9092")
            assert broker.stop() == 0
    assert list((network.directory / "state").rglob("*.log"))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ottla po", ["policy"]),
        ("ottla serve --vol", ["--volumes"]),
        ("ottla policy new --kind re", ["retention"]),
    ],
)
def test_bash_completes(typed, offered):
    *_, previous, last = words = typed.split()
    script = f"""
        source <("$0" completions bash)
        COMP_WORDS=({typed}) COMP_CWORD={len(words) - 1}
        $(complete -p ottla | grep -oP -- '-F \\K\\S+') ottla {last} {previous}
        echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script, OTTLA).split() == offered
