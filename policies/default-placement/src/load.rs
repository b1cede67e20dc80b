//! What a volume carries, by each measure that a goal looks at.

use std::ops::Index;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Replicas,
    /// What the replicas take.
    Bytes,
    Leaders,
    /// What producers write each second to the partitions that are led there.
    Traffic,
}

/// Whole numbers. As floats they are exact up to 8 PiB, and no fact can make them overflow.
#[derive(Clone, Copy, Default)]
pub struct Load([f64; 4]);

impl Load {
    pub fn of_replica(bytes: f64) -> Self {
        Self([1.0, bytes, 0.0, 0.0])
    }

    pub fn of_leadership(traffic: f64) -> Self {
        Self([0.0, 0.0, 1.0, traffic])
    }

    pub fn plus(self, times: f64, other: Self) -> Self {
        Self(std::array::from_fn(|measure| self.0[measure] + times * other.0[measure]))
    }
}

impl Index<Measure> for Load {
    type Output = f64;

    fn index(&self, measure: Measure) -> &f64 {
        &self.0[measure as usize]
    }
}
