//! Whatever the answer, the checks hold: first for answers that only a hand-made module could give,
//! then through real modules with overlaps and fallbacks.

use std::collections::HashSet;

use ottla_policy_sdk::{Assignment, Batch, HotsetAction};
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select;

use super::super::ask::{self, Action};
use super::super::wasm::bindings::{compression, hotset, placement, retention};
use super::*;

const NAMES: &[&str] = &["a", "b", "c"];
const CODECS: &[Codec] = &[Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

fn offset() -> impl Strategy<Value = i64> {
    prop_oneof![8 => -2..40_i64, 1 => select(&[i64::MIN, i64::MAX][..])]
}

fn level() -> impl Strategy<Value = Option<i32>> {
    maybe(prop_oneof![-3..25, any::<i32>()])
}

fn place() -> impl Strategy<Value = (String, i32)> {
    let wrong = (select(&["a", "z", ""][..]), -1..2);
    prop_oneof![9 => (select(NAMES), 0..1), 1 => wrong]
        .prop_map(|(name, index)| (name.into(), index))
}

prop_compose! {
    /// Remote segments, then those in both places, then local ones. The last is active.
    fn any_log(name: &'static str)(
        sizes in vec(1..6_i64, 0..7), active in 0..6_i64, (evicted, uploaded) in (0..7_usize, 0..7_usize),
        (deleted, unstable) in (0..12_i64, 0..12_i64),
        cleanup in select(&["delete", "delete", "compact,delete", "compact"][..]), is_tiered in prop::bool::weighted(0.8),
    ) -> Partition {
        let (closed, mut end) = (sizes.len(), 0);
        let segments = sizes.into_iter().chain([active]).enumerate().map(|(position, records)| {
            end += records;
            let tier = match position {
                _ if position >= uploaded.min(closed) => TierState::Local,
                _ if position < evicted => TierState::Remote,
                _ => TierState::Both,
            };
            Segment::new(end - records..end, ByteSize::kib(1)).with_tier(tier).with_active(position == closed)
        });
        let configs = [("cleanup.policy", cleanup), ("remote.storage.enable", &is_tiered.to_string())];
        let log = Partition::new(topic(name).with_configs(configs), 0).with_segments(segments);
        let stable = (end - unstable).max(0);
        log.with_last_stable_offset(stable).with_log_start_offset(deleted.min(stable))
    }
}

fn any_logs() -> impl Strategy<Value = LogFacts> {
    NAMES
        .iter()
        .map(|name| any_log(name))
        .collect::<Vec<_>>()
        .prop_map(|logs| LogFacts::new(NOW).with_partitions(logs))
}

prop_compose! {
    fn any_placement()(states in vec((prop::bool::weighted(0.8), prop::bool::weighted(0.1)), 4), factor in 1..3_u16, present in vec(0..6, 0..4)) -> PlacementFacts {
        let volumes = (1..).zip(states).map(|(id, (online, draining))| {
            Volume::new(id, id.to_string()).with_online(online).with_draining(draining)
        });
        let facts = PlacementFacts::new(NOW, volumes).with_assignments([Assignment::new("b", 0, present)]);
        facts.with_requests(topic("a"), [0], factor).with_requests(topic("b"), [0], factor)
    }
}

fn find<'a>(facts: &'a LogFacts, topic: &str, index: Option<i32>) -> &'a Partition {
    facts.partitions.iter().find(|it| it.topic.name == topic && Some(it.index) == index).unwrap()
}

fn assert_may_delete(log: &Partition, below: i64) {
    assert!(log.log_start_offset < below && below <= log.last_stable_offset);
    assert!(log.segments.iter().any(|segment| segment.end_offset == below));
}

