"""The benchmark at toy size, and its verdicts on made-up samples. Nothing here is timed."""

import re
from xml.etree import ElementTree

import pytest

from compare.marks import OTTLA, Verdict, alone, at_least, at_most, versus
from compare.page import BEGIN, END, publish
from compare.parts import PARTS
from compare.run import Run
from compare.samples import Samples, Series
from compare.table import figure
from harness import Failure, run
from harness.paths import LOAD, REPOSITORY
from harness.paths import OTTLA as OTTLA_BIN

pytestmark = pytest.mark.ottla_only

OURS, THEIRS = Series("Writing", OTTLA, "MB/s"), Series("Writing", "Kafka", "MB/s")


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(f"Above\n{BEGIN}\nOutdated\n{END}\nBelow\n")
    return tmp_path / "page.md"


def against_kafka(mark):
    return versus("Writing", "MB/s", "Kafka", mark)


def test_a_toy_run_gives_every_line_and_a_verdict_on_every_mark(tmp_path):
    page, saved = tmp_path / "performance.md", tmp_path / "samples.json"
    page.write_text((REPOSITORY / "docs/performance.md").read_text())
    command = ["env", f"OTTLA_BIN={OTTLA_BIN}", f"OTTLA_LOAD_BIN={LOAD}"]
    command += [REPOSITORY / "benches/run", "--toy", "--samples", saved, "--publish", page]
    print(run(*command, seconds=900))

    assert "Rounds: 1," in page.read_text()
    lines = [line for part in PARTS for line in part.lines]
    verdicts = re.findall(r": (?:met|\*\*missed\*\*) \|$", page.read_text(), re.MULTILINE)
    assert len(verdicts) == sum(line.mark is not None for line in lines) > 0
    assert "Reading, 8 groups" in page.with_suffix(".svg").read_text()


@pytest.mark.parametrize(
    ("line", "ours", "theirs", "verdict"),
    [
        (against_kafka(at_least(3)), [30], [10], Verdict.MET),
        (against_kafka(at_least(3)), [29.99], [10], Verdict.MISSED),
        (against_kafka(at_most(0.5)), [5], [10], Verdict.MET),
        (against_kafka(at_most(0.5)), [5.01], [10], Verdict.MISSED),
        # Neither the best round nor the mean decides.
        (against_kafka(at_least(1)), [9, 9, 900], [10, 1, 10], Verdict.MISSED),
        (against_kafka(at_least(1)), [1], [0], Verdict.MISSED),
        (against_kafka(at_most(1)), [0], [0], Verdict.MISSED),
        (against_kafka(at_least(1)), [1], None, Verdict.UNMEASURED),
        (against_kafka(at_most(1)), None, [1], Verdict.UNMEASURED),
        (against_kafka(None), [1], [2], Verdict.UNMARKED),
        (alone("Writing", "MB/s", at_most(25)), [25], None, Verdict.MET),
        (alone("Writing", "MB/s", at_most(25)), [26], [100], Verdict.MISSED),
    ],
)
def test_a_mark_is_held_to_the_medians(line, ours, theirs, verdict):
    values = {series: it for series, it in ((OURS, ours), (THEIRS, theirs)) if it}
    assert line.verdict(Samples("", values)) is verdict


def test_figures_have_three_digits():
    values = [0, 0.012345, 9.996, 12.34, 12345.6]
    assert list(map(figure, values)) == ["0", "0.0123", "10.0", "12.3", "12,346"]


def test_a_missed_mark_is_published_as_missed(page):
    samples = Samples("A machine", {OURS: [10, 20, 40], THEIRS: [10, 10, 10]})
    publish(page, [against_kafka(at_least(3)), against_kafka(at_least(1, reach=True))], samples)

    text = page.read_text()
    assert text.startswith(f"Above\n{BEGIN}\n")
    assert text.endswith(f"{END}\nBelow\n")
    assert "Outdated" not in text
    assert "| 20.0 (10.0 to 40.0) | Kafka | 10.0 (10.0 to 10.0) | 2.00 | ≥ 3: **missed** |" in text
    assert "| reach for ≥ 1: met |" in text
    assert "Met: 0 of 1 marks, and 1 of 1 goals" in text
    shapes = ElementTree.parse(page.with_suffix(".svg")).iterfind("{*}rect")
    bar_and_legend = ["missed", "met", "missed", "unmarked"]
    assert [shape.get("class") for shape in shapes] == ["paper", *bar_and_legend]


def test_a_result_with_fewer_rounds_than_the_rest_says_so(page):
    idle = alone("Idle", "MiB")
    samples = Samples("", {OURS: [1, 2, 3, 4, 5], THEIRS: [1, 3], idle.series: [7]})
    publish(page, [against_kafka(None), idle], samples)
    text = page.read_text()
    assert "Rounds: 5," in text
    assert "| 3.00 (1.00 to 5.00) | Kafka | 2.00 (1.00 to 3.00, 2 rounds) |" in text
    assert "| 7.00 (once) |" in text


def test_a_table_with_a_gap_is_not_published(page):
    with pytest.raises(Failure, match="not measured"):
        publish(page, [against_kafka(at_least(3))], Samples("", {OURS: [1]}))
    assert "Outdated" in page.read_text()


def test_a_failed_row_loses_no_samples_and_a_new_run_replaces_only_its_own(tmp_path):
    saved, earlier = tmp_path / "samples.json", Samples("", {OURS: [1, 2], THEIRS: [3]})
    again = Run(tmp_path, 3, True, {}, re.compile(""), set(), earlier, saved)
    for divisor in (2, 0, 4):
        with again.attempt("dividing"):
            again.record("Writing", OTTLA, {"MB/s": 100 / divisor})
    assert Samples.load(saved).values == {OURS: [50, 25], THEIRS: [3]}
    assert [failure.partition(":")[0] for failure in again.failures] == ["dividing"]
