//! The stored form of every record, which later releases must go on reading.

use super::*;

const RECORDS: &str = r#"[
{"status": {"id": "app", "status": {"producer": {"id": 7, "epoch": 0}, "previous": null,
    "committed_as": null,
    "phase": "empty", "timeout_ms": 60000, "started_at_ms": null, "changed_at_ms": 1000}}},
{"status": {"id": "app", "status": {"producer": {"id": 7, "epoch": 0}, "previous": null,
    "committed_as": null,
    "phase": "ongoing", "timeout_ms": 60000, "started_at_ms": 1000, "changed_at_ms": 1000}}},
{"enlisted": {"id": "app", "participants": [
    {"partition": {"topic": "00000000-0000-0000-0000-000000000001", "partition": 3}},
    {"group": "billing"}]}},
{"status": {"id": "app", "status": {
    "producer": {"id": 7, "epoch": 1}, "previous": {"id": 7, "epoch": 0},
    "committed_as": {"id": 7, "epoch": 0},
    "phase": {"decided": {"outcome": "commit", "marked_as": {"id": 7, "epoch": 1}}},
    "timeout_ms": 60000, "started_at_ms": 1000, "changed_at_ms": 1000}}},
{"status": {"id": "app", "status": {
    "producer": {"id": 7, "epoch": 1}, "previous": {"id": 7, "epoch": 0},
    "committed_as": {"id": 7, "epoch": 0},
    "phase": {"complete": {"outcome": "commit"}},
    "timeout_ms": 60000, "started_at_ms": 1000, "changed_at_ms": 1000}}},
{"expired": {"id": "app"}}
]"#;

#[test]
fn the_records_of_a_whole_life_keep_their_form() {
    let mut bench = Bench::new();
    let me = bench.init(ID, None).unwrap();
    bench.enlist(me, [partition(3), Participant::Group("billing".into())]).unwrap();
    bench.end(me, true, Flow::Version2).unwrap();
    bench.complete();
    bench.pass(24 * HOUR_MS);
    assert_eq!(serde_json::from_str::<Vec<Record>>(RECORDS).unwrap(), bench.history);
    let outcomes: [Outcome; 2] = serde_json::from_str(r#"["abort", "fence"]"#).unwrap();
    assert_eq!(outcomes, [Outcome::Abort, Outcome::Fence]);
}
