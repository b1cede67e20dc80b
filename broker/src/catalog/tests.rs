//! The catalog as a state machine, and its stored form.

use std::ops::Range;

use super::*;
use crate::tier::RemoteSegment;

const LOG: LogId = LogId { topic: Uuid::from_u128(1), partition: 0 };

fn segment(offsets: Range<i64>) -> RemoteSegment {
    let (topic, base_offset) = (LOG.topic, offsets.start);
    RemoteSegment {
        object: ObjectId { topic, partition: 0, base_offset, writer_epoch: 1, attempt: 2 },
        end_offset: offsets.end,
        size: 100,
        max_timestamp: 3,
        first_write: 4,
        last_write: 5,
        object_size: 60,
        footer_position: 50,
    }
}

fn upload(contents: &mut Contents, offsets: Range<i64>) {
    let segment = segment(offsets);
    contents.apply(Record::LooseObject { object: segment.object, upload_id: Some("id".into()) });
    contents.apply(Record::Uploaded(segment));
}

fn with_topic() -> Contents {
    let mut contents = Contents::default();
    contents.apply(Record::Topic(Arc::new(Topic {
        id: LOG.topic,
        name: "t".into(),
        partitions: vec![Assignment::new(vec![1])],
        overrides: [("retention.ms".into(), "5".into())].into(),
        tiered_by_default: true,
    })));
    contents
}

/// The base offsets of the log's remote segments, and of the loose objects.
fn layout(contents: &Contents) -> (Vec<i64>, Vec<i64>) {
    let mut rebuilt = Contents::default();
    contents.snapshot().into_iter().for_each(|record| rebuilt.apply(record));
    assert_eq!(rebuilt, *contents);
    let remote = contents.extent(LOG).remote.iter().map(|segment| segment.object.base_offset);
    (remote.collect(), contents.loose_objects.keys().map(|object| object.base_offset).collect())
}

#[test]
fn an_upload_that_would_leave_a_gap_or_overlap_stays_loose() {
    let mut contents = with_topic();
    for offsets in [30..40, 0..10, 5..15, 20..30, 10..20] {
        upload(&mut contents, offsets);
    }
    assert_eq!(layout(&contents), (vec![0, 10], vec![5, 20, 30]));
}

#[test]
fn retention_loosens_whole_segments_and_overtakes_an_upload() {
    let mut contents = with_topic();
    upload(&mut contents, 0..10);
    upload(&mut contents, 10..20);
    contents.apply(Record::LogStart { log: LOG, offset: 15 });
    assert_eq!(layout(&contents), (vec![10], vec![0]));
    contents.apply(Record::LogStart { log: LOG, offset: 30 });
    upload(&mut contents, 20..30);
    upload(&mut contents, 30..40);
    assert_eq!(layout(&contents), (vec![30], vec![0, 10, 20]));
}

#[test]
fn objects_in_grace_stay_until_it_ends_and_later_deletions_wait_behind_it() {
    let mut contents = with_topic();
    contents.apply(Record::GraceBegun { log: LOG, below: 20, until: 100 });
    contents.apply(Record::LogStart { log: LOG, offset: 30 });
    contents.apply(Record::GraceBegun { log: LOG, below: 40, until: 200 });
    contents.apply(Record::GraceBegun { log: LOG, below: 50, until: 150 });
    (0..6).for_each(|index| upload(&mut contents, index * 10..index * 10 + 10));
    assert_eq!(layout(&contents), (vec![0, 10, 20, 30, 40, 50], vec![]));
    assert!(contents.extent(LOG).graces().eq([(0..30, 100), (30..50, 200)]));

    contents.apply(Record::GraceEnded { log: LOG, below: 15 });
    assert_eq!(layout(&contents), (vec![10, 20, 30, 40, 50], vec![0]));
    contents.apply(Record::Undeleted { log: LOG });
    contents.apply(Record::GraceEnded { log: LOG, below: 50 });
    assert_eq!(layout(&contents), (vec![10, 20, 30, 40, 50], vec![0]));
    assert_eq!(contents.extent(LOG).log_start, 15);
}

#[test]
fn merged_graces_end_a_little_late_and_never_early() {
    const GRACE: i64 = 3600;
    let mut contents = with_topic();
    // At each tick of the clock, the record with that offset is deleted.
    for now in 0..5 * GRACE {
        contents.apply(Record::GraceBegun { log: LOG, below: now + 1, until: now + GRACE });
        let over = contents.extent(LOG).graces().take_while(|&(_, until)| until <= now).last();
        contents.apply(Record::GraceEnded { log: LOG, below: over.map_or(0, |(it, _)| it.end) });
        let (kept, due) = (contents.extent(LOG).kept_start(), (now + 1 - GRACE).max(0));
        assert!((due - GRACE / 12..=due).contains(&kept), "{kept} at {now}");
        assert!(contents.extent(LOG).graces().count() <= extent::GRACES_MAX);
    }
    assert_eq!(layout(&contents), (vec![], vec![]));
}

