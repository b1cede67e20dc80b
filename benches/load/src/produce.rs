//! Any number of idempotent producers, on one thread.
//!
//! A *lane* is one producer's records for one partition. Records are dealt out over the lanes in
//! turn, so a record's place in its lane tells when it was due. Flat out, all are due at the start.

use std::collections::VecDeque;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use mio::{Events, Poll};

use crate::alarm::{self, Alarm};
use crate::batches::{HEADER_BYTES, Shape, Stamp, Stock};
use crate::cluster::{Cluster, TIMEOUT_MS};
use crate::connection::{Connection, PATIENCE, wait};
use crate::run::{GLANCE, Limits, Run, Tally};
use crate::wire::{Api, Request};

/// The most that an idempotent producer may have.
const IN_FLIGHT_MAX: usize = 5;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    shape: Shape,
    /// As max.request.size. A request has at least one batch, and at most one for each partition.
    #[arg(long, default_value_t = 1 << 20)]
    request_bytes: usize,
    /// Each has its own id, and its own connection to each leader.
    #[arg(long, default_value = "1")]
    pub producers: NonZeroUsize,
    /// How many partitions each producer writes to, if not all.
    #[arg(long)]
    pub partitions_each: Option<NonZeroUsize>,
    /// Records a second, of all producers together. A batch has only what is due when it is sent.
    #[arg(long)]
    pub rate: Option<NonZeroU64>,
}

#[derive(Clone, Default)]
struct Lane {
    partition: usize,
    link: usize,
    due: u64,
    sent: u64,
}

struct SentBatch {
    partition: usize,
    lane: usize,
    sequence: u64,
    records: u64,
    bytes: usize,
}

/// One producer's connection to one leader.
struct Link {
    connection: Connection,
    producer: (i64, i16),
    /// The lanes with records due, in the order in which they get their turn.
    ready: VecDeque<usize>,
    /// The batches of each request, by partition.
    in_flight: VecDeque<Vec<SentBatch>>,
}

pub struct Producers<'a> {
    cluster: &'a Cluster,
    options: &'a Options,
    stock: Stock,
    poll: Poll,
    links: Vec<Link>,
    lanes: Vec<Lane>,
    /// For each partition, the end offset that the acknowledgements show.
    ends: Vec<i64>,
    /// How many records have fallen due, and how many have been sent.
    due: u64,
    sent: u64,
    tally: Tally,
}

impl<'a> Producers<'a> {
    pub fn connect(cluster: &'a Cluster, options: &'a Options, limits: &Limits) -> Result<Self> {
        let (poll, producers, all) =
            (Poll::new()?, options.producers.get(), cluster.partitions.len());
        let each = options.partitions_each.map_or(all, |it| it.get().min(all));
        let (mut links, mut lanes) = (Vec::new(), vec![Lane::default(); producers * each]);
        for number in 0..producers {
            // Moving on by one each time round keeps the producers out of step.
            let first = (number * each + number * each / all) % all;
            let mut id = None;
            for (leader, led) in cluster.by_leader((first..first + each).map(|it| it % all)) {
                let mut connection = cluster.connect(leader)?;
                let producer = id.map_or_else(|| cluster.new_producer(&mut connection), Ok)?;
                id = Some(producer);
                let link = links.len();
                connection.join(&poll, link)?;
                links.push(Link { connection, producer, ready: [].into(), in_flight: [].into() });
                for partition in led {
                    let lane = (partition + all - first) % all * producers + number;
                    lanes[lane] = Lane { partition, link, due: 0, sent: 0 };
                }
            }
        }
        let stock = Stock::new(&options.shape, limits.records_max())?;
        let ends = cluster.partitions.iter().map(|it| it.offsets.end).collect();
        let tally = Tally::default();
        Ok(Self { cluster, options, stock, poll, links, lanes, ends, due: 0, sent: 0, tally })
    }

    /// Returns at the last acknowledgement. At a fixed rate, every record that fell due is sent.
    pub fn write(&mut self, run: &Run) -> Result<Tally> {
        let (alarm, mut events) = (Alarm::new(&self.poll)?, Events::with_capacity(1024));
        let (mut heard, mut alarmed) = (run.start, None);
        if self.options.rate.is_none() {
            self.release_all(run)?;
        }
        loop {
            let now = Instant::now();
            let next = self.release(run, now)?;
            let is_cut_short = self.options.rate.is_none() && run.is_over(now);
            if self.tally.records == self.sent {
                if is_cut_short || (next.is_none() && self.sent == self.due) {
                    return self.finish();
                }
                heard = now;
            }
            ensure!(now - heard < PATIENCE, "the broker does not answer");
            let mut timeout = None;
            if let Some(next) = next.filter(|_| alarmed != next) {
                timeout = alarm.set(next.saturating_duration_since(Instant::now()))?;
                alarmed = timeout.is_none().then_some(next);
            }
            wait(&mut self.poll, &mut events, timeout.unwrap_or(GLANCE))?;
            for event in events.iter().filter(|it| it.token() != alarm::TOKEN) {
                let link = event.token().0;
                heard = Instant::now();
                self.links[link].connection.notice(event)?;
                self.take_replies(link, run, heard)?;
                self.release(run, heard)?;
                self.send(link, run)?;
            }
        }
    }

