//! The decision log: its frames, and the entries and facts inside them.

use std::path::Path;
use std::sync::Arc;

use ottla_policy_sdk::{ByteSize, LogFacts, Partition, Segment, Timestamp, Topic};

use super::shelves::{Shelf, Shelves, pack};
use super::{Entry, History, Search};
use crate::clock::SystemClock;
use crate::disk::fuzz::disk_with;
use crate::fuzz::{Target, join, parts, within};
use crate::policy::ask::{Action, Question, Span, Verdict};
use crate::policy::{Digest, Mode};

/// Three parts: the JSON of an entry, that of an entry with its facts, and a whole file.
pub static DECISION_LOG: Target = Target::new(samples, check);

const DIR: &str = "/decisions";
const FILE: &str = "/decisions/deletions.0";
const BYTES_MAX: u64 = 1 << 20;

fn samples() -> Vec<Vec<u8>> {
    let (time, bytes) = (Timestamp::from_millis(5), ByteSize::kib(1));
    let topic = Topic::new("t").with_configs([("retention.ms", "1")]);
    let log = Partition::new(topic, 0).with_segments([Segment::new(0..9, bytes)]);
    let question = Question::Retention(LogFacts::new(time).with_partitions([log]));
    let action = Action::Delete(Span { base_offset: 0, end_offset: 9, segments: 1, bytes });
    let (topic, reason) = ("t".into(), "old".into());
    let entry = Entry {
        id: 1,
        time,
        question: question.kind(),
        policy: "p".into(),
        module: Digest::of(b""),
        mode: Mode::Active,
        parameters: [("a".into(), "b".into())].into(),
        fuel: 100,
        verdicts: vec![Verdict { topic, partition: Some(0), action, reason, applied: true }],
        verdicts_omitted: 0,
        failure: None,
        failed_topics: Vec::new(),
    };
    let disk = disk_with(&[("/other", b"")]);
    let mut shelves = Shelves::open(&disk, DIR.as_ref(), BYTES_MAX).unwrap();
    shelves.entries[Shelf::Deletions as usize].append(1, &pack(&entry).unwrap()).unwrap();
    let json = [serde_json::to_vec(&entry), serde_json::to_vec(&(&entry, question))];
    let [entry, facts] = json.map(Result::unwrap);
    vec![join(&[entry, facts, disk.read(FILE.as_ref()).unwrap()])]
}

fn check(input: &[u8]) -> Option<()> {
    let [entry, facts, file] = Vec::from_iter(parts(input))[..] else { return None };
    let disk = disk_with(&[(FILE, file)]);
    let mut shelves = Shelves::open(&disk, Path::new(DIR), BYTES_MAX).ok()?;
    let (id, shelf) = (shelves.next_id(), Shelf::Deletions as usize);
    let compress = |json| zstd::bulk::compress(json, 1).unwrap();
    shelves.entries[shelf].append(id, &compress(entry)).unwrap();
    shelves.facts[shelf].append(id, &compress(facts)).unwrap();

    let history = History::new(disk, DIR.into(), BYTES_MAX, Arc::new(SystemClock));
    let search =
        |search| within((1 << 20) + 1000 * input.len(), || history.search(&search)).unwrap();
    let found = search(Search::default());
    let is_readable = serde_json::from_slice::<Entry>(entry).is_ok();
    assert!(!is_readable || !found.is_empty(), "a bad frame hides those that are written later");
    assert!(search(Search { offset: Some(3), ..Search::default() }).len() <= found.len());
    found.iter().flat_map(|it| &it.verdicts).for_each(|it| _ = it.action.to_string());
    let visit = |_, question: Question| {
        let narrowed = Arc::new(question).narrow(|topic| topic.name == "t");
        assert!(narrowed.iter().flat_map(|it| it.topics()).all(|topic| topic.name == "t"));
        true
    };
    history.visit_facts(|_| true, visit).unwrap();
    is_readable.then_some(())
}
