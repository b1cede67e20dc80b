//! The range in which each goal wants each volume's load, by Cruise Control's default thresholds.

use super::goal::Goal;
use super::layout::Layout;
use super::load::{Load, Measure};

pub const REPLICAS_MAX: f64 = 10_000.0;
/// How far from its fair share a volume may be and still count as even.
const TOLERANCE: f64 = 0.1;
/// So many bytes, or bytes a second, from a fair share are even however small that share is.
const SLACK_BYTES: f64 = 1024.0 * 1024.0;

/// Both ends are whole numbers, and are within the band.
#[derive(Clone, Copy)]
struct Band {
    low: f64,
    high: f64,
}

impl Band {
    const ANY: Self = Self::up_to(f64::INFINITY);

    const fn up_to(high: f64) -> Self {
        Self { low: f64::NEG_INFINITY, high }
    }

    /// Never so narrow that it leaves out the whole numbers next to `fair`.
    fn around(fair: f64, slack: f64) -> Self {
        let gap = (fair * TOLERANCE).max(slack);
        Self {
            low: (fair - gap).ceil().min(fair.floor()),
            high: (fair + gap).floor().max(fair.ceil()),
        }
    }

    /// A topic may stray much further: to three times the mean, by at least 2 and at most 40.
    fn around_topic(mean: f64) -> Self {
        let gap = (2.0 * mean).floor().clamp(2.0, 40.0);
        Self { low: mean.floor() - gap, high: mean.ceil() + gap }
    }
}

/// One volume's load against one band.
#[derive(Clone, Copy)]
pub struct Gauge {
    load: f64,
    band: Band,
}

impl Gauge {
    /// What it must lose. If negative, what it may gain.
    pub fn over(self) -> f64 {
        self.load - self.band.high
    }

    /// What it must gain. If negative, what it may lose.
    pub fn under(self) -> f64 {
        self.band.low - self.load
    }

    pub fn excess(self) -> f64 {
        let (over, under) = (self.over(), self.under());
        if over > 0.0 {
            over
        } else if under > 0.0 {
            under
        } else {
            0.0
        }
    }

    /// Whether the load could change by so much and end no further from the band.
    pub fn allows(self, change: f64) -> bool {
        let (ahead, behind) =
            if change > 0.0 { (self.over(), self.under()) } else { (self.under(), self.over()) };
        let beyond = ahead + change.abs();
        beyond <= 0.0 || beyond <= behind || change == 0.0
    }

    /// Comparable between volumes of different sizes.
    pub fn fullness(self) -> f64 {
        self.load / (self.band.high + 1.0)
    }

    pub fn plus(self, change: f64) -> Self {
        Self { load: self.load + change, ..self }
    }
}

pub struct Bands {
    /// By volume, then by measure.
    even: Vec<[Band; 4]>,
    topics: Vec<Band>,
}

impl Bands {
    /// Bytes are shared out by capacity, and all else equally, among the usable volumes.
    pub fn of(layout: &Layout) -> Self {
        let usable = || layout.usable.iter().map(|&volume| &layout.volumes[volume]);
        let total = usable().fold(Load::default(), |total, volume| total.plus(1.0, volume.load));
        let capacity: f64 = usable().map(|volume| volume.capacity).sum();
        let (count, has_capacities) = (layout.usable.len().max(1) as f64, layout.has_capacities());
        let if_known = |band| if has_capacities { band } else { Band::ANY };

        let equal = |measure, slack| Band::around(total[measure] / count, slack);
        let [replicas, leaders] = [Measure::Replicas, Measure::Leaders].map(|it| equal(it, 0.0));
        let traffic = equal(Measure::Traffic, SLACK_BYTES);
        let even = layout.volumes.iter().map(|volume| {
            let bytes = total[Measure::Bytes] * volume.capacity / capacity;
            [replicas, if_known(Band::around(bytes, SLACK_BYTES)), leaders, traffic]
        });
        let topics = (0..layout.topic_count).map(|topic| {
            let held = layout.usable.iter().map(|&volume| layout.topic_replicas(topic, volume));
            Band::around_topic(f64::from(held.sum::<i32>()) / count)
        });
        Self { even: even.collect(), topics: topics.collect() }
    }

    /// Only [`Goal::EvenTopics`] looks at `topic`.
    #[inline(always)]
    pub fn gauge(&self, goal: Goal, layout: &Layout, topic: usize, volume: usize) -> Gauge {
        let load = &layout.volumes[volume].load;
        let (load, band) = match goal {
            Goal::Racks(_) => (0.0, Band::ANY),
            Goal::Capacity(Measure::Bytes) => {
                (layout.volumes[volume].used(), Band::up_to(layout.volumes[volume].bytes_max))
            }
            Goal::Capacity(measure) => (load[measure], Band::up_to(REPLICAS_MAX)),
            Goal::Even(measure) => (load[measure], self.even[volume][measure as usize]),
            Goal::EvenTopics => (layout.topic_replicas(topic, volume).into(), self.topics[topic]),
        };
        Gauge { load, band }
    }
}
