//! Where a partition lives and where it is going, in ids of volumes. Part of the stored format.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) const NO_LEADER: i32 = -1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// The preferred leader first. During a move, both the new and the old.
    pub replicas: Vec<i32>,
    /// Those that have every record that was acknowledged. Without a leader, those that had.
    pub in_sync: Vec<i32>,
    pub leader: i32,
    pub leader_epoch: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving: Option<Box<Move>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Move {
    pub from: Vec<i32>,
    pub to: Target,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target {
    pub replicas: Vec<i32>,
    /// Whether the first replica takes the lead at the end, even from a leader that stays.
    pub leads_first: bool,
    /// The most that a volume takes in for moves.
    pub bytes_per_second: Option<u64>,
    /// What asked for the move.
    pub task: Option<Uuid>,
}

impl Target {
    pub fn new(replicas: Vec<i32>) -> Self {
        Self { replicas, leads_first: false, bytes_per_second: None, task: None }
    }
}

impl Assignment {
    /// A new partition, led by its first replica.
    pub fn new(replicas: Vec<i32>) -> Self {
        let leader = replicas.first().copied().unwrap_or(NO_LEADER);
        Self { in_sync: replicas.clone(), replicas, leader, leader_epoch: 0, moving: None }
    }

    /// Its replicas once it has stopped moving.
    pub fn wanted(&self) -> &[i32] {
        self.moving.as_ref().map_or(&self.replicas, |it| &it.to.replicas)
    }

    /// How many replicas it has, without those that a move is adding.
    pub fn factor(&self) -> usize {
        self.moving.as_ref().map_or(&self.replicas, |it| &it.from).len()
    }

    pub fn adding(&self) -> Vec<i32> {
        self.moving.as_ref().map_or(Vec::new(), |it| without(&it.to.replicas, &it.from))
    }

    pub fn removing(&self) -> Vec<i32> {
        without(&self.replicas, self.wanted())
    }

    pub fn out_of_sync(&self) -> Vec<i32> {
        without(&self.replicas, &self.in_sync)
    }
}

fn without(all: &[i32], these: &[i32]) -> Vec<i32> {
    all.iter().copied().filter(|id| !these.contains(id)).collect()
}
