//! Version negotiation, the order of responses, and frames that no client should send.

use std::ops::RangeInclusive;

use bytes::BufMut;
use kafka_protocol::ResponseError::{InvalidRequest, UnsupportedVersion};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Request};

use crate::harness::*;

#[test]
fn api_versions_is_answered_at_every_version() {
    let broker = Broker::start();
    let mut client = broker.client();
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1.0"));
    let apis = client.call(0, &request).api_keys;
    for version in 1..=4 {
        let response = client.call(version, &request);
        assert_eq!((error(response.error_code), &response.api_keys), (None, &apis));
    }

    // Version 5 adds a cluster id and a node id, here null and -1, and keeps the response.
    let mut reply = client.call_raw::<ApiVersionsRequest>(5, b"\x02a\x021\0\xff\xff\xff\xff\0");
    assert_eq!(ApiVersionsResponse::decode(&mut reply, 4).unwrap().api_keys, apis);
}

#[test]
fn a_clients_name_and_version_are_checked() {
    let broker = Broker::start();
    let mut client = broker.client();
    let refused = Some(InvalidRequest);
    for (name, version, expected) in
        [("a-b", "1.0", None), ("", "1", refused), ("a b", "1", refused), ("a", "1-", refused)]
    {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(text(name))
            .with_client_software_version(text(version));
        assert_eq!(error(client.call(3, &request).error_code), expected, "{name} {version}");
    }
}

#[test]
fn a_client_from_the_future_is_told_which_versions_to_fall_back_to() {
    let broker = Broker::start();
    let mut client = broker.client();
    let mut reply = client.call_raw::<ApiVersionsRequest>(99, b"a layout that we cannot know");
    let response = ApiVersionsResponse::decode(&mut reply, 0).unwrap();
    assert_eq!((error(response.error_code), reply.len()), (Some(UnsupportedVersion), 0));
    let own = response.api_keys.iter().find(|api| api.api_key == ApiVersionsRequest::KEY).unwrap();
    assert_eq!(own.min_version..=own.max_version, client.versions::<ApiVersionsRequest>());
}

#[track_caller]
fn covers(advertised: RangeInclusive<i16>, needed: &[i16]) {
    assert!(needed.iter().all(|version| advertised.contains(version)), "{advertised:?}");
}

/// Such a client turns a feature off, with at most a notice, unless it sees these very versions.
#[test]
fn the_versions_that_old_librdkafka_looks_for_are_advertised() {
    let broker = Broker::start();
    let mut client = broker.client();
    covers(client.versions::<ProduceRequest>(), &[0, 3, 7]);
    covers(client.versions::<FetchRequest>(), &[4, 10]);
    covers(client.versions::<ListOffsetsRequest>(), &[1]);
    covers(client.versions::<InitProducerIdRequest>(), &[0]);
    covers(client.versions::<FindCoordinatorRequest>(), &[0]);
    covers(client.versions::<JoinGroupRequest>(), &[0]);
    covers(client.versions::<SyncGroupRequest>(), &[0]);
    covers(client.versions::<HeartbeatRequest>(), &[0]);
    covers(client.versions::<LeaveGroupRequest>(), &[0]);
    covers(client.versions::<OffsetFetchRequest>(), &[1]);
    covers(client.versions::<OffsetCommitRequest>(), &[1, 2]);
}

/// Those of librdkafka, the Java client, kafka-python 2.0.2 and kafkajs that have no alternative.
#[test]
fn the_versions_that_clients_cannot_do_without_are_advertised() {
    let broker = Broker::start();
    let mut client = broker.client();
    covers(client.versions::<AddPartitionsToTxnRequest>(), &[0]);
    covers(client.versions::<AddOffsetsToTxnRequest>(), &[0]);
    covers(client.versions::<OffsetForLeaderEpochRequest>(), &[2]);
    covers(client.versions::<ConsumerGroupHeartbeatRequest>(), &[1]);
    covers(client.versions::<TxnOffsetCommitRequest>(), &[3]);
    covers(client.versions::<CreateTopicsRequest>(), &[3, 4]);
    covers(client.versions::<DeleteTopicsRequest>(), &[1]);
    covers(client.versions::<JoinGroupRequest>(), &[1, 2]);
    // Later versions of other APIs go by topic id, which Metadata gives from version 10.
    covers(client.versions::<MetadataRequest>(), &[0, 10]);
}

#[test]
fn the_manual_lists_exactly_what_is_advertised() {
    let broker = Broker::start();
    let mut apis = broker.client().call(0, &ApiVersionsRequest::default()).api_keys;
    apis.sort_by_key(|api| api.api_key);
    let advertised = apis.iter().map(|api| {
        let name = ApiKey::try_from(api.api_key).unwrap();
        format!("| {} | {name:?} | {}-{} |", api.api_key, api.min_version, api.max_version)
    });

    let manual = include_str!("../../docs/compatibility.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| Key |")).skip(2);
    let listed = table
        .take_while(|line| !line.is_empty())
        .map(|row| row.split_inclusive('|').take(4).collect::<String>());
    assert_eq!(listed.collect::<Vec<_>>(), advertised.collect::<Vec<_>>());
}

