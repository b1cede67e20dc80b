//! The codec against an independent one, `kafka-protocol`, and against malformed fields.

#![expect(clippy::extra_unused_type_parameters, reason = "not every check needs the oracle")]

use std::fmt::Debug;

use kafka_protocol::messages as oracle;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message, StrBytes};

use super::decode::ELEMENTS_MAX;
use super::encode::INLINE_BYTES_MAX;
use super::sample::{Sample, Sampler, for_each_api};
use super::*;

fn flatten(frame: Frame) -> Bytes {
    let pieces = frame.into_iter().flat_map(|piece| match piece {
        Payload::Memory(bytes) => bytes,
        Payload::File(range) => panic!("unexpected {range:?}"),
    });
    pieces.collect()
}

fn body<A: Api>(message: &impl Encode, version: i16) -> Bytes {
    let mut writer = Writer::new(version, version >= A::FLEXIBLE_FROM);
    message.encode(&mut writer);
    flatten(writer.into_frame(0)).slice(8..)
}

/// A request frame, with a header that the oracle wrote.
fn frame<A: Api>(version: i16, body: &[u8]) -> Bytes {
    let header = oracle::RequestHeader::default()
        .with_request_api_key(A::KEY)
        .with_request_api_version(version)
        .with_correlation_id(7)
        .with_client_id(Some(StrBytes::from_static_str("test")));
    let mut frame = Vec::new();
    header.encode(&mut frame, if version >= A::FLEXIBLE_FROM { 2 } else { 1 }).unwrap();
    frame.extend(body);
    frame.into()
}

fn decode<A: Api>(version: i16, body: &[u8]) -> Result<A, DecodeError> {
    decode_request(frame::<A>(version, body)).map(|(_, request)| request)
}

/// The oracle must read each sampled value into the field of the same name, and write the very
/// same bytes again.
fn assert_oracle_agrees<O: Decodable + Encodable + Debug>(bytes: Bytes, sampler: &Sampler) {
    let what = format!("{} v{}", std::any::type_name::<O>(), sampler.version);
    let message = O::decode(&mut bytes.clone(), sampler.version).expect(&what);
    let mut again = Vec::new();
    message.encode(&mut again, sampler.version).expect(&what);
    assert_eq!(bytes, again, "{what}");

    // Kafka has renamed this field since, in some messages.
    let shown = format!("{message:?}").replace("generation_id_or_member_epoch", "generation_id");
    for (name, value) in &sampler.notes {
        let name = name.replace("generation_id_or_member_epoch", "generation_id");
        let label = format!(" {name}: ");
        let mut fields = shown.split(&label).skip(1).filter_map(|rest| rest.split(':').next());
        assert!(fields.any(|field| field.contains(value)), "{what}: no {name}={value} in {shown}");
    }
}

#[test]
fn every_version_shared_with_the_oracle_agrees_field_by_field() {
    fn check<A, O>()
    where
        A: Api<Response: Sample> + Sample + Encode,
        O: kafka_protocol::protocol::Request<Response: Debug> + Debug,
    {
        assert_eq!(A::KEY, O::KEY);
        assert!(A::VERSIONS.contains(&O::VERSIONS.min) && A::VERSIONS.contains(&O::VERSIONS.max));
        for version in O::VERSIONS.min..=<O as Message>::VERSIONS.max {
            assert_eq!(version >= A::FLEXIBLE_FROM, O::header_version(version) == 2);
            for seed in 0..8 {
                let mut sampler = Sampler::new(version, seed);
                let request = body::<A>(&A::sample(&mut sampler), version);
                assert_oracle_agrees::<O>(request, &sampler);

                let mut sampler = Sampler::new(version, seed);
                let response = A::Response::sample(&mut sampler);
                let mut reply = flatten(encode_response::<A>(7, version, response).0);
                assert_eq!(reply.split_to(4), (reply.len() as i32).to_be_bytes()[..]);
                let header_version = O::Response::header_version(version);
                let header = oracle::ResponseHeader::decode(&mut reply, header_version).unwrap();
                assert_eq!(header.correlation_id, 7);
                assert_oracle_agrees::<O::Response>(reply, &sampler);
            }
        }
    }
    for_each_api!(check());
}

