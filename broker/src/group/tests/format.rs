//! The stored format. These texts are what users have on disk: add to them, never change them.

use super::stored::{ClassicProfile, Epochs, Generation, Pending, Profile, Roster, Subscription};
use super::*;
use crate::config::Assignor;

const RECORDS: [&str; 5] = [
    r#"{"offsets_committed":{"group":"g","offsets":{"00000000-0000-0000-0000-000000000001":{"3":{"offset":42,"leader_epoch":7,"metadata":"note","committed_at_ms":1700000000000}}}}}"#,
    r#"{"classic_generation":{"group":"g","generation":{"id":5,"settled_at_ms":1700000000001,"protocol_type":"consumer","protocol":"range","leader":"a-1","members":{"a-1":{"instance_id":"a","client_id":"a","client_host":"/127.0.0.1","session_timeout_ms":10000,"rebalance_timeout_ms":60000,"protocols":[{"name":"range","metadata":"YSBmb3IgcmFuZ2U="}],"assignment":"AP/+"}}}}}"#,
    r#"{"classic_generation":{"group":"g","generation":{"id":6,"settled_at_ms":1700000000002,"protocol_type":"consumer","protocol":null,"leader":null,"members":{}}}}"#,
    r#"{"topics_deleted":{"topic_ids":["00000000-0000-0000-0000-000000000001"]}}"#,
    r#"{"group_deleted":{"group":"g"}}"#,
];

#[track_caller]
fn assert_texts<const N: usize>(records: [Record; N], texts: [&str; N]) {
    for (record, text) in records.into_iter().zip(texts) {
        assert_eq!(serde_json::to_string(&record).unwrap(), text);
        assert_eq!(serde_json::from_str::<Record>(text).unwrap(), record);
    }
}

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
    assert_texts(records, RECORDS);
    assert_eq!((FILE_NAME, Stored::NAME, Stored::VERSION), ("groups.state", "groups", 1));
}

#[test]
fn the_records_of_single_offsets_keep_their_text() {
    let offset = offset_at(3, 42, 5)[&TOPIC][&3].clone();
    let pending = vec![Pending { producer_id: 9, offset, is_overtaken: true }];
    let records = [
        Record::OffsetsPending {
            group: GROUP.into(),
            offsets: [(TOPIC, [(3, pending)].into())].into(),
        },
        Record::TransactionEnded { group: GROUP.into(), producer_id: 9, commit: true },
        Record::OffsetsDeleted { group: GROUP.into(), partitions: [(TOPIC, 3)].into() },
        Record::OffsetsExpired { group: GROUP.into(), topic_ids: [TOPIC].into(), until_ms: 5 },
    ];
    let texts = [
        r#"{"offsets_pending":{"group":"g","offsets":{"00000000-0000-0000-0000-000000000001":{"3":[{"producer_id":9,"offset":{"offset":42,"leader_epoch":0,"metadata":"","committed_at_ms":5},"is_overtaken":true}]}}}}"#,
        r#"{"transaction_ended":{"group":"g","producer_id":9,"commit":true}}"#,
        r#"{"offsets_deleted":{"group":"g","partitions":{"00000000-0000-0000-0000-000000000001":[3]}}}"#,
        r#"{"offsets_expired":{"group":"g","topic_ids":["00000000-0000-0000-0000-000000000001"],"until_ms":5}}"#,
    ];
    assert_texts(records, texts);
}

#[test]
fn the_records_of_a_consumer_group_keep_their_text() {
    let profile = Profile {
        rebalance_timeout_ms: 60_000,
        subscription: Subscription {
            topics: ["t".into()].into(),
            pattern: Some("u.*".into()),
            subscriber: None,
        }
        .into(),
        assignor: Some(Assignor::Range),
        classic: Some(ClassicProfile { session_timeout_ms: 10_000, protocols: Vec::new() }),
        ..Default::default()
    };
    let member = ConsumerMember {
        profile,
        epoch: 3,
        previous_epoch: 2,
        target: [(TOPIC, 0)].into(),
        held: [((TOPIC, 0), 2), ((TOPIC, 1), 3)].into(),
        revoking: [(TOPIC, 1)].into(),
    };
    let epochs = Epochs { group: 5, assignment: 4, fingerprint: 1 << 64 };
    let changed = Roster { revision: 1, changed_at_ms: 7, epochs, members: [].into() };
    let roster = Roster { revision: 0, members: [("a".into(), member)].into(), ..changed };
    let records = [
        Record::ConsumerRoster { group: GROUP.into(), roster },
        Record::ConsumersChanged { group: GROUP.into(), changed, removed: vec!["a".into()] },
    ];
    let texts = [
        r#"{"consumer_roster":{"group":"g","roster":{"revision":0,"changed_at_ms":7,"epochs":{"group":5,"assignment":4,"fingerprint":18446744073709551616},"members":{"a":{"profile":{"instance_id":null,"rack_id":null,"client_id":"","client_host":"","rebalance_timeout_ms":60000,"subscription":{"topics":["t"],"pattern":"u.*"},"assignor":"range","classic":{"session_timeout_ms":10000,"protocols":[]}},"epoch":3,"previous_epoch":2,"target":{"00000000-0000-0000-0000-000000000001":[0]},"held":{"00000000-0000-0000-0000-000000000001":{"0":2,"1":3}},"revoking":{"00000000-0000-0000-0000-000000000001":[1]}}}}}}"#,
        r#"{"consumers_changed":{"group":"g","changed":{"revision":1,"changed_at_ms":7,"epochs":{"group":5,"assignment":4,"fingerprint":18446744073709551616},"members":{}},"removed":["a"]}}"#,
    ];
    assert_texts(records, texts);
}
