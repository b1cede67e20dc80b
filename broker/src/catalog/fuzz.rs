//! The catalog's records: whatever they add up to is in order, and survives a rewrite of the file.

use uuid::Uuid;

use super::*;
use crate::config::{Overrides, TopicDefaults};
use crate::disk::Stamp;
use crate::disk::fuzz::{commits, replay};
use crate::fuzz::Target;
use crate::security::acl::*;
use crate::security::sasl::Secret;
use crate::security::sasl::fuzz::sample_credentials;
use crate::tier::RemoteSegment;

/// Commits, one on each line.
pub static CATALOG: Target = Target::new(samples, check);

fn samples() -> Vec<Vec<u8>> {
    let id = Uuid::from_u128(1);
    let log = LogId { topic: id, partition: 0 };
    let configs = |name: &str| Overrides::from([(name.into(), "1048576".into())]);
    let topic = Record::Topic(Arc::new(Topic {
        id,
        name: "t".into(),
        partitions: vec![Assignment::new(vec![1, 2])],
        overrides: configs("segment.bytes"),
        tiered_by_default: true,
    }));
    let object = |base_offset| ObjectId {
        topic: id,
        partition: 0,
        base_offset,
        writer_epoch: 1,
        attempt: 7,
    };
    let uploaded = |base_offset, end_offset| {
        Record::Uploaded(RemoteSegment {
            object: object(base_offset),
            end_offset,
            size: 900,
            max_timestamp: 5,
            first_write: 3,
            last_write: 4,
            object_size: 800,
            footer_position: 500,
        })
    };
    let (path, rack) = ("./volume-1".into(), "a".into());
    let place = Place { path, rack, capacity: Some(9), listen: None, advertise: None };
    let moving = Some(Box::new(Move { from: vec![1], to: super::Target::new(vec![2]) }));
    let altered = Altered::default().with(Some(1), configs("log.segment.bytes")).unwrap();
    let cluster = [
        Record::Started { cluster_id: "c".into(), writer_epoch: 1 },
        Record::Store { location: "memory".into() },
        Record::ProducerIds { next: 1000 },
        Record::Member(Member {
            id: 1,
            place,
            standing: Standing::Online,
            left_at: Stamp::default(),
        }),
        Record::MemberRemoved { id: 2 },
        Record::Forked(Fork { id: 3, at: Stamp { term: 1, index: 2 } }),
        Record::Pulse,
        Record::Acls { deleted: Acls::new(), created: sample_acls() },
        Record::Acls { deleted: sample_acls().into_iter().take(1).collect(), created: Acls::new() },
        Record::Tenancy(Tenancy::default().with(5, None, None)),
        Record::BrokerConfigs(altered),
        Record::User { name: "alice".into(), credentials: sample_credentials() },
        Record::SaltKey(Secret::new("key")),
        topic.clone(),
        Record::Assigned { log, assignment: Assignment { moving, ..Assignment::new(vec![2, 1]) } },
    ];
    let extents = [
        topic.clone(),
        uploaded(0, 10),
        uploaded(10, 20),
        Record::LogStart { log, offset: 5 },
        Record::GraceBegun { log, below: 12, until: 50 },
        Record::GraceBegun { log, below: 20, until: 60 },
        Record::GraceEnded { log, below: 11 },
    ];
    let deletions = [
        topic,
        Record::LooseObject { object: object(0), upload_id: Some("u".into()) },
        uploaded(0, 10),
        Record::Undeleted { log },
        Record::TierDropped { log },
        Record::ObjectDeleted { object: object(0) },
        Record::TopicDeleted { id },
        Record::TopicPurged { id },
    ];
    vec![commits(&cluster), commits(&extents), commits(&deletions)]
}

pub(crate) fn sample_acls() -> Acls {
    let acl = |(pattern, name, host): (_, &str, &str)| Acl {
        resource: ResourceKind::Topic,
        pattern,
        name: name.into(),
        principal: "User:a".into(),
        host: host.into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    };
    [(Pattern::Literal, "*", "::1"), (Pattern::Prefixed, "té", "10.0.0.0/8")]
        .map(acl)
        .map(Arc::new)
        .into()
}

/// Whatever rules are stored, questions about them are answered.
fn ask_about(acls: &Acls) {
    let authorizer = Authorizer::new(AclSettings { are_enforced: true, ..Default::default() });
    authorizer.follow(acls.clone());
    for acl in acls {
        let who = Subject { principal: &acl.principal, address: [10, 0, 0, 1].into() };
        let is_allowed = authorizer.allows(who, acl.operation, Resource::Topic(&acl.name));
        assert!(!is_allowed || authorizer.allows_for_some_topic(who, acl.operation));
    }
}

fn check(input: &[u8]) -> Option<()> {
    let [catalog, rebuilt] = replay::<Contents>(input)?;
    ask_about(&catalog.acls);
    for (_, extent) in catalog.extents() {
        let (start, remote) = (extent.kept_start(), &extent.remote);
        assert!((0..=extent.log_start).contains(&start) && start <= extent.floor());
        assert!(extent.graces().all(|(offsets, _)| !offsets.is_empty()));
        assert!(remote.iter().all(|it| it.object.base_offset < it.end_offset));
        assert!(remote.iter().all(|it| it.footer_position <= it.object_size));
        assert!(remote.windows(2).all(|it| it[0].end_offset == it[1].object.base_offset));
        assert!(remote.first().is_none_or(|it| it.object.base_offset <= start));
        _ = remote.iter().map(|it| it.size + it.object_size).sum::<u64>();
    }
    for topic in catalog.topics() {
        assert!(!topic.name.contains('/'), "the name is part of a path");
        _ = TopicDefaults::default().resolve(&topic.overrides, topic.tiered_by_default);
        _ = topic.partitions.iter().map(|it| it.adding().len() + it.removing().len()).max();
    }
    // No broker gives an id or a name to two topics at once, or uploads what a topic lacks.
    let is_own =
        |(name, id): (&String, &Uuid)| catalog.topics.get(id).is_some_and(|it| it.name == *name);
    let could_be_written = catalog.ids.len() == catalog.topics.len()
        && catalog.ids.iter().all(is_own)
        && catalog.deleted_topics.iter().all(|id| !catalog.topics.contains_key(id))
        && catalog.extents().all(|(log, _)| catalog.assignment(log).is_some());
    assert!(!could_be_written || rebuilt == catalog, "{catalog:?} became {rebuilt:?}");
    Some(())
}
