//! Seeded brokers and requests of every kind.

use super::*;

const SEEDS: u64 = 3000;
const GOALS: [&str; 9] = [
    RACKS,
    EVEN_RACKS,
    REPLICA_CAPACITY,
    DISK_CAPACITY,
    REPLICAS,
    DISK_USE,
    TOPICS,
    LEADERS,
    TRAFFIC,
];

/// Names its seed if the test fails.
struct Random {
    seed: u64,
    numbers: fastrand::Rng,
}

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.numbers.usize(..bound)
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T>(&mut self, count: usize, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        (0..count.min(items.len())).map(|_| items.swap_remove(self.below(items.len()))).collect()
    }

    /// Mostly small, and now and then a hundred times that.
    fn amount(&mut self) -> u64 {
        1000 / (1 + self.below(200) as u64)
    }

    /// With `is_rebalance`, no replica has to be added or dropped.
    fn facts(&mut self, is_rebalance: bool) -> PlacementFacts {
        let (count, racks) = (2 + self.below(7), 1 + self.below(4));
        let mut facts =
            broker(&String::from_iter((0..count).map(|_| ['a', 'b', 'c', 'd'][self.below(racks)])));
        for topic in ["t", "u", "v"] {
            let (factor, reach) = (1 + self.below(3), 1 + self.below(count) as i32);
            for _ in 0..self.below(25) {
                add(&mut facts, topic, &self.pick(factor, 1..=reach), &[self.amount()]);
            }
        }
        for it in &mut facts.assignments {
            let leader = it.replicas[if self.one_in(8) { it.replicas.len() - 1 } else { 0 }];
            it.out_of_sync.extend(it.replicas.iter().filter(|&&id| id != leader && self.one_in(8)));
            (it.leader, it.written_per_second) = (Some(leader), Some(ByteSize::mib(self.amount())));
        }
        for volume in &mut facts.volumes {
            volume.capacity = volume.used + ByteSize::mib(100 + self.below(4000) as u64);
        }
        if !is_rebalance {
            facts.volumes[self.below(count)].online = self.one_in(2);
            facts.volumes[self.below(count)].draining = self.one_in(3);
            let factor = 1 + self.below(3) as u16;
            facts
                .requests
                .iter_mut()
                .filter(|it| it.topic.name == "u")
                .for_each(|it| it.replication_factor = factor);
            facts = facts.with_requests(Topic::new("v"), 100..100 + self.below(8) as i32, factor);
        }
        if self.one_in(3) {
            facts.requests.retain(|_| self.one_in(2));
        }
        if self.one_in(4) {
            facts.destinations = self.pick(3, 1..=count as i32);
        }
        let goals = self.below(GOALS.len());
        facts.with_goals(self.pick(goals, GOALS)).with_keep_replicas(self.one_in(4))
    }
}

impl Drop for Random {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {}", self.seed);
        }
    }
}

fn seeds() -> impl Iterator<Item = Random> {
    (0..SEEDS).map(|seed| Random { seed, numbers: fastrand::Rng::with_seed(seed) })
}

#[test]
fn any_plan_is_valid_truthful_and_final() {
    let mut planned = 0;
    for mut random in seeds() {
        let facts = random.facts(false);
        if !Spread.placement(&facts).refused {
            plan(&facts);
            planned += 1;
        }
    }
    assert!(planned > SEEDS / 2, "only {planned} were not refused");
}

#[test]
fn a_later_goal_never_undoes_an_earlier_one() {
    for mut random in seeds() {
        let facts = random.facts(true);
        let whole = plan(&facts);
        let names = Vec::from_iter(whole.answer.goals.iter().map(|goal| &*goal.name));
        for count in 1..names.len() {
            let part = plan(&facts.clone().with_goals(names[..count].iter().copied()));
            // Once one is violated, going back to it may cost those that follow.
            if names[..count].iter().any(|goal| part.status(goal) == GoalStatus::Violated) {
                break;
            }
            assert!(
                names[..count].iter().all(|goal| audit::holds(&whole.after, goal)),
                "{names:?}"
            );
        }
    }
}

#[test]
fn nothing_is_copied_while_all_goals_hold() {
    let mut content = 0;
    for mut random in seeds() {
        let facts = random.facts(true);
        let plan = plan(&facts);
        if plan.answer.goals.iter().all(|goal| goal.status == GoalStatus::AlreadyMet) {
            assert_eq!(plan.copies, 0);
            content += 1;
        }
    }
    assert!(content > 20, "only {content} were content");
}
