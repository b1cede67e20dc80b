//! Keeps the newest records of each partition, however old they are.

use ottla_policy_sdk::{LogFacts, Retention, RetentionAnswer, export};

/// The fields are the policy's parameters: `--param records=1000000`.
#[derive(serde::Deserialize)]
struct KeepNewest {
    /// Without it, nothing is deleted.
    records: Option<u32>,
}

export!(KeepNewest: Retention);

impl Retention for KeepNewest {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut answer = RetentionAnswer::default();
        let Some(records) = self.records else { return answer };
        for partition in &facts.partitions {
            // The broker rounds this down to a whole segment.
            let offset = partition.last_stable_offset - i64::from(records);
            if offset > partition.log_start_offset {
                answer.delete_below(partition, offset, format!("{records} newer records"));
            }
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Partition, Segment, Timestamp, Topic};

    use super::*;

    #[test]
    fn all_but_the_newest_records_go() {
        let segments = [Segment::new(0..500, ByteSize::mib(1))];
        let partition = Partition::new(Topic::new("clicks"), 0).with_segments(segments);
        let facts = LogFacts::new(Timestamp::EPOCH).with_partitions([partition]);

        assert_eq!(KeepNewest { records: Some(100) }.retention(&facts).deletions[0].below, 400);
        assert_eq!(KeepNewest { records: None }.retention(&facts).deletions, []);
    }
}