#[test]
fn every_request_decodes_whole_and_fails_when_cut_anywhere() {
    fn check<A: Api + Sample + Encode + PartialEq + Debug, O>() {
        for version in A::VERSIONS {
            let request = A::sample(&mut Sampler::new(version, 0));
            let frame = frame::<A>(version, &body::<A>(&request, version));
            let header = RequestHeader {
                api_key: A::KEY,
                api_version: version,
                correlation_id: 7,
                client_id: "test".into(),
            };
            assert_eq!(peek_api(&frame), Ok((A::KEY, version, 7)));
            assert_eq!(decode_request(frame.clone()), Ok((header, request)));
            for len in 0..frame.len() {
                assert_eq!(decode_request::<A>(frame.slice(..len)), Err(DecodeError::Truncated));
            }
        }
    }
    for_each_api!(check());
    assert_eq!(peek_api(&[0; 7]), Err(DecodeError::Truncated));
}

#[test]
fn each_kind_of_malformed_field_has_its_error() {
    let classic = |body: &[u8]| decode::<delete_groups::Request>(0, body).unwrap_err();
    assert_eq!(classic(b"\x7f\xff\xff\xff"), DecodeError::TooManyElements);
    assert_eq!(classic(b"\xff\xff\xff\xfe"), DecodeError::NegativeLength(-2));
    assert_eq!(classic(b"\xff\xff\xff\xff"), DecodeError::UnexpectedNull);
    assert_eq!(classic(b"\0\0\0\x01\xff\xff"), DecodeError::UnexpectedNull);
    let mangled = decode::<delete_groups::Request>(0, b"\0\0\0\x01\0\x02a\xc3").unwrap();
    assert_eq!(mangled.groups_names, ["a\u{fffd}"]);

    let flexible = |body: &[u8]| decode::<delete_groups::Request>(2, body).unwrap_err();
    assert_eq!(flexible(b"\xff\xff\xff\xff\x0f"), DecodeError::TooManyElements);
    assert_eq!(flexible(b"\xff\xff\xff\xff\x10"), DecodeError::VarintTooLong);
    assert_eq!(flexible(b"\x80\x80\x80\x80\x80\0"), DecodeError::VarintTooLong);
    assert_eq!(flexible(b"\x02\x81\x80\x02"), DecodeError::StringTooLong(32_768));
    assert_eq!(flexible(b"\x01\xff\xff\xff\x7f"), DecodeError::TooManyElements);

    let unsupported = DecodeError::UnsupportedVersion { api: "Fetch", version: 3 };
    assert_eq!(decode::<fetch::Request>(3, &[]), Err(unsupported));
}

#[test]
fn the_arrays_of_a_request_share_one_allowance() {
    let request = |states, types| {
        let request = list_groups::Request {
            states_filter: vec![String::new(); states],
            types_filter: vec![String::new(); types],
        };
        decode::<list_groups::Request>(5, &body::<list_groups::Request>(&request, 5)).map(drop)
    };
    assert_eq!(request(ELEMENTS_MAX - 1, 1), Ok(()));
    assert_eq!(request(ELEMENTS_MAX - 1, 2), Err(DecodeError::TooManyElements));
}

#[test]
fn unknown_tags_and_trailing_bytes_are_skipped() {
    let topic = oracle::fetch_request::FetchTopic::default()
        .with_unknown_tagged_field(9, Bytes::from_static(b"from the future"));
    let theirs = oracle::FetchRequest::default()
        .with_cluster_id(Some("a tag that we leave out".into()))
        .with_topics(vec![topic])
        .with_rack_id("rack".into())
        .with_replica_state(oracle::fetch_request::ReplicaState::default().with_replica_epoch(3));
    let mut bytes = Vec::new();
    theirs.encode(&mut bytes, 15).unwrap();
    bytes.extend(b"trailing");

    let ours = decode::<fetch::Request>(15, &bytes).unwrap();
    assert_eq!((ours.rack_id.as_str(), ours.replica_state.replica_epoch), ("rack", 3));
}

#[test]
fn fields_that_a_version_lacks_have_their_defaults() {
    let request = decode::<metadata::Request>(1, b"\xff\xff\xff\xff").unwrap();
    assert_eq!((request.topics, request.allow_auto_topic_creation), (None, true));
}

