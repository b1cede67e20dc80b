//! What it means for a volume that `remove_broker` has emptied it, and when that ends.

use serde_json::json;

use super::*;

fn excluded(broker: &Broker) -> Value {
    broker.cruise("GET proposals?json=true").json()["summary"]["excludedBrokersForReplicaMove"]
        .take()
}

#[test]
fn new_topics_avoid_it_while_enough_others_remain() {
    let broker = with_racks(&["a", "b", "c"]).set("default.replication.factor", 2).start();
    broker.execute("remove_broker?brokerid=3");
    broker.client().create_topic("t", 3, &[]);
    assert_eq!(broker.placed("t"), [[1, 2]; 3]);

    let raise = "POST topic_configuration?topic=t&replication_factor";
    let remedy = "add_broker, or pass exclude_recently_removed_brokers=false";
    broker.cruise(&format!("{raise}=3")).assert_says(400, remedy);
    broker.cruise(&format!("{raise}=4")).assert_says(400, "`ottla volume add`");
    broker
        .cruise(&format!("{raise}=3&exclude_recently_removed_brokers=false"))
        .assert_says(200, "");

    broker.volume("offline 2");
    broker.client().create_topic("u", 1, &[]);
    assert_eq!(broker.placed("u"), [[1, 3]]);
}

#[test]
fn a_new_volume_with_its_id_starts_afresh() {
    let broker = with_racks(&["a", "b", "c"]).start();
    broker.execute("remove_broker?brokerid=3");
    broker.volume("offline 3");
    broker.try_volume("remove 3").unwrap();
    let added = broker.volume(&format!("add {}", broker.setup.root().join("new").display()));
    assert_eq!((&added["id"], excluded(&broker)), (&json!(3), json!([])));
}

#[test]
fn a_drain_that_is_stopped_excludes_nothing() {
    let broker = with_racks(&["a", "b"]).start();
    broker.client().create_topic_on("t", &[&[1]]);
    broker.write_megabytes("t", 8);
    broker.crawl("remove_broker?brokerid=1");
    assert_eq!(excluded(&broker), json!([1]));
    broker.cruise("POST stop_proposal_execution").assert_says(200, "stopped");
    assert_eq!(excluded(&broker), json!([]));
}
