//! The decision log, and replaying it.

use super::super::ask::QuestionKind;
use super::super::{Decision, Digest, Entry, Question};
use super::*;

impl Host {
    fn entries(&self, decision: Decision) -> Vec<Entry> {
        let search = Search { decision: Some(decision), limit: Some(1000), ..Search::default() };
        self.policies.decisions(&search).unwrap()
    }

    fn about(&self, topic: &str, offset: i64) -> Vec<Entry> {
        let search =
            Search { topic: Some(topic.into()), offset: Some(offset), ..Search::default() };
        self.policies.decisions(&search).unwrap()
    }
}

#[test]
fn it_says_why_a_segment_was_deleted_even_after_a_power_cut() {
    let host = Host::start(&[]);
    host.load("keep", KEEP_NEWEST, "topics = 'a'\nparameters.records = 20");
    host.deleted(["a", "b"]);
    let host = host.restart();

    let [entry] = &host.about("a", 19)[..] else { panic!("not one entry") };
    assert_eq!(
        (&*entry.policy, &entry.module, entry.time),
        ("keep", &Digest::of(KEEP_NEWEST), NOW)
    );
    assert_eq!((&*entry.parameters["records"], entry.fuel > 0), ("20", true));
    let [verdict] = &entry.verdicts[..] else { panic!("not one verdict") };
    assert_eq!((&*verdict.reason, verdict.applied), ("20 newer records", true));
    assert!(host.about("a", 20).is_empty());
    assert_eq!(host.about("b", 0)[0].policy, "default");

    host.deleted(["c"]);
    assert!(host.about("c", 0)[0].id > entry.id.max(host.about("b", 0)[0].id));
}

#[test]
fn it_holds_the_facts_of_every_decision() {
    let host = Host::start(&[]);
    host.deleted(["t"]);
    host.assert_the_defaults_decide_all_but_retention();
    let entries = host.policies.decisions(&Search::default()).unwrap();
    let questions =
        Vec::from_iter(entries.iter().map(|it| host.policies.question(it.id).unwrap().unwrap()));
    use QuestionKind::*;
    assert_eq!(
        Vec::from_iter(questions.iter().map(Question::kind)),
        [Placement, Upload, Append, Hotset, Retention]
    );
    let Question::Retention(facts) = &questions[4] else { panic!() };
    assert_eq!(*facts, LogFacts::new(NOW).with_partitions([log(topic("t"), 0)]));
    assert!(host.policies.question(99).unwrap().is_none());
}

#[test]
fn a_deletion_that_was_overruled_or_withdrawn_is_not_recorded_as_done() {
    let host = Host::with_puppet("delete_below = 40");
    host.load("keep", KEEP_NEWEST, "parameters.records = 20");
    let mut ruling = host
        .policies
        .retention(LogFacts::new(NOW).with_partitions(["a", "b"].map(|it| log(topic(it), 0))));
    ruling.withdraw(|topic| topic == "b");
    host.policies.record(ruling);
    let applied = |topic| {
        Vec::from_iter(
            host.about(topic, 0).into_iter().map(|it| (it.policy, it.verdicts[0].applied)),
        )
    };
    assert_eq!(applied("a"), [("puppet".into(), false), ("keep".into(), true)]);
    assert_eq!(applied("b"), [("puppet".into(), false), ("keep".into(), false)]);
}

#[test]
fn a_failure_is_found_under_its_topics() {
    let host = Host::start(&[]);
    host.load("p", PUPPET, "topics = 'a'\nparameters.fault = 'panic'");
    host.deleted(["a", "b"]);
    let failures = ["a", "b"].map(|topic| {
        let search = Search { topic: Some(topic.into()), ..Search::default() };
        host.policies.decisions(&search).unwrap().iter().filter(|it| it.failure.is_some()).count()
    });
    assert_eq!(failures, [1, 0]);
}

#[test]
fn batches_and_calls_that_want_nothing_are_sampled() {
    let (host, topic) = (Host::with_puppet(""), BatchTopic::new(topic("t").into()));
    for _ in 0..100 {
        host.on_next_append(&topic);
        host.hotset();
    }
    assert_eq!(
        (host.entries(Decision::Compression).len(), host.entries(Decision::Hotset).len()),
        (7, 1)
    );
    assert_eq!(host.entries(Decision::Compression)[0].verdicts[0].reason, "as told");
}

#[test]
fn it_is_bounded_and_other_entries_never_push_out_a_deletion() {
    let host = Host::start(&[]);
    host.deleted(["t"]);
    for _ in 0..300 {
        host.hotset();
        host.policies.flush();
    }
    let directory = Path::new(VOLUME).join("decisions");
    let files = host.disk.list(&directory).unwrap();
    let bytes: usize =
        files.iter().map(|file| host.disk.read(&directory.join(file)).unwrap().len()).sum();
    assert!(bytes as u64 <= DECISION_LOG_BYTES / 2 + 2000, "{bytes} bytes");
    assert!((20..300).contains(&host.entries(Decision::Hotset).len()));
    assert!(host.policies.question(host.entries(Decision::Retention)[0].id).unwrap().is_some());
}

#[test]
fn a_full_disk_does_not_stop_retention() {
    let host = Host::start(&[]);
    host.disk.fail_after(0);
    let output = logged(|| assert_eq!(host.deleted(["t"]), [Some(10)]));
    assert_mentions(&output, "decisions are missing from the decision log");
}

#[test]
fn a_replay_shows_where_another_module_differs() {
    let host = Host::start(&[]);
    host.load("keep", KEEP_NEWEST, "parameters.records = 20");
    host.load("other", PUPPET, "mode = 'shadow'");
    host.deleted(["a", "b"]);
    host.deleted(["a"]);
    let replay = |name, wasm, settings| {
        let candidate = host.policies.candidate(name, wasm, wishes(settings)).unwrap();
        host.policies.replay(&candidate).unwrap().comparisons.remove(0)
    };
    let same = replay("keep", KEEP_NEWEST, "");
    assert_eq!((same.calls, same.disagreements), (2, 0));

    let other = replay("new", PUPPET, "topics = 'b'\nparameters.delete_below = 40");
    let [finding] = &other.differences[..] else { panic!("{other:?}") };
    assert_eq!(
        finding.entry,
        host.about("b", 0).iter().find(|it| it.policy == "keep").map(|it| it.id)
    );
    assert_eq!(finding.difference.active.as_ref().unwrap().reason, "20 newer records");

    let broken = replay("new", PUPPET, "parameters.fault = 'panic'");
    assert_eq!((broken.failures, broken.disagreements), (2, 0));
    assert_mentions(&broken.first_failure.unwrap(), "the strings are cut");
}

#[test]
fn the_stored_format_is_read_as_it_was_written() {
    let (entry, question): (Entry, Question) =
        serde_json::from_str(include_str!("recorded.json")).unwrap();
    assert_eq!(entry.verdicts[0].action.to_string(), "delete offsets 0 to 9 (1 segment, 1.0 KiB)");
    let Question::Retention(facts) = question else { panic!("{question:?}") };
    assert_eq!(Host::start(&[]).cuts(facts)[0].below, 10);
}
