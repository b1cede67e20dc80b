//! Keeps the newest records of each partition, however old they are.

use ottla_policy_sdk::{LogFacts, Retention, RetentionAnswer, export};

#[derive(serde::Deserialize)]
struct KeepNewest {
    records: u32,
}

impl Retention for KeepNewest {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut answer = RetentionAnswer::default();
        for partition in &facts.partitions {
            let offset = partition.last_stable_offset - i64::from(self.records);
            answer.delete_below(partition, offset, format!("{} newer records", self.records));
        }
        answer
    }
}

export!(KeepNewest: Retention);
