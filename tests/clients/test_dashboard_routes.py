"""The routes that the dashboard is drawn from, against what real clients have written."""

import base64
import json
import re
import signal
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
from confluent_kafka import Producer

from dashboard_scene import (
    BINARY,
    EVENTS,
    HOSTILE,
    LARGE,
    LARGEST_OFFSET,
    SETTINGS,
    ask,
    commit,
    create,
    event,
    get,
    member,
    staged,
    write_events,
)
from harness import Ottla, wait_for
from harness.admin import connection
from helpers import CODECS, MIB, produce, read_all

pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("dashboard_routes")]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("scene")) as broker:
        yield broker


def records(broker, topic, **query):
    return get(broker, "records", topic=topic, partition=0, **query)


def offsets(page):
    return [record["offset"] for record in page["items"]]


def names(broker, route, field, **query):
    return [item[field] for item in get(broker, route, **query)["items"]]


def test_a_partition_shows_where_its_segments_and_its_groups_are(scene):
    [partition] = get(scene, "partitions", topic="events")["items"]
    log = partition["log"]
    runs = [(run["place"], run["base_offset"], run["end_offset"]) for run in log["segments"]]
    assert runs == [
        ("remote", 0, 10),
        ("remote", 10, 20),
        ("both", 20, 30),
        ("both", 30, 40),
        ("local", 40, EVENTS),
    ]
    on_disk = sum(it.stat().st_size for it in scene.segments("events", partition["leader"]))
    assert log["storage"]["both"]["bytes"] + log["storage"]["local"]["bytes"] == on_disk
    assert get(scene, "topics/events")["storage"] == log["storage"]
    assert (partition["health"], sorted(partition["in_sync"])) == ("ok", [1, 2])
    groups = [(it["group"], it["offset"], it["lag"]) for it in partition["groups"]]
    assert groups == [(HOSTILE, 15, 30), ("..", 30, 15)]


def test_many_segments_are_shown_with_their_neighbours(scene):
    create(
        scene, "crumbs", {"segment.ms": "1", "remote.storage.enable": "false", "retention.ms": "-1"}
    )
    times = [1_000_000 + 10 * number for number in range(100)]
    produce(scene, "crumbs", [b"x"] * 100, settings={"batch.num.messages": 1}, timestamps=times)
    [partition] = get(scene, "partitions", topic="crumbs")["items"]
    runs = [(it["base_offset"], it["count"]) for it in partition["log"]["segments"]]
    assert runs == [(3 * number, 3) for number in range(33)] + [(99, 1)]


def test_a_page_ends_early_when_its_batches_take_too_much_work(scene):
    create(scene, "inflated")
    settings = {"compression.type": "zstd", "message.max.bytes": 64 * MIB, "batch.num.messages": 1}
    produce(scene, "inflated", [bytes(33 * MIB)] * 3, settings=settings)
    page = records(scene, "inflated", offset=0)
    assert (offsets(page), page["next_offset"]) == ([0, 1], 2)
    newest = records(scene, "inflated")
    assert (offsets(newest), newest["first_offset"]) == ([1, 2], 1)


def test_a_damaged_batch_is_named_with_a_remedy_that_works(scene):
    create(scene, "damaged", replication_factor=2)
    produce(scene, "damaged", [b"first", b"second", b"third"], settings={"batch.num.messages": 1})
    [partition] = get(scene, "partitions", topic="damaged")["items"]
    [segment] = scene.segments("damaged", partition["leader"])
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"second"))
        file.write(b"S")
    status, reply = ask(scene, "records", topic="damaged", partition=0)
    assert status == 503
    assert re.match("offset 1 is damaged: .* CRC; `ottla volume scrub`", reply["error"])
    assert offsets(records(scene, "damaged", offset=2)) == [2]
    scene.volume("scrub")
    assert records(scene, "damaged")["items"][1]["value"] == "second"


