//! Shadows and plans: modules that are asked, and have no effect.

use super::super::Question;
use super::super::comparison::Amount;
use super::*;

const CONTRARY: &str = "mode = 'shadow'
    parameters = { delete_below = 40, roll = true, append_codec = 3, upload_codec = 1, replicas = [3, 2] }";

fn disagreements(host: &Host) -> [u64; 4] {
    ["hotset", "retention", "compression", "placement"]
        .map(|it| host.counter("disagreements", it, "p@shadow"))
}

#[test]
fn a_shadow_has_no_effect_and_its_disagreements_are_counted() {
    let host = Host::start(&[]);
    host.load("p", PUPPET, CONTRARY);
    let host = host.restart();
    assert_eq!(host.deleted(["a", "b"]), [Some(10), Some(10)]);
    host.assert_the_defaults_decide_all_but_retention();
    assert_eq!(disagreements(&host), [1, 2, 2, 1]);
    assert!(host.listing("p", Mode::Active).is_none());

    let topic = BatchTopic::new(topic("t").into());
    (0..10).for_each(|_| _ = host.on_next_append(&topic));
    assert_eq!(
        disagreements(&host)[2],
        12,
        "every batch counts, though the default's answer stands"
    );

    host.take("p", Step::Promote);
    assert_eq!((host.deleted(["a"]), host.place(2)), ([Some(40)], Ok(vec![3, 2])));
    assert!(host.listing("p", Mode::Shadow).is_none());
}

#[test]
fn a_shadow_that_agrees_in_effect_does_not_disagree() {
    let host = Host::start(&[]);
    host.load("p", KEEP_NEWEST, "topics = 'a'\nparameters.records = 20");
    host.load("p", PUPPET, "topics = 'a'\nmode = 'shadow'\nparameters.delete_below = 29");
    assert_eq!(host.deleted(["a", "b"]), [Some(20), Some(10)]);
    let shadow = host.listing("p", Mode::Shadow).unwrap();
    assert_eq!((shadow.calls, shadow.disagreements, shadow.topics), (1, 0, 1));

    host.take("p", Step::Promote);
    host.take("p", Step::RollBack { to: None });
    assert_eq!(
        host.listing("p", Mode::Active).unwrap().version.unwrap().settings.parameters["records"],
        "20"
    );
}

#[test]
fn a_shadow_that_fails_or_never_loads_pauses_nothing() {
    let host = Host::start(&[("bad.wasm", b"damaged"), ("bad.toml", b"mode = 'shadow'")]);
    host.load("p", PUPPET, "mode = 'shadow'\nparameters.fault = 'panic'");
    assert_eq!(host.deleted(["a"]), [Some(10)]);
    host.assert_the_defaults_decide_all_but_retention();
    let shadow = host.listing("p", Mode::Shadow).unwrap();
    assert_eq!((shadow.failures, shadow.disagreements), (5, 0));
}

#[test]
fn a_file_can_shadow_its_own_active_version() {
    let host = Host::with_puppet("delete_below = 20");
    host.write("puppet.toml", "mode = 'shadow'\nparameters.delete_below = 40");
    assert_eq!(host.deleted(["a"]), [Some(20)]);
    let found = host.listing("puppet", Mode::Shadow).unwrap().latest_disagreement.unwrap();
    assert_eq!(
        found.candidate.unwrap().action.to_string(),
        "delete offsets 0 to 39 (4 segments, 4.0 KiB)"
    );

    host.take("puppet", Step::Unload { only_shadow: true });
    assert_eq!(
        (host.deleted(["a"]), host.listing("puppet", Mode::Shadow).is_none()),
        ([Some(20)], true)
    );
    host.write("puppet.toml", "mode = 'shadow'\nparameters.delete_below = 30");
    host.take("puppet", Step::Promote);
    assert_eq!(host.restart().deleted(["a"]), [Some(30)]);
}

#[test]
fn a_plan_counts_topics_segments_and_bytes_on_both_sides() {
    let host = Host::start(&[]);
    let settings = wishes("topics = 'a|b'\nparameters.records = 10");
    let candidate = host.policies.candidate("p", KEEP_NEWEST, settings).unwrap();
    let logs =
        [("a", 0), ("a", 1), ("b", 0), ("c", 0)].map(|(name, index)| log(topic(name), index));
    let question = Question::Retention(LogFacts::new(NOW).with_partitions(logs));
    let report = host.policies.plan(&candidate, [question].into_iter());

    let [comparison] = &report.comparisons[..] else { panic!("{report:?}") };
    let amount = |segments| Amount {
        topics: 2,
        partitions: 3,
        segments,
        bytes: ByteSize::kib(segments as u64),
    };
    assert_eq!(
        (comparison.active.0["delete"], comparison.candidate.0["delete"]),
        (amount(3), amount(9))
    );
    assert_eq!((comparison.topics, comparison.disagreements), (2, 3));
    assert_eq!(Vec::from_iter(&comparison.against), ["default"]);
    assert!(host.policies.decisions(&Search::default()).unwrap().is_empty());
    assert_eq!((host.state("p"), host.deleted(["a"])), (None, [Some(10)]));
}

#[test]
fn plans_and_shadows_show_what_becomes_of_the_topics_that_a_version_gives_up() {
    let host = Host::start(&[]);
    host.load("p", PUPPET, "topics = 'a|b'");
    let hotset = include_bytes!("../defaults/default-hotset.wasm");
    for (wasm, settings, given_up) in [(PUPPET, "topics = 'a'", 1), (hotset, "topics = 'a|b'", 2)] {
        let candidate = host.policies.candidate("p", wasm, wishes(settings)).unwrap();
        assert!(host.policies.would_change(&candidate, super::super::Decision::Retention));
        let logs = LogFacts::new(NOW).with_partitions(["a", "b", "c"].map(|it| log(topic(it), 0)));
        let plan = host.policies.plan(&candidate, [Question::Retention(logs)].into_iter());
        let plan = &plan.comparisons[0];
        assert_eq!(
            (plan.topics, plan.topics_given_up, plan.disagreements),
            (2, given_up, given_up)
        );
        assert_eq!(plan.candidate.0["delete"].topics, given_up);

        host.load("p", wasm, &format!("mode = 'shadow'\n{settings}"));
        assert_eq!(host.deleted(["a", "b", "c"]), [None, None, Some(10)]);
        assert_eq!(host.listing("p", Mode::Shadow).unwrap().disagreements, given_up as u64);
    }
}
