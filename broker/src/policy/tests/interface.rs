//! The interface can grow, and carries a large broker's facts within the default limits.

use ottla_policy_sdk::Assignment;
use ottla_policy_sdk::abi::{Column, Values, encode};

use super::super::ask::refuse_extensions;
use super::super::module::{Module, Role};
use super::super::wasm::bindings::{self, Facts, compression, retention};
use super::super::wasm::{Cache, Code};
use super::*;

/// The puppet as first compiled. It stands for users' modules, so it is never rebuilt.
const FROZEN: &[u8] = include_bytes!("../../../../tests/policies/puppet/frozen-1.0.0.wasm");

#[test]
fn a_module_compiled_against_the_first_interface_still_decides() {
    assert_eq!(super::super::Digest::of(FROZEN).to_string(), "712da4fac934", "it has been rebuilt");
    let settings = b"[parameters]
        delete_below = 20
        evict_below = 20
        roll = true
        append_codec = 3
        upload_codec = 1
        level = 2
        replicas = [3, 2]";
    let host = Host::start(&[("frozen.wasm", FROZEN), ("frozen.toml", settings)]);
    assert_eq!(host.deleted(["t"]), [Some(20)]);
    assert_eq!(host.hotset(), (None, Some(20), true));
    assert_eq!(host.on_append(topic("t")), Some(Codec::Lz4.at_level(2)));
    assert_eq!(host.on_upload(), Codec::Gzip.at_level(2));
    assert_eq!(host.place(2), Ok(vec![3, 2]));
}

#[test]
fn a_compiled_module_is_unmoved_by_facts_that_are_newer_than_it() {
    let facts = LogFacts::new(NOW).with_partitions([log(topic("t"), 0)]);
    let mut columns = encode::logs(&facts);
    let column = |name: &str, values| Column { name: name.into(), values };
    columns.insert(0, column("segment.colour", Values::Integers(vec![7; 6])));
    columns.insert(9, column("tenant.name", Values::Texts(vec!["billing".into()])));
    columns.reverse();

    let settings =
        wishes("parameters = { delete_below = 20, append_codec = 3 }").over(Default::default());
    let code = Code::compile(FROZEN, &Cache::default()).unwrap();
    let module = Module::custom("frozen", Role::Candidate, code.into(), settings).unwrap();
    let mut sandbox = module.start::<retention::Guest>(&module.settings.parameters).unwrap();
    let sent = Facts::from(columns);
    let answer = sandbox.call(&sent, |policy, store| policy.call_decide(store, &sent.columns));
    let [deletion] = &answer.unwrap().deletions[..] else { panic!("not one deletion") };
    assert_eq!((&*deletion.topic, deletion.below), ("t", 20));

    let mut batch = encode::batch(&ottla_policy_sdk::Batch::new(Codec::Lz4, ByteSize::kib(1), 1));
    (batch.9, batch.10, batch.11) = (1, 2, 3);
    let mut session = module.start::<compression::Guest>(&module.settings.parameters).unwrap();
    super::super::ask::compression::introduce(&mut session, 0, &topic("t"), None).unwrap();
    let answer = session.call_briefly(|policy, store| policy.call_on_append(store, 0, batch));
    assert_eq!(answer.unwrap().encoding.map(|encoding| encoding.codec), Some(3));
}

#[test]
fn an_answer_that_says_more_than_the_broker_knows_is_refused() {
    let values = bindings::Values::Integers(vec![1]);
    let failure = refuse_extensions(&[bindings::Column { name: "deletion.undo".into(), values }]);
    assert_mentions(&failure.unwrap_err().to_string(), "`deletion.undo` needs a newer broker");
}

#[test]
fn another_version_of_the_interface_is_refused_by_name() {
    let (ours, theirs) = (b"policy/retention@1.0.0", b"policy/retention@2.0.0");
    let mut module = KEEP_NEWEST.to_vec();
    while let Some(at) = module.windows(ours.len()).position(|window| window == ours) {
        module[at..][..theirs.len()].copy_from_slice(theirs);
    }
    let output = logged(|| _ = Host::start(&[("keep.wasm", &module)]));
    assert_mentions(&output, "exports `ottla:policy/retention@2.0.0`, which this broker does not");
}

/// A topic with as many configs as a real one, and a set of them that no other has.
fn full_topic(n: i32) -> Arc<Topic> {
    let padding = (0..30).map(|config| (format!("some.config.number.{config}"), n.to_string()));
    topic(&format!("{n:0>249}")).with_configs(padding).into()
}

#[test]
fn ten_thousand_topics_fit() {
    let host = Host::start(&[]);
    let facts = LogFacts::new(NOW).with_partitions((0..10_000).map(|n| log(full_topic(n), 0)));
    assert_eq!(host.cuts(facts.clone()).len(), 10_000);
    assert_eq!(host.policies.hotset(facts).len(), 10_000);
}

#[test]
fn ten_thousand_partitions_are_placed_beside_as_many() {
    let volumes = (0..12).map(|id| Volume::new(id, (id % 4).to_string()));
    let facts = PlacementFacts::new(NOW, volumes)
        .with_assignments((0..10_000).map(|n| Assignment::new("old", n, [n % 12])))
        .with_requests(full_topic(0), 0..10_000, 3);
    assert_eq!(Host::start(&[]).policies.placement(facts).unwrap().proposals.len(), 10_000);
}

#[test]
fn batches_get_their_own_topics_answer_however_many_threads_and_topics_there_are() {
    let host = Host::start(&[]);
    // So much in all that every instance is replaced along the way.
    let padding = "x".repeat(100_000);
    let topics = Vec::from_iter((0..800).map(|n| {
        let level = n.to_string();
        let configs =
            [("compression.zstd.level", format!("-{level}")), ("padding", padding.clone())];
        BatchTopic::new(topic(&level).with_configs(configs).into())
    }));
    let runtime = tokio::runtime::Handle::current();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let _context = runtime.enter();
                for (n, topic) in (0..).zip(&topics) {
                    let encoding = host.on_next_append(topic);
                    assert_eq!(encoding, Some(Codec::Zstd.at_level(-n)));
                }
            });
        }
    });
    assert!(host.counter("calls", "compression", "default") >= 800);
}

#[test]
fn a_topic_is_introduced_once() {
    let host = Host::with_puppet("");
    let topic = BatchTopic::new(full_topic(0));
    let [first, second] = [(); 2].map(|()| {
        let before = host.counter("fuel", "compression", "puppet");
        host.on_next_append(&topic);
        host.counter("fuel", "compression", "puppet") - before
    });
    assert!(0 < second && second * 10 < first, "{first}, then {second}");
}

#[test]
fn a_standing_answer_saves_the_call_for_a_second_or_until_the_policies_change() {
    let (host, topic) = (Host::start(&[]), BatchTopic::new(topic("t").into()));
    host.on_next_append(&topic);
    // The sample of that batch ends its answer too.
    while topic.latest_question().is_none() {
        std::thread::yield_now();
    }
    let calls_for_ten_batches = |policy| {
        let before = host.counter("calls", "compression", policy);
        (0..10).for_each(|_| _ = host.on_next_append(&topic));
        host.counter("calls", "compression", policy) - before
    };
    assert_eq!([(); 2].map(|()| calls_for_ten_batches("default")), [1, 0]);
    host.policies.tick();
    assert_eq!(calls_for_ten_batches("default"), 1);
    host.load("puppet", PUPPET, "");
    assert_eq!(calls_for_ten_batches("puppet"), 10);
}
