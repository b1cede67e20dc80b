//! One fetch session (KIP-227): what a consumer has asked for, and what it has been told.
//!
//! It fills an incremental request out to a full one, and cuts the full response down to the news.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use crate::partition::{Ends, Isolation};
use crate::record::Offset;
use crate::wire::ErrorCode;
use crate::wire::fetch::{
    Request, RequestPartition, RequestTopic, ResponsePartition, ResponseTopic,
};

pub(super) struct Session {
    /// Of the next request.
    epoch: i32,
    uses_topic_ids: bool,
    entries: BTreeMap<Key, Entry>,
    /// Reading starts here and wraps around.
    first: Option<Key>,
}

/// A request gives either a topic's id or its name, and leaves the other empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    topic_id: Uuid,
    topic: Arc<str>,
    partition: i32,
}

struct Entry {
    asked: RequestPartition,
    /// `None` until the consumer has been told, and after an error.
    told: Option<Marks>,
}

#[derive(Clone, Copy, PartialEq)]
struct Marks {
    log_start: Offset,
    last_stable_offset: Offset,
    high_watermark: Offset,
}

impl Marks {
    fn of(answer: &ResponsePartition) -> Option<Self> {
        (answer.error_code == ErrorCode::NONE).then_some(Self {
            log_start: answer.log_start_offset,
            last_stable_offset: answer.last_stable_offset,
            high_watermark: answer.high_watermark,
        })
    }
}

impl Session {
    /// After a full fetch.
    pub fn new(request: &Request, responses: &[ResponseTopic], uses_topic_ids: bool) -> Self {
        let answers = responses.iter().flat_map(|topic| &topic.partitions);
        let entries = keyed(&request.topics).zip(answers).map(|((key, asked), answer)| {
            (key, Entry { asked: asked.clone(), told: Marks::of(answer) })
        });
        let first = next_first(request, responses);
        Self { epoch: 1, uses_topic_ids, entries: entries.collect(), first }
    }

    pub fn partitions(&self) -> usize {
        self.entries.len()
    }

    /// Whether a request may continue it.
    pub fn check(&self, epoch: i32, uses_topic_ids: bool) -> Result<(), ErrorCode> {
        if epoch != self.epoch {
            Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH)
        } else if uses_topic_ids != self.uses_topic_ids {
            Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR)
        } else {
            Ok(())
        }
    }

    /// Takes in the request's changes, and makes it name every partition.
    pub fn fill_out(&mut self, request: &mut Request) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        for (key, asked) in keyed(&request.topics) {
            let told = self.entries.get(&key).and_then(|entry| entry.told);
            self.entries.insert(key, Entry { asked: asked.clone(), told });
        }
        for forgotten in &request.forgotten_topics_data {
            let (topic_id, topic) = (forgotten.topic_id, Arc::<str>::from(&*forgotten.topic));
            for &partition in &forgotten.partitions {
                self.entries.remove(&Key { topic_id, topic: topic.clone(), partition });
            }
        }
        let in_turn = self.in_turn();
        let topics =
            in_turn.chunk_by(|(a, _), (b, _)| a.topic_id == b.topic_id && a.topic == b.topic);
        let topics = topics.map(|entries| RequestTopic {
            topic: entries[0].0.topic.to_string(),
            topic_id: entries[0].0.topic_id,
            partitions: entries.iter().map(|(_, entry)| entry.asked.clone()).collect(),
        });
        request.topics = topics.collect();
    }

    /// Leaves the partitions that have records, an error or new offsets. `request` is as it was
    /// filled out.
    pub fn cut_down(&mut self, request: &Request, responses: &mut Vec<ResponseTopic>) {
        let first = next_first(request, responses);
        let mut entries = self.in_turn().into_iter();
        let mut is_news = |answer: &ResponsePartition| {
            let marks = Marks::of(answer);
            let told = entries.next().and_then(|(_, it)| std::mem::replace(&mut it.told, marks));
            !answer.records.is_empty() || marks.is_none() || marks != told
        };
        responses.retain_mut(|topic| {
            topic.partitions.retain(&mut is_news);
            !topic.partitions.is_empty()
        });
        self.first = first.or(self.first.take());
    }

    /// For when a response may not have arrived.
    pub fn forget_what_was_told(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.told = None);
    }

    fn in_turn(&mut self) -> Vec<(&Key, &mut Entry)> {
        let mut entries = Vec::from_iter(&mut self.entries);
        let start = entries.partition_point(|&(key, _)| Some(key) < self.first.as_ref());
        entries.rotate_left(start);
        entries
    }
}

fn keyed(topics: &[RequestTopic]) -> impl Iterator<Item = (Key, &RequestPartition)> {
    topics.iter().flat_map(|RequestTopic { topic, topic_id, partitions }| {
        let (topic_id, topic) = (*topic_id, Arc::<str>::from(&**topic));
        let key = move |partition| Key { topic_id, topic: topic.clone(), partition };
        partitions.iter().map(move |asked| (key(asked.partition), asked))
    })
}

/// The partition that is to be read first next time: the first that another's records crowded out,
/// or else the last that got any. Only the first is sure of a batch, so each must have that turn.
fn next_first(request: &Request, responses: &[ResponseTopic]) -> Option<Key> {
    let all = request.topics.iter().zip(responses).flat_map(|(topic, response)| {
        let partitions = topic.partitions.iter().zip(&response.partitions);
        partitions.map(move |(asked, answer)| (topic, asked, answer))
    });
    let (isolation, mut next) = (Isolation::of(request.isolation_level), None);
    for (topic, asked, answer) in all.skip_while(|(.., answer)| answer.records.is_empty()) {
        let ResponsePartition { high_watermark, last_stable_offset, .. } = *answer;
        let end = Ends { high_watermark, last_stable_offset }.visible(isolation);
        if answer.error_code == ErrorCode::NONE && asked.fetch_offset < end {
            next = Some((topic, asked.partition));
            if answer.records.is_empty() {
                break;
            }
        }
    }
    let (topic, partition) = next?;
    Some(Key { topic_id: topic.topic_id, topic: (*topic.topic).into(), partition })
}
