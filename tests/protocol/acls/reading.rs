//! A change of the rules reaches fetches that are under way.

use kafka_protocol::messages::fetch_request::ReplicaState;

use super::*;

fn with_topic() -> (Broker, Client) {
    let broker = guarded(Setup::new()).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    (broker, client)
}

/// The error and the number of records of each partition.
fn outcome(response: &FetchResponse) -> Vec<(Option<ResponseError>, usize)> {
    let partitions = response.responses.iter().flat_map(|it| &it.partitions);
    partitions.map(|it| (error(it.error_code), records(&it.records).len())).collect()
}

const REFUSED: [(Option<ResponseError>, usize); 1] = [(Some(TopicAuthorizationFailed), 0)];

#[test]
fn a_long_poll_that_has_lost_its_right_gets_no_records() {
    let (broker, mut admin) = with_topic();
    let mut reader = broker.client();
    let waiting = reader.send(FETCH_VERSION, &long_poll("t", &[(0, 0)]));
    reader.assert_silent();
    let own = closing("t").with_principal(text("User:ANONYMOUS"));
    let all_but_reading = vec![own.clone().with_operation(2), own.with_permission_type(DENY)];
    assert_eq!(admin.create_acls(all_but_reading), [None; 2]);
    admin.append("t", &Batch::of(["secret"]));
    assert_eq!(outcome(&reader.receive(waiting)), REFUSED);
}

#[test]
fn a_session_is_checked_at_each_fetch_and_none_opens_without_a_right() {
    let (_broker, mut client) = with_topic();
    client.append("t", &Batch::of(["a"]));
    let opening = fetch_request("t", &[(0, 0)]).with_session_epoch(0);
    let id = client.call(FETCH_VERSION, &opening).session_id;
    let next = |epoch| FetchRequest::default().with_session_id(id).with_session_epoch(epoch);

    client.close_topic("t");
    assert_eq!(outcome(&client.call(FETCH_VERSION, &next(1))), REFUSED);
    let refused = client.call(FETCH_VERSION, &opening);
    assert_eq!((refused.session_id, outcome(&refused)), (0, REFUSED.into()));
    client.open_topic("t");
    assert_eq!(outcome(&client.call(FETCH_VERSION, &next(2))), [(None, 1)]);
}

#[test]
fn a_fetch_that_names_a_replica_needs_the_right_of_a_broker() {
    let (_broker, mut client) = with_topic();
    let mut request = fetch_request("t", &[(0, 0)]);
    request.topics[0].topic_id = client.describe("t").topic_id;
    let describing = closing("kafka-cluster").with_resource_type(CLUSTER).with_operation(DESCRIBE);
    assert_eq!(client.create_acls(vec![describing]), [None]);
    assert_eq!(outcome(&client.call(15, &request)), [(None, 0)]);
    let replica = ReplicaState::default().with_replica_id(BrokerId(2));
    assert_eq!(outcome(&client.call(15, &request.with_replica_state(replica))), REFUSED);
}
