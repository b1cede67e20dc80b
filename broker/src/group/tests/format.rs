//! The stored format. These texts are what users have on disk: add to them, never change them.

use super::stored::Generation;
use super::*;

const RECORDS: [&str; 5] = [
    r#"{"offsets_committed":{"group":"g","offsets":{"00000000-0000-0000-0000-000000000001":{"3":{"offset":42,"leader_epoch":7,"metadata":"note","committed_at_ms":1700000000000}}}}}"#,
    r#"{"classic_generation":{"group":"g","generation":{"id":5,"settled_at_ms":1700000000001,"protocol_type":"consumer","protocol":"range","leader":"a-1","members":{"a-1":{"instance_id":"a","client_id":"a","client_host":"/127.0.0.1","session_timeout_ms":10000,"rebalance_timeout_ms":60000,"protocols":[{"name":"range","metadata":"YSBmb3IgcmFuZ2U="}],"assignment":"AP/+"}}}}}"#,
    r#"{"classic_generation":{"group":"g","generation":{"id":6,"settled_at_ms":1700000000002,"protocol_type":"consumer","protocol":null,"leader":null,"members":{}}}}"#,
    r#"{"topics_deleted":{"topic_ids":["00000000-0000-0000-0000-000000000001"]}}"#,
    r#"{"group_deleted":{"group":"g"}}"#,
];

#[test]
fn every_record_keeps_its_text() {
    let committed = Committed {
        offset: 42,
        leader_epoch: 7,
        metadata: "note".into(),
        committed_at_ms: 1_700_000_000_000,
    };
    let member = Member { assignment: Bytes::from_static(b"\0\xff\xfe"), ..instance("a").member };
    let empty = Generation {
        id: 6,
        settled_at_ms: 1_700_000_000_002,
        protocol_type: "consumer".into(),
        protocol: None,
        leader: None,
        members: [].into(),
    };
    let stable = Generation {
        id: 5,
        settled_at_ms: 1_700_000_000_001,
        protocol: Some("range".into()),
        leader: Some("a-1".into()),
        members: [("a-1".into(), member)].into(),
        ..empty.clone()
    };
    let offsets = [(TOPIC, [(3, committed)].into())].into();
    let records = [
        Record::OffsetsCommitted { group: GROUP.into(), offsets },
        Record::ClassicGeneration { group: GROUP.into(), generation: stable },
        Record::ClassicGeneration { group: GROUP.into(), generation: empty },
        Record::TopicsDeleted { topic_ids: [TOPIC].into() },
        Record::GroupDeleted { group: GROUP.into() },
    ];
    for (record, text) in records.into_iter().zip(RECORDS) {
        assert_eq!(serde_json::to_string(&record).unwrap(), text);
        assert_eq!(serde_json::from_str::<Record>(text).unwrap(), record);
    }
    assert_eq!((FILE_NAME, Stored::NAME, Stored::VERSION), ("groups.state", "groups", 1));
}
