//! A segment's object, read as a consumer reads it.

use std::io::Read;
use std::sync::Arc;

use bytes::BufMut;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use serde_json::{Value, json};
use uuid::Uuid;

use super::object::Footer;
use super::{Encoder, ObjectId, Origin, Reader, RemoteSegment, Store};
use crate::crc;
use crate::fuzz::{Target, join, parts, within};
use crate::metrics::Metrics;
use crate::record::fuzz::{bytes_of, sample_log};
use crate::record::{self, Aborted, Codec, Compression, Limit};

/// The footer's JSON and then the chunks, each a part. Positions and CRCs are put right.
pub static OBJECT: Target = Target::new(samples, check);

/// More than any chunk here comes to, unless it is a bomb.
const CHUNK_BYTES_MAX: u64 = 1 << 20;

fn samples() -> Vec<Vec<u8>> {
    let object = ObjectId {
        topic: Uuid::from_u128(1),
        partition: 0,
        base_offset: 0,
        writer_epoch: 1,
        attempt: 7,
    };
    let sample = |codec| {
        let origin = Origin { object, topic_name: "t".into(), first_write: 1, last_write: 2 };
        let mut encoder = Encoder::new(origin, Compression { codec, level: None });
        for chunk in sample_log().chunks(6) {
            chunk.chunks(1).for_each(|it| encoder.add(&it[0].header, &bytes_of(it)));
            encoder.chunk_ends();
        }
        let aborted = Aborted { producer_id: 7, first_offset: 0, last_offset: 12 };
        let segment = encoder.finish(vec![aborted]).unwrap();
        let bytes = encoder.take(usize::MAX);
        let footer = Footer::parse(&segment, &bytes[segment.footer_position as usize..]).unwrap();
        let chunks = footer
            .chunks
            .iter()
            .map(|it| bytes[it.range().start as usize..it.range().end as usize].to_vec());
        join(&Vec::from_iter([serde_json::to_vec(&footer).unwrap()].into_iter().chain(chunks)))
    };
    Codec::ALL.map(sample).into()
}

/// Goes by `docs/storage.md`. The catalog is taken to agree with the footer.
fn assemble(input: &[u8]) -> Option<(RemoteSegment, Vec<u8>)> {
    let mut parts = parts(input);
    let mut footer: Value = serde_json::from_slice(parts.next()?).ok()?;
    let (mut object, mut size, mut end_offset) = (b"ottlaseg\0\0\0\x01".to_vec(), 0_u64, 0);
    for chunk in footer.get_mut("chunks")?.as_array_mut()? {
        let (stored, mut batches) = (parts.next()?, Vec::new());
        let codec: Codec = serde_json::from_value(chunk.get("codec")?.clone()).ok()?;
        _ = codec.decoder(stored).map(|it| it.take(CHUNK_BYTES_MAX).read_to_end(&mut batches));
        (chunk["position"], chunk["stored_size"]) = (json!(object.len()), json!(stored.len()));
        chunk["crc"] = json!(crc::of(&batches));
        (size, end_offset) =
            (size.checked_add(chunk["size"].as_u64()?)?, chunk["end_offset"].as_i64()?);
        object.extend(stored);
        (batches.len() < CHUNK_BYTES_MAX as usize).then_some(())?;
    }
    let (footer_position, text) = (object.len() as u64, footer.to_string());
    object.put_slice(text.as_bytes());
    [text.len() as u32, crc::of(text.as_bytes()), 1].into_iter().for_each(|it| object.put_u32(it));
    object.put_slice(b"ottlaseg");
    let segment = RemoteSegment {
        object: serde_json::from_value(footer["origin"]["object"].clone()).ok()?,
        end_offset,
        size,
        max_timestamp: 0,
        first_write: 0,
        last_write: 0,
        object_size: object.len() as u64,
        footer_position,
    };
    Some((segment, object))
}

fn check(input: &[u8]) -> Option<()> {
    let (segment, object) = assemble(input)?;
    assert!(Footer::parse(&segment, &object).is_err());
    let footer = Footer::parse(&segment, &object[segment.footer_position as usize..]).ok()?;
    for chunk in &footer.chunks {
        let stored = object[chunk.range().start as usize..chunk.range().end as usize].to_vec();
        let decoded = within(4 * CHUNK_BYTES_MAX as usize, || chunk.decode(segment.object, stored));
        // The cache counts on it.
        assert!(decoded.iter().all(|it| it.len() == chunk.size as usize));
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let store = Arc::new(Store::over(InMemory::new(), "cluster".into(), "memory".into()));
        store.objects.put(&store.path(segment.object), object.into()).await.unwrap();
        let is_verified = verify(&store, &segment).await.is_some();
        let reader = Reader::new(store, 1 << 40, Metrics::default());
        let limit = Limit { end_offset: segment.end_offset, bytes: 200, at_least_one: true };
        let mut from = segment.object.base_offset;
        while from < segment.end_offset {
            let excerpt = reader.wait_for(|| reader.read(&segment, &[], from, limit)).await;
            assert!(excerpt.is_ok() || !is_verified, "it is verified, and cannot be read");
            let excerpt = excerpt.ok()?;
            assert!(!excerpt.batches.is_empty(), "a consumer would wait at {from} for ever");
            for (header, _) in record::batches(&excerpt.batches).map(Result::unwrap) {
                assert!(header.end_offset() > from, "the offsets go back");
                from = header.end_offset();
            }
        }
        reader.find_time(&segment, 3, 2_600).await.ok().map(drop)
    })
}

/// As `ottla inspect`, `ottla verify` and a restore read it.
async fn verify(store: &Store, segment: &RemoteSegment) -> Option<()> {
    let object = store.open_key(&segment.object.to_string()).await.ok()?;
    for chunk in object.chunks() {
        object.read(chunk, true).await.ok()?;
    }
    Some(())
}
