//! A consumer of every partition. It keeps one fetch in flight to each leader, in a fetch session,
//! and checks that the batches follow one another without a gap.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::{Events, Poll};

use crate::batches::next_batch;
use crate::cluster::Cluster;
use crate::connection::{Connection, PATIENCE, wait};
use crate::run::{GLANCE, Run, Tally};
use crate::wire::{Api, Request};

// The Java client's defaults.
const WAIT_MS: i32 = 500;
const PARTITION_BYTES: i32 = 1 << 20;
const FETCH_BYTES: i32 = 50 << 20;
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How many groups read side by side, each with one consumer.
    #[arg(long, default_value = "1")]
    pub groups: NonZeroUsize,
    /// Commit no offsets. Otherwise they are, as the groups load-0, load-1 and so on.
    #[arg(long)]
    no_commit: bool,
    /// Start each partition at this offset, and not at its first.
    #[arg(long)]
    from: Option<i64>,
    /// Start each partition again when it has been read.
    #[arg(long)]
    pub again: bool,
    /// As max.partition.fetch.bytes.
    #[arg(long, default_value_t = PARTITION_BYTES)]
    partition_bytes: i32,
    /// As check.crcs.
    #[arg(long)]
    check_crcs: bool,
}

/// Records that have arrived.
pub struct Span {
    pub partition: usize,
    pub offsets: Range<i64>,
}

/// The connection to one leader.
struct Link {
    connection: Connection,
    partitions: Vec<usize>,
    /// Those whose position the session has not been told.
    moved: Vec<usize>,
    session_id: i32,
    epoch: i32,
}

pub struct Consumer<'a> {
    cluster: &'a Cluster,
    options: &'a Options,
    poll: Poll,
    links: Vec<Link>,
    /// For each partition, what is to be read and how far that has got.
    wanted: Vec<Range<i64>>,
    positions: Vec<i64>,
    group: Option<(String, Connection)>,
    tally: Tally,
}

impl<'a> Consumer<'a> {
    pub fn connect(cluster: &'a Cluster, options: &'a Options, group: usize) -> Result<Self> {
        let held = cluster.partitions.iter().map(|it| &it.offsets);
        let wanted = Vec::from_iter(held.map(|it| options.from.unwrap_or(it.start)..it.end));
        ensure!(!wanted.iter().all(Range::is_empty), "there is nothing to read");
        let mut consumer = Self::new(cluster, options, wanted)?;
        if !options.no_commit {
            let group = format!("load-{group}");
            let coordinator = cluster.coordinator(&group, &consumer.positions)?;
            consumer.group = Some((group, coordinator));
        }
        Ok(consumer)
    }

    /// For what is yet to be written.
    pub fn at_the_end(cluster: &'a Cluster) -> Result<Self> {
        const OPTIONS: &Options = &Options {
            groups: NonZeroUsize::MIN,
            no_commit: true,
            from: None,
            again: false,
            partition_bytes: PARTITION_BYTES,
            check_crcs: true,
        };
        let wanted = cluster.partitions.iter().map(|it| it.offsets.end..i64::MAX);
        Self::new(cluster, OPTIONS, wanted.collect())
    }

    fn new(cluster: &'a Cluster, options: &'a Options, wanted: Vec<Range<i64>>) -> Result<Self> {
        let (poll, mut links) = (Poll::new()?, Vec::new());
        for (leader, partitions) in cluster.by_leader(0..wanted.len()) {
            let mut connection = cluster.connect(leader)?;
            connection.join(&poll, links.len())?;
            links.push(Link { connection, partitions, moved: vec![], session_id: 0, epoch: 0 });
        }
        let positions = wanted.iter().map(|it| it.start).collect();
        let tally = Tally::default();
        Ok(Self { cluster, options, poll, links, wanted, positions, group: None, tally })
    }

    /// Reads what the topic held, or until the run is over.
    pub fn read(&mut self, run: &Run) -> Result<Tally> {
        let held = self.wanted.iter().map(|it| (it.end - it.start).max(0) as u64).sum();
        let count = run.limits.records_max().min(if self.options.again { u64::MAX } else { held });
        self.fetch_until(run, |records, now| records >= count || run.is_over(now), |_, _| {})
    }

