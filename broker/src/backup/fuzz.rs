//! The manifest: whatever is accepted can be written again, and put into a catalog as it is.

use std::sync::Arc;

use uuid::Uuid;

use super::{Groups, Keeping, Log, Manifest, Point, SegmentCopy, Topic};
use crate::catalog::{self, Assignment, Contents, Record};
use crate::crc;
use crate::disk::State;
use crate::disk::fuzz::{commits, replay};
use crate::fuzz::{Target, join, parts, within};
use crate::group::Committed;
use crate::log::{History, LogId, Slot};
use crate::record::fuzz::sample_log;
use crate::security::sasl::fuzz::sample_credentials;
use crate::tier::{ObjectId, RemoteSegment};

/// Two parts: a manifest's JSON, and a key that a listing of the store might give.
pub static MANIFEST: Target = Target::new(samples, check);

fn samples() -> Vec<Vec<u8>> {
    let id = Uuid::from_u128(1);
    let segment = |partition, base_offset, end_offset| RemoteSegment {
        object: ObjectId { topic: id, partition, base_offset, writer_epoch: 1, attempt: 7 },
        end_offset,
        size: 900,
        max_timestamp: 5,
        first_write: 3,
        last_write: 4,
        object_size: 800,
        footer_position: 500,
    };
    let (name, partitions) = ("t".into(), vec![Assignment::new(vec![1]); 2]);
    let overrides = [("retention.ms".into(), "-1".into())].into();
    let entry =
        Arc::new(catalog::Topic { id, name, partitions, overrides, tiered_by_default: true });
    let (log, mut catalog) = (LogId { topic: id, partition: 0 }, Contents::default());
    catalog.apply(Record::Topic(entry.clone()));
    catalog.apply(Record::User { name: "alice".into(), credentials: sample_credentials() });
    catalog.apply(Record::Uploaded(segment(0, 0, 10)));
    catalog.apply(Record::Uploaded(segment(0, 10, 15)));
    catalog.apply(Record::GraceBegun { log, below: 4, until: 50 });
    catalog.apply(Record::GraceBegun { log, below: 11, until: 60 });

    let mut history = History::default();
    for batch in &sample_log()[..9] {
        let segment = batch.header.base_offset;
        history.add(
            &batch.header,
            &batch.records,
            Slot { segment, index_interval_bytes: 0, time: 1 },
        );
    }
    let point = Point { end_offset: 15, time: 6, history, copies: Vec::new() };
    let copies =
        vec![SegmentCopy { segment: segment(1, 0, 15), rewrite: Some(Default::default()) }];
    let copied = Point { copies, ..Point { history: History::default(), ..point.clone() } };
    let logs = vec![
        Log { extent: catalog.extent(log).clone(), known_end: 20, point: Some(point.into()) },
        Log { known_end: 15, point: Some(copied.into()), ..Log::default() },
    ];
    let offset = Committed { offset: 9, leader_epoch: 0, metadata: "".into(), committed_at_ms: 5 };
    let offsets = [("g".into(), [(id, [(0, offset)].into())].into())].into();
    let mut manifest = Manifest {
        topics: vec![Topic { entry, keeping: Keeping::Tiered, logs }],
        groups: Groups { time: 6, offsets }.into(),
        volumes: [(1, "rack".into())].into(),
        acls: catalog::fuzz::sample_acls(),
        accounts: catalog.accounts.clone(),
        ..Manifest::default()
    };
    manifest.writer.cluster_id = "cluster".into();
    let json = serde_json::to_vec(&manifest).unwrap();
    let keys = [segment(0, 10, 15).object, ObjectId::module(1, 7)];
    keys.map(|key| join(&[json.clone(), key.to_string().into()])).into()
}

fn check(input: &[u8]) -> Option<()> {
    let [json, key] = Vec::from_iter(parts(input))[..] else { return None };
    if let Some(object) = str::from_utf8(key).ok().and_then(ObjectId::parse) {
        assert_eq!(object.to_string().as_bytes(), key);
    }
    assert!(Manifest::parse("key", json).is_err());
    // Goes by `docs/storage.md`.
    let packed = zstd::bulk::compress(json, 1).unwrap();
    let bytes = [&b"ottlaman\0\0\0\x01"[..], &crc::of(&packed).to_be_bytes(), &packed].concat();
    let manifest = within((1 << 20) + 1000 * json.len(), || Manifest::parse("key", &bytes)).ok()?;
    assert_eq!(Manifest::parse("key", &manifest.encode().unwrap()).unwrap(), manifest);
    for object in manifest.objects() {
        assert_eq!(
            ObjectId::parse(&object.to_string()),
            Some(object),
            "a sweep takes it for a stray"
        );
    }

    let topics = manifest.topics.iter().map(|topic| Record::Topic(topic.entry.clone()));
    let extents = manifest.logs().flat_map(|(id, log)| log.extent.records(id));
    let ids = Record::ProducerIds { next: manifest.next_producer_id };
    let records =
        Vec::from_iter(topics.chain(extents).chain(manifest.accounts.records()).chain([ids]));
    let [catalog, _] = replay::<Contents>(&commits(&records)).expect("a catalog can hold it");
    for (id, log) in manifest.logs() {
        assert_eq!(*catalog.extent(id), log.extent);
        _ = log
            .extent
            .remote
            .iter()
            .chain(log.copies())
            .map(|it| it.size + it.object_size)
            .sum::<u64>();
        if let Some(point) = &log.point {
            point.history.clone().below(point.end_offset).producer_states(..);
        }
    }
    Some(())
}
