//! The steps that every record takes, and each shipped policy's decisions in the sandbox, beside the
//! same source compiled natively.
//!
//! The sandbox's time is what the broker spends on asking a loaded policy: a fresh instance (except for a
//! batch), facts in, the call, the answer out, and the checks. The native time is the call alone.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

mod grown_broker;

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_main};
use ottla::Workbench;
use ottla_policy_sdk::{Compression, Hotset, Placement, Retention, from_parameters};
use serde::de::DeserializeOwned;
use serde_json::Value;

macro_rules! sources {
    ($($name:ident $path:literal,)*) => {$(
        #[allow(dead_code, unused_imports, reason = "the helpers of its tests")]
        #[path = $path]
        mod $name;
    )*};
}

sources! {
    adaptive "../policies/adaptive/src/lib.rs",
    consumed "../policies/consumed/src/lib.rs",
    default_compression "../policies/default-compression/src/lib.rs",
    default_hotset "../policies/default-hotset/src/lib.rs",
    default_placement "../policies/default-placement/src/lib.rs",
    default_retention "../policies/default-retention/src/lib.rs",
    disk_budget "../policies/disk-budget/src/lib.rs",
    follow_readers "../policies/follow-readers/src/lib.rs",
}

type Call<'a> = Box<dyn Fn() + 'a>;

fn read<T: DeserializeOwned>(facts: &Value) -> T {
    T::deserialize(facts).unwrap()
}

fn hotset<'a>(policy: &'a impl Hotset, question: &Value) -> Call<'a> {
    let facts = read(&question["facts"]);
    Box::new(move || _ = black_box(policy.hotset(black_box(&facts))))
}

fn retention<'a>(policy: &'a impl Retention, question: &Value) -> Call<'a> {
    let facts = read(&question["facts"]);
    Box::new(move || _ = black_box(policy.retention(black_box(&facts))))
}

fn placement<'a>(policy: &'a impl Placement, question: &Value) -> Call<'a> {
    let facts = read(&question["facts"]);
    Box::new(move || _ = black_box(policy.placement(black_box(&facts))))
}

fn compression<'a>(policy: &'a impl Compression, question: &Value) -> Call<'a> {
    let facts = &question["facts"];
    if question["question"] == "append" {
        let (topic, batch) = (read(&facts["topic"]), read(&facts["batch"]));
        return Box::new(move || {
            _ = black_box(policy.on_append(black_box(&topic), black_box(&batch)))
        });
    }
    let facts = read(facts);
    Box::new(move || _ = black_box(policy.on_upload(black_box(&facts))))
}

fn load(name: &str, parameters: &[(&str, &str)]) -> Workbench {
    let directory =
        if name.starts_with("default-") { "src/policy/defaults" } else { "../policies" };
    let wasm = std::fs::read(format!("{}/{directory}/{name}.wasm", env!("CARGO_MANIFEST_DIR")));
    let lines =
        String::from_iter(parameters.iter().map(|(name, value)| format!("{name} = '{value}'\n")));
    Workbench::load(&wasm.unwrap(), &format!("[parameters]\n{lines}")).unwrap()
}

fn compare<P: DeserializeOwned>(
    criterion: &mut Criterion,
    name: &str,
    parameters: &[(&str, &str)],
    natively: for<'a> fn(&'a P, &Value) -> Call<'a>,
) {
    let sandboxed = load(name, parameters);
    let policy = from_parameters(parameters).unwrap();
    sandboxed.visit_examples(|example, question, ask| {
        let (mut group, call) =
            (criterion.benchmark_group(format!("{name}: {example}")), natively(&policy, &question));
        group.bench_function("wasm", |bencher| bencher.iter(|| assert!(ask())));
        group.bench_function("native", |bencher| bencher.iter(&call));
    });
}

/// Times a plan for a whole broker, and says how good it is.
fn rebalance(criterion: &mut Criterion) {
    let (facts, sandboxed) = (grown_broker::facts(10_000), load("default-placement", &[]));
    let plan = sandboxed.placement(facts.clone());
    let (proposals, fuel) = plan().unwrap();
    let figures = grown_broker::Figures::of(&facts, &proposals);
    println!("rebalance, 10,000 partitions: {figures}; {fuel} fuel");

    let mut group = criterion.benchmark_group("default-placement: rebalance, 10,000 partitions");
    group.bench_function("wasm", |bencher| bencher.iter(|| plan().unwrap()));
    group.bench_function("native", |bencher| {
        bencher.iter(|| default_placement::Spread.placement(black_box(&facts)))
    });
}

fn hot_paths(criterion: &mut Criterion) {
    Workbench::visit_hot_paths(&mut |name, bytes, step| {
        let mut group = criterion.benchmark_group("hot path");
        if let Some(bytes) = bytes {
            group.throughput(Throughput::BytesDecimal(bytes as u64));
        }
        group.bench_function(name, |bencher| bencher.iter(&mut *step));
    })
    .unwrap();
}

fn policies(criterion: &mut Criterion) {
    compare::<default_compression::KafkaCompression>(
        criterion,
        "default-compression",
        &[],
        compression,
    );
    compare::<adaptive::Adaptive>(criterion, "adaptive", &[], compression);
    compare::<default_hotset::KafkaHotset>(criterion, "default-hotset", &[], hotset);
    compare::<follow_readers::FollowReaders>(criterion, "follow-readers", &[], hotset);
    compare::<default_retention::KafkaRetention>(criterion, "default-retention", &[], retention);
    compare::<consumed::Consumed>(criterion, "consumed", &[("groups", "live,lagging")], retention);
    compare::<disk_budget::DiskBudget>(
        criterion,
        "disk-budget",
        &[("budget", "50GiB"), ("include_tiered", "true")],
        retention,
    );
    compare::<default_placement::Spread>(criterion, "default-placement", &[], placement);
    rebalance(criterion);
}

fn all() {
    let criterion = Criterion::default().sample_size(20).warm_up_time(Duration::from_millis(300));
    let criterion = &mut criterion.measurement_time(Duration::from_secs(1)).configure_from_args();
    hot_paths(criterion);
    policies(criterion);
}

criterion_main!(all);
