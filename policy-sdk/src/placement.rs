//! The placement decision.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ByteSize, Timestamp, Topic, Volume};

/// Decides which volumes hold a partition's replicas, and which one leads.
///
/// If it fails, the default decides.
///
/// ```
/// use ottla_policy_sdk::{Placement, PlacementAnswer, PlacementFacts, export};
///
/// /// Puts partitions where there is the most room.
/// #[derive(serde::Deserialize)]
/// struct Roomiest;
///
/// impl Placement for Roomiest {
///     fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer {
///         let mut volumes: Vec<_> = facts.volumes.iter().filter(|v| v.accepts_replicas()).collect();
///         volumes.sort_by_key(|volume| std::cmp::Reverse(volume.capacity - volume.used));
///         let mut answer = PlacementAnswer::new("most free space");
///         for request in &facts.requests {
///             let ids = volumes.iter().map(|volume| volume.id);
///             answer.place(request, ids.take(request.replication_factor.into()));
///         }
///         answer
///     }
/// }
///
/// export!(Roomiest: Placement);
/// ```
pub trait Placement {
    /// Every requested partition must end up on as many different volumes as asked, all of which
    /// [accept replicas](Volume::accepts_replicas). One that the answer leaves out stays where it
    /// is. No other partition may move, and the answer must heed
    /// [`destinations`](PlacementFacts::destinations) and
    /// [`keep_replicas`](PlacementFacts::keep_replicas).
    fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer;
}

/// Where replicas are, and which are to be placed.
///
/// One shape serves every occasion. A request for a partition without an assignment creates it.
/// One with another factor than its assignment changes that. One with the same factor allows a
/// move: to rebalance, or to leave a volume that is offline or draining.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlacementFacts {
    /// The broker's clock.
    pub now: Timestamp,
    /// All of the broker's volumes.
    pub volumes: Vec<Volume>,
    /// Every partition that exists, of every topic.
    pub assignments: Vec<Assignment>,
    /// The partitions to place.
    pub requests: Vec<PlacementRequest>,
    /// The goals to pursue, the most important first. If empty, the policy chooses.
    pub goals: Vec<String>,
    /// The only volumes that may gain a replica, as when new ones are filled. If empty, any may.
    #[serde(default)]
    pub destinations: Vec<i32>,
    /// Whether a replica may go only because the factor falls or its volume no longer accepts it.
    /// This keeps healing, draining or a change of factor from turning into a rebalance.
    #[serde(default)]
    pub keep_replicas: bool,
}

impl PlacementFacts {
    /// A broker with these volumes and no partitions.
    pub fn new(now: Timestamp, volumes: impl IntoIterator<Item = Volume>) -> Self {
        Self {
            now,
            volumes: volumes.into_iter().collect(),
            assignments: Vec::new(),
            requests: Vec::new(),
            goals: Vec::new(),
            destinations: Vec::new(),
            keep_replicas: false,
        }
    }

    /// Sets `assignments`.
    #[must_use]
    pub fn with_assignments(self, assignments: impl IntoIterator<Item = Assignment>) -> Self {
        Self { assignments: assignments.into_iter().collect(), ..self }
    }

    /// Adds a request for each of these partitions of a topic.
    #[must_use]
    pub fn with_requests(
        mut self,
        topic: impl Into<Arc<Topic>>,
        partitions: impl IntoIterator<Item = i32>,
        replication_factor: u16,
    ) -> Self {
        let topic = topic.into();
        self.requests.extend(partitions.into_iter().map(|partition| PlacementRequest {
            topic: Arc::clone(&topic),
            partition,
            replication_factor,
        }));
        self
    }

