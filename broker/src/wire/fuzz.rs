//! Requests, and the messages that consumers put inside them, against `kafka-protocol`.

#![expect(clippy::extra_unused_type_parameters, reason = "samples do not need the oracle")]

use std::fmt::Debug;

use kafka_protocol::messages as oracle;
use kafka_protocol::protocol::{Decodable, Encodable};

use super::client::encode_request;
use super::consumer_protocol::{Assignment, Subscription};
use super::sample::{Sample, Sampler, Suggest, for_each_api};
use super::*;
use crate::fuzz::{Target, within};

/// A frame without its length.
pub static REQUEST: Target = Target::new(request_samples, request);
/// The metadata of a JoinGroup, or an assignment.
pub static CONSUMER_PROTOCOL: Target = Target::new(embedded_samples, embedded);

/// An element can be one byte on the wire, and vectors grow by doubling.
fn bytes_max(input: &[u8]) -> usize {
    1024 + 256 * input.len()
}

/// One frame for each API, at a version and with values that are drawn at random.
pub(crate) fn draw_requests(random: &mut fastrand::Rng, suggest: Suggest) -> Vec<Bytes> {
    fn draw<A: Api + Sample + Encode, O>(
        frames: &mut Vec<Bytes>,
        random: &mut fastrand::Rng,
        suggest: Suggest,
    ) {
        let mut sampler = Sampler::new(random.i16(A::VERSIONS), random.u64(..));
        sampler.suggest = Some(suggest);
        frames.push(encode_request(&A::sample(&mut sampler), sampler.version));
    }
    let mut frames = Vec::new();
    for_each_api!(draw(&mut frames, random, suggest));
    frames
}

fn request_samples() -> Vec<Vec<u8>> {
    fn add<A: Api + Sample + Encode, O>(frames: &mut Vec<Vec<u8>>) {
        let frame = |version| encode_request(&A::sample(&mut Sampler::new(version, 1)), version);
        frames.extend(A::VERSIONS.map(frame).map(Vec::from));
    }
    let mut frames = Vec::new();
    for_each_api!(add(&mut frames));
    frames
}

fn request(input: &[u8]) -> Option<()> {
    fn check<A, O>(key: i16, frame: &Bytes, outcome: &mut Option<()>)
    where
        A: Api + Encode + PartialEq + Debug,
        O: kafka_protocol::protocol::Request,
    {
        if key != A::KEY {
            return;
        }
        let decode = || decode_request::<A>(frame.clone());
        let Ok((header, request)) = within(bytes_max(frame), decode) else { return };
        *outcome = Some(());
        let version = header.api_version;
        let canonical = encode_request(&request, version);
        let (_, again) = decode_request::<A>(canonical.clone()).unwrap();
        assert_eq!(encode_request(&again, version), canonical);

        // The oracle allocates for any count, so it must not lose its place. It would in one of
        // Fetch's tagged fields whose size is wrong, and at a cursor that is not announced by a 1.
        let may_stray = version >= A::FLEXIBLE_FROM
            && [fetch::Request::KEY, describe_topic_partitions::Request::KEY].contains(&key);
        if (O::VERSIONS.min..=O::VERSIONS.max).contains(&version)
            && let Some(theirs) =
                through_oracle::<O>(if may_stray { &canonical } else { frame }, version)
        {
            assert_eq!(decode_request::<A>(theirs).unwrap().1, request);
        }
    }
    let ((key, ..), frame) = (peek_api(input).ok()?, Bytes::copy_from_slice(input));
    let mut outcome = None;
    for_each_api!(check(key, &frame, &mut outcome));
    outcome
}

/// The frame as the oracle would write it. It refuses some that Kafka takes, such as bad UTF-8.
fn through_oracle<O: kafka_protocol::protocol::Request>(
    frame: &Bytes,
    version: i16,
) -> Option<Bytes> {
    let (mut unread, mut written) = (frame.clone(), Vec::new());
    let header = oracle::RequestHeader::decode(&mut unread, O::header_version(version)).ok()?;
    header.encode(&mut written, O::header_version(version)).ok()?;
    O::decode(&mut unread, version).ok()?.encode(&mut written, version).ok()?;
    Some(written.into())
}

fn embedded_samples() -> Vec<Vec<u8>> {
    let subscription = Subscription::sample(&mut Sampler::new(3, 1)).to_bytes();
    vec![subscription.into(), Assignment::sample(&mut Sampler::new(0, 1)).to_bytes().into()]
}

fn embedded(input: &[u8]) -> Option<()> {
    let bytes = Bytes::copy_from_slice(input);
    // The broker writes no user data, and its encoder takes none that is large.
    let subscription = within(bytes_max(input), || Subscription::parse(&bytes)).map(|ours| {
        let ours = Subscription { user_data: None, ..ours };
        assert_eq!(Subscription::parse(&ours.to_bytes()).as_ref(), Some(&ours));
        if let Ok(theirs) = oracle::ConsumerProtocolSubscription::decode(&mut bytes.slice(2..), 0) {
            assert!(theirs.topics.iter().map(|it| it.as_str()).eq(&ours.topics));
        }
    });
    let assignment = within(bytes_max(input), || Assignment::parse(&bytes)).map(|ours| {
        let ours = Assignment { user_data: None, ..ours };
        assert_eq!(Assignment::parse(&ours.to_bytes()).as_ref(), Some(&ours));
        let mut unread = bytes.slice(bytes.len().min(2)..);
        if let Ok(theirs) = oracle::ConsumerProtocolAssignment::decode(&mut unread, 0) {
            let theirs =
                theirs.assigned_partitions.iter().map(|it| (it.topic.as_str(), &it.partitions));
            assert!(
                theirs.eq(ours.assigned_partitions.iter().map(|it| (&*it.topic, &it.partitions)))
            );
        }
    });
    subscription.or(assignment)
}
