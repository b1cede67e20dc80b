//! Keyed and transactional writes, a model of them, and a consumer that reads as clients do.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;

use super::*;
use crate::record::{Aborted, Marker};

/// Writes outside transactions.
pub(super) const PLAIN: i64 = 0;

/// A key, and a value unless it is a tombstone.
pub(super) type Entry = (String, Option<String>);

#[derive(Clone, Debug)]
pub(super) enum Write {
    Records { producer: i64, entries: Vec<Entry> },
    End { producer: i64, commit: bool },
}

/// All that was acknowledged.
#[derive(Default)]
pub(super) struct Ledger {
    sequences: HashMap<i64, i32>,
    open: BTreeMap<i64, Vec<(Offset, Entry)>>,
    committed: BTreeMap<Offset, Entry>,
}

/// `"a=1 b"` is a record and a tombstone.
pub(super) fn entries(text: &str) -> Vec<Entry> {
    let entry = |word: &str| match word.split_once('=') {
        Some((key, value)) => (key.into(), Some(value.into())),
        None => (word.into(), None),
    };
    text.split_whitespace().map(entry).collect()
}

impl Ledger {
    pub async fn put(&mut self, broker: &Running, producer: i64, text: &str) {
        self.write(broker, Write::Records { producer, entries: entries(text) }).await.unwrap();
    }

    pub async fn end(&mut self, broker: &Running, producer: i64, commit: bool) {
        self.write(broker, Write::End { producer, commit }).await.unwrap();
    }

    /// One of a few producers writes a few keys, or ends its transaction.
    pub async fn write_any(
        &mut self,
        broker: &Running,
        random: &mut fastrand::Rng,
    ) -> Result<(), ApiError> {
        let producer = random.i64(PLAIN..4);
        let write = if self.open.contains_key(&producer) && random.u8(..3) == 0 {
            Write::End { producer, commit: random.bool() }
        } else {
            let entries = (0..random.usize(1..4)).map(|_| {
                let value = (random.u8(..5) > 0).then(|| random.u32(..).to_string());
                (random.u8(..20).to_string(), value)
            });
            Write::Records { producer, entries: entries.collect() }
        };
        self.write(broker, write).await
    }

    /// Ends every transaction.
    pub async fn conclude(&mut self, broker: &Running) {
        while let Some(&producer) = self.open.keys().next() {
            self.end(broker, producer, producer % 2 == 0).await;
        }
    }

    pub async fn write(&mut self, broker: &Running, write: Write) -> Result<(), ApiError> {
        let (topic, now) = (broker.core.partitions.topic("t").unwrap(), broker.core.clock.now());
        let partition = topic.partitions[0].clone()?;
        let appended = match &write {
            Write::Records { producer, entries } => {
                let records = Vec::from_iter(entries.iter().map(|it| (&*it.0, it.1.as_deref())));
                let sequence = *self.sequences.entry(*producer).or_default();
                let batch = Builder::keyed(&records, now).producer(*producer, 0, sequence);
                let batch = if *producer == PLAIN { batch } else { batch.transactional() };
                partition.append(batch.build(), &topic.config, now)?
            }
            &Write::End { producer: producer_id, commit } => {
                let marker =
                    Marker { producer_id, producer_epoch: 0, commit, coordinator_epoch: 0 };
                partition.append_marker(marker, &topic.config, now)?
            }
        };
        let acknowledged = partition.acknowledge(appended.end_offset, Acks::Committed);
        tokio::time::timeout(MINUTE, acknowledged).await.unwrap()?;

        match write {
            Write::Records { producer, entries } => {
                *self.sequences.entry(producer).or_default() += entries.len() as i32;
                let records = (appended.base_offset..).zip(entries);
                match producer {
                    PLAIN => self.committed.extend(records),
                    _ => self.open.entry(producer).or_default().extend(records),
                }
            }
            Write::End { producer, commit } => {
                self.committed
                    .extend(self.open.remove(&producer).filter(|_| commit).into_iter().flatten());
            }
        }
        Ok(())
    }

    /// Without compaction: a consumer gets just what was committed, wherever it begins.
    pub async fn assert_exact(&self, broker: &Running, bytes: usize) {
        for from in 0..broker.partition().high_watermark() {
            let expected = self.committed.range(from..).map(|(&offset, it)| (offset, it.clone()));
            assert_eq!(
                broker.committed(from, bytes).await,
                Vec::from_iter(expected),
                "from {from}"
            );
        }
    }

    /// With compaction: it gets only what was committed, and comes to the same table.
    pub async fn assert_table(&self, broker: &Running) {
        let read = broker.committed(0, 300).await;
        assert!(read.is_sorted_by(|a, b| a.0 < b.0));
        read.iter().for_each(|(offset, it)| assert_eq!(self.committed.get(offset), Some(it)));
        let table = |entries: Vec<Entry>| {
            let mut table = BTreeMap::from_iter(entries);
            table.retain(|_, value| value.is_some());
            table
        };
        let (read, written) = (read.into_iter().map(|it| it.1), self.committed.values().cloned());
        assert_eq!(table(read.collect()), table(written.collect()));
    }
}

impl Running {
    /// What a `read_committed` consumer makes of fetches of `bytes` each.
    pub(super) async fn committed(&self, start: Offset, bytes: usize) -> Vec<(Offset, Entry)> {
        let (partition, mut from, mut read) = (self.partition(), start, Vec::new());
        let limit = Limit { end_offset: partition.last_stable_offset(), bytes, at_least_one: true };
        while from < limit.end_offset {
            let (batches, aborted) = self.fetch_committed(&partition, from, limit).await;
            assert!(aborted.is_sorted_by_key(|it| it.first_offset));
            let (mut aborted, mut skipped) = (aborted.into_iter().peekable(), HashSet::new());
            for (header, records) in record::batches(&batches).map(Result::unwrap) {
                while let Some(next) = aborted.next_if(|it| it.first_offset <= header.last_offset())
                {
                    assert!(skipped.insert(next.producer_id), "{next:?} is listed twice");
                }
                from = header.end_offset();
                if header.is_control() {
                    skipped.remove(&header.producer_id);
                } else if !skipped.contains(&header.producer_id) {
                    let mut whole = Bytes::from([&header.encode()[..], records].concat());
                    let text = |bytes: Bytes| String::from_utf8(bytes.into()).unwrap();
                    let records =
                        RecordBatchDecoder::decode(&mut whole).unwrap().records.into_iter();
                    let wanted = records.filter(|it| it.offset >= start);
                    read.extend(
                        wanted.map(|it| (it.offset, (text(it.key.unwrap()), it.value.map(text)))),
                    );
                }
            }
        }
        read
    }

    pub(super) async fn fetch_committed(
        &self,
        partition: &Partition,
        from: Offset,
        limit: Limit,
    ) -> (Vec<u8>, Vec<Aborted>) {
        let partitions = &self.core.partitions;
        loop {
            let download = partitions.tier.progress.notified();
            match partitions.read(partition, from, limit, Isolation::ReadCommitted, 0).unwrap() {
                Read::Disk { range, aborted, .. } => return (range.read().unwrap(), aborted),
                Read::Tier(excerpt) => return (excerpt.batches.to_vec(), excerpt.aborted),
                Read::Downloading => download.await,
            }
        }
    }

    /// The entries that a `read_committed` consumer gets.
    pub(super) async fn shown(&self) -> Vec<Entry> {
        self.committed(self.partition().log_start(), 1 << 20)
            .await
            .into_iter()
            .map(|it| it.1)
            .collect()
    }
}