def test_a_store_that_hangs_holds_up_no_read_from_the_disk(tmp_path, store):
    def send(**query):
        http = stack.enter_context(closing(HTTPConnection(broker.http_address)))
        http.request("GET", f"/api/v1/records?topic=events&partition=0&{urlencode(query)}")
        return http

    broker = Ottla(tmp_path / "broker", SETTINGS, "s3://tier", store.credentials(), volumes=2)
    with broker, ExitStack() as stack:
        write_events(broker, "events")
        store.process.freeze()
        waiting = [send(**{start: 0}) for start in ("offset", "time") * 2]
        # More than one, since the first may overtake those.
        for offset in range(40, EVENTS):
            assert offsets(records(broker, "events", offset=offset, limit=1)) == [offset]
        store.process.send(signal.SIGCONT)
        for http in waiting:
            [first, *_] = json.load(http.getresponse())["items"]
            assert (first["source"], first["value"][:8]) == ("tier", "event 0 ")


def test_records_come_with_their_codec_their_fate_and_every_byte(scene):
    page = records(scene, "odd")
    found = page["items"]
    assert offsets(page) == list(range(15))
    assert [(it["codec"], it["value"]) for it in found[:5]] == [(it, it * 100) for it in CODECS]
    hostile, binary, tombstone, _, large = found[5:10]
    assert (hostile["key"], hostile["value"]) == (HOSTILE, HOSTILE)
    assert hostile["headers"] == [[HOSTILE, HOSTILE], ["b", {"base64": "/w=="}], ["n", None]]
    assert (binary["key"], base64.b64decode(binary["value"]["base64"])) == ("", BINARY)
    assert (tombstone["key"], tombstone["value"], tombstone["value_bytes"]) == ("gone", None, None)
    assert [it["offset"] for it in found if it["truncated"]] == [large["offset"]]
    assert LARGE.startswith(large["value"])
    assert large["value_bytes"] == len(LARGE.encode())
    assert records(scene, "odd", offset=large["offset"], limit=1)["items"][0]["value"] == LARGE
    fates = ["committed", "commit_marker", "aborted", "abort_marker", "pending"]
    assert [it["transaction"] for it in found] == [None] * 10 + fates


def test_pages_of_records_join_up_across_the_tier_and_the_disk(scene):
    forwards, backwards, page = [], [], {"next_offset": -5}
    while page["next_offset"] < EVENTS:
        page = records(scene, "events", offset=page["next_offset"], limit=7)
        forwards += page["items"]
    page = {"first_offset": LARGEST_OFFSET}
    while page["first_offset"] > 0:
        page = records(scene, "events", before=page["first_offset"], limit=7)
        backwards = page["items"] + backwards
    assert forwards == backwards
    assert [it["value"].encode() for it in forwards] == list(map(event, range(EVENTS)))
    assert [it["source"] for it in forwards] == ["tier"] * 20 + ["disk"] * 25
    time = forwards[12]["timestamp"]
    first = min(it["offset"] for it in forwards if it["timestamp"] >= time)
    assert offsets(records(scene, "events", time=time, limit=1)) == [first]
    assert len(json.dumps(records(scene, "events", offset=0, limit=EVENTS))) < 1.1 * MIB


def test_a_page_of_a_compacted_log_is_filled_across_its_gaps(scene):
    eager = {"segment.ms": "300", "min.cleanable.dirty.ratio": "0"}
    create(scene, "compacted", {"cleanup.policy": "compact", **eager})
    producer = Producer(connection(scene))
    for key in ["a", "b", *["c"] * 300]:
        producer.produce("compacted", "value", key)
    assert producer.flush(120) == 0
    wait_for("compaction", lambda: offsets(records(scene, "compacted", offset=0)) == [0, 1, 301])
    page = records(scene, "compacted", limit=2)
    assert (offsets(page), page["first_offset"]) == ([1, 301], 1)
    assert offsets(records(scene, "compacted", offset=2)) == [301]


