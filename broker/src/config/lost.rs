//! The offsets that an operator has agreed to lose, should no copy of them be readable.
//!
//! No offset is given out twice, so an agreement that is left in place covers nothing new.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use super::Kind;
use crate::text::excerpt;

pub(super) const NAME: &str = "log.accept.lost.offsets";
/// For each partition in a flag that is suggested. The last one reaches over all the rest.
const STRETCHES_MAX: usize = 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct LostOffsets(Vec<(String, Range<i64>)>);

impl LostOffsets {
    pub fn of(&self, topic: &str, partition: i32) -> impl Iterator<Item = &Range<i64>> + use<'_> {
        let name = format!("{topic}-{partition}");
        self.0.iter().filter(move |it| it.0 == name).map(|it| &it.1)
    }

    pub fn cover(&self, topic: &str, partition: i32, lost: &Range<i64>) -> bool {
        self.of(topic, partition).any(|it| it.start <= lost.start && lost.end <= it.end)
    }

    /// The flag that agrees to lose these offsets of each partition, and few others: it may be left
    /// in place, and a store that is away for a moment seems to have lost everything.
    pub fn flag<'a>(lost: impl IntoIterator<Item = (&'a str, i32, Range<i64>)>) -> String {
        let mut lost = Vec::from_iter(lost);
        lost.sort_unstable_by_key(|(topic, partition, offsets)| {
            (*topic, *partition, offsets.start)
        });
        let mut partitions = BTreeMap::<_, Vec<Range<i64>>>::new();
        for (topic, partition, offsets) in lost {
            let stretches = partitions.entry((topic, partition)).or_default();
            let is_full = stretches.len() == STRETCHES_MAX;
            match stretches.last_mut().filter(|last| offsets.start <= last.end || is_full) {
                Some(last) => last.end = last.end.max(offsets.end),
                None => stretches.push(offsets),
            }
        }
        let items = partitions.iter().flat_map(|((topic, partition), stretches)| {
            stretches
                .iter()
                .map(move |it| format!("{topic}-{partition}:{}-{}", it.start, it.end - 1))
        });
        format!("--set {NAME}={}", Vec::from_iter(items).join(","))
    }
}

impl FromStr for LostOffsets {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let parse = |item: &str| {
            let (name, offsets) = item.split_once(':')?;
            name.rsplit_once('-')?.1.parse::<u32>().ok()?;
            let (first, last) = offsets.split_once('-').unwrap_or((offsets, offsets));
            let offsets = first.parse().ok()?..last.parse::<i64>().ok()?.saturating_add(1);
            (!offsets.is_empty()).then(|| (name.to_owned(), offsets))
        };
        let items = Kind::items(list).map(|item| {
            parse(item).ok_or_else(|| {
                format!(
                    "{NAME} cannot have {:?}: write TOPIC-PARTITION:FIRST-LAST, such as \
                     orders-0:1200-1299, as the broker's log or `ottla verify` gives it",
                    excerpt(item)
                )
            })
        });
        items.collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_covers_what_it_names_and_nothing_else() {
        let flag = LostOffsets::flag([("a-1", 2, 10..20), ("b", 0, 7..8)]);
        assert_eq!(flag, "--set log.accept.lost.offsets=a-1-2:10-19,b-0:7-7");
        let lost: LostOffsets = flag.split_once('=').unwrap().1.parse().unwrap();
        assert!(lost.cover("a-1", 2, &(10..20)) && lost.cover("b", 0, &(7..8)));
        for (topic, partition, offsets) in [("a-1", 2, 9..11), ("a-1", 2, 19..21), ("b", 1, 7..8)] {
            assert!(!lost.cover(topic, partition, &offsets));
        }
        for wrong in ["true", "*", "a-0", "a:1-2", "a-0:2-1", "a-0:-1-2", "a-0:1-"] {
            assert!(wrong.parse::<LostOffsets>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_flag_leaves_out_what_lies_between_losses_until_it_gets_long() {
        let flag = LostOffsets::flag([90..91, 2..4, 0..5, 5..6].map(|it| ("a", 0, it)));
        assert_eq!(flag, "--set log.accept.lost.offsets=a-0:0-5,a-0:90-90");
        let flag = LostOffsets::flag((0..100).map(|it| ("a", 0, 10 * it..10 * it + 1)));
        assert!(flag.ends_with(",a-0:180-180,a-0:190-990"), "{flag}");
    }
}
