use kafka_protocol::ResponseError::KafkaStorageError;

use super::*;

/// With the tier. It fails just when there is a problem.
#[track_caller]
fn verify(setup: &Setup) -> Value {
    let arguments = format!("verify --data-dir data --tier file://{}", setup.tier_dir().display());
    let (report, is_success) = report(setup, &arguments);
    assert_eq!(is_success, report["problems"] == json!([]), "{report}");
    report
}

/// Each problem's file name, first offset, and number of good copies.
#[track_caller]
fn problems(setup: &Setup) -> Value {
    let brief = |it: &Value| {
        let name = it["place"].as_str().unwrap().rsplit(['/', '.']).next();
        json!([name, it["first_offset"], it["good_copies"].as_array().unwrap().len()])
    };
    verify(setup)["problems"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn it_finds_a_changed_bit_in_every_kind_of_file_and_says_where_a_good_copy_is() {
    let broker = tiered(Setup::new().volumes(2).set("default.replication.factor", 2), &[]);
    let running = verify(&broker.setup);
    assert!(running["unchecked"][0].as_str().unwrap().contains("A broker is running"), "{running}");
    let setup = broker.stop();
    let sound = verify(&setup);
    assert_eq!(columns(&json!([sound]), "problems notes unchecked"), json!([[[], [], []]]));
    assert_eq!(columns(&json!([sound["checked"]]), "volumes segments"), json!([[2, 8]]));
    assert_eq!(sound["checked"]["objects"], setup.objects().len());

    let (segments, objects, volume) =
        (setup.segments("events"), setup.objects(), setup.data_dir().join("volume-1"));
    let manifest = files(&setup.tier_dir(), "manifest").pop().unwrap();
    let object_bytes = objects[0].metadata().unwrap().len() as usize;
    for (path, position, expected) in [
        (&segments[1], FILLER_BYTES + 1_000, json!(["log", 3, 1])),
        (&segments[0].with_extension("index"), 3, json!(["index", null, 1])),
        (&objects[0], 1_000, json!(["segment", 0, 1])),
        (&objects[0], object_bytes - 30, json!(["segment", 0, 1])),
        (&objects[0], 0, json!(["segment", null, 0])),
        (&manifest, 30, json!(["manifest", null, 0])),
        (&volume.join("catalog"), 60, json!(["catalog", null, 1])),
        (&volume.join("checkpoint"), 60, json!(["checkpoint", null, 1])),
        (&volume.join("groups.state"), 60, json!(["state", null, 1])),
        (&volume.join("transactions.state"), 60, json!(["state", null, 1])),
        (&volume.join("policies.state"), 60, json!(["state", null, 1])),
        (&volume.join("volume.json"), 0, json!(["json", null, 1])),
    ] {
        flip(path, position);
        assert_eq!(problems(&setup), json!([expected]), "{path:?}");
        flip(path, position);
    }

    // The same offsets and lengths, under good CRCs.
    let whole = fs::read(&segments[3]).unwrap();
    let time = i64::from_be_bytes(*whole[field::MAX_TIMESTAMP..].first_chunk().unwrap());
    let mut other = Batch::of([noise(99, FILLER_BYTES)]).timestamps([time]).encode().to_vec();
    other[..16].copy_from_slice(&whole[..16]);
    fs::write(&segments[3], other).unwrap();
    assert!(
        verify(&setup)["problems"][0]["detail"].as_str().unwrap().contains("differ from those of")
    );
    fs::write(&segments[3], whole).unwrap();

    fs::write(segments[0].with_file_name("notes.txt"), "").unwrap();
    fs::copy(
        &objects[0],
        objects[0].with_file_name("00000000000000000000-1-0000000000000000.segment"),
    )
    .unwrap();
    fs::remove_file(segments[0].with_extension("index")).unwrap();
    let harmless = verify(&setup);
    assert_eq!(
        (&harmless["problems"], harmless["notes"].as_array().unwrap().len()),
        (&json!([]), 3)
    );
    let without_tier = ottla(&setup, "verify --data-dir data").printed;
    assert!(
        without_tier.contains("Not checked: The tier, which was last at file://"),
        "{without_tier}"
    );
    let elsewhere = format!("verify --data-dir data --tier file://{}", volume.display());
    assert!(ottla(&setup, &elsewhere).printed.contains("it has nothing of cluster"));
    assert!(ottla(&setup, "verify --data-dir tier").errors.contains("tier is no data directory"));
}

#[test]
fn the_setting_that_it_gives_has_consumers_pass_what_the_disk_and_the_tier_have_lost() {
    let broker = tiered(Setup::new(), &[("local.retention.bytes", "1")]);
    eventually("they leave the disk", || broker.setup.segments("events").len() == 1);
    let setup = broker.kill();
    let (objects, active) = (setup.objects(), setup.segments("events").remove(0));
    fs::write(&active, [fs::read(&active).unwrap(), noise(0, 99)].concat()).unwrap();
    assert!(verify(&setup)["notes"][0].as_str().unwrap().contains("has a torn tail"));
    assert_eq!(problems(&setup), json!([]));

    flip(&active, 1_000);
    fs::write(&objects[1], &fs::read(&objects[1]).unwrap()[..1_000]).unwrap();
    assert_eq!(problems(&setup), json!([["log", 6, 0], ["segment", 2, 0]]));
    let flag = "--set log.accept.lost.offsets=events-0:2-3,events-0:6-6";
    assert_eq!(verify(&setup)["to_accept_losses"], flag);

    let broker = setup.set("log.accept.lost.offsets", "events-0:6").start();
    let response = broker.client().call(FETCH_VERSION, &long_poll("events", &[(0, 2)]));
    assert_eq!(error(response.responses[0].partitions[0].error_code), Some(KafkaStorageError));
    assert!(broker.log().contains("restart with --set log.accept.lost.offsets=events-0:2-3"));

    let broker = broker.kill().set("log.accept.lost.offsets", "events-0:2-3,events-0:6-6").start();
    // Until there is more, only a client that can read an empty batch learns of a gap at the end.
    for (version, bytes) in [(10, 0), (11, field::RECORDS)] {
        let mut response = broker.client().call(version, &fetch_request("events", &[(0, 6)]));
        assert_eq!(response.responses[0].partitions.remove(0).records.unwrap().len(), bytes);
    }
    assert_eq!(broker.client().append("events", &Batch::of(["next"])), 7);
    for (from, next) in [(1, 1), (2, 4), (3, 4), (6, 7)] {
        let response = broker.client().call(FETCH_VERSION, &long_poll("events", &[(0, from)]));
        assert_eq!(records(&response.responses[0].partitions[0].records)[0].offset, next);
    }
    assert_eq!(problems(&broker.stop()), json!([["segment", 2, 0]]));
}
