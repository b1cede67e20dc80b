//! Whether a log is due for compaction, and which of its segments become one. It only computes.

use std::ops::Range;

use crate::clock::UnixMillis;
use crate::config::TopicConfig;
use crate::log::Summary;
use crate::record::{NO_TIMESTAMP, Offset};

/// The backup closes a segment in each round, however little it holds. So many are merged.
const SMALL_SEGMENTS_MAX: usize = 256;

/// The offsets whose keys a pass is to apply, if one is due. They are none if it is only to drop
/// what has outlived its horizon. `segments` are the log's first, closed and stable.
pub(super) fn dirty_offsets(
    segments: &[Summary],
    config: &TopicConfig,
    now: UnixMillis,
) -> Option<Range<Offset>> {
    let rules = config.compaction;
    let rewrites = || segments.iter().filter_map(|segment| segment.rewrite);
    let start = rewrites().next_back().map_or(segments.first()?.base_offset, |it| it.clean_end);
    let (clean, dirty) = segments.split_at(segments.partition_point(|it| it.end_offset <= start));

    let is_old_enough = |it: &&Summary| {
        // A timestamp in the future must not hold up the whole log.
        let newest = Some(it.max_timestamp).filter(|&time| time != NO_TIMESTAMP);
        let newest = newest.map_or(it.last_write, |time| time.min(it.last_write));
        rules.lag_min_ms == 0 || now.saturating_sub(newest) >= rules.lag_min_ms
    };
    let dirty = &dirty[..dirty.iter().take_while(is_old_enough).count()];
    let bytes = |segments: &[Summary]| segments.iter().map(|it| it.size as f64).sum::<f64>();
    if let Some((first, last)) = dirty.first().zip(dirty.last()) {
        let is_unfinished = first.rewrite.is_some();
        let is_overdue = now.saturating_sub(first.first_write) >= rules.lag_max_ms;
        let ratio = bytes(dirty) / (bytes(clean) + bytes(dirty));
        let is_splintered =
            dirty.len() >= SMALL_SEGMENTS_MAX && bytes(dirty) <= config.segment_bytes as f64;
        if is_unfinished || is_overdue || is_splintered || ratio >= rules.dirty_ratio_min {
            return Some(start..last.end_offset);
        }
    }
    // Taking in what is new would set another horizon, and so call for another pass, for ever.
    rewrites().any(|it| it.is_due(now)).then_some(start..start)
}

/// How many of `segments`, from the first on, are to become one.
pub(super) fn group_len(segments: &[Summary], config: &TopicConfig) -> usize {
    let (mut bytes, mut index_bytes) = (0, 0);
    let fits = |last: &&Summary| {
        let first = &segments[0];
        (bytes, index_bytes) = (bytes + last.size, index_bytes + last.index_bytes());
        // Retention goes by a segment's newest record, so old ones must not keep getting new company.
        let span_ms = last.last_write.saturating_sub(first.first_write);
        bytes <= config.segment_bytes
            && index_bytes <= config.segment_index_bytes
            && last.end_offset - first.base_offset <= i32::MAX.into()
            && (!config.compaction.with_delete || span_ms <= config.segment_ms)
    };
    segments.iter().take_while(fits).count().max(1).min(segments.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::summary::Rewrite;

    /// Of ten offsets each, written one second after another. The first `clean` are compacted.
    fn log(sizes: &[u64], clean: usize) -> Vec<Summary> {
        let segments = (0..).zip(sizes).map(|(index, &size)| {
            let mut it = Summary::empty(10 * index);
            (it.end_offset, it.size) = (10 * index + 10, size);
            [it.first_write, it.last_write, it.max_timestamp] = [1_000 * index; 3];
            let rewrite = Rewrite { clean_end: it.end_offset, ..Rewrite::default() };
            it.rewrite = ((index as usize) < clean).then_some(rewrite);
            it
        });
        segments.collect()
    }

    fn due(log: &[Summary], configs: &[(&str, &str)], now: UnixMillis) -> Option<Range<Offset>> {
        dirty_offsets(log, &TopicConfig::for_test(configs), now)
    }

    #[test]
    fn a_log_is_due_when_enough_of_it_is_new_or_that_has_waited_too_long() {
        assert_eq!(due(&[], &[], 9_000), None);
        assert_eq!(due(&log(&[60, 30, 30], 1), &[], 9_000), Some(10..30));
        let little_new = log(&[61, 30, 30], 1);
        assert_eq!(due(&little_new, &[], 9_000), None);
        assert_eq!(due(&little_new, &[("max.compaction.lag.ms", "8001")], 9_000), None);
        assert_eq!(due(&little_new, &[("max.compaction.lag.ms", "8000")], 9_000), Some(10..30));
        assert_eq!(due(&log(&[9], 1), &[("min.cleanable.dirty.ratio", "0")], 9_000), None);
    }

    #[test]
    fn many_small_segments_are_due_however_much_is_clean() {
        let is_due = |count, size| {
            let sizes = [vec![1 << 40], vec![size; count]].concat();
            due(&log(&sizes, 1), &[], 0).is_some()
        };
        assert_eq!([is_due(255, 1), is_due(256, 1), is_due(256, 1 << 23)], [false, true, false]);
    }

    #[test]
    fn young_segments_wait_whatever_their_timestamps_say_of_the_future() {
        let (mut log, lag) = (log(&[9, 9, 9], 0), [("min.compaction.lag.ms", "1000")]);
        log[0].max_timestamp = UnixMillis::MAX;
        assert_eq!(
            [999, 2_999, 3_000].map(|it| due(&log, &lag, it)),
            [None, Some(0..20), Some(0..30)]
        );
    }

    #[test]
    fn a_horizon_calls_for_a_pass_that_takes_in_nothing_new() {
        let mut log = log(&[99, 1], 1);
        log[0].rewrite.as_mut().unwrap().horizon = Some(5_000);
        assert_eq!([4_999, 5_000].map(|now| due(&log, &[], now)), [None, Some(10..10)]);
    }

    #[test]
    fn segments_are_merged_up_to_the_size_of_one_and_not_across_the_times_of_retention() {
        let len = |sizes, configs| group_len(&log(sizes, 0), &TopicConfig::for_test(configs));
        assert_eq!(len(&[1 << 29, 1 << 29, 1], &[]), 2);
        assert_eq!(len(&[1 << 31, 1], &[]), 1);
        assert_eq!(len(&[1, 1, 1], &[("cleanup.policy", "compact"), ("segment.ms", "1000")]), 3);
        assert_eq!(
            len(&[1, 1, 1], &[("cleanup.policy", "compact,delete"), ("segment.ms", "1000")]),
            2
        );
    }
}
