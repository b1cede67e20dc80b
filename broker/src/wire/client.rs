//! A client's half of the format, for tests.

use bytes::Bytes;

use super::{Api, Decode, Encode, Frame, Payload, Reader, Writer};

/// Without its length prefix, and with no client id.
pub(crate) fn encode_request<A: Api + Encode>(request: &A, version: i16) -> Bytes {
    let mut writer = Writer::new(version, version >= A::FLEXIBLE_FROM);
    writer.tagged_fields(Vec::new());
    request.encode(&mut writer);
    let (correlation_id, null) = (0_i32.to_be_bytes(), (-1_i16).to_be_bytes());
    let body = body_of(writer.into_frame(0)).unwrap();
    [&A::KEY.to_be_bytes()[..], &version.to_be_bytes(), &correlation_id, &null, &body]
        .concat()
        .into()
}

/// `None` if there is no response, or a file that it takes batches from cannot be read.
pub(crate) fn decode_response<A: Api<Response: Decode>>(
    frame: Frame,
    version: i16,
) -> Option<A::Response> {
    let mut reader = Reader::new(body_of(frame)?);
    reader.set_version(version, version >= A::FLEXIBLE_FROM);
    reader.tagged_fields(|_, _| Ok(())).unwrap();
    Some(reader.read().unwrap())
}

/// What follows the length and the correlation id.
fn body_of(frame: Frame) -> Option<Bytes> {
    let mut bytes = Vec::new();
    for piece in frame {
        match piece {
            Payload::Memory(piece) => bytes.extend_from_slice(&piece),
            Payload::File(range) => bytes.extend_from_slice(&range.read().ok()?),
        }
    }
    (!bytes.is_empty()).then(|| Bytes::from(bytes).slice(8..))
}
