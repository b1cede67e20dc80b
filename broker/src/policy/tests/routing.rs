//! Which modules decide for a topic, and with which parameters.

use super::*;

fn with(name: &str, configs: &[(&str, &str)]) -> Topic {
    topic(name).with_configs(configs.iter().copied())
}

#[test]
fn among_retention_modules_the_one_that_keeps_more_wins() {
    let host = Host::start(&[]);
    host.load("keep", KEEP_NEWEST, "topics = 'a'\nparameters.records = 20");
    host.load("all", PUPPET, "parameters.delete_below = 40");
    assert_eq!(host.deleted(["a", "b"]), [Some(20), Some(40)]);
    host.load("keep", KEEP_NEWEST, "topics = 'a'\nparameters.records = 1000");
    assert_eq!(host.deleted(["a", "b"]), [None, Some(40)]);
}

#[test]
fn among_other_modules_the_first_by_name_wins_also_for_topics_in_use() {
    let host = Host::with_puppet("append_codec = 0\nupload_codec = 2\nreplicas = [2]");
    let in_use = BatchTopic::new(topic("t").into());
    assert_eq!(host.on_next_append(&in_use), Some(Codec::None.into()));

    host.load("early", PUPPET, "topics = 't'\nparameters = { roll = true, replicas = [3] }");
    assert_eq!((host.on_next_append(&in_use), host.on_upload()), (None, Codec::None.into()));
    assert_eq!((host.hotset(), host.place(1)), ((None, None, true), Ok(vec![3])));
    assert_eq!(host.on_append(topic("other")), Some(Codec::None.into()));
}

#[test]
fn the_policy_that_a_topic_names_beats_every_pattern() {
    let host = Host::start(&[]);
    host.load("all", PUPPET, "parameters.append_codec = 0");
    host.load("chosen", PUPPET, "topics = ''\nparameters.append_codec = 3");
    let by_default = Codec::Zstd.at_level(7);
    for (name, expected) in [
        ("", Codec::None.into()),
        ("chosen", Codec::Lz4.into()),
        ("default", by_default),
        ("typo", by_default),
    ] {
        assert_eq!(
            host.on_append(with("t", &[("policy.compression", name)])),
            Some(expected),
            "{name}"
        );
    }
}

#[test]
fn naming_a_retention_policy_escapes_no_other() {
    let host = Host::start(&[]);
    host.load("held", PUPPET, "topics = 'held-.*'");
    host.load("eager", PUPPET, "topics = ''\nparameters.delete_below = 40");
    let topics = [("a", "eager"), ("b", ""), ("held-1", "eager"), ("held-2", "default")];
    let topics = topics.map(|(name, policy)| with(name, &[("policy.retention", policy)]));
    assert_eq!(host.deleted_from(topics), [Some(40), Some(10), None, None]);
}

#[test]
fn a_named_retention_policy_that_is_missing_pauses_deletion() {
    let host = Host::start(&[]);
    let named = || with("a", &[("policy.retention", "mine")]);
    let output = logged(|| assert_eq!(host.deleted_from([named(), topic("b")]), [None, Some(10)]));
    assert_mentions(&output, "deletion is paused while policy `mine` is missing");
    let listings = host.policies.list(&[named().into()]);
    assert_eq!(
        (&*listings[0].name, listings[0].state, listings[0].paused_topics),
        ("mine", State::Missing, 1)
    );

    host.load("mine", include_bytes!("../defaults/default-hotset.wasm"), "");
    assert_eq!(host.deleted_from([named()]), [None], "it has no say in retention");
    host.load("mine", PUPPET, "parameters.delete_below = 20");
    assert_eq!(host.deleted_from([named()]), [Some(20)]);
}

#[test]
fn a_topics_parameters_replace_those_of_the_policy() {
    let host = Host::with_puppet("delete_below = 20\nappend_codec = 3\nlevel = 2");
    let own = [("policy.param.delete_below", "30"), ("policy.param.level", "5")];
    let foreign = [("policy.param.colour", "red"), ("policy.param.delete_below", "20")];
    let topics = || [topic("a"), with("b", &own), with("c", &foreign), with("d", &own)];
    assert_eq!(host.deleted_from(topics()), [20, 30, 20, 30].map(Some));
    assert_eq!(host.counter("calls", "retention", "puppet"), 2, "one for each set of parameters");
    let levels = topics().map(|topic| host.on_append(topic).unwrap().level);
    assert_eq!(levels, [2, 5, 2, 5].map(Some));
}

#[test]
fn a_topics_wrong_parameter_harms_only_that_topic() {
    let host = Host::with_puppet("delete_below = 20\nappend_codec = 3");
    let wrong = || with("wrong", &[("policy.param.level", "high")]);
    let in_use = [wrong(), topic("t")].map(|topic| BatchTopic::new(topic.into()));
    let output = logged(|| {
        for _ in 0..5 {
            assert_eq!(host.deleted_from([topic("t"), wrong()]), [Some(20), None]);
            let encodings = in_use.each_ref().map(|topic| host.on_next_append(topic));
            assert_eq!(encodings, [Codec::Zstd.at_level(7), Codec::Lz4.into()].map(Some));
        }
    });
    assert_mentions(&output, "`high` is not a whole number; correct policy.param.* of topic wrong");
    assert_eq!(host.state("puppet"), Some(State::Running));
}

#[test]
fn only_a_custom_policys_deletions_are_marked_for_the_grace_period() {
    let host = Host::start(&[]);
    host.load("keep", KEEP_NEWEST, "topics = 'a'\nparameters.records = 20");
    let cuts =
        host.cuts(LogFacts::new(NOW).with_partitions(["a", "b"].map(|it| log(topic(it), 0))));
    assert_eq!(
        Vec::from_iter(cuts.iter().map(|cut| (&*cut.topic, cut.is_custom))),
        [("a", true), ("b", false)]
    );
}

#[test]
fn a_ruling_does_not_outlive_the_modules_that_gave_it() {
    let host = Host::start(&[]);
    let ruling = host.policies.retention(LogFacts::new(NOW).with_partitions([log(topic("t"), 0)]));
    host.refresh();
    assert!(host.policies.stands_by(&ruling));
    host.load("hold", PUPPET, "");
    assert!(!host.policies.stands_by(&ruling));
}
