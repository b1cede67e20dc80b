//! The admin APIs for credentials, and what a credential outlives.

use std::fs;
use std::os::unix::fs::MetadataExt;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;

use super::*;
use crate::restore::{beside, restore, url};

/// Each as `NAME MECHANISM:ITERATIONS ...`, or with its error.
fn describe(client: &mut Client, users: &[&str]) -> Vec<String> {
    let users = users.iter().map(|&it| UserName::default().with_name(text(it))).collect();
    let request = DescribeUserScramCredentialsRequest::default().with_users(Some(users));
    let results = client.call(0, &request).results;
    Vec::from_iter(results.iter().map(|it| {
        let infos =
            it.credential_infos.iter().map(|it| format!(" {}:{}", it.mechanism, it.iterations));
        let error = error(it.error_code).map(|it| format!(" {it:?}"));
        format!("{}{}", it.user, String::from_iter(infos.chain(error)))
    }))
}

#[test]
fn credentials_are_changed_and_described_by_kafkas_rules() {
    let broker = guarded(Setup::new()).start();
    let admin = &mut admin(&broker);
    let strong = upsertion("a").with_mechanism(2).with_iterations(16_384);
    assert_eq!(alter(admin, &[], &[strong.clone(), upsertion("b")]), [None, None]);
    assert_eq!(alter(admin, &[deletion("b")], &[upsertion("a")]), [None, None]);

    for (deletions, upsertions, expected) in [
        (vec![], vec![upsertion("")], UnacceptableCredential),
        (vec![], vec![upsertion("c").with_iterations(4095)], UnacceptableCredential),
        (vec![], vec![upsertion("c").with_iterations(16_385)], UnacceptableCredential),
        (vec![], vec![upsertion("c").with_mechanism(0)], UnsupportedSaslMechanism),
        (vec![deletion("a").with_mechanism(3)], vec![], UnsupportedSaslMechanism),
        (vec![deletion("b")], vec![], ResourceNotFound),
        (vec![deletion("b")], vec![upsertion("b")], ResourceNotFound),
        (vec![deletion("a")], vec![upsertion("a")], DuplicateResource),
        (vec![], vec![upsertion("a").with_iterations(5000), strong], DuplicateResource),
        // Kafka has none of the following rules.
        (vec![], vec![upsertion("ANONYMOUS")], UnacceptableCredential),
        (vec![], vec![upsertion(&"c".repeat(256))], UnacceptableCredential),
        (vec![], vec![upsertion("c").with_salt(vec![0; 256].into())], UnacceptableCredential),
        (vec![], vec![upsertion("c").with_salted_password(Bytes::new())], UnacceptableCredential),
        (vec![], vec![upsertion("admin")], PolicyViolation),
    ] {
        let outcome = alter(admin, &deletions, &upsertions);
        assert_eq!(outcome, [Some(expected)], "{deletions:?} {upsertions:?}");
    }
    assert_eq!(describe(admin, &[]), ["a 1:4096 2:16384", "admin 1:4096 2:4096"]);
    let expected = ["b ResourceNotFound", "admin DuplicateResource", "a 1:4096 2:16384"];
    assert_eq!(describe(admin, &["b", "admin", "a", "admin"]), expected);

    let many = Vec::from_iter((0..10_000).map(|it| upsertion(&it.to_string())));
    let outcomes = alter(admin, &[], &many);
    assert_eq!(outcomes.iter().position(Option::is_some), Some(9_999));
    assert_eq!(alter(admin, &[], &many[9_998..]), [None, Some(PolicyViolation)]);
}

#[test]
fn there_are_no_quotas_to_describe() {
    let broker = Broker::start();
    let describe = |filter: &[(&str, i8, Option<&str>)]| {
        let components = filter.iter().map(|&(entity, how, name)| {
            let component = ComponentData::default().with_entity_type(text(entity));
            component.with_match_type(how).with_match(name.map(text))
        });
        let request = DescribeClientQuotasRequest::default().with_components(components.collect());
        let response = broker.client().call(1, &request);
        error(response.error_code).map_or_else(|| Ok(response.entries.unwrap().len()), Err)
    };
    assert_eq!(describe(&[("user", 0, Some("a")), ("client-id", 2, None)]), Ok(0));
    assert_eq!(describe(&[("user", 0, None)]), Err(InvalidRequest));
    assert_eq!(describe(&[("user", 1, None), ("user", 2, None)]), Err(InvalidRequest));
    assert_eq!(describe(&[("user", 1, None), ("ip", 2, None)]), Err(InvalidRequest));
    assert_eq!(describe(&[("group", 1, None)]), Err(UnsupportedVersion));
}

#[test]
fn a_user_outlives_a_kill_a_volume_and_the_machine_and_a_reader_follows() {
    let writer = guarded(Setup::new().tiered().volumes(3)).start();
    add_user(&mut admin(&writer), "alice", "hers");
    let decoy =
        |it: &Broker| challenge(&mut it.client(), "nobody").split(',').nth(1).map(String::from);
    let expected = decoy(&writer);
    let setup = writer.kill();
    let catalog = setup.data_dir().join("volume-1/catalog");
    assert_eq!(catalog.metadata().unwrap().mode() & 0o007, 0);
    fs::remove_dir_all(setup.data_dir().join("volume-1")).unwrap();
    let writer = setup.start();
    assert_eq!(error(scram(&mut writer.client(), "alice", "hers").error_code), None);

    eventually("there is a manifest", || !files(&writer.setup.tier_dir(), "manifest").is_empty());
    let reader = Setup::new().read_only().flag("--tier", url(&writer.setup.tier_dir()));
    let reader = guarded(reader).start();
    add_user(&mut admin(&writer), "bob", "his");
    eventually("the reader knows bob", || is_let_in(&reader, "bob", "his"));
    assert_eq!(alter(&mut admin(&reader), &[deletion("bob")], &[]), [Some(PolicyViolation)]);
    assert_eq!(alter(&mut admin(&writer), &[deletion("bob")], &[]), [None]);
    eventually("the reader forgets bob", || !is_let_in(&reader, "bob", "his"));
    assert_eq!(decoy(&reader), expected);

    let lost = writer.stop();
    let successor = guarded(beside(&lost));
    restore(&lost.tier_dir(), &successor.data_dir(), &[]).unwrap();
    let successor = successor.start();
    assert!(is_let_in(&successor, "alice", "hers") && !is_let_in(&successor, "bob", "his"));
    assert_eq!(decoy(&successor), expected);
}
