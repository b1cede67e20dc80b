//! Rebalancing, draining and healing, and what becomes of moves that are under way.

use serde_json::json;

use super::*;

fn counts(broker: &Broker, of: &str) -> Value {
    let state = broker.cruise("GET kafka_cluster_state?json=true").json();
    state["KafkaBrokerState"][format!("{of}CountByBrokerId")].clone()
}

#[test]
fn volumes_are_filled_balanced_and_drained() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("t", &[&[1][..]; 6]);

    let plan = broker.cruise("GET proposals?json=true&excluded_topics=t").json();
    assert_eq!(plan["summary"]["excludedTopics"], json!(["t"]));
    assert_eq!(plan["summary"]["numReplicaMovements"], 0);
    assert_eq!(goal_status(&plan, "ReplicaDistributionGoal"), "VIOLATED");

    broker.execute("add_broker?brokerid=2");
    assert_eq!(counts(&broker, "Replica"), json!({ "1": 4, "2": 2, "3": 0 }));

    let reply = broker.execute("rebalance?reason=uneven");
    assert_eq!(reply["summary"]["numReplicaMovements"], 2);
    assert_eq!(goal_status(&reply, "ReplicaDistributionGoal"), "FIXED");
    assert_eq!(counts(&broker, "Replica"), json!({ "1": 2, "2": 2, "3": 2 }));
    assert_eq!(broker.execute("rebalance?")["proposals"], json!([]));

    let reply = broker.execute("remove_broker?brokerid=3&destination_broker_ids=1");
    assert_eq!(reply["summary"]["numReplicaMovements"], 2);
    assert_eq!(counts(&broker, "Replica"), json!({ "1": 4, "2": 2, "3": 0 }));
    assert_eq!(broker.execute("remove_broker?brokerid=3")["proposals"], json!([]));

    // A removed volume stays empty until it is added again.
    assert_eq!(
        broker.execute("rebalance?")["summary"]["excludedBrokersForReplicaMove"],
        json!([3])
    );
    assert_eq!(counts(&broker, "Replica"), json!({ "1": 3, "2": 3, "3": 0 }));
    broker.execute("add_broker?brokerid=3");
    assert_eq!(broker.execute("rebalance?")["proposals"], json!([]));
    assert_eq!(counts(&broker, "Replica"), json!({ "1": 2, "2": 2, "3": 2 }));
}

#[test]
fn leaders_are_evened_out_without_copying() {
    let broker = with_racks(&["a", "b"]).start();
    broker.client().create_topic_on("t", &[&[1, 2][..]; 4]);
    let summary = &broker.execute("rebalance?")["summary"];
    assert_eq!([&summary["numReplicaMovements"], &summary["numLeaderMovements"]], [0, 2]);
    assert_eq!(counts(&broker, "Leader"), json!({ "1": 2, "2": 2 }));
}

#[test]
fn healing_replaces_what_can_be_copied_and_names_the_rest() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("safe", &[&[3, 1], &[1, 2]]);
    broker.client().create_topic_on("lost", &[&[3]]);
    let values = broker.write_megabytes("safe", 1);
    assert_eq!(broker.execute("fix_offline_replicas?")["proposals"], json!([]));
    broker.volume("offline 3 --accept-data-loss");

    let state = &broker.cruise("GET kafka_cluster_state?json=true").json()["KafkaPartitionState"];
    assert_eq!(
        [&state["offline"][0]["topic"], &state["offline"][0]["leader"]],
        [&json!("lost"), &json!(-1)]
    );
    assert_eq!(state["with-offline-replicas"][1]["offline"], json!([3]));
    assert_eq!(state["urp"].as_array().unwrap().last().unwrap()["in-sync"], json!([1]));
    let dead = &broker.cruise("GET load?json=true").json()["brokers"][2];
    assert_eq!([&dead["BrokerState"], &dead["DiskMB"]], [&json!("DEAD"), &Value::Null]);

    let obstacle = "lost-0 has no replica online and in sync to copy from";
    broker
        .cruise("POST topic_configuration?topic=lost&replication_factor=2")
        .assert_says(400, obstacle);
    let answer = broker.cruise("POST fix_offline_replicas?dryrun=false&json=true");
    assert_eq!(answer.json()["skippedPartitions"], json!([obstacle]));
    assert_eq!(answer.json()["summary"]["numReplicaMovements"], 1);
    assert_eq!(broker.await_task(answer.task()), "CompletedWithError");
    assert_eq!(broker.placed("safe"), [[1, 2], [1, 2]]);
    assert_eq!(broker.placed("lost"), [[3]]);
    assert_eq!(broker.at_leader("safe").values("safe"), values);
    broker.cruise("POST fix_offline_replicas").assert_says(400, obstacle);
}

