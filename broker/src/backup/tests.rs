//! The manifest's stored form, and the keys around it.

use super::*;
use crate::tier::{ObjectId, TierError};

/// Every later release must read this as it is read here.
const JSON: &str = r#"{
  "edition": {"number": 2, "claim": 18446744073709551615, "follows": 5, "time": 1000},
  "writer": {"cluster_id": "c", "epoch": 3, "state": "stopped_behind"},
  "next_producer_id": 2000,
  "altered": {"defaults": {}, "shared": {}, "set_for": {}, "throttles": {}},
  "settings": {"log.retention.ms": "-1"},
  "volumes": {"1": "a"},
  "topics": [{
    "entry": {"id": "00000000-0000-0000-0000-000000000001", "name": "t", "overrides": {},
      "partitions": [{"replicas": [1], "in_sync": [1], "leader": 1, "leader_epoch": 0}],
      "tiered_by_default": true},
    "keeping": "tiered",
    "logs": [{
      "extent": {"log_start": 4, "graces": [{"from": 2, "until": 9}], "remote": [{
        "object": {"topic": "00000000-0000-0000-0000-000000000001", "partition": 0,
          "base_offset": 0, "writer_epoch": 1, "attempt": 7},
        "end_offset": 10, "size": 100, "max_timestamp": 3, "first_write": 4, "last_write": 5,
        "object_size": 60, "footer_position": 50}]},
      "known_end": 12,
      "point": null
    }]
  }],
  "groups": {"time": 900, "offsets": {}},
  "policies": {"loaded": {}, "modules": {}},
  "unfinished": []
}"#;

fn manifest() -> Manifest {
    serde_json::from_str(JSON).unwrap()
}

#[test]
fn the_stored_form_stays_as_it_is() {
    let read = Manifest::parse("key", &manifest().encode().unwrap()).unwrap();
    let expected: serde_json::Value = serde_json::from_str(JSON).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), expected);
}

#[test]
fn any_flipped_bit_and_any_cut_is_noticed() {
    let good = manifest().encode().unwrap();
    for index in 0..good.len() {
        let mut bytes = good.to_vec();
        bytes[index] ^= 1 << (index % 8);
        let is_newer =
            matches!(Manifest::parse("key", &bytes).unwrap_err(), TierError::UnknownFormat { .. });
        assert_eq!(is_newer, (8..12).contains(&index));
        assert!(matches!(Manifest::parse("key", &good[..index]), Err(TierError::Damaged { .. })));
    }
}

#[test]
fn one_that_does_not_add_up_is_not_written() {
    let harms: [fn(&mut Manifest); 8] = [
        |it| it.writer.cluster_id = "../c".into(),
        |it| Arc::make_mut(&mut it.topics[0].entry).name = "../t".into(),
        |it| it.topics.push(it.topics[0].clone()),
        |it| it.topics[0].logs.push(Log::default()),
        |it| it.topics[0].logs[0].extent.log_start = 1,
        |it| it.topics[0].logs[0].extent.remote[0].object.partition = 1,
        |it| it.topics[0].logs[0].extent.remote.extend_from_within(..),
        |it| it.topics[0].logs[0].point = Some(Point { end_offset: 11, ..Point::default() }.into()),
    ];
    for (index, harm) in harms.into_iter().enumerate() {
        let mut manifest = manifest();
        harm(&mut manifest);
        assert!(manifest.encode().is_err(), "{index}");
    }
}

#[test]
fn only_an_objects_exact_key_names_it() {
    for object in [manifest().objects().next().unwrap(), ObjectId::module(12, u64::MAX)] {
        let key = object.to_string();
        assert_eq!(ObjectId::parse(&key), Some(object));
        for other in
            [format!("a/{key}"), format!("{key}#1"), key.to_uppercase(), key.replace('-', "-+")]
        {
            assert_eq!(ObjectId::parse(&other), None, "{other}");
        }
    }
}
