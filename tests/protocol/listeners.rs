//! Several listeners on several volumes, as in a container: each client hears only of its own.

use std::net::SocketAddr;

use kafka_protocol::messages::{DescribeClusterRequest, FindCoordinatorRequest};

use crate::harness::*;

fn container() -> Setup {
    Setup::new()
        .volumes(3)
        .set("listeners", "INSIDE://127.0.0.1:0,CONTROLLER://:9093,HOST://127.0.0.1:0")
        .set("advertised.listeners", "INSIDE://kafka:0,HOST://localhost:0")
        .set("listener.security.protocol.map", "INSIDE:PLAINTEXT,HOST:PLAINTEXT")
        .set("controller.listener.names", "CONTROLLER")
}

fn advertised(broker: &Broker, listener: &str, ids: &[i32]) -> Vec<String> {
    let of = |&id| broker.volume_status(id)["listeners"][listener].as_str().unwrap().to_owned();
    ids.iter().map(of).collect()
}

fn on_loopback(advertised: &str) -> SocketAddr {
    ([127, 0, 0, 1], advertised.rsplit_once(':').unwrap().1.parse().unwrap()).into()
}

/// What every reply that names brokers says of them, which must agree.
#[track_caller]
fn told(address: &str) -> Vec<String> {
    let mut client = Client::connect(on_loopback(address));
    let brokers = client.call(12, &metadata_request(&[])).brokers;
    let told = Vec::from_iter(brokers.iter().map(|it| format!("{}:{}", it.host, it.port)));
    let brokers = client.call(0, &DescribeClusterRequest::default()).brokers;
    assert_eq!(Vec::from_iter(brokers.iter().map(|it| format!("{}:{}", it.host, it.port))), told);
    let found = client.call(3, &FindCoordinatorRequest::default().with_key(text("group")));
    assert!(told.contains(&format!("{}:{}", found.host, found.port)));
    told
}

#[test]
fn clients_are_told_the_addresses_of_the_listener_that_they_came_in_on() {
    let broker = container().start();
    let [inside, host] = ["INSIDE", "HOST"].map(|it| advertised(&broker, it, &[1, 2, 3]));
    assert!(inside[2].starts_with("kafka:") && host[2].starts_with("localhost:"));
    assert_eq!(on_loopback(&inside[0]), broker.kafka);
    for addresses in [&inside, &host] {
        addresses.iter().for_each(|address| assert_eq!(told(address), *addresses));
    }

    broker.client().create_topic_on("t", &[&[2, 3]]);
    Client::connect(on_loopback(&inside[1])).append("t", &Batch::of(["a"]));
    let mut of_second = Client::connect(on_loopback(&host[1]));
    assert_eq!(of_second.values("t"), ["a"]);

    broker.volume("offline 2");
    of_second.assert_closed();
    assert_eq!(told(&host[0]), [&*host[0], &*host[2]]);
    broker.volume("online 2");
    assert_eq!([told(&inside[1]), told(&host[1])], [inside, host]);
    assert!(!broker.log().contains("without authentication"));
}

#[test]
fn an_added_volume_keeps_its_addresses_and_outlives_a_listener() {
    let broker = container().start();
    let add = format!("add {} --advertise", broker.setup.root().join("fourth").display());
    let refusal = broker.try_volume(&format!("{add} ELSEWHERE://fourth:0")).unwrap_err();
    assert!(refusal.contains("there is no listener ELSEWHERE"), "{refusal}");
    broker.volume(&format!("{add} HOST://fourth:0"));

    let broker = broker.stop().start();
    let host = advertised(&broker, "HOST", &[1, 2, 3, 4]);
    assert!(host[3].starts_with("fourth:"));
    assert_eq!(told(&host[3]), host);

    let setup = broker.stop().set("listeners", "INSIDE://127.0.0.1:0");
    let broker = setup.set("advertised.listeners", "INSIDE://kafka:0").start();
    let inside = advertised(&broker, "INSIDE", &[1, 2, 3, 4]);
    assert_eq!(told(&inside[3]), inside);
}

#[test]
fn a_port_that_is_open_to_the_network_gets_one_warning() {
    let broker = Setup::new().volumes(2).set("listeners", "PLAINTEXT://:0").start();
    let warnings = broker.log().matches("open to the network without authentication").count();
    assert_eq!(warnings, 1);
}

#[test]
fn a_tls_handshake_is_not_taken_for_a_huge_request() {
    let broker = Setup::new().set("socket.request.max.bytes", i32::MAX).start();
    let mut client = broker.client();
    client.write(&[0x16, 3, 1, 2, 0, 1]);
    client.assert_closed();
    eventually("it is logged", || broker.log().contains("speaks TLS to a port without it"));
}
