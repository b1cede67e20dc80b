//! `ottla volume`, and the routes behind it.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{await_in_sync, three_volumes};
use crate::harness::*;

fn brokers_in_metadata(client: &mut Client) -> Vec<i32> {
    client.call(12, &metadata_request(&[])).brokers.iter().map(|it| it.node_id.0).collect()
}

/// One field of each volume.
fn column(volumes: &Value, name: &str) -> Value {
    volumes.as_array().unwrap().iter().map(|volume| volume[name].clone()).collect()
}

#[track_caller]
fn assert_fails(broker: &Broker, arguments: &str, words: &str) {
    let errors = broker.try_volume(arguments).unwrap_err();
    assert!(errors.contains(words), "expected `{words}` in:\n{errors}");
}

/// Changes a byte in the middle of a volume's only segment.
fn damage(broker: &Broker, volume: i32) -> PathBuf {
    let segment = files(&broker.setup.data_dir().join(format!("volume-{volume}")), "log").remove(0);
    let bytes = fs::read(&segment).unwrap();
    let file = fs::File::options().write(true).open(&segment).unwrap();
    file.write_all_at(&[!bytes[bytes.len() / 2]], bytes.len() as u64 / 2).unwrap();
    segment
}

#[test]
fn a_volume_goes_offline_and_comes_back_on_its_port() {
    let broker = three_volumes();
    let mut client = broker.client_of(3);
    client.create_topic_on("t", &[&[1, 2], &[3, 1]]);
    client.create_topic_on("lone", &[&[1]]);
    let before = broker.volume("list");
    assert_eq!(column(&before, "replicas"), json!([3, 1, 1]));
    assert_eq!(column(&before, "leaders"), json!([2, 0, 1]));

    let connection = broker.client_of(1);
    assert_eq!(broker.volume("offline 1")["state"], "offline");
    connection.assert_closed();
    assert_eq!(brokers_in_metadata(&mut client), [2, 3]);
    assert_eq!(column(&broker.volume("list"), "leaders"), json!([0, 1, 1]));
    let printed = broker.try_volume("list").unwrap();
    let rows = Vec::from_iter(printed.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(rows[0][..3], ["ID", "STATE", "ADDRESS"]);
    assert_eq!(rows[1][..3], ["1", "offline", &broker.kafka.to_string()]);
    assert!(printed.contains("Volume 1: no leader for 1 partition"), "{printed}");

    assert_eq!(broker.volume("online 1")["state"], "online");
    await_in_sync(&mut broker.client(), "t", 0, &[1, 2]);
    assert_eq!(column(&broker.volume("list"), "port"), column(&before, "port"));
}

#[test]
fn a_volume_is_added_by_a_path_relative_to_the_command_and_removed_when_it_is_unused() {
    let broker = Broker::start();
    let added = broker.volume("add spare --id 7 --rack shelf --capacity 5GiB");
    let path = broker.setup.data_dir().canonicalize().unwrap().join("spare");
    assert_eq!([&added["path"], &added["rack"]], [path.to_str().unwrap(), "shelf"]);
    assert_eq!(added["capacity_bytes"], 5_u64 << 30);
    let mut client = broker.client();
    assert_eq!(brokers_in_metadata(&mut client), [1, 7]);
    client.create_topic_on("t", &[&[7]]);
    broker.client_of(7).append("t", &Batch::of(["a"]));
    assert_eq!(files(&path, "log").len(), 1);
    assert_fails(&broker, "add spare", "both have the path");

    assert_fails(&broker, "remove 7", "offline");
    broker.volume("offline 7");
    assert_fails(&broker, "remove 7", "replica");
    client.delete_topic("t");
    assert_eq!(column(&broker.volume("remove 7"), "id"), json!([1]));
}

#[test]
fn a_scrub_repairs_what_it_can_and_fails_if_damage_remains() {
    let broker = three_volumes();
    assert_eq!(broker.get("/api/v1/volumes/scrub"), r#"{"state":"not_started"}"#);
    let mut client = broker.client_of(1);
    client.create_topic_on("t", &[&[1, 2]]);
    client.fill("t", 3);
    let [original, copy] = [broker.setup.segments("t").remove(0), damage(&broker, 2)];

    let report = broker.volume("scrub");
    assert_eq!([&report["repaired_batches"], &report["damaged"]], [&json!(1), &json!([])]);
    assert!(report["checked_bytes"].as_u64().unwrap() >= 5 * FILLER_BYTES as u64, "{report}");
    assert!(fs::read(original).unwrap() == fs::read(copy).unwrap());

    damage(&broker, 1);
    damage(&broker, 2);
    assert_fails(&broker, "scrub", "could not be repaired");
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let broker = Broker::start();
    for step in ["offline", "online", "remove"] {
        assert_fails(&broker, &format!("{step} 9"), "there is no volume 9");
    }
    assert_fails(&broker, "add ../second --capacity plenty", "plenty");
    assert_fails(&broker, "add ../second --id 1", "two volumes have the id 1");
    for (route, body, expected) in [
        ("POST /api/v1/volumes/9/offline", "", 404),
        ("POST /api/v1/volumes/one/offline", "", 400),
        ("POST /api/v1/volumes/1/offline?accept_data_los=true", "", 400),
        ("POST /api/v1/volumes/1/offline", "", 409),
        ("DELETE /api/v1/volumes/1", "", 409),
        ("POST /api/v1/volumes", "{", 400),
        ("POST /api/v1/volumes", r#"{"path": "relative"}"#, 400),
    ] {
        let (status, answer) = broker.request(&format!("{route} HTTP/1.0\r\n"), body.as_bytes());
        assert_eq!(status, expected, "{route}: {answer}");
    }
    let from_a_page = "POST /api/v1/volumes/scrub HTTP/1.0\r\nOrigin: http://localhost:8080\r\n";
    assert_eq!(broker.request(from_a_page, b"").0, 403);
    assert_eq!(column(&broker.volume("list"), "state"), json!(["online"]));
}
