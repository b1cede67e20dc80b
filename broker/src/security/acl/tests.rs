//! The authorizer against Kafka's rules, and its index against a plain scan.

use std::net::IpAddr;

use super::Operation::*;
use super::hosts::Hosts;
use super::*;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn user(principal: &str) -> Subject<'_> {
    Subject { principal, address: ip("10.0.0.1") }
}

/// For a topic, from any host. A name that ends in `…` is a prefix.
fn rule(permission: Permission, principal: &str, operation: Operation, name: &str) -> Acl {
    let prefix = name.strip_suffix('…');
    Acl {
        resource: ResourceKind::Topic,
        pattern: if prefix.is_some() { Pattern::Prefixed } else { Pattern::Literal },
        name: prefix.unwrap_or(name).into(),
        principal: principal.into(),
        host: "*".into(),
        operation,
        permission,
    }
}

fn allow(principal: &str, operation: Operation, name: &str) -> Acl {
    rule(Permission::Allow, principal, operation, name)
}

fn deny(principal: &str, operation: Operation, name: &str) -> Acl {
    rule(Permission::Deny, principal, operation, name)
}

fn settings(allows_unguarded: bool) -> AclSettings {
    AclSettings { are_enforced: true, super_users: ["User:root".into()].into(), allows_unguarded }
}

fn enforcing(acls: &[Acl], allows_unguarded: bool) -> Authorizer {
    let authorizer = Authorizer::new(settings(allows_unguarded));
    authorizer.follow(acls.iter().cloned().map(Into::into).collect());
    authorizer
}

fn allowed(authorizer: &Authorizer, principal: &str, name: &str) -> Vec<Operation> {
    let topic = Resource::Topic(name);
    let all = topic.operations().iter().copied();
    all.filter(|&it| authorizer.allows(user(principal), it, topic)).collect()
}

#[test]
fn allowing_implies_describing_and_denying_implies_nothing() {
    let of = |acls: &[Acl]| allowed(&enforcing(acls, false), "User:a", "t");
    for operation in [Read, Write, Delete, Alter] {
        assert_eq!(of(&[allow("User:a", operation, "t")]), [operation, Describe]);
    }
    assert_eq!(of(&[allow("User:a", Create, "t")]), [Create]);
    assert_eq!(of(&[allow("User:a", AlterConfigs, "t")]), [DescribeConfigs, AlterConfigs]);
    assert_eq!(of(&[allow("User:a", Read, "t"), deny("User:a", Read, "t")]), [Describe]);
    assert_eq!(of(&[allow("User:a", Read, "t"), deny("User:a", Describe, "t")]), [Read]);
    assert_eq!(of(&[allow("User:a", All, "t")]).len(), 8);
    assert_eq!(of(&[allow("User:a", All, "t"), deny("User:*", All, "*")]), []);
}

#[test]
fn only_super_users_are_above_the_rules_and_before_them() {
    let denying = enforcing(&[deny("User:*", All, "*")], true);
    for authorizer in [denying, Authorizer::new(settings(true))] {
        assert_eq!(allowed(&authorizer, "User:root", "t").len(), 8);
        assert_eq!(allowed(&authorizer, "User:Root", "t"), []);
        assert!(!authorizer.allows_for_some_topic(user("User:a"), Write));
    }
    let unenforced = Authorizer::default();
    unenforced.follow([deny("User:*", All, "*").into()].into());
    assert_eq!(allowed(&unenforced, "User:a", "t").len(), 8);
}

#[test]
fn any_rule_for_a_resource_closes_it_to_everyone_else() {
    let elsewhere = Acl { host: "no.address".into(), ..deny("User:b", Read, "t…") };
    let authorizer = enforcing(&[elsewhere], true);
    assert_eq!(allowed(&authorizer, "User:a", "top"), []);
    assert_eq!(allowed(&authorizer, "User:a", "u").len(), 8);
    assert!(authorizer.allows(user("User:a"), Read, Resource::Group("top")));
}

#[test]
fn a_producer_id_needs_a_topic_that_no_denial_covers() {
    let may = |acls: &[Acl]| enforcing(acls, false).allows_for_some_topic(user("User:a"), Write);
    assert!(!may(&[allow("User:b", Write, "t"), allow("User:a", Read, "t")]));
    assert!(may(&[allow("User:*", All, "t")]));
    assert!(may(&[allow("User:a", Write, "t…"), deny("User:a", Write, "t")]));
    assert!(may(&[allow("User:a", Write, "*"), deny("User:a", Write, "t…")]));
    assert!(!may(&[allow("User:a", Write, "t"), deny("User:*", Write, "t")]));
    assert!(!may(&[allow("User:a", Write, "top…"), deny("User:a", All, "to…")]));
    assert!(!may(&[allow("User:a", Write, "*"), deny("User:a", Write, "*")]));
}