fn assert_may_move(log: &Partition, upload_below: Option<i64>, evict_below: Option<i64>) {
    let below = |offset: Option<i64>| {
        let covered = move |it: &&Segment| {
            it.end_offset > log.log_start_offset && Some(it.base_offset) < offset
        };
        log.segments.iter().filter(covered)
    };
    assert!(below(evict_below).all(|segment| segment.tier.is_remote()));
    assert!(below(upload_below).all(|it| !it.active && it.end_offset <= log.last_stable_offset));
}

fn assert_may_place(facts: &PlacementFacts, replicas: &[i32]) {
    let is_usable =
        |id: &&i32| facts.volumes.iter().any(|it| it.id == **id && it.online && !it.draining);
    let usable = HashSet::<_>::from_iter(replicas.iter().filter(is_usable));
    assert_eq!(
        (replicas.len(), usable.len()),
        (facts.requests[0].replication_factor.into(), replicas.len())
    );
}

fn assert_has_level(Encoding { codec, level, .. }: Encoding) {
    let levels = match codec {
        Codec::Gzip => 1..10,
        Codec::Lz4 => 1..18,
        Codec::Zstd => -131_072..23,
        _ => 0..0,
    };
    assert!(level.is_none_or(|level| levels.contains(&level)), "{codec:?} at {level:?}");
}

proptest! {
    #![proptest_config(crate::fuzz::seeded(2000))]

    #[test]
    fn any_retention_answer(facts in any_logs(), wanted in vec((place(), offset()), 0..4)) {
        let deletions = wanted.iter().cloned().map(|((topic, partition), below)| {
            retention::Deletion { topic, partition, below, reason: "\x1b[2J".repeat(999) }
        });
        let answer = retention::Answer { deletions: deletions.collect(), extensions: Vec::new() };
        for verdict in ask::retention::check(&facts, &answer).unwrap_or_default().verdicts {
            let Action::Delete(span) = verdict.action else { panic!("{verdict:?}") };
            assert_may_delete(find(&facts, &verdict.topic, verdict.partition), span.end_offset);
            assert!(wanted.iter().all(|((topic, _), below)| *topic != verdict.topic || span.end_offset <= *below));
            assert!(verdict.reason.len() < 600 && !verdict.reason.contains('\x1b'));
        }
    }

    #[test]
    fn any_hotset_answer(facts in any_logs(), wanted in vec((place(), maybe(offset()), maybe(offset()), any::<bool>()), 0..3)) {
        let actions = wanted.into_iter().map(|((topic, partition), upload_below, evict_below, roll)| {
            hotset::Action { topic, partition, upload_below, evict_below, roll, reason: String::new() }
        });
        let answer = hotset::Answer { actions: actions.collect(), extensions: Vec::new() };
        for verdict in ask::hotset::check(&facts, &answer).unwrap_or_default().verdicts {
            let Action::Tier { upload, evict, .. } = verdict.action else { panic!("{verdict:?}") };
            let [upload, evict] = [upload, evict].map(|span| span.map(|span| span.end_offset));
            assert_may_move(find(&facts, &verdict.topic, verdict.partition), upload, evict);
        }
    }

    #[test]
    fn any_compression_answer(sent in select(CODECS), allowed in vec(select(CODECS), 0..3), codec in prop_oneof![0..6_u8, any::<u8>()], level in level()) {
        let batch = Batch::new(sent, ByteSize::kib(1), 1).with_allowed(allowed.clone());
        let checked = ask::compression::check_for_batch(&batch, Some(compression::Encoding { codec, level }));
        if let Ok(Some(encoding)) = checked {
            assert!([Codec::None, sent].iter().chain(&allowed).any(|&it| it == encoding.codec));
            assert_has_level(encoding);
        }
    }

    #[test]
    fn any_placement_answer(facts in any_placement(), wanted in vec((place(), vec(0..6, 1..3)), 0..3)) {
        let proposals = wanted.into_iter().map(|((topic, partition), replicas)| placement::Proposal { topic, partition, replicas });
        let (goals, extensions, reason) = Default::default();
        let answer = placement::Answer { proposals: proposals.collect(), goals, refused: false, reason, extensions };
        for verdict in ask::placement::check(&facts, &answer).unwrap_or_default().verdicts {
            let Action::Place { replicas } = &verdict.action else { panic!("{verdict:?}") };
            assert_may_place(&facts, replicas);
        }
    }
}

