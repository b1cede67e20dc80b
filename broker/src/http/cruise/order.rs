//! Reads a request for a plan: what is wanted, and whether to carry it out.

use std::collections::BTreeSet;

use super::endpoint::Endpoint;
use super::failure::Failure;
use super::lenient::{self, Node};
use super::parameters::{self, Parameters};
use crate::cluster::{Intent, Occasion, Waivers};
use crate::policy::Scope;
use crate::text::excerpt;

/// Each is compiled, and can take megabytes.
const PATTERNS_MAX: usize = 32;
const GOALS_MAX: usize = 64;
const A_FACTOR: &str = "a whole number from 1 to 32767";

pub(super) struct Order {
    pub endpoint: Endpoint,
    pub intent: Intent,
    pub spares_removed_brokers: bool,
    pub is_verbose: bool,
    /// `None` for a dry run.
    pub execution: Option<Execution>,
}

#[derive(Clone, Copy)]
pub(super) struct Execution {
    pub stops_ongoing: bool,
    pub bytes_per_second: Option<u64>,
}

impl Order {
    pub fn read(endpoint: Endpoint, given: &mut Parameters, body: &str) -> Result<Self, Failure> {
        let mut waivers =
            Waivers { hard_goals: given.flag("skip_hard_goal_check")?, ..Waivers::default() };
        let mut destinations = BTreeSet::new();
        // What is missing may only be misspelt, which is the better thing to be told.
        let occasion = match endpoint {
            Endpoint::TopicConfiguration => {
                waivers.racks = given.flag("skip_rack_awareness_check")?;
                waivers.min_in_sync = given.flag("skip_min_isr_check")?;
                let factor = given.read("replication_factor", A_FACTOR, factor)?;
                factors(given.pattern("topic")?, factor, body).map(Occasion::Factors)
            }
            Endpoint::AddBroker => {
                given.ignore(&["throttle_added_broker", "kafka_assigner"]);
                destinations = given.brokers("brokerid")?;
                some_brokers(&destinations).map(|()| Occasion::Fill)
            }
            Endpoint::RemoveBroker => {
                given.ignore(&["throttle_removed_broker", "kafka_assigner"]);
                destinations = given.brokers("destination_broker_ids")?;
                let drained = given.brokers("brokerid")?;
                some_brokers(&drained).map(|()| Occasion::Drain(drained))
            }
            Endpoint::FixOfflineReplicas => Ok(Occasion::Heal),
            _ => {
                given.ignore(&["ignore_proposal_cache", "kafka_assigner"]);
                given
                    .refuse("rebalance_disk", "each broker is one disk, so rebalance without it")?;
                destinations = given.brokers("destination_broker_ids")?;
                Ok(Occasion::Rebalance)
            }
        };
        let (goals, excluded_topics) = (goals(given)?, given.pattern("excluded_topics")?);
        let spares_removed_brokers = given.flag_or("exclude_recently_removed_brokers", true)?;
        let is_verbose = given.flag("verbose")?;
        let execution = if endpoint == Endpoint::Proposals { None } else { execution(given)? };
        given.ignore(&[
            "exclude_recently_demoted_brokers",
            "allow_capacity_estimation",
            "fast_mode",
        ]);
        given.read("data_from", "valid_windows or valid_partitions", |text| {
            matches!(&*text.to_lowercase(), "valid_windows" | "valid_partitions").then_some(())
        })?;
        given.finish()?;

        let (occasion, retired) = (occasion?, BTreeSet::new());
        let intent = Intent { occasion, goals, destinations, retired, excluded_topics, waivers };
        Ok(Self { endpoint, intent, spares_removed_brokers, is_verbose, execution })
    }
}

fn some_brokers(ids: &BTreeSet<i32>) -> Result<(), Failure> {
    if ids.is_empty() { Err(Failure::mistake("brokerid is missing")) } else { Ok(()) }
}

fn goals(given: &mut Parameters) -> Result<Vec<String>, Failure> {
    let goals = given.names("goals")?;
    if given.flag("use_ready_default_goals")? && !goals.is_empty() {
        Err(Failure::mistake("give either goals or use_ready_default_goals=true"))
    } else if goals.len() > GOALS_MAX {
        Err(Failure::mistake(format!("goals can name at most {GOALS_MAX}")))
    } else {
        Ok(goals)
    }
}

fn execution(given: &mut Parameters) -> Result<Option<Execution>, Failure> {
    for pace in [
        "concurrent_partition_movements_per_broker",
        "concurrent_intra_broker_partition_movements",
        "concurrent_leader_movements",
        "broker_concurrent_leader_movements",
        "max_partition_movements_in_cluster",
        "execution_progress_check_interval_ms",
    ] {
        given.positive::<u64>(pace)?;
    }
    given.ignore(&["replica_movement_strategies"]);
    if given.text("review_id").is_some() {
        return Err(Failure::mistake("review_id is not supported: there is no two-step approval"));
    }
    let execution = Execution {
        stops_ongoing: given.flag("stop_ongoing_execution")?,
        bytes_per_second: given.positive("replication_throttle")?,
    };
    match given.flag_or("dryrun", true)? {
        true if execution.stops_ongoing => Err(Failure::mistake(
            "a dry run stops nothing; stop_ongoing_execution needs dryrun=false",
        )),
        is_dry_run => Ok((!is_dry_run).then_some(execution)),
    }
}

fn factor(text: &str) -> Option<u16> {
    parameters::positive::<i16>(text).map(i16::unsigned_abs)
}

fn factors(
    topic: Option<Scope>,
    factor: Option<u16>,
    body: &str,
) -> Result<Vec<(Scope, u16)>, Failure> {
    let mistake = match (topic, factor, body.is_empty()) {
        (Some(topic), Some(factor), true) => return Ok(vec![(topic, factor)]),
        (None, None, false) => return factors_in(body),
        (None, None, true) => "nothing is requested; give topic and replication_factor, or a body",
        (Some(_), None, true) => "topic is given without replication_factor",
        (None, Some(_), true) => "replication_factor is given without topic",
        (_, _, false) => {
            "give topic and replication_factor either in the URL or as a body, not both"
        }
    };
    Err(Failure::mistake(mistake))
}

fn factors_in(body: &str) -> Result<Vec<(Scope, u16)>, Failure> {
    let misshapen = || {
        Failure::mistake(format!(
            "the body must be like {}, with 1 to {PATTERNS_MAX} patterns",
            r#"{"replication_factor":{"topic_by_replication_factor":{"3":"a|b"}}}"#
        ))
    };
    let only = |node, name: &str| match node {
        Node::Object(mut members) if members.len() == 1 && members[0].0 == name => {
            members.pop().map(|it| it.1)
        }
        _ => None,
    };
    let root = lenient::parse(body).map_err(Failure::mistake)?;
    let inner =
        only(root, "replication_factor").and_then(|it| only(it, "topic_by_replication_factor"));
    let Some(Node::Object(members)) = inner else { return Err(misshapen()) };
    if !(1..=PATTERNS_MAX).contains(&members.len()) {
        return Err(misshapen());
    }
    let read = |(key, value): (String, Node)| {
        let Node::Text(pattern) = value else { return Err(misshapen()) };
        let wrong = || format!("a replication factor must be {A_FACTOR}, not {:?}", excerpt(&key));
        Ok((
            parameters::pattern(pattern)?,
            factor(&key).ok_or_else(wrong).map_err(Failure::mistake)?,
        ))
    };
    members.into_iter().map(read).collect()
}