def test_browsing_is_not_a_read_for_policies_or_in_the_throughput(scene):
    def read_segments():
        """Those of the first five that policies are told have been read, at the next upload."""
        latest = {"topic": "browsed", "decision": "hotset", "limit": 1}
        end = produce(scene, "browsed", map(event, range(10)), settings={"batch.num.messages": 1})[
            0
        ]
        [entry] = wait_for("an upload", lambda: get(scene, "decisions", offset=end, **latest))
        facts = get(scene, f"decisions/{entry['id']}/facts")["facts"]
        [partition] = [it for it in facts["partitions"] if it["topic"]["name"] == "browsed"]
        return [it["base_offset"] for it in partition["segments"][:5] if it["last_read"]]

    write_events(scene, "browsed")
    assert len(records(scene, "browsed")["items"]) == EVENTS
    assert read_segments() == []
    assert get(scene, "topics/browsed")["bytes_out_per_second"] == 0
    list(read_all(scene, "browsed"))
    assert read_segments() == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_shows_its_lag_and_who_holds_each_partition(scene, protocol):
    create(scene, protocol, partitions=2)
    produce(scene, protocol, [b"a", b"b", b"c"])
    commit(scene, {protocol: (protocol, 1)})
    with member(scene, protocol, protocol, protocol):
        [group] = get(scene, "groups", topic=protocol)["items"]
        assert [group[it] for it in ("group", "type", "members", "lag")] == [
            protocol,
            protocol,
            1,
            2,
        ]
        [position] = get(scene, "positions", group=protocol)["items"]
        assert [position[it] for it in ("offset", "lag", "client_id")] == [1, 2, HOSTILE]
        assert names(scene, "members", "partitions", group=protocol) == [2]


def test_long_names_and_many_groups_leave_a_reply_small(scene):
    create(scene, "popular")
    produce(scene, "popular", [b"x"] * 12)
    commit(scene, {f"{n:02}" + "é" * 5000: ("popular", n) for n in range(12)})
    [partition] = get(scene, "partitions", topic="popular")["items"]
    assert [it["lag"] for it in partition["groups"]] == [12, 11, 10, 9, 8, 7, 6, 5]
    assert partition["groups_omitted"] == 4
    name = partition["groups"][3]["group"]
    assert name == "03" + "é" * 255 + "…"
    assert names(scene, "positions", "offset", group=name) == [3]


def test_lists_are_searched_sorted_and_paged(scene):
    for count, name in enumerate(["list-c", "List-a", "list-b"], 1):
        create(scene, name, partitions=count)

    def topics(**query):
        return names(scene, "topics", "topic", search="LIST-", **query)

    assert topics() == ["List-a", "list-b", "list-c"]
    assert topics(sort="-name") == ["list-c", "list-b", "List-a"]
    assert topics(sort="partitions") == ["list-c", "List-a", "list-b"]
    assert topics(sort="-partitions", skip=1, limit=1) == ["List-a"]
    assert topics(troubled="true") == []
    assert get(scene, "partitions", search="list-", skip=99) == {"total": 6, "items": []}
    assert names(scene, "partitions", "topic", sort="-lag", limit=1) == ["events"]
    assert names(scene, "groups", "group", sort="-lag", limit=2) == [HOSTILE, ".."]


def test_what_is_wrong_with_a_request_is_said(scene):
    new = {"topic": "new"}
    for route, body, query, status, words in [
        ("topics", {"topic": "events"}, {}, 409, "already exists"),
        ("topics", {"topic": "a/b"}, {}, 400, "ASCII letters"),
        ("topics", new | {"partitions": 10_001}, {}, 400, "at most 10000"),
        ("topics", new | {"replication_factor": 3}, {}, 400, "replica"),
        ("topics", new | {"configs": {"segment.bytes": "1"}}, {}, 400, "segment.bytes"),
        ("topics", new | {"colour": "red"}, {}, 400, "unknown field `colour`"),
        ("topics/new", None, {}, 404, "no such topic"),
        ("topics", None, {"limit": 201}, 400, "from 1 to 200"),
        ("topics", None, {"sort": "lag"}, 400, "one of name, partitions"),
        ("topics", None, {"volume": 1}, 400, "no filter volume"),
        ("groups", None, {"skip": -1}, 400, "skip"),
        ("positions", None, {}, 400, "give a group"),
        ("members", None, {"group": "nobody"}, 404, "no such group"),
        ("records", None, {"topic": "odd", "partition": 1}, 404, "no such partition"),
        (
            "records",
            None,
            {"topic": "odd", "partition": 0, "offset": 1, "time": 1},
            400,
            "only one",
        ),
    ]:
        found, reply = ask(scene, route, body, **query)
        assert (found, words in reply["error"]) == (status, True), reply


def test_the_offsets_topic_has_its_configs_whoever_creates_it(scene):
    create(scene, "__consumer_offsets")
    topic = get(scene, "topics/__consumer_offsets")
    assert (topic["compacted"], topic["tiered"]) == (True, False)
