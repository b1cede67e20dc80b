//! The five codecs, from producers and as a topic's `compression.type`.

use bytes::BufMut;
use kafka_protocol::ResponseError::*;
use kafka_protocol::records::Compression;

use crate::harness::*;

/// Large enough to span several blocks of any codec.
fn log_lines() -> Vec<String> {
    (0..2000).map(|n| format!(r#"{{"level":"info","request":{n},"path":"/orders"}}"#)).collect()
}

#[test]
fn every_codec_is_stored_untouched_by_default() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("logs", 1, &[]);
    for codec in Codec::ALL {
        let batch = Batch::of(log_lines()).codec(codec);
        let offset = client.append("logs", &batch);
        let stored = client.fetch("logs", 0, offset).records.unwrap();
        assert!(stored[field::MAGIC..] == batch.encode()[field::MAGIC..], "{codec:?}");
    }
}

#[test]
fn a_topics_codec_replaces_any_other_and_changes_no_record() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("untouched", 1, &[]);
    let producer = client.new_producer();
    let lines = log_lines();
    let start = now_ms();
    let sent = (0..).step_by(lines.len()).zip(Codec::ALL).map(|(sequence, codec)| {
        let batch = Batch::of(&lines).timestamps((0..start).rev()).key("key").header("trace", "1");
        batch.producer(producer, 0, sequence).codec(codec)
    });
    let sent: Vec<_> = sent.collect();
    for batch in &sent {
        client.append("untouched", batch);
    }
    let expected = client.consume("untouched", 0, 0);

    for (topic, compression) in [
        ("uncompressed", Compression::None),
        ("gzip", Compression::Gzip),
        ("snappy", Compression::Snappy),
        ("lz4", Compression::Lz4),
        ("zstd", Compression::Zstd),
    ] {
        client.create_topic(topic, 1, &[("compression.type", topic)]);
        for batch in &sent {
            let offset = client.append(topic, batch);
            assert_eq!(
                batches(&client.fetch(topic, 0, offset).records)[0].compression,
                compression
            );
        }
        assert!(client.consume(topic, 0, 0) == expected, "{topic}");
    }
    assert!(broker.metric("ottla_policy_calls_total", &[r#"decision="compression""#]) >= 30.0);
}

/// Some clients write the two version fields in the wrong byte order.
#[test]
fn framed_snappy_is_told_by_its_magic_bytes_alone() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("logs", 1, &[("compression.type", "uncompressed")]);
    let batch = Batch::of(log_lines()).codec(Codec::SnappyXerial);
    client.append("logs", &batch.forge(field::RECORDS + 8, b"\x01\0\0\0\x01\0\0\0"));
    assert!(client.values("logs") == log_lines());
}

/// The Java client refuses linked blocks.
#[test]
fn lz4_is_written_in_independent_blocks() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("logs", 1, &[("compression.type", "lz4")]);
    client.append("logs", &Batch::of(log_lines()));
    let frame = client.fetch("logs", 0, 0).records.unwrap().slice(field::RECORDS..);
    assert_eq!(frame[..4], 0x184D_2204_u32.to_le_bytes());
    assert_ne!(frame[4] & 0x20, 0);
}

#[test]
fn zstd_is_kept_from_clients_that_are_too_old_for_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("logs", 1, &[("compression.type", "zstd")]);
    let produce = produce_request("logs", 0, Batch::of(["a"]).codec(Codec::Zstd).encode());
    for (version, expected) in [(6, Some(UnsupportedCompressionType)), (7, None)] {
        let response = client.call(version, &produce);
        assert_eq!(error(response.responses[0].partition_responses[0].error_code), expected);
    }
    for (version, expected) in [(9, Some(UnsupportedCompressionType)), (10, None)] {
        let response = client.call(version, &fetch_request("logs", &[(0, 0)]));
        assert_eq!(error(response.responses[0].partitions[0].error_code), expected);
    }
}

#[test]
fn a_damaged_stream_is_refused_even_under_a_good_crc() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("logs", 1, &[]);
    for codec in Codec::ALL {
        let batch = Batch::of(log_lines()).codec(codec);
        let body = batch.encode().slice(field::RECORDS..);
        for damaged in [body[..body.len() / 2].to_vec(), noise(1, 500), Vec::new()] {
            let refusal = error(client.produce("logs", 0, &batch.clone().body(damaged)).error_code);
            let is_final =
                matches!(refusal, Some(CorruptMessage | InvalidRecord | MessageTooLarge));
            assert!(is_final, "{codec:?}: {refusal:?}");
        }
    }
    assert_eq!(client.offset("logs", LATEST), 0);
}

#[test]
fn a_decompression_bomb_is_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("logs", 1, &[]);

    // One well-formed record whose value is a gibibyte of zeros, in some tens of kilobytes.
    let mut zstd = Codec::Zstd.compress(b"\x94\x80\x80\x80\x08\0\0\0\x01\x80\x80\x80\x80\x08");
    zstd.extend(Codec::Zstd.compress(&vec![0; 1 << 20]).repeat(1024));
    zstd.extend(Codec::Zstd.compress(&[0]));
    // Snappy states its size first: here 4 GiB, which these few bytes cannot hold.
    let snappy = b"\xff\xff\xff\xff\x0f\0a".to_vec();
    let mut xerial = Codec::SnappyXerial.compress(b"");
    xerial.put_u32(snappy.len() as u32);
    xerial.extend(&snappy);

    for (codec, bomb, refusal) in [
        (Codec::Zstd, zstd, MessageTooLarge),
        (Codec::Snappy, snappy, InvalidRecord),
        (Codec::SnappyXerial, xerial, InvalidRecord),
    ] {
        let response = client.produce("logs", 0, &Batch::of([""]).codec(codec).body(bomb));
        assert_eq!(error(response.error_code), Some(refusal), "{codec:?}: {response:?}");
    }

    // What merely compresses very well is no bomb.
    assert_eq!(client.append("logs", &Batch::of([vec![0; 16 << 20]]).codec(Codec::Zstd)), 0);
}

#[test]
fn a_topic_can_limit_the_size_of_a_compressed_record() {
    let broker = Broker::start();
    let mut client = broker.client();
    // Besides its value, such a record has 7 bytes.
    client.create_topic("logs", 1, &[("max.decompressed.message.bytes", "107")]);
    for codec in Codec::ALL {
        client.append("logs", &Batch::of([[0; 100]; 3]).codec(codec));
        let response = client.produce("logs", 0, &Batch::of([[0; 101]]).codec(codec));
        assert_eq!(error(response.error_code), (codec != Codec::None).then_some(InvalidRecord));
    }
}
