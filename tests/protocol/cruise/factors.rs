//! `topic_configuration`, and the mistakes that can be made with it.

use serde_json::json;

use super::*;

#[test]
fn the_factor_rises_over_racks_and_falls_again() {
    let broker = with_racks(&["a", "a", "b", "c"]).start();
    broker.client().create_topic_on("orders", &[&[1], &[2]]);
    broker.client().create_topic_on("orders-old", &[&[1]]);
    let values = broker.write_megabytes("orders", 1);
    let raise = "topic_configuration?topic=orders&replication_factor=3";

    let plan = broker.cruise(&format!("POST {raise}"));
    plan.assert_says(
        200,
        "\n\nOptimization has 2 inter-broker replica(3 MB) moves, 0 intra-broker",
    );
    plan.assert_says(200, "\nCluster load after updating replication factor of topics [orders]\n");
    plan.assert_says(200, "\n[     - ms] Stats for RackAwareGoal(NO-ACTION):\n");
    assert_eq!(broker.placed("orders"), [[1], [2]], "a dry run is the default");

    let reply = broker.execute(raise);
    assert_eq!(reply["changedTopics"], json!(["orders"]));
    assert_eq!(reply["proposals"][1]["oldReplicas"], json!([2]));
    assert_eq!(goal_status(&reply, "RackAwareGoal"), "NO-ACTION");
    assert_eq!(broker.placed("orders"), [[1, 3, 4], [2, 3, 4]]);
    assert_eq!(broker.placed("orders-old"), [[1]], "a pattern matches whole names");
    let load = broker.cruise("GET load?json=true").json();
    for (volume, figure) in
        (0..4).flat_map(|at| ["DiskMB", "Replicas", "Leaders"].map(|it| (at, it)))
    {
        let foretold = &reply["loadAfterOptimization"]["brokers"][volume][figure];
        assert_eq!(&load["brokers"][volume][figure], foretold, "{figure} of {volume}");
    }
    assert_eq!(broker.execute(raise)["proposals"], json!([]), "a repeat changes nothing");

    broker.client().set_topic_config("orders", "min.insync.replicas", "2");
    let lower = "topic_configuration?topic=orders&replication_factor=1";
    broker
        .cruise(&format!("POST {lower}&dryrun=false"))
        .assert_says(400, "min.insync.replicas of orders, 2");
    let reply = broker.execute(&format!("{lower}&skip_min_isr_check=true"));
    assert_eq!(reply["summary"]["numReplicaMovements"], 2);
    assert_eq!(reply["summary"]["dataToMoveMB"], 0);
    assert!(broker.placed("orders").iter().all(|replicas| replicas.len() == 1));
    assert_eq!(broker.at_leader("orders").values("orders"), values);
}