#[test]
fn a_throttled_move_outlives_a_crash_and_can_be_stopped() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    let values = broker.write_megabytes("t", 8);
    let crawl = "POST remove_broker?brokerid=1&destination_broker_ids=2&dryrun=false\
                 &replication_throttle=1";
    let task = broker.cruise(crawl).task().to_owned();
    assert_eq!(broker.placed("t"), [[1, 2]], "it adds before it removes");

    let broker = broker.kill().start();
    assert_eq!(broker.task_status(&task), "InExecution");
    let state = broker.cruise("GET state?substates=executor&json=true").json();
    assert_eq!(state["ExecutorState"]["triggeredUserTaskId"], task);
    assert_eq!(state["ExecutorState"]["numTotalPartitionMovements"], 1);
    assert_eq!(state["ExecutorState"]["numFinishedPartitionMovements"], 0);

    let another = "POST remove_broker?brokerid=1&dryrun=false";
    broker.cruise(another).assert_says(400, "OngoingExecutionException");
    broker
        .cruise(&format!("{another}&stop_ongoing_execution=true&goals=No"))
        .assert_says(400, "no goal");
    assert_eq!(broker.task_status(&task), "InExecution");

    broker.cruise("POST stop_proposal_execution").assert_says(200, "Proposal execution stopped.");
    assert_eq!(broker.task_status(&task), "CompletedWithError");
    assert_eq!(broker.placed("t"), [[1]]);
    broker.cruise("GET state?substates=executor").assert_says(200, "{state: NO_TASK_IN_PROGRESS}");

    let task = broker.cruise(crawl).task().to_owned();
    broker.execute("remove_broker?brokerid=1&destination_broker_ids=3&stop_ongoing_execution=true");
    assert_eq!(broker.task_status(&task), "CompletedWithError");
    assert_eq!(broker.placed("t"), [[3]]);
    assert_eq!(broker.at_leader("t").values("t"), values);
}

#[test]
fn volumes_on_one_file_system_are_evened_out_by_what_their_replicas_take() {
    let broker = Setup::new().volumes(2).start();
    for (topic, volume, megabytes) in [("a", 1, 3), ("b", 1, 3), ("c", 2, 0), ("d", 2, 0)] {
        broker.client().create_topic_on(topic, &[&[volume]]);
        broker.write_megabytes(topic, megabytes);
    }
    assert_eq!(goal_status(&broker.execute("rebalance?"), "DiskUsageDistributionGoal"), "FIXED");
    assert_ne!(broker.placed("a"), broker.placed("b"));
    assert_eq!(broker.execute("rebalance?")["proposals"], json!([]));
}

#[test]
fn the_waiver_lets_a_full_volume_gain_replicas() {
    let capacities = [1000 * MIB, 5 * MIB - MIB / 8].map(|bytes| format!("capacity = {bytes}"));
    let broker = with_volumes(capacities).set("volume.reserve.bytes", 0).start();
    broker.client().create_topic_on("big", &[&[2]]);
    broker.write_megabytes("big", 4);
    broker.client().create_topic_on("t", &[&[1][..]; 5]);
    let fill = "POST add_broker?brokerid=2&json=true";
    assert_eq!(broker.cruise(fill).json()["summary"]["numReplicaMovements"], 0);
    let plan = broker.cruise(&format!("{fill}&skip_hard_goal_check=true")).json();
    assert_eq!(plan["summary"]["numReplicaMovements"], 2);
    let goal = &plan["goalSummary"][2];
    assert_eq!([&goal["goal"], &goal["status"]], ["DiskCapacityGoal", "VIOLATED"]);
}

#[test]
fn a_request_that_only_the_finished_moves_would_allow_stops_nothing() {
    let broker = with_racks(&["a", "a"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    broker.write_megabytes("t", 8);
    let raise = "topic_configuration?topic=t&replication_factor=2";
    let task = broker.crawl(&format!("{raise}&skip_rack_awareness_check=true"));
    broker
        .cruise(&format!("POST {raise}&dryrun=false&stop_ongoing_execution=true"))
        .assert_says(400, "above the 1 rack(s)");
    assert_eq!(broker.task_status(&task), "InExecution");
}

#[test]
fn nobody_is_told_to_wait_for_a_move_to_an_offline_volume() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    broker.write_megabytes("t", 8);
    broker.crawl("remove_broker?brokerid=1&destination_broker_ids=2");
    broker.cruise("POST rebalance?dryrun=false").assert_says(400, "wait for them");
    broker.volume("offline 2");
    let refusal = broker.cruise("POST rebalance?dryrun=false");
    refusal
        .assert_says(400, "while broker 2 is offline; run `ottla volume online 2`, or pass stop_");
    assert!(!refusal.body.contains("wait"));
}
