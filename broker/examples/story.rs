//! A month in the life of a topic, with no service and no waiting: its records are produced, tiered,
//! evicted, read back, and deleted by a policy that is replaced while the broker runs.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use ottla::sdk::{LogFacts, Retention, RetentionAnswer};
use ottla::{Broker, NewTopic, Policy};
use rskafka::chrono::DateTime;
use rskafka::client::ClientBuilder;
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::record::Record;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const HOUR: Duration = Duration::from_hours(1);
const BATCHES: i64 = 4;
/// Two batches do not fit into a segment.
const RECORDS_PER_BATCH: i64 = 600;
const RECORDS: i64 = BATCHES * RECORDS_PER_BATCH;

/// One of the policies that come with Ottla, as WebAssembly. It deletes nothing.
const HOLD: &[u8] = include_bytes!("hold.wasm");

/// A policy in plain Rust. With `export!`, the same code makes a module.
struct KeepNewest {
    records: i64,
}

impl Retention for KeepNewest {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut answer = RetentionAnswer::default();
        for partition in &facts.partitions {
            let offset = partition.last_stable_offset - self.records;
            answer.delete_below(partition, offset, "enough newer records");
        }
        answer
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let clicks = NewTopic::new("clicks")
        .config("remote.storage.enable", true)
        .config("segment.bytes", 1 << 20)
        .config("local.retention.ms", HOUR.as_millis())
        .config("retention.ms", (HOUR * 24 * 7).as_millis());
    let broker = Broker::temporary().topic(clicks).start().await?;
    let client = ClientBuilder::new(vec![broker.bootstrap_servers().into()]).build().await?;
    let clicks = client.partition_client("clicks", 0, UnknownTopicHandling::Error).await?;

    produce(&clicks).await?;
    let (local, _) = report(&broker, &format!("produced {RECORDS} records"))?;
    assert_eq!(local, 4);

    broker.run_policies().await?;
    assert_eq!(report(&broker, "uploaded the closed segments")?, (4, 3));

    broker.advance_clock(HOUR * 2).await?;
    assert_eq!(report(&broker, "two hours later, evicted everything")?, (0, 4));

    assert_eq!(read_back(&clicks).await?, RECORDS);
    assert_eq!(report(&broker, "read every record back from the tier")?, (0, 4));

    broker.load_policy(Policy::module("rules", HOLD)).await?;
    broker.advance_clock(HOUR * 24 * 30).await?;
    assert_eq!(read_back(&clicks).await?, RECORDS);
    assert_eq!(report(&broker, "a month later, a module holds off retention.ms")?, (0, 4));

    let records = RECORDS_PER_BATCH;
    broker.load_policy(Policy::retention("rules", KeepNewest { records })).await?;
    broker.run_policies().await?;
    assert_eq!(read_back(&clicks).await?, records);
    assert_eq!(
        report(&broker, &format!("reloaded the policy; {records} records are left"))?,
        (0, 4)
    );

    // What a custom policy deletes can be brought back for a while.
    broker.advance_clock(HOUR * 24 * 2).await?;
    assert_eq!(report(&broker, "after the grace period, freed the rest")?, (0, 1));
    Ok(broker.shutdown().await?)
}

fn value_at(offset: i64) -> Vec<u8> {
    format!("click {offset:>994}").into()
}

async fn produce(partition: &PartitionClient) -> Result {
    let timestamp = DateTime::UNIX_EPOCH + UNIX_EPOCH.elapsed()?;
    for first in (0..BATCHES).map(|batch| batch * RECORDS_PER_BATCH) {
        let values = (first..first + RECORDS_PER_BATCH).map(|offset| Some(value_at(offset)));
        let records =
            values.map(|value| Record { key: None, value, headers: Default::default(), timestamp });
        partition.produce(records.collect(), Compression::NoCompression).await?;
    }
    Ok(())
}

/// Checks every record that the topic still has, and counts them.
async fn read_back(partition: &PartitionClient) -> Result<i64> {
    let start = partition.get_offset(OffsetAt::Earliest).await?;
    let mut next = start;
    while next < RECORDS {
        for it in partition.fetch_records(next, 1..1 << 20, 1_000).await?.0 {
            assert_eq!((it.offset, it.record.value), (next, Some(value_at(next))));
            next += 1;
        }
    }
    Ok(next - start)
}

/// Prints a step with the segments that are on the disk and in the tier, by their files.
fn report(broker: &Broker, step: &str) -> Result<(usize, usize)> {
    let local = count(&broker.data_dir().join("volume-1"), "log")?;
    let tiered = count(&broker.data_dir().join("tier"), "segment")?;
    println!("{step:<50} {local} on the disk, {tiered} in the tier");
    Ok((local, tiered))
}

/// The files with this extension that are not empty.
fn count(dir: &Path, extension: &str) -> Result<usize> {
    let mut found = 0;
    // The broker renames and removes files meanwhile.
    for entry in dir.read_dir()?.flatten() {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        if metadata.is_dir() {
            found += count(&path, extension)?;
        } else if metadata.len() > 0 && path.extension().is_some_and(|it| it == extension) {
            found += 1;
        }
    }
    Ok(found)
}
