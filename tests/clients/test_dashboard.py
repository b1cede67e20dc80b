"""The page, in a real browser. No test may cause a console error or a request to another origin."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from dashboard_scene import (
    CONSUMED,
    HOSTILE,
    LARGE,
    LARGEST_OFFSET,
    MARKUP,
    PUPPET,
    SPELLED,
    commit,
    create,
    get,
    member,
    staged,
)
from dashboard_visitor import Visitor, proxy
from harness import Ottla
from harness.browser import chromium
from harness.process import PATIENCE_SECONDS
from helpers import produce, read_all

pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("dashboard")]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("scene")) as broker:
        yield broker


@pytest.fixture
def visitor(browser):
    with closing(browser.new_context(timezone_id="Asia/Tokyo")) as context:
        visitor = Visitor(context.new_page())
        yield visitor
        visitor.check()


def test_the_first_screen_shows_reads_from_disk_and_tier_and_each_strip(scene, visitor):
    visitor.open(scene)
    expect(visitor.card("Problems")).to_contain_text("Nothing is wrong")
    consumed = visitor.card("Consumed")
    expect(consumed.locator(".legend")).to_have_text("Disk 0 B/sTier 0 B/s")
    list(read_all(scene, "events"))
    expect(consumed.locator(".area.tier")).to_have_count(1)
    expect(consumed.locator("svg")).to_have_attribute("aria-label", re.compile("at most .*iB/s"))
    expect(visitor.card("Group lag").locator("tbody tr").first).to_have_text(
        f"{SPELLED}No members30"
    )
    expect(visitor.card("Volumes").locator("tbody tr")).to_contain_text(["Online", "Online"])
    visitor.check()

    visitor.click("events-0")
    strip = visitor.card("Log").locator(".strip")
    places = ["remote", "remote", "both", "both", "local"]
    expect(strip.locator(".segment")).to_have_class([f"segment {it}" for it in places])
    track = strip.locator(".track").bounding_box()
    marks = [it.bounding_box() for it in strip.locator(".mark").all()]
    shares = [(it["x"] + it["width"] / 2 - track["x"]) / track["width"] for it in marks]
    assert shares == pytest.approx([15 / 45, 30 / 45], abs=0.005)
    expect(visitor.card("Latest decisions")).to_contain_text("evict 0 to ")


def test_records_are_browsed_and_stay_text(scene, visitor):
    page = visitor.page
    visitor.open(scene, "topic", topic="odd", tab="records")
    lines = page.locator(".record summary")
    expect(lines).to_have_count(15)
    for offset, words in {
        5: SPELLED + SPELLED,
        6: "emptybinary00 01 02",
        7: "gonetombstone",
        11: "commit marker",
        12: "abortedundone",
        14: "pendingopen",
    }.items():
        expect(lines.nth(offset)).to_contain_text(words)
    opened = page.locator(".record[open] dl").last
    lines.nth(5).press("Enter")
    expect(opened).to_contain_text(f"{SPELLED}: {SPELLED}b: binaryffn: null")
    visitor.check()
    lines.nth(6).click()
    expect(opened).to_contain_text("4e 4f @ABCDEFGHIJKLMNO")
    lines.nth(8).click()
    expect(opened.locator("pre div")).to_have_text(
        ["{", '"id": 9007199254740993,', '"tags": [', '"a, b"', "]", "}"]
    )
    lines.nth(9).click()
    visitor.click("Show more of it")
    expect(opened.locator("pre")).to_have_text(LARGE)

    visitor.open(scene, "topic", topic="events", tab="records")
    expect(lines.first).to_contain_text("event 20 ")
    visitor.click("Older")
    expect(lines.first).to_have_text(re.compile("event 0 .*tier$"))
    page.get_by_label("From").fill("44")
    page.keyboard.press("Enter")
    expect(lines).to_contain_text(["event 44 "])


def test_records_are_found_by_local_time_and_followed(scene, visitor):
    create(scene, "timed", {"retention.ms": "-1"})
    # 09:00 on 1 January 2020 in Tokyo, and the two hours after it.
    times = [1_577_836_800_000 + hours * 3_600_000 for hours in range(3)]
    produce(scene, "timed", [b"nine", b"ten", b"eleven"], timestamps=times)
    visitor.open(scene, "topic", topic="timed", tab="records")
    visitor.page.get_by_label("From").fill("2020-01-01 09:30")
    visitor.click("Read")
    lines = visitor.page.locator(".record summary")
    expect(lines.first).to_have_text("12020-01-01 10:00:00.000no keyten")
    visitor.page.get_by_label("Follow").check()
    expect(lines).to_have_count(3)
    produce(scene, "timed", [b"news"])
    expect(lines.last).to_contain_text("news")

    visitor.open(scene, "topic", topic="timed", tab="records", partition=0)
    expect(visitor.page.get_by_label("Follow")).not_to_be_checked()
    expect(lines).to_have_count(4)
    visitor.click("Configs")
    expect(visitor.card("Configs")).to_be_visible()
    produce(scene, "timed", ["a \N{HEBREW LETTER SHIN}".encode() * 100_000])
    visitor.page.go_back()
    lines.nth(4).click()
    visitor.click("Show more of it")
    expect(visitor.page.locator(".record pre .muted")).to_have_text("and 236,000 more characters")


def test_the_page_goes_on_while_records_are_slow_to_come(scene, visitor):
    held = []
    visitor.page.route("**/api/v1/records?*", lambda route: held.append(route))
    visitor.open(scene, "topic", topic="odd", tab="records")
    expect(visitor.card("Records")).to_contain_text("Still reading")
    visitor.page.wait_for_event("request", lambda it: it.url.endswith("/overview"))
    [request] = held
    request.continue_()
    expect(visitor.page.locator(".record")).to_have_count(15)


def test_groups_and_clients_of_any_name_and_offsets_of_any_size_are_shown(scene, visitor):
    rows = visitor.page.locator("tbody tr")
    with member(scene, HOSTILE, "events"):
        visitor.open(scene, "groups")
        visitor.click(SPELLED)
        expect(visitor.page.locator("h1")).to_have_text(f"Groups / {SPELLED}")
        expect(rows).to_contain_text([f"events-0{SPELLED}In the tier1545"])
        visitor.click("Members", "main")
        expect(visitor.card("Members").locator("td").first).to_have_text(SPELLED)
        visitor.check()
    visitor.open(scene, "topic", topic="events", tab="groups")
    visitor.click("..")
    expect(rows).to_contain_text(["events-0noneOn disk3045"])
    visitor.open(scene, "group", group="far")
    expect(rows).to_contain_text([f"Past the end{LARGEST_OFFSET}"])
    visitor.expects_failures = True
    visitor.open(scene, "topic", topic=MARKUP)
    expect(visitor.page.locator("main")).to_contain_text("There is no such topic.")


def test_a_topic_is_created_with_its_tier_settings(scene, visitor):
    visitor.open(scene, "topics")
    visitor.click("New topic")
    dialog = visitor.page.locator("dialog")
    for label, text in {
        "Name": "made",
        "Partitions": "3",
        "Replicas": "2",
        "Keep for": "1",
    }.items():
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_label("Keep on disk for").fill("36")
    visitor.expects_failures = True
    visitor.click("Create")
    expect(dialog.get_by_role("alert")).to_contain_text("retention.ms")
    dialog.get_by_label("Unit of local.retention.ms").select_option("minutes")
    dialog.get_by_text("Other configs").click()
    dialog.locator("textarea").fill("min.insync.replicas = 2\n")
    visitor.click("Create")
    expect(visitor.page.locator("h1")).to_have_text("Topics / made")
    expect(dialog).to_be_hidden()
    made = get(scene, "topics/made")
    assert (made["partitions"], made["replication_factor"]) == (3, 2)
    assert {it["name"]: it["value"] for it in made["configs"] if it["source"] == "topic"} == {
        "remote.storage.enable": "true",
        "retention.ms": "86400000",
        "local.retention.ms": "2160000",
        "min.insync.replicas": "2",
    }
    visitor.click("Configs")
    expect(visitor.card("Configs")).to_contain_text("local.retention.ms2160000 36 mintopic")


def test_a_shadow_is_watched_promoted_and_rolled_back(scene, visitor):
    def load(*arguments):
        scene.policy("load", CONSUMED, "--topics", "jobs", *arguments)

    def versions():
        own = [it for it in scene.policy("list") if it["name"] == "consumed"]
        return [(it["mode"], it["version"]["parameters"]["groups"]) for it in own]

    group = f"{MARKUP}\N{RIGHT-TO-LEFT OVERRIDE}x"
    create(scene, "jobs")
    produce(scene, "jobs", [b"done"])
    commit(scene, {group: ("jobs", 1)})
    load("--param", "groups=nobody")
    load("--shadow", "--param", f"groups={group}", "--param", "roll_after=1ms")
    visitor.open(scene, "policies", policy="consumed")
    reason = f"read by every group; the slowest group, {MARKUP} x, is at 1"
    shadow, dialog = visitor.card("shadow"), visitor.page.locator("dialog")
    expect(shadow).to_contain_text("activedo nothingshadowdelete 0 to 0")
    expect(shadow.locator("q")).to_have_text(reason)
    expect(shadow).to_contain_text(re.compile(r"Cost of a call[\d.]+ [µm]s · \S+ fuel"))
    expect(visitor.card("Latest decisions").locator("q").first).to_have_text(reason)
    visitor.check()

    visitor.click("Promote")
    visitor.click("Cancel")
    assert versions() == [("active", "nobody"), ("shadow", group)]
    visitor.click("Promote")
    load("--shadow", "--param", "groups=other")
    visitor.click("Promote", "dialog")
    expect(dialog).to_contain_text("Another version has been loaded meanwhile")
    visitor.page.keyboard.press("Escape")
    expect(shadow).to_contain_text("groups=other")
    visitor.click("Promote")
    visitor.click("Promote", "dialog")
    expect(shadow).to_have_count(0)
    assert versions() == [("active", "other")]

    visitor.click("Roll back")
    expect(dialog).to_contain_text("groups=nobody")
    visitor.click("Roll back", "dialog")
    expect(visitor.card("active")).to_contain_text("groups=nobody")
    assert versions() == [("active", "nobody")]
    visitor.click("Roll back")
    expect(dialog).to_contain_text("it will be unloaded")
    scene.policy("unload", "consumed")
    visitor.expects_failures = True
    visitor.click("Roll back", "dialog")
    expect(dialog.get_by_role("alert")).to_contain_text("There is no such policy")


def test_trouble_is_on_the_first_screen_and_so_is_a_restart(tmp_path, visitor):
    page, problems = visitor.page, visitor.card("Problems")
    settings = {"log.retention.check.interval.ms": 200}
    with Ottla(tmp_path / "broker", settings, volumes=2) as broker:
        visitor.open(broker)
        expect(page.locator("main")).to_contain_text(
            f"point a Kafka client at {broker.addresses[0]}"
        )
        create(broker, "twice", replication_factor=2)
        create(broker, "once", partitions=2)
        broker.policy("load", PUPPET, "--topics", "twice", "--param", "fault=panic")
        broker.volume("offline", 2)
        for words in ["Clients are affected", "Volume 2 was taken offline", "keeps failing"]:
            expect(problems).to_contain_text(words)
        expect(page).to_have_title(re.compile(r"^\d problems"))
        visitor.click("Partitions →")
        expect(page.locator("tbody .badge")).to_have_text(["Offline", "Under-replicated"])
        expect(page.get_by_label("Volume 2, out of sync")).to_have_count(1)
        visitor.click("Volumes")
        expect(page.locator(".rack")).to_contain_text(["Online", "1 out of sync"])
        expect(visitor.card("Volume 2")).to_contain_text("1 offline")
        visitor.click("Topics")
        expect(page.locator("tbody tr")).to_contain_text(
            [re.compile("1 partition offline.*at least 0 B"), "1 partition troubled"]
        )
        visitor.click("Policies")
        expect(visitor.card("puppet")).to_contain_text("Active, failing")
        expect(visitor.card("puppet")).to_contain_text("the strings are cut")

        visitor.expects_failures = True
        broker.stop()
        expect(page.get_by_role("status")).to_contain_text("The broker cannot be reached")
        expect(page.locator(".verdict")).to_have_text("Unreachable")
        broker.start()
        expect(page.get_by_role("status")).to_contain_text("The broker restarted at")
        visitor.click("Dismiss")
        expect(page.get_by_role("status")).to_be_empty()


def test_ten_thousand_partitions_make_a_small_page_that_keeps_its_place(tmp_path, visitor):
    page, replies = visitor.page, []
    page.on("response", lambda reply: replies.append(int(reply.headers["content-length"])))
    with Ottla(tmp_path / "broker", {}) as broker:
        for number in range(60):
            create(broker, f"small-{number:02}")
        create(broker, "wide", partitions=10_000)
        produce(broker, "wide", [b"needle"], partition=7777)
        first, pager = page.locator("tbody td").first, page.locator(".pager")
        visitor.open(broker)
        expect(first).to_have_text("wide-7777")
        visitor.click("Topics")
        visitor.click("Next")
        expect(pager).to_contain_text("51\N{EN DASH}61 of 61")
        visitor.click("wide")
        visitor.click("Last")
        expect(first).to_have_text("wide-9975")
        assert page.locator("*").count() < 1000
        visitor.click("Size")
        expect(first).to_have_text("wide-7777")

        search = page.get_by_label("Find a partition")
        search.press_sequentially("-99")
        expect(pager).to_contain_text("of 111")
        page.evaluate("scrollTo(0, 300); document.activeElement.setSelectionRange(1, 2)")
        place = "[scrollY, document.activeElement.ariaLabel, String(getSelection())]"
        visitor.await_refresh()
        assert page.evaluate(place) == [300, "Find a partition", "9"]
        page.reload()
        expect(pager).to_contain_text("of 111")
        expect(search).to_have_value("-99")
        assert max(replies) < 20_000

        page.set_viewport_size({"width": 360, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        visitor.expects_failures = True


def test_a_read_only_broker_is_seen_through_a_proxy_with_a_token(browser, tmp_path):
    token, tier = "a-token-for-the-dashboard", f"file://{tmp_path}/tier"
    with Ottla(tmp_path / "writer", {}, tier) as writer:
        create(writer, "events")
        produce(writer, "events", [b"saved"])
        writer.stop()
    with (
        Ottla(tmp_path / "reader", {"http.token": token}, tier, read_only=True) as reader,
        proxy(reader, "/kafka/ottla") as base,
        closing(browser.new_context(http_credentials={"username": "", "password": token})) as it,
    ):
        visitor = Visitor(it.new_page())
        visitor.base = base
        visitor.open(reader, "topics")
        expect(visitor.page.get_by_role("status")).to_contain_text("started with --read-only")
        expect(visitor.page.get_by_text("New topic")).to_be_disabled()
        visitor.click("events")
        visitor.click("Records")
        expect(visitor.page.locator(".record summary")).to_contain_text("savedtier")
        visitor.check()
        refused = it.request.post(
            f"http://{reader.http_address}/api/v1/topics", data={"topic": "t"}
        )
        assert (refused.status, "--read-only" in refused.text()) == (403, True)


def test_a_hidden_page_asks_nothing_and_a_visible_one_goes_on(scene, visitor):
    def turn(is_hidden):
        hide = "it => Object.defineProperty(document, 'hidden', {value: it, configurable: true})"
        page.evaluate(f"it => void ({hide})(it)", is_hidden)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    page = visitor.page
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    visitor.open(scene, "volumes")
    expect(visitor.card("Volume 1")).to_be_visible()
    page.evaluate("calls = 0; real = fetch; void (fetch = (...all) => (calls++, real(...all)))")
    turn(is_hidden=True)
    page.clock.run_for(60_000)
    assert page.evaluate("calls") == 0
    turn(is_hidden=False)
    assert page.evaluate("calls") > 0


def test_the_browser_would_refuse_markup_and_other_origins(scene, visitor):
    visitor.open(scene, "volumes")
    attempts = """async other => {
        const violated = [];
        addEventListener("securitypolicyviolation", it => violated.push(it.effectiveDirective));
        try { document.body.innerHTML = "<b>x</b>" } catch {}
        await fetch(other).catch(() => {});
        for (let n = 0; n < 6000 && violated.length < 2; n++) {
            await new Promise(done => setTimeout(done, 10));
        }
        return violated.sort();
    }"""
    violated = visitor.page.evaluate(attempts, f"http://{scene.addresses[0]}/")
    assert violated == ["connect-src", "require-trusted-types-for"]
    visitor.faults.clear()
