//! Cruise Control's requests, and its JSON against `serde_json`.

use serde_json::Value;

use super::endpoint::Endpoint;
use super::lenient::{self, Node};
use super::parameters::Parameters;
use super::request::Request;
use crate::fuzz::{Target, within};

/// `ENDPOINT?QUERY`, a space, and the body.
pub static CRUISE_REQUEST: Target = Target::new(request_samples, request);
/// A body.
pub static LENIENT_JSON: Target = Target::new(json_samples, json);

fn request_samples() -> Vec<Vec<u8>> {
    let samples = [
        "topic_configuration?topic=a.*&replication_factor=3&skip_rack_awareness_check=true ",
        "topic_configuration?dryrun=false {replication_factor:{topic_by_replication_factor:{2:a|b}}}",
        "rebalance?dryrun=false&goals=RackAwareGoal&replication_throttle=100&excluded_topics=x%7Cy ",
        "add_broker?brokerid=1,2&concurrent_leader_movements=5&data_from=valid_windows ",
        "remove_broker?brokerid=3&destination_broker_ids=1&dryrun=false&stop_ongoing_execution=true ",
        "fix_offline_replicas?verbose=true&use_ready_default_goals=true {}",
        "stop_proposal_execution?stop_external_agent=false&force_stop=true ",
        "proposals?ignore_proposal_cache=true ",
        "load?populate_disk_info=true ",
        "partition_load?resource=disk&entries=10&topic=t&partition=0-5&brokerid=1 ",
        "state?substates=executor,monitor ",
        "kafka_cluster_state?topic=t&verbose=true ",
        "user_tasks?user_task_ids=00000000-0000-0000-0000-000000000001&client_ids=127.0.0.1&entries=2 ",
    ];
    samples.map(Vec::from).into()
}

fn request(input: &[u8]) -> Option<()> {
    let (target, body) = input.split_at(input.iter().position(|&byte| byte == b' ')?);
    let (name, query) = str::from_utf8(target).ok()?.split_once('?')?;
    let endpoint = Endpoint::named(name)?;
    let read = || Request::read(endpoint, Parameters::of(query)?, body);
    let request = read().inspect_err(|it| assert!(it.message.len() < 4096 + input.len())).ok()?;
    let is_for_real = url::form_urlencoded::parse(query.as_bytes()).any(|(name, value)| {
        name.to_lowercase() == "dryrun" && value.trim().eq_ignore_ascii_case("false")
    });
    let may_change = is_for_real || endpoint == Endpoint::StopProposalExecution;
    assert_eq!(request.changes_something(), may_change);
    Some(())
}

fn json_samples() -> Vec<Vec<u8>> {
    let samples = [
        r#"{"rf":{"2":"a|b","3":"t\\d{1,3}\u00e9","x":1.5,"y":null}}"#,
        r"{rf:{2:a|b,3:t\d{1,3}}}",
        " { rf : {\n '2' : \" a|b \" , e: {} } }\n",
    ];
    samples.map(Vec::from).into()
}

fn json(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let node = within(4096 + 200 * text.len(), || lenient::parse(text));
    if let Ok(value) = serde_json::from_str::<Value>(text)
        && !text.contains('[')
        && text.matches('{').count() <= 8
    {
        assert!(node.as_ref().is_ok_and(|node| agrees(node, &value)), "{node:?} is not {value}");
    }
    let node = node.ok()?;
    assert_eq!(lenient::parse(&strict(&node)), Ok(node));
    Some(())
}

fn agrees(node: &Node, value: &Value) -> bool {
    match (node, value) {
        (Node::Object(members), Value::Object(map)) => map.iter().all(|(key, value)| {
            members.iter().any(|(name, node)| name == key.trim() && agrees(node, value))
        }),
        (Node::Text(text), Value::String(string)) => text == string.trim(),
        (Node::Text(text), scalar) => text.parse::<Value>().is_ok_and(|it| it == *scalar),
        (Node::Object(_), _) => false,
    }
}

fn strict(node: &Node) -> String {
    match node {
        Node::Text(text) => Value::from(&**text).to_string(),
        Node::Object(members) => {
            let member =
                |(key, node): &(String, _)| format!("{}:{}", Value::from(&**key), strict(node));
            format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(","))
        }
    }
}