prop_compose! {
    /// Topic configs that pull the puppet's strings.
    fn any_strings()(
        offsets in [offset(), offset(), offset()], codecs in [0..6_i64, 0..6], level in level(), replicas in vec(0..6, 1..3),
        fault in prop::option::weighted(0.15, select(&["panic", "twice", "wrong-partition", "unheard-of"][..])),
    ) -> Vec<(String, String)> {
        let names = ["delete_below", "upload_below", "evict_below", "append_codec", "upload_codec"];
        let numbers = offsets.into_iter().chain(codecs).map(|number| Some(number.to_string()));
        let replicas = Vec::from_iter(replicas.iter().map(i32::to_string)).join(",");
        let others = [("level", level.map(|it| it.to_string())), ("replicas", Some(replicas)), ("fault", fault.map(Into::into))];
        let all = names.into_iter().zip(numbers).chain(others);
        all.filter_map(|(name, value)| Some((format!("policy.param.{name}"), value?))).collect()
    }
}

#[test]
fn any_answers_of_real_modules() {
    let host = Host::with_puppet("");
    host.load("keep", KEEP_NEWEST, "topics = 'c'\nparameters.records = 5");
    let acted = std::cell::Cell::new([0; 3]);
    proptest!(crate::fuzz::seeded(256), |(mut logs in any_logs(), mut placement in any_placement(), strings in vec(any_strings(), 3))| {
        // Past any back-off.
        wait(60);
        let pull = |topic: &mut Arc<Topic>, strings: &Vec<_>| *topic = Topic::clone(topic).with_configs(strings.clone()).into();
        logs.partitions.iter_mut().zip(&strings).for_each(|(log, strings)| pull(&mut log.topic, strings));
        placement.requests.iter_mut().zip(&strings).for_each(|(it, strings)| pull(&mut it.topic, strings));

        let cuts = host.cuts(logs.clone());
        for cut in &cuts {
            let log = find(&logs, &cut.topic, Some(cut.partition));
            assert_may_delete(log, cut.below);
            assert_ne!(log.topic.configs.get("cleanup.policy"), Some("compact"));
            assert_eq!(log.topic.configs.get("policy.param.fault"), None, "a failure deletes nothing");
            assert!(Some(cut.below) <= log.topic.configs.parse("policy.param.delete_below"));
            assert!(cut.topic != "c" || cut.below <= log.last_stable_offset - 5);
        }
        let actions = host.policies.hotset(logs.clone());
        for HotsetAction { topic, partition, upload_below, evict_below, .. } in &actions {
            let log = find(&logs, topic, Some(*partition));
            assert_may_move(log, *upload_below, *evict_below);
            assert_eq!(log.topic.configs.get("remote.storage.enable"), Some("true"));
        }
        let log = &logs.partitions[0];
        if let Some(encoding) = host.on_append(Topic::clone(&log.topic)) {
            assert!([Codec::None, Codec::Lz4, Codec::Zstd].contains(&encoding.codec));
            assert_has_level(encoding);
        }
        assert_has_level(host.policies.upload_codec(UploadFacts::new(NOW, log.topic.clone(), 0, log.segments[0].clone())));
        let proposals = host.policies.placement(placement.clone()).map(|it| it.proposals).unwrap_or_default();
        proposals.iter().for_each(|proposal| assert_may_place(&placement, &proposal.replicas));

        let counts = [cuts.len(), actions.len(), proposals.len()];
        acted.update(|sums| std::array::from_fn(|at| sums[at] + counts[at]));
    });
    assert!(acted.get().iter().all(|&count| count > 5), "too few answers passed: {acted:?}");
}