#[test]
fn a_body_sets_several_factors_with_or_without_quotes() {
    let broker = Setup::new().volumes(3).start();
    ["t1", "t2", "t3"].iter().for_each(|topic| broker.client().create_topic_on(topic, &[&[1]]));
    for (body, factors) in [
        ("{replication_factor:{topic_by_replication_factor:{2:t1|t3,3:t2}}}", [2, 3, 2]),
        (r#"{"replication_factor":{"topic_by_replication_factor":{"1":"t[12]"}}}"#, [1, 1, 2]),
    ] {
        let request =
            "POST Topic_Configuration?DryRun=False&json=true&skip_rack_awareness_check=true";
        let answer = broker.cruise_with(request, "", body);
        assert_eq!(answer.json()["version"], 1);
        assert_eq!(broker.await_task(answer.task()), "Completed");
        assert_eq!(["t1", "t2", "t3"].map(|topic| broker.placed(topic)[0].len()), factors);
    }
}

#[test]
fn a_mistake_is_named_and_moves_nothing() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    for (query, expected) in [
        ("dryrun=no", "dryrun must be true or false, not \"no\""),
        ("dryrun=", "dryrun must be true or false"),
        ("dryrun=true&dryrun=false", "\"dryrun\" is given twice"),
        ("dry_run=false", "did you mean dryrun?"),
        ("stop_ongoing_execution=true", "needs dryrun=false"),
        ("dryrun=false&goals=RackAwareGoal,FastGoal", "knows no goal \"FastGoal\""),
        ("goals=FastGoal", "the default goals are RackAwareGoal, ReplicaCapacityGoal, "),
        ("data_from=bogus", "data_from must be valid_windows or valid_partitions"),
        ("replication_throttle=0", "replication_throttle must be a whole number above 0"),
        ("dryrun=false&replication_throttle=-1", "replication_throttle must be"),
    ] {
        let request = format!("POST topic_configuration?topic=t&replication_factor=2&{query}");
        broker.cruise(&request).assert_says(400, expected);
    }
    let body = |inner| format!("{{replication_factor:{{topic_by_replication_factor:{inner}}}}}");
    for (query, body, expected) in [
        ("", String::new(), "nothing is requested"),
        ("topic=t", String::new(), "without replication_factor"),
        ("topc=t&replication_factor=2", String::new(), "did you mean topic?"),
        ("topic=t&replication_factor=0", String::new(), "from 1 to 32767"),
        ("topic=t&replication_factor=4", String::new(), "only 3 broker(s)"),
        ("topic=(&replication_factor=2", String::new(), "no regular expression"),
        ("topic=T&replication_factor=2", String::new(), "no topic's whole name matches \"T\""),
        ("topic=t", body("{2:t}"), "not both"),
        ("", body("{1:t,2:.*}"), "two replication factors, 1 and 2"),
        ("", body("{2:t,3:u}"), "matches \"u\""),
        ("", body("{two:t}"), "not \"two\""),
        ("", body("{2:t"), "not JSON"),
        ("", body("{}"), "must be like"),
    ] {
        let request = format!("POST topic_configuration?dryrun=false&{query}");
        broker.cruise_with(&request, "", &body).assert_says(400, expected);
    }
    for (request, status, expected) in [
        ("POST remove_broker?dryrun=false", 400, "brokerid is missing"),
        ("POST remove_broker?dryrun=false&brokerid=1,9", 400, "no broker 9"),
        ("POST remove_broker?dryrun=false&brokerid=1,2,3", 400, "only 0 broker(s)"),
        ("POST remove_broker?dryrun=false&brokerid=1&destination_broker_ids=", 400, "a list of"),
        ("POST remove_broker?dryrun=false&brokerid=1&destination_broker_ids=1", 400, "cannot take"),
        ("GET proposals?dryrun=false", 400, "unknown parameter \"dryrun\""),
        ("GET load?start=0", 400, "no history"),
        ("GET remove_broker?dryrun=false&brokerid=1", 404, "takes POST"),
        ("POST demote_broker", 404, "unknown endpoint"),
        ("GET ", 404, "there are topic_configuration"),
    ] {
        broker.cruise(request).assert_says(status, expected);
    }
    let drain = "POST remove_broker?brokerid=1&dryrun=false&json=true";
    let forbidden = broker.cruise_with(drain, "Origin: http://localhost:1\r\n", "");
    forbidden
        .assert_says(403, r#""errorMessage":"the HTTP port takes no requests from other sites"#);
    assert!(forbidden.head.contains("cruise-control-version: "));
    let refusal: Value =
        serde_json::from_str(&broker.cruise_with(drain, "", "dryrun=true").body).unwrap();
    let message = "this endpoint takes no body; parameters go in the URL";
    assert_eq!(refusal, json!({ "version": 1, "errorMessage": message, "stackTrace": "" }));
    assert_eq!(broker.placed("t"), [[1]]);
}

#[test]
fn a_hard_goal_forbids_only_the_plans_that_add_to_its_violation() {
    let broker = with_racks(&["a", "a", "b"]).start();
    ["crowded", "other"].iter().for_each(|topic| broker.client().create_topic_on(topic, &[&[1]]));
    let crowd = "topic_configuration?topic=crowded&replication_factor=3";
    broker.cruise(&format!("POST {crowd}")).assert_says(400, "above the 2 rack(s)");
    let reply = broker.execute(&format!("{crowd}&skip_rack_awareness_check=true"));
    assert_eq!(goal_status(&reply, "RackAwareGoal"), "VIOLATED");

    let goals = "goals=CpuCapacityGoal,rackawaregoal&data_from=VALID_WINDOWS";
    let reply =
        broker.execute(&format!("topic_configuration?topic=other&replication_factor=2&{goals}"));
    assert_eq!(reply["goalSummary"].as_array().unwrap().len(), 2);
    assert_eq!(goal_status(&reply, "CpuCapacityGoal"), "NOT-APPLICABLE");
    assert_eq!(goal_status(&reply, "RackAwareGoal"), "VIOLATED");
    assert_eq!(broker.placed("other"), [[1, 3]]);

    broker.client().delete_topic("crowded");
    let drain = "POST remove_broker?brokerid=3&json=true";
    broker
        .cruise(drain)
        .assert_says(400, "RackAwareGoal cannot be met: other-0 would have 2 replicas in rack a");
    let plan =
        broker.cruise(&format!("{drain}&skip_hard_goal_check=true&goals=RackAwareGoal")).json();
    assert_eq!(plan["summary"]["onDemandBalancednessScoreBefore"], 100.0);
    assert_eq!(plan["summary"]["onDemandBalancednessScoreAfter"], 0.0);
}

#[test]
fn copies_that_would_fill_a_disk_are_refused() {
    let capacities = [1000 * MIB, 5 * MIB - MIB / 4].map(|bytes| format!("capacity = {bytes}"));
    let broker = with_volumes(capacities).set("volume.reserve.bytes", 0).start();
    broker.client().create_topic_on("t", &[&[1]]);
    broker.write_megabytes("t", 4);
    let answer = broker.cruise("POST topic_configuration?topic=t&replication_factor=2");
    answer.assert_says(
        400,
        "DiskCapacityGoal cannot be met: the disk of broker 2 would be 84.2% full",
    );
}

#[test]
fn a_loaded_policy_makes_the_plan_or_refuses_it() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    let load = |parameter| {
        let request = format!("PUT /api/v1/policies/puppet?param={parameter} HTTP/1.0\r\n");
        let (status, body) =
            broker.request(&request, include_bytes!("../../policies/puppet/puppet.wasm"));
        assert_eq!(status, 200, "{body}");
    };
    let raise = "topic_configuration?topic=t&replication_factor=2";
    load("refuse=true");
    broker
        .cruise(&format!("POST {raise}&dryrun=false"))
        .assert_says(400, "refused: as told (policy `puppet`)");
    load("replicas=3,1");
    broker.execute(raise);
    let expected = Placement { leader: 3, replicas: vec![3, 1], in_sync: vec![1, 3] };
    assert_eq!(broker.client().placement("t", 0), expected);
}
