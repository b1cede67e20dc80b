//! What a job asks before its clock starts. A topic that was just made is refused for a while, so
//! these questions are repeated.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::connection::{Connection, PATIENCE};
use crate::wire::{Api, Refusal, Request, TopicId};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const LEADER_NOT_AVAILABLE: i16 = 5;
pub const TIMEOUT_MS: i32 = 30_000;

#[derive(clap::Args)]
pub struct Target {
    /// A broker, as HOST:PORT.
    #[arg(long)]
    bootstrap: String,
    /// The topic, all of whose partitions are used.
    #[arg(long)]
    topic: String,
}

pub struct Partition {
    /// An index into `Cluster::brokers`.
    pub leader: usize,
    pub leader_epoch: i32,
    /// What it held before the job.
    pub offsets: Range<i64>,
}

pub struct Cluster {
    target: Target,
    pub topic_id: TopicId,
    pub partitions: Vec<Partition>,
    brokers: Vec<String>,
}

impl Cluster {
    pub fn find(target: Target) -> Result<Self> {
        let topic = target.topic.clone();
        let mut cluster =
            Self { target, topic_id: TopicId::default(), partitions: vec![], brokers: vec![] };
        let mut bootstrap = Connection::open(&cluster.target.bootstrap)?;
        persist(|| {
            cluster.describe(&mut bootstrap)?;
            cluster.find_offsets()
        })
        .with_context(|| format!("the topic {topic} is not ready"))?;
        Ok(cluster)
    }

    /// Those of `partitions` that each broker leads.
    pub fn by_leader(
        &self,
        partitions: impl Iterator<Item = usize>,
    ) -> BTreeMap<usize, Vec<usize>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        partitions.for_each(|it| led.entry(self.partitions[it].leader).or_default().push(it));
        led
    }

    pub fn connect(&self, broker: usize) -> Result<Connection> {
        Connection::open(&self.brokers[broker])
    }

    fn describe(&mut self, connection: &mut Connection) -> Result<()> {
        let mut request = Request::new(Api::Metadata);
        request.length(1).raw(&TopicId::default()).string(&self.target.topic).end();
        request.i8(0).i8(0).end();
        let mut reply = connection.call(request)?;
        let mut ids = Vec::new();
        self.brokers.clear();
        for _ in 0..reply.skip(4)?.length()? {
            ids.push(reply.i32()?);
            self.brokers.push(reply.address()?);
            reply.skip_string()?.end()?;
        }
        reply.skip_string()?.skip(4)?.one()?.ok()?.skip_string()?;
        self.topic_id = reply.take(16)?.try_into()?;
        let mut partitions = BTreeMap::new();
        for _ in 0..reply.skip(1)?.length()? {
            let (index, leader, leader_epoch) = (reply.ok()?.i32()?, reply.i32()?, reply.i32()?);
            let leader = ids.iter().position(|id| *id == leader);
            let leader = leader.ok_or(Refusal(LEADER_NOT_AVAILABLE))?;
            partitions.insert(index, Partition { leader, leader_epoch, offsets: 0..0 });
            reply.skip_array(4)?.skip_array(4)?.skip_array(4)?.end()?;
        }
        ensure!(!partitions.is_empty(), Refusal(LEADER_NOT_AVAILABLE));
        self.partitions = partitions.into_values().collect();
        Ok(())
    }

    /// This also shows that every leader knows that it leads.
    fn find_offsets(&mut self) -> Result<()> {
        for (broker, led) in self.by_leader(0..self.partitions.len()) {
            let mut connection = self.connect(broker)?;
            for time in [EARLIEST, LATEST] {
                let mut request = Request::new(Api::ListOffsets);
                request.i32(-1).i8(0).length(1).string(&self.target.topic).length(led.len());
                for &index in &led {
                    let epoch = self.partitions[index].leader_epoch;
                    request.i32(index as i32).i32(epoch).i64(time).end();
                }
                request.end().i32(TIMEOUT_MS).end();
                let mut reply = connection.call(request)?;
                let answers = reply.skip(4)?.one()?.skip_string()?.length()?;
                ensure!(answers == led.len(), "ListOffsets left out a partition");
                for _ in 0..answers {
                    let partition = self.partitions.get_mut(reply.i32()? as usize);
                    let offsets = &mut partition.context("a stray partition")?.offsets;
                    let edge = if time == EARLIEST { &mut offsets.start } else { &mut offsets.end };
                    *edge = reply.ok()?.skip(8)?.i64()?;
                    reply.skip(4)?.end()?;
                }
            }
        }
        Ok(())
    }

    /// A producer's id and epoch.
    pub fn new_producer(&self, connection: &mut Connection) -> Result<(i64, i16)> {
        persist(|| {
            let mut request = Request::new(Api::InitProducerId);
            request.null().i32(i32::MAX).i64(-1).i16(-1).end();
            let mut reply = connection.call(request)?;
            Ok((reply.skip(4)?.ok()?.i64()?, reply.i16()?))
        })
        .context("there is no producer id")
    }

    /// A connection to the group's coordinator, which has taken `positions` as its first commit.
    pub fn coordinator(&self, group: &str, positions: &[i64]) -> Result<Connection> {
        let mut bootstrap = Connection::open(&self.target.bootstrap)?;
        persist(|| {
            let mut request = Request::new(Api::FindCoordinator);
            request.i8(0).length(1).string(group).end();
            let mut reply = bootstrap.call(request)?;
            let address = reply.skip(4)?.one()?.skip_string()?.skip(4)?.address()?;
            reply.ok()?;
            let mut coordinator = Connection::open(&address)?;
            self.commit(&mut coordinator, group, positions)?;
            Ok(coordinator)
        })
        .with_context(|| format!("the group {group} has no coordinator"))
    }

    /// As a consumer does that was assigned its partitions.
    pub fn commit(&self, coordinator: &mut Connection, group: &str, offsets: &[i64]) -> Result<()> {
        let mut request = Request::new(Api::OffsetCommit);
        request.string(group).i32(-1).string("").null();
        request.length(1).raw(&self.topic_id).length(offsets.len());
        for (index, offset) in offsets.iter().enumerate() {
            request.i32(index as i32).i64(*offset).i32(-1).string("").end();
        }
        request.end().end();
        let mut reply = coordinator.call(request)?;
        for _ in 0..reply.skip(4)?.one()?.skip(16)?.length()? {
            reply.skip(4)?.ok().context("a commit failed")?.end()?;
        }
        Ok(())
    }
}

/// Tries again while a broker refuses the request.
fn persist<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.is::<Refusal>() && start.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}
