//! The benchmark's client. On the wire it behaves as Kafka's Java client does, but it prepares its
//! batches once and reads only their headers, so that the broker is the limit. It runs one job and
//! prints the result as a line of JSON. Any error or stray record fails it.

mod alarm;
mod batches;
mod cluster;
mod connection;
mod consume;
mod produce;
mod run;
mod wire;

use std::sync::OnceLock;
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cluster::{Cluster, Target};
use crate::consume::{Consumer, Span};
use crate::produce::Producers;
use crate::run::{Limits, Run, Tally};

/// Loads a Kafka broker, and prints what it measured as a line of JSON.
#[derive(Parser)]
enum Job {
    /// Write, with acks=all and idempotence, to a topic that nobody else writes to.
    Produce(Options<produce::Options>),
    /// Read what the topic holds.
    Consume(Options<consume::Options>),
    /// Write at a fixed rate, and time each record from when it was due until a consumer has it.
    Latency(Options<produce::Options>),
}

#[derive(clap::Args)]
struct Options<T: clap::Args> {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    job: T,
}

fn main() -> Result<()> {
    // Thousands of connections. Where this is refused, the one that is too many says so.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let report = match Job::parse() {
        Job::Produce(options) => produce(options),
        Job::Consume(options) => consume(options),
        Job::Latency(options) => latency(options),
    }?;
    println!("{report}");
    Ok(())
}

fn produce(Options { target, limits, job }: Options<produce::Options>) -> Result<String> {
    ensure!(limits.ends(), "give --seconds, --records or --gate");
    let cluster = Cluster::find(target)?;
    let mut producers = Producers::connect(&cluster, &job, &limits)?;
    let run = Run::start(limits)?;
    let tally = producers.write(&run)?;
    Ok(run.report(tally))
}

fn consume(Options { target, limits, job }: Options<consume::Options>) -> Result<String> {
    ensure!(limits.ends() || !job.again, "--again needs --seconds, --records or --gate");
    let cluster = Cluster::find(target)?;
    let consumers = (0..job.groups.get()).map(|group| Consumer::connect(&cluster, &job, group));
    let mut consumers = consumers.collect::<Result<Vec<_>>>()?;
    let run = Run::start(limits)?;
    let tally = thread::scope(|scope| {
        let readers = Vec::from_iter(consumers.iter_mut().map(|it| scope.spawn(|| it.read(&run))));
        let tallies = readers.into_iter().map(|it| it.join().expect("a consumer panicked"));
        tallies.reduce(|all, one| Ok(all?.beside(one?))).expect("there is at least one group")
    })?;
    let report = run.report(tally);
    consumers.iter_mut().try_for_each(Consumer::commit)?;
    Ok(report)
}

fn latency(Options { target, limits, job }: Options<produce::Options>) -> Result<String> {
    ensure!(limits.ends(), "give --seconds, --records or --gate");
    let rate = job.rate.context("latency needs --rate")?;
    // Only then does a record's offset tell when it was due.
    let in_order = job.producers.get() == 1 && job.partitions_each.is_none();
    ensure!(in_order, "latency takes one producer, which writes to every partition");
    let cluster = Cluster::find(target)?;
    let mut producer = Producers::connect(&cluster, &job, &limits)?;
    let mut consumer = Consumer::at_the_end(&cluster)?;
    let run = Run::start(limits)?;
    let written = OnceLock::new();
    let mut delays = Vec::new();
    let tally = thread::scope(|scope| {
        let following = scope.spawn(|| {
            consumer.follow(&run, &written, |Span { partition, offsets }, arrived| {
                let first = cluster.partitions[partition].offsets.end;
                for offset in offsets {
                    let index = (offset - first) as usize * cluster.partitions.len() + partition;
                    delays.push(arrived.saturating_duration_since(run.due(index as u64, rate)));
                }
            })
        });
        let tally = producer.write(&run);
        written.get_or_init(|| tally.as_ref().map_or(0, |it| it.records));
        let read = following.join().expect("the consumer panicked");
        let (tally, read) = (tally?, read?.records);
        ensure!(read == tally.records, "{} records were written, and {read} read", tally.records);
        Ok(tally)
    })?;
    Ok(run.report(Tally { delays, ..tally }))
}
