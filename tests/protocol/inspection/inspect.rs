use std::io::Read;
use std::process::Stdio;

use super::*;

/// The items of one type, from an inspection that must find no damage.
#[track_caller]
fn items(setup: &Setup, arguments: &str, kind: &str) -> Value {
    let (all, is_success) = report(setup, &format!("inspect {arguments}"));
    assert!(is_success, "{all}");
    of_type(&all, kind)
}

fn of_type(items: &Value, kind: &str) -> Value {
    items.as_array().unwrap().iter().filter(|it| it["type"] == kind).cloned().collect()
}

#[test]
fn it_shows_batches_and_records_and_measures_codecs_beside_a_running_broker() {
    let broker = Setup::new().set("log.index.interval.bytes", 0).start();
    let (mut client, setup) = (broker.client(), &broker.setup);
    client.create_topic("events", 1, &[]);
    let (producer, text) = (client.new_producer(), "the same words again, ".repeat(50));
    let codecs = [Codec::None, Codec::Gzip, Codec::SnappyXerial, Codec::Lz4, Codec::Zstd];
    let batches = (0..).zip(codecs).map(|(index, codec)| {
        let times = [1_000, 2_000].map(|it| it + i64::from(index));
        Batch::of([&text; 2]).codec(codec).producer(producer, 0, 2 * index).timestamps(times)
    });
    let batches = Vec::from_iter(batches);
    batches.iter().for_each(|batch| _ = client.append("events", batch));
    let hostile = b"\x1b[2J\n\xc2\x9b\xe2\x80\xae\xff\"\\";
    client.append(
        "events",
        &Batch::of([hostile]).key("k\"\u{9b}").header("h", "\x07").timestamps([0]),
    );
    let segment = setup.segments("events")[0].display().to_string();

    let names = ["none", "gzip", "snappy", "lz4", "zstd"];
    let expected = (0..).zip(names).zip(&batches).map(|((index, codec), batch): ((i64, _), _)| {
        let (bytes, plain) = (batch.encode(), batches[0].encode().len());
        let crc = u32::from_be_bytes(*bytes[field::CRC..].first_chunk().unwrap());
        json!([
            2 * index,
            2 * index + 1,
            codec,
            bytes.len(),
            plain,
            crc,
            producer,
            2 * index,
            2_000 + index
        ])
    });
    let fields = "first_offset last_offset codec bytes uncompressed_bytes crc producer_id base_sequence max_timestamp";
    assert_eq!(
        columns(&items(setup, &format!("{segment} --to 9"), "batch"), fields),
        Value::from_iter(expected)
    );
    assert_eq!(
        columns(
            &items(setup, &format!("{segment} --records --from 9"), "record"),
            "offset timestamp key value headers"
        ),
        json!([
            [9, 2_004, null, text, []],
            [10, 0, "k\"\u{9b}", {"base64": "G1sySgrCm+KArv8iXA=="}, [["h", "\x07"]]],
        ])
    );
    let printed = ottla(setup, &format!("inspect {segment} --records")).printed;
    let line = r#"key="k\"\u{9b}"  header "h"="\u{7}"  value=\u{1b}[2J\n\u{9b}\u{202e}\xff"\\"#;
    assert!(printed.lines().any(|it| it.ends_with(line)), "{printed}");
    let as_json = ottla(setup, &format!("inspect {segment} --records --json")).printed;
    assert!(!(printed + &as_json).contains(|it: char| it.is_control() && it != '\n'));

    // What it measures is what the broker stores when it is told to use that codec.
    let trials = items(setup, &format!("{segment} --codecs --to 1"), "codec");
    for (trial, codec) in trials.as_array().unwrap().iter().zip(names) {
        client.create_topic(
            codec,
            1,
            &[("compression.type", &codec.replace("none", "uncompressed"))],
        );
        client.append(codec, &batches[0]);
        let stored = setup.segments(codec)[0].metadata().unwrap().len();
        assert_eq!([&trial["codec"], &trial["bytes"]], [&json!(codec), &json!(stored)]);
    }
    assert_eq!(columns(&trials, "codec"), json!(names.map(|it| [it])));

    let setup = broker.stop();
    let index = segment.replace(".log", ".index");
    let first = &columns(&items(&setup, &index, "offset_entry"), "last_offset position")[0];
    assert_eq!(first, &json!([3, batches[0].encode().len()]));
    let times =
        items(&setup, &format!("{} --from 9", segment.replace(".log", ".timeindex")), "time_entry");
    assert_eq!(columns(&times, "last_offset timestamp"), json!([[9, 2_004]]));
    flip(index.as_ref(), 8 + 2);
    assert!(
        ottla(&setup, &format!("inspect {index}"))
            .printed
            .contains("at byte 16: the entry is out of order")
    );
    assert!(
        items(&setup, "data/volume-1/catalog", "commit").to_string().contains(r#""name":"events""#)
    );
    let journal =
        ["a", "b"].map(|it| items(&setup, &format!("data/volume-1/journal-{it}"), "journal_entry"));
    assert!(journal.iter().any(|it| it[0]["bytes"] == batches[0].encode().len()), "{journal:?}");
}

#[test]
fn it_goes_on_past_damage_and_tells_that_from_a_torn_tail() {
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[]);
    // Each record holds what could pass for the next batch.
    let decoy =
        |offset: i64| Batch::of(["decoy"]).forge(field::BASE_OFFSET, offset.to_be_bytes()).encode();
    (0..4).for_each(|it| {
        _ = broker.client().append("events", &Batch::of([[decoy(it + 1), decoy(it + 2)].concat()]))
    });
    let setup = broker.stop();
    let path = &setup.segments("events")[0];
    let whole = fs::read(path).unwrap();
    fs::write(path, [&whole[..], b"half of a batch"].concat()).unwrap();
    assert_eq!(
        columns(&items(&setup, &path.display().to_string(), "torn_tail"), "position"),
        json!([[whole.len()]])
    );

    flip(path, whole.len() / 4 + field::CRC);
    let (all, is_success) =
        report(&setup, &format!("inspect {}", path.parent().unwrap().display()));
    assert_eq!(columns(&of_type(&all, "damage"), "first_offset last_offset"), json!([[1, 1]]));
    let size = whole.len() / 4;
    assert_eq!(
        columns(&of_type(&all, "batch"), "first_offset bytes"),
        json!([[0, size], [2, size], [3, size]])
    );
    assert!(!is_success);

    fs::write(setup.root().join("noise"), noise(1, 5_000)).unwrap();
    assert!(ottla(&setup, "inspect noise").printed.contains("DAMAGE"));
    for (arguments, words) in [
        ("nowhere", "cannot find nowhere"),
        ("data/policies", "is no data directory"),
        ("data --codecs", "need a segment"),
        ("noise --from 5 --to 4", "--from must not be above --to"),
        ("s3://bucket/key.segment", "AWS_ACCESS_KEY_ID is not set"),
    ] {
        let errors = ottla(&setup, &format!("inspect {arguments}")).errors;
        assert!(errors.contains(words), "{arguments}: {errors}");
    }
}

