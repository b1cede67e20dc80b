//! The coordinator's records, with a coordinator restored from them; and patterns of topics.

use std::time::Duration;

use bytes::Bytes;
use regex_lite::Regex;
use tokio::time::Instant;
use uuid::Uuid;

use super::coordinator::Coordinator;
use super::limits::Limits;
use super::stored::*;
use super::turn::{Now, World};
use super::whole_name_pattern;
use crate::catalog::{self, Assignment, Contents, Topic};
use crate::clock::Random;
use crate::config::{Assignor, Settings, Sources};
use crate::disk::State;
use crate::disk::fuzz::{commits, replay};
use crate::fuzz::{Target, within};
use crate::policy::Scope;
use crate::wire::consumer_protocol;

/// Commits, one on each line.
pub static GROUPS: Target = Target::new(record_samples, records);
/// A name, a space, and a pattern.
pub static PATTERN: Target = Target::new(pattern_samples, pattern);

const TOPIC: Uuid = Uuid::from_u128(1);

fn record_samples() -> Vec<Vec<u8>> {
    let group = || GroupId::from("g");
    let offset =
        Committed { offset: 42, leader_epoch: 7, metadata: "m".into(), committed_at_ms: 5 };
    let pending = vec![Pending { producer_id: 9, offset: offset.clone(), is_overtaken: false }];
    let offsets = [
        Record::OffsetsCommitted {
            group: group(),
            offsets: [(TOPIC, [(0, offset)].into())].into(),
        },
        Record::OffsetsPending { group: group(), offsets: [(TOPIC, [(1, pending)].into())].into() },
        Record::TransactionEnded { group: group(), producer_id: 8, commit: true },
        Record::OffsetsDeleted { group: group(), partitions: [(TOPIC, 2)].into() },
        Record::OffsetsExpired { group: group(), topic_ids: [TOPIC].into(), until_ms: 4 },
        Record::TopicsDeleted { topic_ids: [Uuid::from_u128(2)].into() },
        Record::GroupDeleted { group: "h".into() },
    ];

    let wanted = consumer_protocol::Subscription { topics: vec!["t".into()], ..Default::default() };
    let protocols = vec![Protocol { name: "range".into(), metadata: wanted.to_bytes() }];
    let member = Member {
        instance_id: Some("i".into()),
        client_id: "c".into(),
        client_host: "/127.0.0.1".into(),
        session_timeout_ms: 10_000,
        rebalance_timeout_ms: 60_000,
        protocols: protocols.clone(),
        assignment: Bytes::from_static(b"any"),
    };
    let other = Member { instance_id: None, session_timeout_ms: 900_000, ..member.clone() };
    let generation = Generation {
        id: 5,
        settled_at_ms: 6,
        protocol_type: "consumer".into(),
        protocol: Some("range".into()),
        leader: Some("a".into()),
        members: [("a".into(), member), ("b".into(), other)].into(),
    };

    let profile = Profile {
        rebalance_timeout_ms: 60_000,
        subscription: Subscription {
            topics: ["t".into()].into(),
            pattern: Some("u.*".into()),
            subscriber: Some(Subscriber {
                principal: "User:a".into(),
                address: [10, 0, 0, 1].into(),
            }),
        }
        .into(),
        assignor: Some(Assignor::Range),
        ..Profile::default()
    };
    let classic = Some(ClassicProfile { session_timeout_ms: 900_000, protocols });
    let consumer = |profile, partition| ConsumerMember {
        profile,
        epoch: 3,
        previous_epoch: 2,
        target: [(TOPIC, partition)].into(),
        held: [((TOPIC, partition), 2), ((TOPIC, partition + 2), 3)].into(),
        revoking: [(TOPIC, partition + 2)].into(),
    };
    let epochs = Epochs { group: 5, assignment: 4, fingerprint: 1 };
    let roster = |revision, id: &str, member| Roster {
        revision,
        changed_at_ms: 7,
        epochs,
        members: [(id.into(), member)].into(),
    };
    let changed = roster(1, "b", consumer(Profile { classic, ..profile.clone() }, 1));
    let consumers = [
        Record::ConsumerRoster { group: group(), roster: roster(0, "a", consumer(profile, 0)) },
        Record::ConsumersChanged { group: group(), changed, removed: vec!["c".into()] },
    ];
    let classic = [Record::ClassicGeneration { group: group(), generation }];
    vec![commits(&offsets), commits(&classic), commits(&consumers)]
}

fn records(input: &[u8]) -> Option<()> {
    let [mut stored, rebuilt] = replay::<Stored>(input)?;
    assert_eq!(rebuilt, stored);

    let mut catalog = Contents::default();
    let (name, partitions) = ("t".into(), vec![Assignment::new(vec![1]); 4]);
    let overrides = Default::default();
    let topic = Topic { id: TOPIC, name, partitions, overrides, tiered_by_default: false };
    catalog.apply(catalog::Record::Topic(topic.into()));
    let (settings, start) = (Settings::new(Sources::default()).unwrap().groups, Instant::now());
    let mut coordinator =
        Coordinator::restore(&stored, settings, Limits::default(), Random::seeded(1));
    // Nobody sends a heartbeat, so the members go one by one, and the last step outlasts them all.
    for seconds in [0, 11, 50, 200, 1_000, 1 << 23, 1 << 24] {
        let now =
            Now { instant: start + Duration::from_secs(seconds), wall: seconds as i64 * 1000 };
        let world =
            World { now, catalog: &catalog, authorizer: &Default::default(), stored: &stored };
        if seconds == 0 {
            coordinator.resume(world)
        } else {
            coordinator.handle_timeouts(world)
        }
        for id in coordinator.ids() {
            assert!(
                coordinator.describe(&id).is_ok() || coordinator.describe_consumers(&id).is_ok()
            );
        }
        coordinator.take_records().into_iter().for_each(|record| stored.apply(record));
    }
    assert!(coordinator.ids().iter().all(|id| !coordinator.has_members(id)));
    Some(())
}

fn pattern_samples() -> Vec<Vec<u8>> {
    let samples = [
        r"eu-12 (?i)EU-\d+|us",
        r"a.b-1 \Qa.b\E-.*",
        r"a-b.c [\w-.]+[^](][[:alpha:]a&&b]?",
        r"abab (?P<x>a)(?<y>b){1,3}(ab)*?",
        r"ab (?x) ( a ) b",
    ];
    samples.map(Vec::from).into()
}

fn pattern(input: &[u8]) -> Option<()> {
    let (name, source) = str::from_utf8(input).ok()?.split_once(' ')?;
    let name = &name[..name.floor_char_boundary(249)];
    if !name.contains(r"\E") {
        let (quoted, _) = whole_name_pattern(&format!(r"\Q{name}\E")).unwrap();
        assert!(quoted.is_match(name) && !quoted.is_match(&format!("{name}x")));
    }
    within(128 << 20, || Scope::new(source.into()).map(|scope| scope.contains(name)).ok());

    let (regex, _) = within((4 << 20) + 1000 * source.len(), || whole_name_pattern(source)).ok()?;
    let found = within(4 << 20, || regex.find(name));
    assert!(found.is_none_or(|it| it.len() == name.len()), "it has escaped from its anchors");
    assert_eq!(regex.captures_len(), 1);
    // Only classes and quotations mean something else to the crate.
    if !source.contains(['[', 'Q'])
        && let Ok(untranslated) = Regex::new(&format!("^(?:{source})$"))
    {
        assert_eq!(untranslated.is_match(name), found.is_some());
    }
    Some(())
}
