//! Asks policies about the broker as it is now, for an operator and with no effect. It all blocks.

use super::Core;
use crate::policy::{Candidate, Decision, Listing, Question, Report};

/// Sampling a segment reads the disk, so a plan looks at the uploads of only so many topics.
const UPLOADS_PLANNED_MAX: usize = 1000;

impl Core {
    pub fn policy_listings(&self) -> Vec<Listing> {
        let topics = self.partitions.topics();
        self.policies.list(&Vec::from_iter(topics.iter().map(|topic| topic.facts.clone())))
    }

    pub fn plan(&self, candidate: &Candidate) -> Report {
        let decisions = Decision::ALL
            .into_iter()
            .filter(|&decision| self.policies.would_change(candidate, decision));
        self.policies.plan(candidate, decisions.flat_map(|decision| self.questions(decision)))
    }

    /// The retention policies that would delete some of a topic at the next pass.
    pub fn would_delete(&self, topic: &str) -> Vec<String> {
        self.policies.would_act_on(topic, Question::Retention(self.log_facts(|_| true).0))
    }

    /// Compression is asked about each topic's latest sampled batch and its newest segment, and
    /// placement about every partition that there is.
    fn questions(&self, decision: Decision) -> Vec<Question> {
        let topics = self.partitions.topics();
        match decision {
            Decision::Hotset => vec![Question::Hotset(self.log_facts(|it| it.config.tiered).0)],
            Decision::Retention => vec![Question::Retention(self.log_facts(|_| true).0)],
            Decision::Compression => {
                let uploads =
                    topics.iter().filter(|topic| topic.config.tiered).filter_map(|topic| {
                        topic.online().find_map(|partition| {
                            let segments =
                                partition.leader().log.segments_from(partition.log_start());
                            let newest = segments.iter().rfind(|it| it.summary().size > 0)?;
                            self.upload_facts(topic, partition, newest).ok().map(Question::Upload)
                        })
                    });
                let appends = topics.iter().filter_map(|it| it.for_batches.latest_question());
                appends.chain(uploads.take(UPLOADS_PLANNED_MAX)).collect()
            }
            Decision::Placement => {
                let facts = topics.iter().fold(
                    self.placement_facts(super::Ongoing::Finished),
                    |facts, topic| {
                        let partitions = &topic.entry.partitions;
                        let factor = partitions.first().map_or(1, |first| first.wanted().len());
                        facts.with_requests(
                            topic.facts.clone(),
                            0..partitions.len() as i32,
                            factor as u16,
                        )
                    },
                );
                vec![Question::Placement(facts)]
            }
        }
    }
}