#[test]
fn a_host_is_an_address_or_a_range_of_one_family() {
    for (hosts, inside, outside) in [
        ("10.0.0.1", "::ffff:10.0.0.1", "10.0.0.0"),
        ("::ffff:10.0.0.1", "10.0.0.1", "::10.0.0.1"),
        ("0:0:0:0:0:0:0:1", "::1", "127.0.0.1"),
        ("10.0.0.0/23", "10.0.1.255", "10.0.2.0"),
        ("10.0.1.7/24", "::ffff:10.0.1.0", "10.0.0.255"),
        ("::ffff:10.0.0.0/104", "10.255.0.0", "11.0.0.0"),
        ("0.0.0.0/0", "255.255.255.255", "::1"),
        ("::/0", "ffff::", "10.0.0.1"),
        ("2001:db8::/32", "2001:db8:ffff::1", "2001:db9::"),
    ] {
        let parsed = Hosts::parse(hosts).unwrap();
        assert!(parsed.contains(ip(inside)) && !parsed.contains(ip(outside)), "{hosts}");
    }
    for malformed in ["localhost", "10.0.0.0/33", "10.0.0.0/", "/8", "::/129", "::ffff:0:0/95"] {
        assert!(Hosts::parse(malformed).is_none(), "{malformed}");
    }
}

#[test]
fn the_index_answers_as_a_scan_of_all_rules_does() {
    // Two of the letters begin with the same byte.
    fn name(random: &mut fastrand::Rng, shortest: usize) -> String {
        let length = random.usize(shortest..5);
        (0..length).map(|_| random.choice(['a', 'b', 'é', 'è', '*']).unwrap()).collect()
    }
    let operations = [All, Read, Describe, AlterConfigs];
    let mut outcomes = [0, 0];
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let acls = Vec::from_iter((0..random.usize(..60)).map(|_| Acl {
            resource: random.choice([ResourceKind::Topic, ResourceKind::Group]).unwrap(),
            pattern: random.choice([Pattern::Literal, Pattern::Prefixed]).unwrap(),
            name: name(random, 1),
            principal: random.choice(["User:a", "User:b", "User:*"]).unwrap().into(),
            host: random.choice(["*", "10.0.0.1", "10.0.0.2"]).unwrap().into(),
            operation: random.choice(operations).unwrap(),
            permission: if random.u8(..4) == 0 { Permission::Deny } else { Permission::Allow },
        }));
        let is_open = random.bool();
        let authorizer = enforcing(&acls, is_open);
        for _ in 0..50 {
            let (name, asked) =
                (name(random, 0), random.choice(&operations[1..]).copied().unwrap());
            let about =
                acls.iter().filter(|it| it.resource == ResourceKind::Group && it.is_about(&name));
            let mut own =
                about.clone().filter(|it| it.principal != "User:b" && it.host != "10.0.0.2");
            let names = |acl: &Acl| [All, asked].contains(&acl.operation);
            let is_denied = own.clone().any(|it| it.permission == Permission::Deny && names(it));
            let is_allowed = own.any(|it| {
                it.permission == Permission::Allow && (names(it) || it.operation.implies(asked))
            });
            let expected = is_allowed && !is_denied || is_open && about.count() == 0;
            let answer = authorizer.allows(user("User:a"), asked, Resource::Group(&name));
            assert_eq!(answer, expected, "seed {seed}: {asked:?} {name:?}");
            outcomes[usize::from(answer)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 2000), "{outcomes:?}");
}

#[test]
fn the_stored_form_stays_as_it_is() {
    let json = r#"{"resource":"transactional_id","pattern":"prefixed","name":"t","principal":"User:a","host":"*","operation":"describe_configs","permission":"deny"}"#;
    let acl =
        Acl { resource: ResourceKind::TransactionalId, ..deny("User:a", DescribeConfigs, "t…") };
    assert_eq!(serde_json::from_str::<Acl>(json).unwrap(), acl);
    assert_eq!(serde_json::to_string(&acl).unwrap(), json);
}
