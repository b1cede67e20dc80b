//! A policy proposes, the core checks.

use super::*;

#[test]
fn retention_deletes_whole_stable_segments_or_nothing() {
    for (below, expected, failures) in [
        (i64::MIN, None, 0),
        (9, None, 0),
        (25, Some(20), 0),
        (45, Some(40), 0),
        (46, None, 1),
        (i64::MAX, None, 1),
    ] {
        let host = Host::with_puppet(&format!("delete_below = {below}"));
        assert_eq!(host.deleted(["t"]), [expected], "{below}");
        assert_eq!(host.counter("failures", "retention", "puppet"), failures);
    }
}

#[test]
fn an_offset_past_the_stable_one_spares_only_its_partition_and_is_reported() {
    let host = Host::with_puppet("delete_below = 60");
    let partitions = [log(topic("t"), 0), log(topic("t"), 1).with_last_stable_offset(60)];
    let facts = LogFacts::new(NOW).with_partitions(partitions);
    let output = logged(|| {
        let [deletion] = &host.cuts(facts)[..] else { panic!("not one deletion") };
        assert_eq!((deletion.partition, deletion.below), (1, 60));
        assert_eq!(deletion.reason, "as told (policy `puppet`)");
    });
    assert_mentions(&output, "ERROR");
    assert_mentions(&output, "delete t-0 below 60, past the last stable offset 45");
}

#[test]
fn policies_are_not_shown_topics_that_are_not_theirs_to_touch() {
    let host = Host::with_puppet("delete_below = 20\nupload_below = 40");
    let facts = LogFacts::new(NOW).with_partitions([
        log(topic("compacted").with_configs([("cleanup.policy", "compact")]), 0),
        log(topic("both").with_configs([("cleanup.policy", "compact,delete")]), 0),
        log(topic("untiered").with_configs([("remote.storage.enable", "false")]), 0),
    ]);
    let deleted = Vec::from_iter(host.cuts(facts.clone()).into_iter().map(|d| d.topic));
    assert_eq!(deleted, ["both", "untiered"]);
    assert!(host.policies.hotset(facts).iter().all(|action| action.topic != "untiered"));
}

#[test]
fn hotset_moves_whole_segments_that_are_ready() {
    for (parameters, expected) in [
        ("upload_below = 1000", (Some(40), None, false)),
        ("upload_below = 39\nevict_below = 19", (None, None, false)),
        ("evict_below = 29\nroll = true", (None, Some(20), true)),
    ] {
        assert_eq!(Host::with_puppet(parameters).hotset(), expected, "{parameters}");
    }
}

#[test]
fn evicting_what_is_not_uploaded_hands_the_decision_to_the_default() {
    let host = Host::with_puppet("evict_below = 40\nroll = true");
    let output = logged(|| assert_eq!(host.hotset(), (Some(40), Some(30), false)));
    assert_mentions(&output, "evict t-0 below 40, but the tier ends at 30");
}

#[test]
fn a_batch_gets_the_producers_codec_the_topics_or_none() {
    let default = Codec::Zstd.at_level(7);
    for (parameters, expected) in [
        ("", None),
        ("append_codec = 0", Some(Codec::None.into())),
        ("append_codec = 3\nlevel = 17", Some(Codec::Lz4.at_level(17))),
        ("append_codec = 4", Some(Codec::Zstd.into())),
        ("append_codec = 4\nlevel = 23", Some(default)),
        ("append_codec = 1", Some(default)),
    ] {
        assert_eq!(Host::with_puppet(parameters).on_append(topic("t")), expected, "{parameters}");
    }
}

#[test]
fn a_refused_codec_is_logged_with_the_policys_reason() {
    let host = Host::with_puppet("append_codec = 4");
    let topic = topic("t").with_configs([("compression.type", "producer")]);
    let output = logged(|| assert_eq!(host.on_append(topic), None));
    assert_mentions(&output, "Zstd is neither the producer's codec nor one that the topic allows");
    assert_mentions(&output, "(its reason: as told)");
}

#[test]
fn a_topic_can_allow_further_codecs() {
    let host = Host::with_puppet("append_codec = 1");
    let allowing = |codecs| topic("t").with_configs([("compression.allowed.types", codecs)]);
    assert_eq!(host.on_append(allowing("snappy,gzip")), Some(Codec::Gzip.into()));
    assert_eq!(host.on_append(allowing("snappy")), Some(Codec::Zstd.at_level(7)));
}

#[test]
fn an_upload_gets_any_codec_at_a_level_that_it_has() {
    for (parameters, expected) in [
        ("", Codec::None.into()),
        ("upload_codec = 1\nlevel = 9", Codec::Gzip.at_level(9)),
        ("upload_codec = 2\nlevel = 1", Codec::Zstd.at_level(1)),
    ] {
        assert_eq!(Host::with_puppet(parameters).on_upload(), expected, "{parameters}");
    }
}

#[test]
fn replicas_go_to_as_many_different_online_volumes_as_asked() {
    assert_eq!(Host::with_puppet("replicas = [3, 1]").place(2), Ok(vec![3, 1]));
    for (replicas, fault) in [
        ("[3]", "has 1 replicas instead of 2"),
        ("[3, 3]", "on volume 3 twice"),
        ("[3, 4]", "on volume 4, which is unknown, offline"),
        ("[3, 9]", "on volume 9, which is unknown"),
    ] {
        let host = Host::with_puppet(&format!("replicas = {replicas}"));
        assert_mentions(&logged(|| assert_eq!(host.place(2), Ok(vec![1, 2]))), fault);
    }
}

#[test]
fn an_impossible_or_refused_placement_is_an_error() {
    let host = Host::with_puppet("refuse = true");
    assert_eq!(host.place(1), Err(PlacementError::Refused("as told (policy `puppet`)".into())));
    for factor in [0, 4] {
        assert_eq!(
            host.place(factor),
            Err(PlacementError::ReplicationFactor { factor, volumes: 3 })
        );
    }
}
