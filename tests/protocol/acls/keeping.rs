//! The rules outlive the process, a volume and the machine, and reach a read-only broker.

use std::fs;

use super::*;
use crate::restore::{beside, restore, url};

#[test]
fn rules_survive_a_kill_and_a_lost_volume_and_a_start_that_does_not_enforce_them() {
    let broker = guarded(Setup::new()).volumes(3).start();
    let mut client = broker.client();
    client.close_topic("closed");
    client.close_topic("opened");
    client.open_topic("opened");
    let setup = broker.kill();
    fs::remove_dir_all(setup.data_dir().join("volume-1")).unwrap();

    let broker = setup.set(AUTHORIZER, "").start();
    let mut client = broker.client();
    assert!(broker.log().contains(UNENFORCED) && !client.is_refused("closed"));
    assert_eq!(client.count_acls(), Err(SecurityDisabled));
    assert_eq!(client.create_acls(vec![closing("t")]), [Some(SecurityDisabled)]);
    assert_eq!(client.delete_acls(vec![filter(None)]), [Err(SecurityDisabled)]);

    let broker = guarded(broker.kill()).start();
    assert!(broker.client().is_refused("closed") && !broker.client().is_refused("opened"));
}

#[test]
fn a_read_only_broker_follows_the_rules_and_a_restored_one_has_them() {
    let writer = guarded(Setup::new()).tiered().brisk().start();
    let mut client = writer.client();
    client.close_topic("first");
    let tier = url(&writer.setup.tier_dir());
    eventually("there is a manifest", || writer.metric("ottla_tier_manifests_total", &[]) > 0.0);
    let reader = guarded(Setup::new()).read_only().flag("--tier", &tier).start();
    let mut reading = reader.client();
    eventually("the reader has the rule", || reading.is_refused("first"));
    assert_eq!(reading.delete_acls(vec![filter(None)]), [Err(PolicyViolation)]);
    client.open_topic("first");
    client.close_topic("second");
    eventually("the reader follows", || {
        reading.is_refused("second") && !reading.is_refused("first")
    });

    let old = writer.stop();
    let unguarded = reader.stop().set(AUTHORIZER, "").start();
    assert!(unguarded.log().contains(UNENFORCED));
    let new = beside(&old);
    let report = restore(&old.tier_dir(), &new.data_dir(), &[]).unwrap();
    assert!(report.contains(STANDARD), "{report}");
    let restored = guarded(new).start();
    assert!(restored.client().is_refused("second") && !restored.client().is_refused("first"));
}

#[test]
fn a_restore_reports_what_guarded_a_single_listener_but_for_its_secrets() {
    let users =
        r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_a="hunter2";"#;
    let setup = Setup::new()
        .tiered()
        .set("listeners", "PLAINTEXT://127.0.0.1:0,OUTER://127.0.0.1:0")
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,OUTER:SASL_PLAINTEXT")
        .set("listener.name.outer.sasl.enabled.mechanisms", "PLAIN")
        .set("listener.name.outer.plain.sasl.jaas.config", users);
    let old = setup.start().stop();
    let report = restore(&old.tier_dir(), &beside(&old).data_dir(), &[]).unwrap();
    let expected = "--set listener.name.outer.sasl.enabled.mechanisms=PLAIN";
    assert!(report.contains(expected) && !report.contains("hunter2"), "{report}");
}