#[test]
fn a_deleted_topic_leaves_only_loose_objects() {
    let mut contents = with_topic();
    upload(&mut contents, 0..10);
    contents.apply(Record::TopicDeleted { id: LOG.topic });
    upload(&mut contents, 10..20);
    assert_eq!(layout(&contents), (vec![], vec![0, 10]));
    assert_eq!(contents.topic("t"), None);
}

#[test]
fn format_1_reads_as_it_was_written() {
    let id = r#""00000000-0000-0000-0000-000000000001""#;
    let log = format!(r#"{{"topic":{id},"partition":0}}"#);
    let object =
        format!(r#"{{"topic":{id},"partition":0,"base_offset":0,"writer_epoch":1,"attempt":2}}"#);
    let json = format!(
        r#"[{{"started":{{"cluster_id":"c","writer_epoch":1}}}},
            {{"store":{{"location":"s3://b/"}}}},
            {{"tenancy":{{"claims":[3,4],"right":"unproven"}}}},
            {{"producer_ids":{{"next":1000}}}},
            {{"topic":{{"id":{id},"name":"t","overrides":{{"retention.ms":"5"}},"tiered_by_default":true,
              "partitions":[{{"replicas":[1],"in_sync":[1],"leader":1,"leader_epoch":0}}]}}}},
            {{"assigned":{{"log":{log},"assignment":{{"replicas":[2,1],"in_sync":[1],"leader":1,
              "leader_epoch":0,"moving":{{"from":[1],"to":{{"replicas":[2],"leads_first":false,
              "bytes_per_second":null,"task":null}}}}}}}}}},
            {{"member":{{"id":2,"standing":"abandoned","left_at":{{"term":3,"index":4}},"place":
              {{"path":"./v","rack":"r","capacity":5,"listen":"h:1","advertise":null}}}}}},
            {{"member_removed":{{"id":2}}}},
            "pulse",
            {{"forked":{{"id":9,"at":{{"term":3,"index":4}}}}}},
            {{"broker_configs":{{"defaults":{{}},"shared":{{"durability":"relaxed"}},
              "set_for":{{"durability":1}},
              "throttles":{{"1":{{"leader.replication.throttled.rate":"5"}}}}}}}},
            {{"topic_deleted":{{"id":{id}}}}},
            {{"topic_purged":{{"id":{id}}}}},
            {{"log_start":{{"log":{log},"offset":9}}}},
            {{"grace_begun":{{"log":{log},"below":20,"until":7}}}},
            {{"grace_ended":{{"log":{log},"below":15}}}},
            {{"undeleted":{{"log":{log}}}}},
            {{"tier_dropped":{{"log":{log}}}}},
            {{"loose_object":{{"object":{object},"upload_id":"u"}}}},
            {{"uploaded":{{"object":{object},"end_offset":10,"size":100,"max_timestamp":3,
              "first_write":4,"last_write":5,"object_size":60,"footer_position":50}}}},
            {{"object_deleted":{{"object":{object}}}}}]"#
    );
    let (segment, id) = (segment(0..10), LOG.topic);
    let at = crate::disk::Stamp { term: 3, index: 4 };
    let moving = Some(Move { from: vec![1], to: Target::new(vec![2]) }.into());
    let (path, rack, listen) = ("./v".into(), "r".into(), Some("h:1".into()));
    let place = Place { path, rack, capacity: Some(5), listen, advertise: None };
    let configs = [("durability", "relaxed"), ("leader.replication.throttled.rate", "5")];
    let configs = configs.map(|(name, value)| (name.into(), value.into()));
    let altered = Altered::default().with(Some(1), configs.into()).unwrap();
    let records = [
        Record::Started { cluster_id: "c".into(), writer_epoch: 1 },
        Record::Store { location: "s3://b/".into() },
        Record::Tenancy(Tenancy { claims: vec![3, 4], right: Right::Unproven }),
        Record::ProducerIds { next: 1000 },
        Record::Topic(with_topic().topic("t").unwrap().clone()),
        Record::Assigned {
            log: LOG,
            assignment: Assignment { replicas: vec![2, 1], moving, ..Assignment::new(vec![1]) },
        },
        Record::Member(Member { id: 2, place, standing: Standing::Abandoned, left_at: at }),
        Record::MemberRemoved { id: 2 },
        Record::Pulse,
        Record::Forked(Fork { id: 9, at }),
        Record::BrokerConfigs(altered),
        Record::TopicDeleted { id },
        Record::TopicPurged { id },
        Record::LogStart { log: LOG, offset: 9 },
        Record::GraceBegun { log: LOG, below: 20, until: 7 },
        Record::GraceEnded { log: LOG, below: 15 },
        Record::Undeleted { log: LOG },
        Record::TierDropped { log: LOG },
        Record::LooseObject { object: segment.object, upload_id: Some("u".into()) },
        Record::Uploaded(segment),
        Record::ObjectDeleted { object: segment.object },
    ];
    assert_eq!(serde_json::from_str::<Vec<Record>>(&json).unwrap(), records);
}