    /// Sets `goals`.
    #[must_use]
    pub fn with_goals(self, goals: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { goals: goals.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets `destinations`.
    #[must_use]
    pub fn with_destinations(self, destinations: impl Into<Vec<i32>>) -> Self {
        Self { destinations: destinations.into(), ..self }
    }

    /// Sets `keep_replicas`.
    #[must_use]
    pub fn with_keep_replicas(self, keep_replicas: bool) -> Self {
        Self { keep_replicas, ..self }
    }

    /// Whether `destinations` lets the volume with this id gain a replica.
    pub fn is_destination(&self, id: i32) -> bool {
        self.destinations.is_empty() || self.destinations.contains(&id)
    }
}

/// Where a partition is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    /// The topic's name.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// Volume ids, the preferred leader first.
    pub replicas: Vec<i32>,
    /// Those of `replicas` that are not in sync.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub out_of_sync: Vec<i32>,
    /// The volume that leads it now, if one is known to.
    #[serde(default)]
    pub leader: Option<i32>,
    /// What a replica takes on its volume, and so what a move copies. A damaged log has no size.
    #[serde(default)]
    pub local_bytes: Option<ByteSize>,
    /// What producers have written to it each second, over about the last ten, if that is known.
    #[serde(default)]
    pub written_per_second: Option<ByteSize>,
}

impl Assignment {
    /// An assignment whose replicas are all in sync, and of which no more is known.
    pub fn new(topic: impl Into<String>, partition: i32, replicas: impl Into<Vec<i32>>) -> Self {
        Self {
            topic: topic.into(),
            partition,
            replicas: replicas.into(),
            out_of_sync: Vec::new(),
            leader: None,
            local_bytes: None,
            written_per_second: None,
        }
    }

    /// Sets `out_of_sync`.
    #[must_use]
    pub fn with_out_of_sync(self, out_of_sync: impl IntoIterator<Item = i32>) -> Self {
        Self { out_of_sync: out_of_sync.into_iter().collect(), ..self }
    }

    /// Sets `leader`.
    #[must_use]
    pub fn with_leader(self, leader: i32) -> Self {
        Self { leader: Some(leader), ..self }
    }

    /// Sets `local_bytes`.
    #[must_use]
    pub fn with_local_bytes(self, local_bytes: ByteSize) -> Self {
        Self { local_bytes: Some(local_bytes), ..self }
    }

    /// Sets `written_per_second`.
    #[must_use]
    pub fn with_traffic(self, written_per_second: ByteSize) -> Self {
        Self { written_per_second: Some(written_per_second), ..self }
    }
}

/// A partition to place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlacementRequest {
    /// The topic, which may be about to be created.
    pub topic: Arc<Topic>,
    /// The partition's index.
    pub partition: i32,
    /// How many replicas it is to have.
    pub replication_factor: u16,
}

/// Where a [`Placement`] policy wants the requested partitions.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlacementAnswer {
    /// At most one for each request.
    pub proposals: Vec<Proposal>,
    /// How each goal fared.
    pub goals: Vec<Goal>,
    /// Whether the request must not be carried out at all.
    pub refused: bool,
    /// A few words for the operator, and for the client if the request is refused.
    pub reason: String,
}

impl PlacementAnswer {
    /// An answer that places nothing yet.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { proposals: Vec::new(), goals: Vec::new(), refused: false, reason: reason.into() }
    }

    /// Turns the request down. This is not a failure, so the default is not asked.
    pub fn refuse(reason: impl Into<String>) -> Self {
        Self { refused: true, ..Self::new(reason) }
    }

    /// Adds a [`Proposal`].
    pub fn place(&mut self, request: &PlacementRequest, replicas: impl IntoIterator<Item = i32>) {
        let replicas = Vec::from_iter(replicas);
        self.proposals.push(Proposal::new(&request.topic.name, request.partition, replicas));
    }

    /// Adds a [`Goal`].
    pub fn report(&mut self, goal: impl Into<String>, status: GoalStatus) {
        self.goals.push(Goal { name: goal.into(), status });
    }
}

/// Where a partition should be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Proposal {
    /// The topic's name.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// Volume ids, the leader first.
    pub replicas: Vec<i32>,
}

impl Proposal {
    /// A proposal for the partition with this topic name and index.
    pub fn new(topic: impl Into<String>, partition: i32, replicas: impl Into<Vec<i32>>) -> Self {
        Self { topic: topic.into(), partition, replicas: replicas.into() }
    }
}

/// A goal and how it fared.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Goal {
    /// Cruise Control's name for it, if it has one, such as `RackAwareGoal`.
    pub name: String,
    /// How it fared.
    pub status: GoalStatus,
}

/// How a goal fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GoalStatus {
    /// It held before, and still does.
    AlreadyMet,
    /// It holds once the proposals are carried out.
    Fixed,
    /// It does not hold even then.
    Violated,
    /// It means nothing here, as a network capacity does inside one process.
    NotApplicable,
    /// The policy does not know a goal of this name.
    Unknown,
}
