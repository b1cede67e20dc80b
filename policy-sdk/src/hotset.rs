//! The hotset decision.

use crate::{LogFacts, Partition};

/// Decides which segments are uploaded now, and which uploaded ones leave the local disk.
///
/// It is shown the topics with `remote.storage.enable=true`. If it fails, the default decides.
///
/// ```
/// use ottla_policy_sdk::{Hotset, HotsetAnswer, LogFacts, export};
///
/// /// Keeps only the active segment on the disk.
/// #[derive(serde::Deserialize)]
/// struct Eager;
///
/// impl Hotset for Eager {
///     fn hotset(&self, facts: &LogFacts) -> HotsetAnswer {
///         let mut answer = HotsetAnswer::default();
///         for partition in &facts.partitions {
///             let action = answer.act_on(partition, "the disk is small");
///             action.upload_below = Some(partition.last_stable_offset);
///             action.evict_below = Some(partition.uploaded_below());
///         }
///         answer
///     }
/// }
///
/// export!(Eager: Hotset);
/// ```
pub trait Hotset {
    /// Partitions that the answer leaves out stay as they are.
    fn hotset(&self, facts: &LogFacts) -> HotsetAnswer;
}

/// What a [`Hotset`] policy wants done.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HotsetAnswer {
    /// At most one for each partition, the most urgent first.
    pub actions: Vec<HotsetAction>,
}

impl HotsetAnswer {
    /// Adds an action that does nothing yet, and returns it to be filled in.
    pub fn act_on(
        &mut self,
        partition: &Partition,
        reason: impl Into<String>,
    ) -> &mut HotsetAction {
        self.actions.push_mut(HotsetAction::new(&partition.topic.name, partition.index, reason))
    }
}

/// What to do with one partition. The tier and the disk each hold an unbroken range of offsets,
/// so uploads and evictions both go oldest first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HotsetAction {
    /// The topic's name.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// Upload the closed segments that lie wholly below this and the last stable offset.
    pub upload_below: Option<i64>,
    /// Drop the local copies of segments that lie wholly below this. An offset above
    /// [`Partition::uploaded_below`] is an error.
    pub evict_below: Option<i64>,
    /// Close the active segment, unless it is empty, so that a later answer can upload it.
    pub roll: bool,
    /// A few words for the operator.
    pub reason: String,
}

impl HotsetAction {
    /// An action that does nothing yet to the partition with this topic name and index.
    pub fn new(topic: impl Into<String>, partition: i32, reason: impl Into<String>) -> Self {
        let (topic, reason) = (topic.into(), reason.into());
        Self { topic, partition, upload_below: None, evict_below: None, roll: false, reason }
    }
}
