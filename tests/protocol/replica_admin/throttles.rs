//! The rates of copying replicas, which alone among broker configs differ between brokers.

use kafka_protocol::ResponseError::{self, InvalidConfig, InvalidRequest};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::*;

use super::three_volumes;
use crate::harness::*;

const BROKER: i8 = 4;
pub const ALL_BROKERS: &str = "";

const FROM_THIS_BROKER: i8 = 2;
const FROM_ALL_BROKERS: i8 = 3;
const FROM_DEFAULT: i8 = 5;

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
const APPEND: i8 = 2;

const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const LOG_DIRS_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
const UNLIMITED: &str = "9223372036854775807";

fn edits(broker: &str, changes: &[(i8, &str, &str)]) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let configs = changes.iter().map(|&(operation, name, value)| {
        let config = AlterableConfig::default().with_config_operation(operation);
        config.with_name(text(name)).with_value(Some(text(value)))
    });
    let resource = AlterConfigsResource::default().with_resource_type(BROKER);
    let resource = resource.with_resource_name(text(broker)).with_configs(configs.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

pub fn edit(
    client: &mut Client,
    broker: &str,
    changes: &[(i8, &str, &str)],
) -> Option<ResponseError> {
    error(client.call(1, &edits(broker, changes)).responses[0].error_code)
}

#[track_caller]
fn throttles(client: &mut Client, broker: &str) -> Vec<DescribeConfigsResourceResult> {
    let resource = DescribeConfigsResource::default().with_configuration_keys(None);
    let resource = resource.with_resource_type(BROKER).with_resource_name(text(broker));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let result = client.call(4, &request.with_include_synonyms(true)).results.remove(0);
    assert_eq!(error(result.error_code), None);
    let names = [LEADER_RATE, FOLLOWER_RATE, LOG_DIRS_RATE];
    result.configs.into_iter().filter(|it| names.contains(&&*it.name) && !it.read_only).collect()
}

/// Expects just these not to be at their default, each with its value and source.
#[track_caller]
fn assert_set(client: &mut Client, broker: &str, expected: &[(&str, &str, i8)]) {
    let configs = throttles(client, broker);
    let set = configs.iter().filter(|it| it.config_source != FROM_DEFAULT);
    let set = set.map(|it| (&*it.name, it.value.as_deref().unwrap(), it.config_source));
    assert_eq!(Vec::from_iter(set), expected);
}

#[test]
fn a_brokers_own_throttle_beats_that_of_all_and_both_survive_a_crash() {
    let broker = three_volumes();
    let mut client = broker.client();
    let names = Vec::from_iter(throttles(&mut client, "2").iter().map(|it| it.name.to_string()));
    assert_eq!(names, [LEADER_RATE, FOLLOWER_RATE, LOG_DIRS_RATE]);
    assert_eq!(edit(&mut client, ALL_BROKERS, &[(SET, LEADER_RATE, "1000")]), None);
    assert_eq!(edit(&mut client, "2", &[(SET, LEADER_RATE, " 20 ")]), None);
    assert_eq!(edit(&mut client, "2", &[(SET, LOG_DIRS_RATE, "0")]), None);

    let broker = broker.kill().start();
    let mut client = broker.client();
    let inherited = (LEADER_RATE, "1000", FROM_ALL_BROKERS);
    let log_dirs = (LOG_DIRS_RATE, "0", FROM_THIS_BROKER);
    assert_eq!(throttles(&mut client, ALL_BROKERS).len(), 1);
    assert_set(&mut client, ALL_BROKERS, &[inherited]);
    assert_set(&mut client, "1", &[inherited]);
    assert_set(&mut client, "2", &[(LEADER_RATE, "20", FROM_THIS_BROKER), log_dirs]);
    let synonyms = throttles(&mut client, "2").remove(0).synonyms;
    assert_eq!(
        Vec::from_iter(synonyms.iter().map(|it| (it.value.as_deref().unwrap(), it.source))),
        [("20", FROM_THIS_BROKER), ("1000", FROM_ALL_BROKERS), (UNLIMITED, FROM_DEFAULT)]
    );

    let deletions = [(DELETE, LEADER_RATE, ""), (DELETE, FOLLOWER_RATE, "")];
    assert_eq!(edit(&mut client, "2", &deletions), None);
    assert_set(&mut client, "2", &[inherited, log_dirs]);
}

#[test]
fn a_wrong_or_merely_validated_edit_changes_nothing() {
    let broker = three_volumes();
    let mut client = broker.client();
    let sound = (SET, FOLLOWER_RATE, "5");
    for (wrong, expected) in [
        ((SET, LEADER_RATE, "-1"), InvalidRequest),
        ((SET, LEADER_RATE, "9223372036854775808"), InvalidRequest),
        ((APPEND, LEADER_RATE, "5"), InvalidConfig),
        ((SET, "num.partitions", "5"), InvalidRequest),
    ] {
        assert_eq!(edit(&mut client, "1", &[sound, wrong]), Some(expected), "{wrong:?}");
    }
    assert_eq!(edit(&mut client, "4", &[sound]), Some(InvalidRequest));
    let rehearsal = edits("1", &[sound]).with_validate_only(true);
    assert_eq!(client.call(1, &rehearsal).responses[0].error_code, 0);
    assert_set(&mut client, "1", &[]);
}

#[test]
fn the_older_alteration_replaces_every_throttle() {
    use alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let broker = Broker::start();
    let mut client = broker.client();
    assert_eq!(edit(&mut client, "1", &[(SET, LEADER_RATE, "10")]), None);
    let config = AlterableConfig::default().with_name(text(FOLLOWER_RATE));
    let resource = AlterConfigsResource::default()
        .with_resource_type(BROKER)
        .with_resource_name(text("1"))
        .with_configs(vec![config.with_value(Some(text("30")))]);
    let request = AlterConfigsRequest::default().with_resources(vec![resource]);
    assert_eq!(client.call(2, &request).responses[0].error_code, 0);
    assert_set(&mut client, "1", &[(FOLLOWER_RATE, "30", FROM_THIS_BROKER)]);
}

#[test]
fn a_volume_that_is_added_has_configs_at_once() {
    let broker = Broker::start();
    broker.volume("add ../second");
    let mut client = broker.client_of(2);
    assert_eq!(edit(&mut client, "2", &[(SET, LEADER_RATE, "10")]), None);
    assert_set(&mut client, "2", &[(LEADER_RATE, "10", FROM_THIS_BROKER)]);
}
