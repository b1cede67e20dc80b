//! How the goals fare under a plan, and whether one of them forbids it.
//!
//! A policy only reports its goals. Which of them are hard is Cruise Control's idea, and so is the
//! score.

use ottla_policy_sdk::{Goal, GoalStatus};

use super::{Plan, PlanError, Waivers, room};

pub(super) const REPLICA_CAPACITY: &str = "ReplicaCapacityGoal";
pub(super) const DISK_CAPACITY: &str = "DiskCapacityGoal";
const REPLICAS_MAX: usize = 10_000;

pub(crate) struct GoalReport {
    pub goal: String,
    pub status: GoalStatus,
    pub was_violated: bool,
}

/// `standing` is how the default policy sees things now, and `planned` is what the policies that
/// made the plan report, if any was asked.
pub(super) fn reports(standing: &[Goal], planned: Option<&Vec<Goal>>) -> Vec<GoalReport> {
    let mut reports: Vec<GoalReport> = Vec::new();
    for Goal { name, status, .. } in planned.map_or(standing, Vec::as_slice) {
        let held =
            standing.iter().any(|it| it.name == *name && it.status == GoalStatus::AlreadyMet);
        let was_violated = *status == GoalStatus::Fixed || *status == GoalStatus::Violated && !held;
        let report = GoalReport { goal: name.clone(), status: *status, was_violated };
        // Topics can have different policies, each of which reports on the goal.
        match reports.iter_mut().find(|known| known.goal == *name) {
            Some(known) if gravity(known.status) < gravity(*status) => *known = report,
            Some(_) => {}
            None => reports.push(report),
        }
    }
    reports
}

/// The goals' names with the `lifted` ones last, if those may have held another back.
pub(super) fn order_without_regard_to(lifted: &[&str], goals: &[Goal]) -> Option<Vec<String>> {
    let is_lifted = |name: &str| lifted.contains(&name);
    let mut later = goals.iter().skip_while(|it| !is_lifted(&it.name));
    later.find(|it| it.status == GoalStatus::Violated && !is_lifted(&it.name))?;
    let mut names = Vec::from_iter(reports(goals, None).into_iter().map(|it| it.goal));
    names.sort_by_key(|name| is_lifted(name));
    Some(names)
}

fn gravity(status: GoalStatus) -> Option<usize> {
    use GoalStatus::{AlreadyMet, Fixed, NotApplicable, Violated};
    [NotApplicable, AlreadyMet, Fixed, Violated].iter().position(|&it| it == status)
}

/// Out of 100. A goal weighs 1.1 times as much as the next, and a hard one 1.5 times that.
pub(crate) fn balancedness(
    reports: &[GoalReport],
    is_violated: impl Fn(&GoalReport) -> bool,
) -> f64 {
    let (mut total, mut lost) = (0.0, 0.0);
    let judged = reports.iter().filter(|report| report.status != GoalStatus::NotApplicable);
    for (rank, report) in (0..).zip(judged) {
        let weight =
            1.1_f64.powi(-rank) * if Hard::named(&report.goal).is_some() { 1.5 } else { 1.0 };
        total += weight;
        lost += if is_violated(report) { weight } else { 0.0 };
    }
    if lost == 0.0 { 100.0 } else { 100.0 * (1.0 - lost / total) }
}

/// Goals are judged on the whole broker, so a plan is refused only if it adds to the violation.
/// Otherwise one crowded topic or one full disk would forbid every plan, its own remedy included.
pub(super) fn check_hard_ones(plan: &Plan, waivers: Waivers) -> Result<(), PlanError> {
    for GoalReport { goal, status, .. } in &plan.goals {
        let cause = match Hard::named(goal) {
            _ if waivers.hard_goals || *status == GoalStatus::NotApplicable => None,
            // The policy cannot see that the gains of several volumes fill one file system.
            Some(Hard::Disk) => room::full_disk(plan),
            _ if *status != GoalStatus::Violated => None,
            Some(Hard::RacksApart | Hard::RacksEven) if waivers.racks => None,
            Some(Hard::RacksApart) => crowded_rack(plan, |_| 1),
            Some(Hard::RacksEven) => crowded_rack(plan, |emptiest| emptiest + 1),
            Some(Hard::Replicas) => crowded_volume(plan),
            None => None,
        };
        if let Some(cause) = cause {
            return Err(PlanError::HardGoal { goal: goal.clone(), cause });
        }
    }
    room::overfull_disk(plan).map_or(Ok(()), |cause| Err(PlanError::NoRoom(cause)))
}

enum Hard {
    RacksApart,
    RacksEven,
    Replicas,
    Disk,
}

impl Hard {
    fn named(goal: &str) -> Option<Self> {
        match goal {
            "RackAwareGoal" => Some(Self::RacksApart),
            "RackAwareDistributionGoal" => Some(Self::RacksEven),
            REPLICA_CAPACITY => Some(Self::Replicas),
            DISK_CAPACITY => Some(Self::Disk),
            _ => None,
        }
    }
}

/// `allowed` takes the number of a partition's replicas in the rack that has the fewest.
fn crowded_rack(plan: &Plan, allowed: impl Fn(usize) -> usize) -> Option<String> {
    let volumes = &plan.before.volumes;
    let rack_of = |id: i32| volumes.get(&id).map(|volume| &*volume.facts.rack);
    let live = |ids: &[i32], rack| {
        ids.iter().filter(|&&id| plan.before.is_online(id) && rack_of(id) == Some(rack)).count()
    };
    plan.changes.iter().find_map(|change| {
        let racks = volumes.values().filter(|it| it.facts.online).map(|it| &*it.facts.rack);
        let emptiest = racks.map(|rack| live(&change.to, rack)).min()?;
        change.added().filter_map(rack_of).find_map(|rack| {
            let count = live(&change.to, rack);
            (count > allowed(emptiest).max(live(&change.from, rack))).then(|| {
                let (topic, index) = (&change.topic, change.log.partition);
                format!("{topic}-{index} would have {count} replicas in rack {rack}")
            })
        })
    })
}

fn crowded_volume(plan: &Plan) -> Option<String> {
    let mut loads = plan.before.loads().into_values().zip(plan.after.loads());
    let (_, (id, load)) =
        loads.find(|(was, (_, is))| is.replicas > was.replicas.max(REPLICAS_MAX))?;
    Some(format!("broker {id} would have {} replicas", load.replicas))
}