    fn release_all(&mut self, run: &Run) -> Result<()> {
        self.due = run.limits.records_max();
        let count = self.lanes.len() as u64;
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.due = self.due.saturating_sub(index as u64).div_ceil(count);
            self.links[lane.link].ready.extend((lane.due > 0).then_some(index));
        }
        (0..self.links.len()).try_for_each(|link| self.send(link, run))
    }

    /// Sends what has fallen due by `now`, where there is room. Returns when the next record will.
    fn release(&mut self, run: &Run, now: Instant) -> Result<Option<Instant>> {
        let Some(rate) = self.options.rate else { return Ok(None) };
        let mut woken = Vec::new();
        let next = loop {
            let at = run.due(self.due, rate);
            if self.due == run.limits.records_max() || run.is_over(at) {
                break None;
            } else if at > now {
                break Some(at);
            }
            let index = (self.due % self.lanes.len() as u64) as usize;
            let lane = &mut self.lanes[index];
            if lane.due == lane.sent {
                self.links[lane.link].ready.push_back(index);
                woken.push(lane.link);
            }
            lane.due += 1;
            self.due += 1;
        };
        woken.into_iter().try_for_each(|link| self.send(link, run))?;
        Ok(next)
    }

    fn send(&mut self, link: usize, run: &Run) -> Result<()> {
        let Link { connection, producer, ready, in_flight } = &mut self.links[link];
        while !ready.is_empty() && in_flight.len() < IN_FLIGHT_MAX && connection.is_flushed() {
            let now = Instant::now();
            if self.options.rate.is_none() && run.is_over(now) {
                break;
            }
            let (mut batches, mut bodies, mut total) = (Vec::new(), Vec::new(), 0);
            for _ in 0..ready.len() {
                let lane = &mut self.lanes[ready[0]];
                let (body, records) = self.stock.peek(lane.due - lane.sent)?;
                let bytes = HEADER_BYTES + body.len();
                total += bytes;
                if total > self.options.request_bytes && !batches.is_empty() {
                    break;
                }
                self.stock.rotate();
                let (partition, sequence) = (lane.partition, lane.sent);
                batches.push(SentBatch { partition, lane: ready[0], sequence, records, bytes });
                bodies.push(body);
                lane.sent += records;
                self.sent += records;
                let again = ready.pop_front().filter(|_| lane.sent < lane.due);
                ready.extend(again);
            }

            let unix_ms = run.unix_time(now).as_millis() as u64;
            let mut request = Request::new(Api::Produce);
            request.null().i16(-1).i32(TIMEOUT_MS);
            request.length(1).raw(&self.cluster.topic_id).length(batches.len());
            for (batch, body) in batches.iter().zip(bodies) {
                let SentBatch { sequence, records, .. } = *batch;
                let stamp = Stamp { producer: *producer, sequence, records, unix_ms };
                request.i32(batch.partition as i32).length(batch.bytes);
                request.raw(&self.stock.header(&body, stamp)).borrow(body).end();
            }
            request.end().end();
            connection.send(request)?;
            batches.sort_unstable_by_key(|it| it.partition);
            in_flight.push_back(batches);
        }
        Ok(())
    }

    fn take_replies(&mut self, link: usize, run: &Run, now: Instant) -> Result<()> {
        let Link { connection, in_flight, .. } = &mut self.links[link];
        while let Some(mut reply) = connection.receive()? {
            let batches = in_flight.pop_front().context("a reply to no request")?;
            let answers = reply.one()?.skip(16)?.length()?;
            ensure!(answers == batches.len(), "a batch was not acknowledged");
            for _ in 0..answers {
                let partition = reply.i32()? as usize;
                let found = batches.binary_search_by_key(&partition, |it| it.partition);
                let batch = &batches[found.ok().context("a stray acknowledgement")?];
                let base = reply.ok().with_context(|| format!("partition {partition}"))?.i64()?;
                reply.skip(16)?.skip_array(0)?.skip_string()?.end()?;
                self.ends[partition] = self.ends[partition].max(base + batch.records as i64);
                self.tally.count(batch.records, now);
                if let Some(rate) = self.options.rate {
                    let places = batch.sequence..batch.sequence + batch.records;
                    let indexes = places.map(|it| it * self.lanes.len() as u64 + batch.lane as u64);
                    self.tally.delays.extend(indexes.map(|it| now - run.due(it, rate)));
                }
            }
        }
        Ok(())
    }

    /// Checks that each partition has grown by just what was sent to it.
    fn finish(&mut self) -> Result<Tally> {
        let mut expected = Vec::from_iter(self.cluster.partitions.iter().map(|it| it.offsets.end));
        self.lanes.iter().for_each(|lane| expected[lane.partition] += lane.sent as i64);
        for (partition, (end, expected)) in self.ends.iter().zip(expected).enumerate() {
            ensure!(*end == expected, "partition {partition} ends at {end}, and not at {expected}");
        }
        Ok(std::mem::take(&mut self.tally))
    }
}