#[test]
fn pipelined_requests_are_appended_and_answered_in_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);

    // Replies that are ready at once alternate with replies that wait for a sync. The last one
    // waits, since consumers see only what is synced.
    let mut pending = Vec::new();
    let values: Vec<_> = (0..200).map(|n| n.to_string()).collect();
    for (value, acks) in values.iter().zip([1, -1].into_iter().cycle()) {
        let request = produce_request("events", 0, Batch::of([value]).encode()).with_acks(acks);
        let produce = client.send(PRODUCE_VERSION, &request);
        let metadata =
            (value.ends_with('7')).then(|| client.send(1, &metadata_request(&["events"])));
        pending.push((produce, metadata));
    }
    for (offset, (produce, metadata)) in (0..).zip(pending) {
        assert_eq!(client.receive(produce).responses[0].partition_responses[0].base_offset, offset);
        metadata.map(|metadata| client.receive(metadata));
    }
    assert_eq!(client.values("events"), values);
}

#[test]
fn a_response_waits_its_turn_behind_a_long_poll() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let fetch = client.send(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    let metadata = client.send(12, &metadata_request(&["events"]));
    client.assert_silent();

    broker.client().append("events", &Batch::of(["wake up"]));
    client.receive(fetch);
    client.receive(metadata);
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    for byte in produce_frame(&mut client, "patient") {
        client.write(&[byte]);
    }
    eventually("it is appended", || broker.client().values("events") == ["patient"]);
}

#[test]
fn a_bad_frame_ends_its_own_connection_and_nothing_else() {
    let broker = Broker::start();
    let mut bystander = broker.client();
    bystander.create_topic("events", 1, &[]);

    let mut huge_count = b"\xff\xff\xff\xff\0\0\0\0".to_vec();
    huge_count.put_i32(i32::MAX);
    let mut many_names = 300_000_i32.to_be_bytes().to_vec();
    many_names.resize(4 + 2 * 300_000, 0);
    let frames = [
        ("a negative size", b"\xff\xff\xff\xff".to_vec()),
        ("an oversized frame", b"\x7f\xff\xff\xff".to_vec()),
        ("an empty frame", b"\0\0\0\0".to_vec()),
        ("half a header", b"\0\0\0\x03\0\x12\0".to_vec()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("TLS", b"\x16\x03\x01\x02\0\x01\0\x01\xfc\x03\x03".to_vec()),
        ("an unknown API", b"\0\0\0\x0a\x7f\0\0\0\0\0\0\x01\xff\xff".to_vec()),
        ("an API that is left out", bystander.frame::<VoteRequest>(0, b"")),
        ("a version too new", bystander.frame::<MetadataRequest>(99, b"\0\0\0\0")),
        ("a version too old", bystander.frame::<FetchRequest>(3, &[0; 20])),
        ("no body", bystander.frame::<ProduceRequest>(7, b"")),
        ("a huge count", bystander.frame::<ProduceRequest>(7, &huge_count)),
        ("a huge compact count", bystander.frame::<MetadataRequest>(12, b"\xff\xff\xff\xff\x07")),
        ("too many elements", bystander.frame::<MetadataRequest>(1, &many_names)),
    ];
    for (offset, (what, frame)) in (0..).zip(frames) {
        println!("sending {what}");
        let mut client = broker.client();
        client.write(&frame);
        client.assert_closed();
        assert_eq!(bystander.append("events", &Batch::of([what])), offset);
    }
}

#[test]
fn a_frame_that_breaks_off_appends_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let frame = produce_frame(&mut client, "incomplete");
    client.write(&frame[..frame.len() - 1]);
    client.finish_writing();
    client.assert_closed();
    assert_eq!(broker.client().append("events", &Batch::of(["complete"])), 0);
}

#[test]
fn clients_that_announce_large_frames_and_stall_do_not_hold_up_the_others() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let mut stalled: Vec<_> = (0..32).map(|_| broker.client()).collect();
    for client in &mut stalled {
        client.write(&(90_i32 << 20).to_be_bytes());
    }
    stalled[0].assert_silent();
    assert_eq!(client.append("events", &Batch::of([noise(0, 500_000)])), 0);
}

#[test]
fn randomly_damaged_requests_never_hurt_the_broker() {
    let broker = Broker::start();
    let mut bystander = broker.client();
    bystander.create_topic("kept", 1, &[]);
    bystander.append("kept", &Batch::of(["safe"]));
    bystander.create_topic("events", 1, &[]);
    bystander.append("events", &Batch::of(["first"]));

    let frames = [
        produce_frame(&mut bystander, "value"),
        bystander.frame_of(11, &fetch_request("events", &[(0, 0)]).with_min_bytes(0)),
        bystander.frame_of(5, &list_offsets_request("events", 0)),
        bystander.frame_of(9, &metadata_request(&["events"])),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for mut frame in frames.into_iter().cycle().take(800) {
        // The length and the API key stay, so that the damage reaches the handlers.
        let position = random.usize(6..frame.len());
        frame[position] = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
        let mut client = broker.client();
        client.write(&frame);
        client.finish_writing();
        client.drain();
    }
    assert_eq!(bystander.values("kept"), ["safe"]);
    assert_eq!(bystander.values("events")[0], "first");
}

fn produce_frame(client: &mut Client, value: &str) -> Vec<u8> {
    client.frame_of(7, &produce_request("events", 0, Batch::of([value]).encode()))
}