#[test]
fn tagged_fields_with_their_defaults_are_not_sent() {
    let response = api_versions::Response::default();
    assert_eq!(body::<api_versions::Request>(&response, 3), b"\0\0\x01\0\0\0\0\0"[..]);
}

#[test]
fn none_is_null_only_where_the_version_allows_it() {
    let response = join_group::Response { protocol_name: None, ..Default::default() };
    let protocol_name = |version| {
        let mut bytes = body::<join_group::Request>(&response, version);
        oracle::JoinGroupResponse::decode(&mut bytes, version).unwrap().protocol_name
    };
    assert_eq!([5, 6, 7].map(protocol_name), [Some("".into()), Some("".into()), None]);
}

#[test]
fn an_overlong_string_is_cut_between_characters() {
    let error_message = Some("é".repeat(20_000));
    let response = find_coordinator::Response { error_message, port: 9092, ..Default::default() };
    for version in [1, 3] {
        let mut bytes = body::<find_coordinator::Request>(&response, version);
        let read = oracle::FindCoordinatorResponse::decode(&mut bytes, version).unwrap();
        assert_eq!((read.error_message.unwrap().len(), read.port), (32_766, 9092));
    }
}

fn fetch_response(records: impl IntoIterator<Item = Payload>) -> Frame {
    let partition = |records| fetch::ResponsePartition { records, ..Default::default() };
    let partitions = records.into_iter().map(partition).collect();
    let responses = vec![fetch::ResponseTopic { partitions, ..Default::default() }];
    encode_response::<fetch::Request>(7, 12, fetch::Response { responses, ..Default::default() }).0
}

#[test]
fn large_records_are_not_copied_in_either_direction() {
    let records = Bytes::from(vec![1; INLINE_BYTES_MAX + 1]);
    let partition_data =
        vec![produce::RequestPartition { index: 0, records: Some(records.clone()) }];
    let topic_data = vec![produce::RequestTopic { partition_data, ..Default::default() }];
    let request = produce::Request { topic_data, ..Default::default() };
    let frame = frame::<produce::Request>(9, &body::<produce::Request>(&request, 9));
    let (_, request) = decode_request::<produce::Request>(frame.clone()).unwrap();
    let decoded = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert!(frame.as_ptr_range().contains(&decoded.as_ptr()));

    let sent = [records.clone(), records.slice(..10), records.clone()];
    let reply = fetch_response(sent.clone().map(Payload::Memory));
    let originals = reply.iter().map(|piece| match piece {
        Payload::Memory(bytes) => bytes.as_ptr() == records.as_ptr(),
        Payload::File(_) => false,
    });
    assert_eq!(originals.collect::<Vec<_>>(), [false, true, false, true, false]);

    let read = oracle::FetchResponse::decode(&mut flatten(reply).slice(9..), 12).unwrap();
    let received = read.responses[0].partitions.iter().map(|p| p.records.clone().unwrap());
    assert_eq!(received.collect::<Vec<_>>(), sent);
}

#[test]
fn a_small_reply_is_one_piece_and_its_empty_records_are_not_null() {
    let reply = fetch_response([Payload::default()]);
    assert_eq!(reply.len(), 1);
    let read = oracle::FetchResponse::decode(&mut flatten(reply).slice(9..), 12).unwrap();
    assert_eq!(read.responses[0].partitions[0].records, Some(Bytes::new()));
}

#[test]
fn a_response_too_large_for_any_frame_is_sent_empty() {
    let mebibyte = Payload::Memory(vec![0; 1 << 20].into());
    assert_eq!(flatten(fetch_response(vec![mebibyte; 2048])), b"\0\0\0\x04\0\0\0\x07"[..]);
}

#[test]
fn error_codes_have_kafkas_numbers_and_names() {
    let mut named = 0;
    for code in (-1..200).filter(|&code| code != 0) {
        let ours = ErrorCode(code).to_string();
        if ours != format!("error code {code}") {
            let theirs =
                format!("{:?}", kafka_protocol::ResponseError::try_from_code(code).unwrap());
            assert_eq!(ours.replace('_', ""), theirs.to_uppercase());
            named += 1;
        }
    }
    assert!(named > 50);
    assert_eq!(format!("{:?}", ErrorCode::default()), "NONE");
}