    /// Reads until it has as many records as `written` comes to say.
    pub fn follow(
        &mut self,
        run: &Run,
        written: &OnceLock<u64>,
        arrive: impl FnMut(Span, Instant),
    ) -> Result<Tally> {
        self.fetch_until(run, |records, _| written.get().is_some_and(|it| records >= *it), arrive)
    }

    fn fetch_until(
        &mut self,
        run: &Run,
        is_done: impl Fn(u64, Instant) -> bool,
        mut arrive: impl FnMut(Span, Instant),
    ) -> Result<Tally> {
        let mut events = Events::with_capacity(16);
        let (mut heard, mut committed) = (run.start, run.start);
        (0..self.links.len()).try_for_each(|link| self.fetch(link))?;
        while !is_done(self.tally.records, Instant::now()) {
            ensure!(heard.elapsed() < PATIENCE, "no records come");
            if heard - committed >= COMMIT_INTERVAL {
                self.commit()?;
                committed = heard;
            }
            wait(&mut self.poll, &mut events, GLANCE)?;
            for event in &events {
                let link = event.token().0;
                self.links[link].connection.notice(event)?;
                let answered = self.take_reply(link, &mut |span, now| {
                    heard = now;
                    arrive(span, now);
                })?;
                if answered && !is_done(self.tally.records, heard) {
                    self.fetch(link)?;
                }
            }
        }
        Ok(std::mem::take(&mut self.tally))
    }

    fn fetch(&mut self, link: usize) -> Result<()> {
        let Link { connection, partitions, moved, session_id, epoch } = &mut self.links[link];
        let named = if *epoch == 0 { &*partitions } else { &*moved };
        let mut request = Request::new(Api::Fetch);
        request.i32(WAIT_MS).i32(1).i32(FETCH_BYTES).i8(0);
        request.i32(*session_id).i32(*epoch).length(named.len().min(1));
        if !named.is_empty() {
            request.raw(&self.cluster.topic_id).length(named.len());
            for &index in named {
                request.i32(index as i32).i32(self.cluster.partitions[index].leader_epoch);
                request.i64(self.positions[index]).i32(-1).i64(-1);
                request.i32(self.options.partition_bytes).end();
            }
            request.end();
        }
        request.length(0).string("").end();
        moved.clear();
        connection.send(request)
    }

    /// Returns whether the fetch has been answered.
    fn take_reply(&mut self, link: usize, arrive: &mut impl FnMut(Span, Instant)) -> Result<bool> {
        let Link { connection, moved, session_id, epoch, .. } = &mut self.links[link];
        let Some(mut reply) = connection.receive()? else { return Ok(false) };
        let now = Instant::now();
        *session_id = reply.skip(4)?.ok()?.i32()?;
        *epoch = if *session_id == 0 { 0 } else { *epoch % i32::MAX + 1 };
        for _ in 0..reply.length()? {
            for _ in 0..reply.skip(16)?.length()? {
                let partition = reply.i32()? as usize;
                let position = self.positions.get_mut(partition).context("a stray partition")?;
                reply.ok().with_context(|| format!("partition {partition} at {position}"))?;
                let mut fetched = reply.skip(24)?.skip_array(17)?.skip(4)?.bytes()?;
                reply.end()?;

                let (start, wanted) = (*position, &self.wanted[partition]);
                while let Some(batch) = next_batch(&mut fetched, self.options.check_crcs)? {
                    // Only where the reading starts may that be within a batch.
                    let follows = batch.start == *position || *position == wanted.start;
                    ensure!(
                        follows && batch.contains(position),
                        "partition {partition} gave offsets {batch:?} for {position}"
                    );
                    let offsets = *position..batch.end.min(wanted.end);
                    *position = batch.end;
                    if !offsets.is_empty() {
                        self.tally.count((offsets.end - offsets.start) as u64, now);
                        arrive(Span { partition, offsets }, now);
                    }
                }
                if self.options.again && *position >= wanted.end {
                    *position = wanted.start;
                }
                moved.extend((*position != start).then_some(partition));
            }
            reply.end()?;
        }
        Ok(true)
    }

    /// Does nothing for a consumer without a group.
    pub fn commit(&mut self) -> Result<()> {
        let Some((group, coordinator)) = &mut self.group else { return Ok(()) };
        self.cluster.commit(coordinator, group, &self.positions)
    }
}