#[test]
fn it_leads_from_a_data_directory_or_a_tier_to_the_batches_and_changes_nothing() {
    let setup = tiered(Setup::new(), &[]).stop();
    let before = changes(setup.root());
    let partitions = items(&setup, "data", "partition");
    assert_eq!(
        columns(&partitions, "topic start_offset end_offset segments"),
        json!([["events", 0, 7, 4]])
    );
    let local =
        items(&setup, &format!("{} --to 5", partitions[0]["dir"].as_str().unwrap()), "batch");

    let objects = items(&setup, &format!("file://{} --to 5", setup.tier_dir().display()), "object");
    assert_eq!(columns(&objects, "first_offset last_offset"), json!([[0, 1], [2, 3], [4, 5]]));
    let keys =
        Vec::from_iter(objects.as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap()));
    assert_eq!(items(&setup, &format!("file://{}", keys.join(" ")), "batch"), local);
    assert!(ottla(&setup, "verify --data-dir data").is_success && changes(setup.root()) == before);

    let mut reader = command(&setup, &format!("inspect --records {}", keys[0]));
    let mut reader = reader.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    reader.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let ended = reader.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");

    flip(keys[1].as_ref(), 1_000);
    let (all, is_success) = report(&setup, &format!("inspect {}", keys.join(" ")));
    assert_eq!(columns(&of_type(&all, "damage"), "first_offset last_offset"), json!([[2, 3]]));
    assert_eq!((of_type(&all, "total")[0]["records"].as_i64(), is_success), (Some(4), false));
}
