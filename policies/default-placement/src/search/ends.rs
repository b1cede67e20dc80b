//! Which volumes have something to give and which can take it, kept current through a pass.

use super::super::goal::Goal;
use super::super::load::Measure;
use super::super::step::Change;
use super::{Aim, Search};

/// How much of a change has to be needed.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// As below, and no more bytes than fall to one replica of those that both ends have to shift
    /// for even disk use. Evening counts then does most of that work too, at no extra cost.
    BothEndsAndBytes,
    /// All of its weight at both ends, so that one change does the work of two.
    BothEnds,
    OneEnd,
    /// Any of it: the change goes beyond the edge of the band.
    Part,
}

pub struct End {
    pub volume: usize,
    /// What it has to lose as a giver, or to gain as a taker.
    pub need: f64,
    pub bytes_max: f64,
    fullness: f64,
}

pub struct Ends {
    /// The emptiest first, in both.
    pub givers: Vec<End>,
    pub takers: Vec<End>,
    /// The greatest weight that some pair of them needs.
    pub weight_max: f64,
    need: Need,
}

impl Need {
    /// The weight that is needed between a volume with `over` too much and one `under` short.
    pub fn between(self, over: f64, under: f64) -> f64 {
        if self.is_at_both_ends() == (over < under) { over } else { under }
    }

    fn is_at_both_ends(self) -> bool {
        matches!(self, Self::BothEnds | Self::BothEndsAndBytes)
    }
}

impl Ends {
    pub fn new(search: &Search, aim: &Aim, need: Need) -> Self {
        let mut ends = Self { givers: Vec::new(), takers: Vec::new(), weight_max: 0.0, need };
        ends.look_at(&search.layout.usable, search, aim);
        ends
    }

    pub fn follow(&mut self, Change { from, to, .. }: Change, search: &Search, aim: &Aim) {
        self.givers.retain(|end| end.volume != from && end.volume != to);
        self.takers.retain(|end| end.volume != from && end.volume != to);
        self.look_at(&[from, to], search, aim);
    }

    fn look_at(&mut self, volumes: &[usize], search: &Search, aim: &Aim) {
        volumes.iter().for_each(|&volume| self.add(volume, search, aim));
        let most =
            |ends: &[End]| ends.iter().map(|it| it.need).reduce(|a, b| if a > b { a } else { b });
        let needs = most(&self.givers).zip(most(&self.takers));
        self.weight_max = needs.map_or(0.0, |(over, under)| self.need.between(over, under));
    }

    fn add(&mut self, volume: usize, search: &Search, aim: &Aim) {
        let gauge_of = |goal| search.bands.gauge(goal, search.layout, aim.topic, volume);
        let (gauge, disk) = (gauge_of(aim.goal), gauge_of(Goal::Even(Measure::Bytes)));
        // Leaving out a volume that can take no further replica, or spare none, saves trying each.
        let may_change_by = |replicas| {
            let mut counts = aim.binding.iter().filter(|goal| goal.is_about_all_replicas());
            aim.is_about_leaders() || counts.all(|&goal| gauge_of(goal).allows(replicas))
        };
        let join = |ends: &mut Vec<End>, need: f64, bytes: f64| {
            let bytes_max =
                if self.need == Need::BothEndsAndBytes { bytes / need } else { f64::INFINITY };
            let fullness = gauge.fullness();
            let place = ends.partition_point(|other| other.fullness <= fullness);
            ends.insert(place, End { volume, need, bytes_max, fullness });
        };
        let (over, under, one_will_do) =
            (gauge.over(), gauge.under(), !self.need.is_at_both_ends());
        if (over > 0.0 || one_will_do && under < 0.0) && may_change_by(-1.0) {
            join(&mut self.givers, over, disk.over());
        }
        if (under > 0.0 || one_will_do && over < 0.0) && may_change_by(1.0) {
            join(&mut self.takers, under, disk.under());
        }
    }
}
