"""Every fixture is read in full: from its data directory, and from its bucket alone."""

import shutil
import socket
import struct

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, OffsetSpec

from harness import Ottla, wait_for
from harness.admin import connection
from harness.process import PATIENCE_SECONDS
from upgrade.fixture import Log, all_fixtures
from upgrade.observe import Observer, log_of, partition_of

PRODUCE = 0

pytestmark = pytest.mark.parametrize("fixture", all_fixtures(), ids=lambda it: it.name)


def check_records(observer, logs):
    starts = {name: log.start for name, log in logs.items()}
    assert observer.offsets(OffsetSpec.earliest()) == starts
    everything, committed = {}, {}
    for name, log in logs.items():
        everything[name] = [it for it in log.records if it[0] >= log.start]
        committed[name] = [it for it in everything[name] if it[0] not in log.uncommitted]
    assert observer.records(starts, "read_uncommitted") == everything
    assert observer.records(starts, "read_committed") == committed


def check_lookups_by_time(observer, logs):
    middles = {name: it.records[-2] for name, it in logs.items() if it.records}
    asked = {partition_of(name): OffsetSpec.for_timestamp(it[1]) for name, it in middles.items()}
    found = {log_of(k): v.result().offset for k, v in observer.admin.list_offsets(asked).items()}
    assert found == {name: record[0] for name, record in middles.items()}


def check_state(broker, observer, contents):
    assert {name: observer.configs("topic", name) for name in contents.configs} == contents.configs
    assert observer.configs("broker", "1") == contents.broker_configs
    assert {group: observer.committed(group) for group in contents.offsets} == contents.offsets
    assert observer.acls() == contents.acls
    running = [it for it in broker.policy("list") if it["state"] == "running" and it["version"]]
    assert (
        contents.policies.items() <= {it["name"]: it["version"]["module"] for it in running}.items()
    )


def check_all_goes_on(broker, contents):
    """Open transactions are aborted, graces can be taken back, and no offset is skipped."""
    observer, logs = Observer(broker), contents.logs
    ends = {name: log.end + log.open_transactions for name, log in logs.items()}
    wait_for(f"the logs to be stable at {ends}", lambda: stable_ends(observer) == ends)
    check_state(broker, observer, contents)
    check_records(observer, logs)
    check_lookups_by_time(observer, logs)

    for name in contents.policies:
        broker.policy("unload", name)
    in_grace = {name: it for name, it in logs.items() if it.records and it.records[0][0] < it.start}
    assert in_grace
    for name, log in in_grace.items():
        broker.policy("undelete", partition_of(name).topic)
        log.start = log.records[0][0]

    producer = Producer(connection(broker) | {"enable.idempotence": True})
    for name, log in logs.items():
        place = partition_of(name)
        producer.list_topics(place.topic)
        producer.produce(place.topic, "later", "new key", place.partition, timestamp=1)
        log.records.append([ends[name], 1, "new key", "later", {}])
    assert producer.flush(PATIENCE_SECONDS) == 0
    check_records(observer, logs)


def check_users_log_in(broker, contents):
    broker.settings["listeners"] = f"SASL_PLAINTEXT://{broker.address}"
    broker.restart()
    assert contents.users
    for name, (mechanism, password) in contents.users.items():
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
        login |= {"sasl.username": name, "sasl.password": password}
        admin = AdminClient(connection(broker) | login)
        assert list(admin.list_topics(timeout=PATIENCE_SECONDS).topics) == ["local"]


def stable_ends(observer):
    return observer.offsets(OffsetSpec.latest(), is_read_committed=True)


def send_again(broker, observer, name, batch):
    """The offset that a retry gets. No library can be made to send an old producer's batch."""
    place, cluster = partition_of(name), observer.admin.list_topics()
    leader = cluster.brokers[cluster.topics[place.topic].partitions[place.partition].leader]
    topic, as_sent = place.topic.encode(), bytes(8) + batch[8:]
    request = struct.pack(">hhihhhiih", PRODUCE, 7, 0, -1, -1, -1, 60_000, 1, len(topic)) + topic
    request += struct.pack(">iii", 1, place.partition, len(as_sent)) + as_sent
    with socket.create_connection((leader.host, leader.port), PATIENCE_SECONDS) as line:
        line.sendall(len(request).to_bytes(4) + request)
        with line.makefile("rb") as stream:
            reply = stream.read(int.from_bytes(stream.read(4)))
    error, offset = struct.unpack_from(">hq", reply, 18 + len(topic))
    assert error == 0
    return offset


def opted_out(contents):
    topics = {k for k, v in contents.configs.items() if v.get("remote.storage.enable") == "false"}
    return [name for name in contents.logs if partition_of(name).topic in topics]


def test_the_data_directory_opens_with_all_it_had(fixture, tmp_path):
    contents = fixture.promise().on_disk
    broker = fixture.unpack(tmp_path)
    broker.on_files("verify")
    with broker:
        observer = Observer(broker)
        assert {group: observer.member(group) for group in contents.members} == contents.members
        [deletion, *_] = broker.policy("decisions", "--topic", "graced", "--offset", "0")
        assert deletion["policy"] in contents.policies
        for name, text in contents.last_batch.items():
            batch = bytes.fromhex(text)
            assert send_again(broker, observer, name, batch) == int.from_bytes(batch[:8])
        check_all_goes_on(broker, contents)
        check_users_log_in(broker, contents)
        broker.stop()
    broker.on_files("verify")


def test_the_bucket_restores_a_broker(fixture, tmp_path):
    contents, broker = fixture.promise().in_bucket, fixture.unpack(tmp_path)
    shutil.rmtree(broker.data)
    report = broker.on_files("restore", "--take-over")
    for name in opted_out(contents):
        place, logs = partition_of(name), fixture.promise().on_disk.logs
        [topic] = [it for it in report["topics"] if it["name"] == place.topic]
        end = topic["partitions"][place.partition]["end_offset"]
        assert contents.logs[name].end <= end <= logs[name].end
        contents.logs[name] = Log(start=end, end=end)
    with broker:
        check_all_goes_on(broker, contents)
        check_users_log_in(broker, contents)


def test_the_bucket_is_served_read_only(fixture, tmp_path):
    contents, broker = fixture.promise().in_bucket, fixture.unpack(tmp_path)
    logs = {name: log for name, log in contents.logs.items() if name not in opted_out(contents)}
    with Ottla(tmp_path / "reader", {}, broker.tier, read_only=True) as reader:
        check_records(Observer(reader), logs)
