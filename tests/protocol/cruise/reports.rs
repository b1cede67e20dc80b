//! The endpoints that only look.

use serde_json::json;

use super::*;

#[test]
fn the_load_is_what_is_on_the_disks_and_on_the_wire() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.client().create_topic_on("big", &[&[1, 2], &[3, 1]]);
    broker.write_megabytes("big", 1);
    let bytes: u64 =
        broker.setup.segments("big").iter().map(|it| it.metadata().unwrap().len()).sum();
    let megabytes = bytes as f64 / MIB as f64;
    let is_all = |figure: &Value| (figure.as_f64().unwrap() - megabytes).abs() < 1e-9;

    let load = broker.cruise("GET load?json=true&populate_disk_info=true").json();
    let follower = &load["brokers"][1];
    assert!(is_all(&follower["DiskMB"]) && load["brokers"][2]["DiskMB"] == 0.0, "{load}");
    assert_eq!([&follower["Broker"], &follower["Leaders"], &follower["Replicas"]], [2, 0, 1]);
    assert_eq!([&follower["Rack"], &follower["CpuPct"]], [&json!("b"), &Value::Null]);
    assert!(
        follower["DiskState"].as_object().unwrap().keys().all(|path| path.ends_with("volume-2"))
    );
    assert_eq!(load["hosts"][0]["Replicas"], 4);

    let records = |query| {
        broker.cruise(&format!("GET partition_load?json=true&{query}")).json()["records"].take()
    };
    let heaviest = records("entries=1");
    assert!(is_all(&heaviest[0]["disk"]) && heaviest[1].is_null(), "{heaviest}");
    assert_eq!(heaviest[0]["followers"], json!([2]));
    assert_eq!(records("brokerid=3")[0]["partition"], 1);
    assert_eq!(records("partition=1-5&topic=b.*")[0]["leader"], 3);
    assert_eq!(records("topic=b"), json!([]));

    // Rates fade, so a slow machine may need another round.
    let mut client = broker.at_leader("big");
    eventually("traffic shows", || {
        client.append("big", &Batch::of(["record"; 100]));
        client.fetch("big", 0, 0);
        let (busiest, load) =
            (records("resource=nw_out"), broker.cruise("GET load?json=true").json());
        let ([leader, follower, other], busiest) =
            ([0, 1, 2].map(|at| &load["brokers"][at]), &busiest[0]);
        assert_eq!(
            [&follower["NwOutRate"], &follower["LeaderNwInRate"], &other["PnwOutRate"]],
            [0.0; 3]
        );
        let rates = [&busiest["networkInbound"], &busiest["networkOutbound"], &busiest["msg_in"]];
        let sums = [&leader["LeaderNwInRate"], &leader["NwOutRate"], &follower["FollowerNwInRate"]];
        rates.iter().chain(&sums).all(|rate| rate.as_f64().unwrap() > 0.0)
    });

    for (request, expected) in [
        ("GET load", "LEADERS/REPLICAS\n"),
        ("GET partition_load", "big-0,      1,       [2],"),
        ("GET kafka_cluster_state?verbose=true", "Other Partitions:\nPARTITION"),
        ("GET state", "numValidPartitions: 2"),
        ("GET proposals?verbose=true", "Current load:\n"),
        ("GET user_tasks", "GET /kafkacruisecontrol/state\n"),
    ] {
        broker.cruise(request).assert_says(200, expected);
    }
}

#[test]
fn an_empty_broker_answers_everything() {
    let broker = with_racks(&["a"]).start();
    for endpoint in
        ["load", "partition_load", "state", "kafka_cluster_state", "proposals", "user_tasks"]
    {
        let answer = broker.cruise(&format!("GET {endpoint}?json=true"));
        assert_eq!(answer.json()["version"], 1);
        assert!(answer.head.contains("cruise-control-version: 2.5.0"));
        assert!(!broker.cruise(&format!("GET {endpoint}")).body.contains("NaN"));
    }
    let state = broker.cruise("GET state?json=true").json();
    assert_eq!(state["AnalyzerState"]["readyGoals"][0], "RackAwareGoal");
    assert_eq!(state["AnomalyDetectorState"]["balancednessScore"], 100.0);
    assert_eq!(broker.cruise("POST stop_proposal_execution").status, 200);
}

#[test]
fn a_task_can_be_looked_up_and_polled_without_running_again() {
    let broker = with_racks(&["a", "b"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    let request = "POST topic_configuration?topic=t&replication_factor=2&dryrun=false";
    let (before, first, after) = (now_ms(), broker.cruise(request), now_ms());
    assert_eq!(broker.await_task(first.task()), "Completed");

    let header = format!("User-Task-ID: {}\r\n", first.task());
    assert_eq!(broker.cruise_with(request, &header, "").body, first.body);
    broker.cruise_with("GET state", &header, "").assert_says(400, "belongs to POST");
    broker.cruise_with(request, "User-Task-ID: 1\r\n", "").assert_says(400, "no known task");
    broker.cruise("POST remove_broker?brokerid=1").assert_says(400, "only 1 broker(s)");

    let tasks = |query| {
        broker.cruise(&format!("GET user_tasks?json=true&{query}")).json()["userTasks"].take()
    };
    let found = tasks("endpoints=TOPIC_CONFIGURATION&fetch_completed_task=true");
    let start = found[0]["StartMs"].as_str().unwrap();
    assert!((before..=after).contains(&start.parse().unwrap()));
    let expected = json!([{
        "UserTaskId": first.task(),
        "RequestURL": request.replace(' ', " /kafkacruisecontrol/"),
        "ClientIdentity": "127.0.0.1",
        "StartMs": start,
        "Status": "Completed",
        "originalResponse": first.body,
    }]);
    assert_eq!(found, expected);
    assert_eq!(tasks("types=CompletedWithError"), tasks("entries=1"));
}

#[test]
fn a_host_counts_a_shared_file_system_once() {
    let load = Setup::new().volumes(3).start().cruise("GET load?json=true").json();
    assert_eq!(load["hosts"][0]["DiskCapacityMB"], load["brokers"][0]["DiskCapacityMB"]);
}
