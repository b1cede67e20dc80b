//! ACLs over time and at their limits. What each API needs is in tests/clients/test_acl_walk.py.
//!
//! The client is `User:ANONYMOUS`, and may do whatever no rule is about.

mod keeping;
mod reading;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::*;

use crate::harness::*;

const AUTHORIZER: &str = "authorizer.class.name";
const STANDARD: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const UNENFORCED: &str = "stored ACLs (1), but no ACL is enforced";

const ANY: i8 = 1;
const TOPIC: i8 = 2;
const CLUSTER: i8 = 4;
const LITERAL: i8 = 3;
const READ: i8 = 3;
const DESCRIBE: i8 = 8;
const DENY: i8 = 2;
const ALLOW: i8 = 3;

fn guarded(setup: Setup) -> Setup {
    setup.set(AUTHORIZER, STANDARD).set("allow.everyone.if.no.acl.found", true)
}

/// Leaves the topic to another user.
fn closing(topic: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(TOPIC)
        .with_resource_name(text(topic))
        .with_resource_pattern_type(LITERAL)
        .with_principal(text("User:other"))
        .with_host(text("*"))
        .with_operation(READ)
        .with_permission_type(ALLOW)
}

fn filter(name: Option<&str>) -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(name.map(text))
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY)
}

impl Client {
    fn create_acls(&mut self, creations: Vec<AclCreation>) -> Vec<Option<ResponseError>> {
        let response = self.call(3, &CreateAclsRequest::default().with_creations(creations));
        response.results.iter().map(|it| error(it.error_code)).collect()
    }

    /// How many each filter has selected.
    fn delete_acls(&mut self, filters: Vec<DeleteAclsFilter>) -> Vec<Result<usize, ResponseError>> {
        let results =
            self.call(3, &DeleteAclsRequest::default().with_filters(filters)).filter_results;
        results
            .iter()
            .map(|it| error(it.error_code).map_or(Ok(it.matching_acls.len()), Err))
            .collect()
    }

    fn count_acls(&mut self) -> Result<usize, ResponseError> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let response = self.call(3, &request);
        error(response.error_code)
            .map_or(Ok(response.resources.iter().map(|it| it.acls.len()).sum()), Err)
    }

    #[track_caller]
    fn close_topic(&mut self, topic: &str) {
        assert_eq!(self.create_acls(vec![closing(topic)]), [None]);
    }

    #[track_caller]
    fn open_topic(&mut self, topic: &str) {
        assert_eq!(self.delete_acls(vec![filter(Some(topic))]), [Ok(1)]);
    }

    fn is_refused(&mut self, topic: &str) -> bool {
        error(self.describe(topic).error_code) == Some(TopicAuthorizationFailed)
    }
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start() {
    for (key, value, remedy) in [
        (AUTHORIZER, "com.example.Ranger", STANDARD),
        ("super.users", "admin", "User:NAME"),
        ("super.users", "User:a, User:b", "semicolons"),
    ] {
        let said = Setup::new().set(key, value).fail_to_start();
        assert!(said.contains(key) && said.contains(remedy), "{said}");
    }
}

#[test]
fn a_broker_that_lets_nobody_in_says_how_to_get_in() {
    let broker = Setup::new().set(AUTHORIZER, "kafka.security.authorizer.AclAuthorizer").start();
    assert!(broker.log().contains("start with super.users=User:NAME"), "{}", broker.log());
    assert_eq!(broker.client().create_acls(vec![closing("t")]), [Some(ClusterAuthorizationFailed)]);

    let broker = broker.stop().set("super.users", "User:CN=a,O=b; User:ANONYMOUS").start();
    assert!(!broker.log().contains("super.users"));
    broker.client().close_topic("t");
    assert!(!broker.client().is_refused("t"));
}

#[test]
fn refusals_are_counted_and_logged_within_bounds() {
    let broker = guarded(Setup::new()).start();
    let (mut client, name) = (broker.client(), "evil\n\x1b[2J");
    client.close_topic(name);
    assert!((0..200).all(|_| client.is_refused(name)));
    assert_eq!(broker.metric("ottla_authorization_failures_total", &[]), 200.0);
    let log = broker.log();
    let lines = Vec::from_iter(log.lines().filter(|it| it.contains("refused by the ACLs")));
    assert!((1..=120).contains(&lines.len()) && !log.contains('\x1b'), "{log}");
    for part in ["User:ANONYMOUS", "127.0.0.1", "Describe", "Topic", "evil"] {
        assert!(lines[0].contains(part), "{}", lines[0]);
    }

    assert_eq!(client.create_acls(vec![closing("t").with_host(text("db.example"))]), [None]);
    assert!(broker.log().contains("applies to nobody"));
}

#[test]
fn terms_that_are_unknown_or_vague_fail_alone() {
    let broker = guarded(Setup::new()).start();
    let faulty = [
        closing("t").with_resource_type(ANY),
        closing("t").with_resource_pattern_type(2),
        closing("t").with_operation(0),
        closing("t").with_permission_type(99),
        closing(&"t".repeat(1025)),
    ];
    let results =
        broker.client().create_acls([&faulty[..], &[closing("t"), closing("t")]].concat());
    assert_eq!(results, [&[Some(InvalidRequest); 5][..], &[None; 2]].concat());
    let filters = vec![filter(None).with_operation(99), filter(Some("u")), filter(None)];
    assert_eq!(broker.client().delete_acls(filters), [Err(InvalidRequest), Ok(0), Ok(1)]);
}

#[test]
fn the_rules_and_the_requests_about_them_are_bounded() {
    let broker = guarded(Setup::new()).env("OTTLA_LOG", "warn").start();
    let mut client = broker.client();
    let rules = |numbers: std::ops::Range<usize>| {
        Vec::from_iter(numbers.map(|it| closing(&it.to_string())))
    };
    assert_eq!(client.create_acls(rules(0..10_001))[0], Some(InvalidRequest));
    assert_eq!(client.delete_acls(vec![filter(None); 10_001])[0], Err(InvalidRequest));
    for first in (0..50_000).step_by(10_000) {
        assert_eq!(client.create_acls(rules(first..first + 10_000)), [None; 10_000]);
    }
    assert_eq!(client.create_acls(rules(49_999..50_001)), [Some(PolicyViolation); 2]);
    assert_eq!(client.create_acls(rules(0..1)), [None]);
    assert_eq!(client.delete_acls(vec![filter(None); 2]), [Err(InvalidRequest); 2]);
    assert!(client.is_refused("49999") && !client.is_refused("50000"));
    assert_eq!(client.count_acls(), Ok(50_000));
    assert_eq!(client.delete_acls(vec![filter(None)]), [Ok(50_000)]);
}
