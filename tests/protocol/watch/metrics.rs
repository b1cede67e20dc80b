use std::collections::BTreeSet;
use std::fs;

use super::{UNRULY, commit_at, is_inert};
use crate::harness::*;

const OTHER: &str = r#"topic="(other)""#;

fn of(broker: &Broker, name: &str, topic: &str) -> f64 {
    broker.metric(name, &[&format!(r#"topic="{topic}""#)])
}

#[cfg(target_os = "linux")]
#[test]
fn the_manual_lists_every_metric_and_names_no_other() {
    let writer = Setup::new().tiered().start();
    fs::write(writer.setup.data_dir().join("policies/broken.wasm"), "").unwrap();
    eventually("it is rejected", || writer.get("/readyz").contains("policy_rejected: "));
    let tier = format!("file://{}", writer.setup.tier_dir().display());
    let reader = Setup::new().read_only().flag("--tier", tier).start();
    let pages = writer.get("/metrics") + &reader.get("/metrics");
    let types = pages.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let real = BTreeSet::from_iter(types);

    let read = |name| fs::read_to_string(format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR")));
    let manual = read("metrics.md").unwrap();
    let rows = manual.lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        let kind = rest.split(' ').next()?;
        let name = name.split('{').next()?;
        ["counter", "gauge", "histogram"].contains(&kind).then_some((name, kind))
    });
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(rows).symmetric_difference(&real)),
        [&("", ""); 0]
    );

    let prose = manual.clone() + &read("alerts.yml").unwrap() + &read("operations.md").unwrap();
    let words = prose.split(|char: char| !char.is_ascii_lowercase() && char != '_');
    for word in words.filter(|word| word.starts_with("ottla_")) {
        let stem = ["_bucket", "_sum", "_count"].iter().find_map(|it| word.strip_suffix(it));
        assert!(real.iter().any(|&(name, _)| name == stem.unwrap_or(word)), "{word}");
    }
    let kinds = pages.lines().filter_map(|line| line.strip_prefix("ottla_problem{kind=\""));
    for kind in kinds.filter_map(|rest| rest.split('"').next()) {
        assert!(prose.contains(&format!("| `{kind}` |")), "{kind}");
    }
}

#[test]
fn a_topics_figures_follow_its_records_into_the_tier_and_back() {
    let broker = Setup::new().tiered().brisk().start();
    let mut client = broker.client();
    let limits = [("local.retention.bytes", "1"), ("retention.bytes", "100000000")];
    client.create_topic("t", 1, &[("segment.bytes", "1048576"), limits[0], limits[1]]);
    client.create_topic("idle", 2, &[]);
    let values = client.fill("t", 5);
    let t = |name| of(&broker, name, "t");
    eventually("two segments are evicted", || t("ottla_tier_evictions_total") == 2.0);
    assert!(client.values("t") == values);

    let batch = t("ottla_produced_bytes_total") / 5.0;
    let stored: u64 = broker.setup.objects().iter().map(|it| it.metadata().unwrap().len()).sum();
    for (name, expected) in [
        ("ottla_produced_records_total", 5.0),
        ("ottla_log_local_bytes", batch),
        ("ottla_log_local_segments", 1.0),
        ("ottla_log_remote_bytes", 4.0 * batch),
        ("ottla_log_remote_segments", 2.0),
        ("ottla_log_retention_used_ratio", 5.0 * batch / 1e8),
        ("ottla_tier_stored_bytes", stored as f64),
        ("ottla_tier_uploads_total", 2.0),
        ("ottla_tier_uploaded_bytes_total", stored as f64),
        ("ottla_tier_upload_lag_segments", 0.0),
    ] {
        assert_eq!(t(name), expected, "{name}");
    }
    let fetched = |source| broker.metric("ottla_fetched_bytes_total", &[r#"topic="t""#, source]);
    assert_eq!([r#""disk""#, r#""tier""#].map(fetched), [batch, 4.0 * batch]);
    let downloads = broker.metric("ottla_tier_download_duration_seconds_count", &[]);
    assert!(downloads >= 2.0 && downloads == t("ottla_tier_downloads_total"), "{downloads}");
    assert_eq!(of(&broker, "ottla_partitions", "idle"), 2.0);
    assert_eq!(of(&broker, "ottla_produced_bytes_total", "idle"), 0.0);
    assert!(broker.metric("ottla_policy_call_seconds_total", &[r#"decision="hotset""#]) > 0.0);

    // A file in the place of its directory takes the store down.
    let (tier, away) = (broker.setup.tier_dir(), broker.setup.root().join("away"));
    fs::rename(&tier, &away).unwrap();
    fs::write(&tier, "").unwrap();
    client.fill("t", 2);
    eventually("the upload fails", || t("ottla_tier_failing_partitions") == 1.0);
    assert_eq!(t("ottla_tier_upload_lag_bytes"), 2.0 * batch);
    assert!(t("ottla_tier_upload_failures_total") > 0.0);
    assert!(broker.get("/readyz").starts_with("degraded\ntier_failing: "));
    client.delete_topic("t");
    assert!(!broker.get("/metrics").contains(r#"topic="t""#));
    eventually("its objects wait", || broker.metric("ottla_tier_delete_lag_objects", &[]) >= 2.0);

    fs::remove_file(&tier).unwrap();
    fs::rename(&away, &tier).unwrap();
    eventually("they go", || broker.metric("ottla_tier_deleted_objects_total", &[OTHER]) >= 2.0);
    broker.await_verdict("/readyz", 200, &["ok"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_fetch_that_outwaits_its_download_is_counted() {
    let broker = Setup::new().tiered().brisk().set("remote.fetch.max.wait.ms", 1).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("segment.bytes", "1048576"), ("local.retention.bytes", "1")]);
    client.fill("t", 3);
    eventually("a segment is evicted", || client.offset("t", EARLIEST_LOCAL) == 2);

    // Opening a pipe waits for a writer.
    let object = broker.setup.objects().remove(0);
    fs::remove_file(&object).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &object, rustix::fs::Mode::RUSR).unwrap();
    for offset in [0, 2, 3] {
        assert_eq!(client.fetch("t", 0, offset).error_code, 0);
        assert_eq!(broker.metric("ottla_tier_expired_fetches_total", &[]), 1.0);
    }
}

#[test]
fn requests_are_timed_and_their_errors_counted_once_for_each_answer() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    (0..3).for_each(|_| _ = client.append("t", &Batch::of(["a"])));
    client.produce("t", 7, &Batch::of(["lost"]));
    client.call(12, &fetch_request("t", &[(0, 99), (8, 0), (9, 0)]));

    let (produce, fetch) = (r#"api="Produce""#, r#"api="Fetch""#);
    assert_eq!(broker.metric("ottla_request_duration_seconds_count", &[produce]), 4.0);
    assert_eq!(broker.metric("ottla_request_duration_seconds_bucket", &[produce, "+Inf"]), 4.0);
    assert!(broker.metric("ottla_request_duration_seconds_sum", &[produce]) > 0.0);
    let errors = |api, code| broker.metric("ottla_request_errors_total", &[api, code]);
    assert_eq!(errors(produce, "UNKNOWN_TOPIC_OR_PARTITION"), 1.0);
    assert_eq!(errors(fetch, "UNKNOWN_TOPIC_OR_PARTITION"), 1.0);
    assert_eq!(errors(fetch, "OFFSET_OUT_OF_RANGE"), 1.0);
    assert_eq!(broker.metric("ottla_request_errors_total", &[]), 3.0);
    assert_eq!(broker.metric("ottla_volume_sync_duration_seconds_count", &[r#"volume="1""#]), 3.0);
}

#[test]
fn topics_beyond_the_cap_are_summed_and_that_sum_never_falls() {
    let broker = Setup::new().set("metrics.names.max", 2).start();
    let mut client = broker.client();
    let mut add = |topic| {
        client.create_topic(topic, 1, &[]);
        client.append(topic, &Batch::of(["a"]));
    };
    ["a", "b", "c", "d"].into_iter().for_each(&mut add);
    let records = |topic| of(&broker, "ottla_produced_records_total", topic);
    assert_eq!(["a", "b", "c", "(other)"].map(records), [1.0, 1.0, 0.0, 2.0]);
    assert_eq!(broker.metric("ottla_partitions", &[OTHER]), 2.0);

    ["a", "c"].into_iter().for_each(|topic| broker.client().delete_topic(topic));
    add("e");
    assert_eq!(["b", "e", "(other)"].map(records), [1.0, 1.0, 2.0]);
    assert!(!broker.get("/metrics").contains(r#"topic="a""#));

    commit_at(&mut client, "secret", "b", 0);
    let broker = broker.stop().set("metrics.names.max", 0).start();
    let page = broker.get("/metrics");
    assert!(!page.contains(r#"topic="b""#) && !page.contains("secret"), "{page}");
    assert_eq!(broker.metric("ottla_group_lag_records", &[OTHER]), 1.0);
}

#[test]
fn the_groups_furthest_behind_are_named_and_no_name_breaks_out_or_passes_for_another() {
    let broker = Setup::new().set("metrics.names.max", 6).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    client.append("t", &Batch::of(["a"; 10]));
    let [long, longer] = ["", "y"].map(|end| "x".repeat(30_000) + end);
    let groups = [UNRULY, "(other)", "\n", r"\n", &long, &longer, "near", "nearer"];
    (0..).zip(groups).for_each(|(offset, group)| commit_at(&mut client, group, "t", offset));

    let page = broker.get("/metrics");
    let samples = page.lines().filter_map(|it| it.strip_prefix("ottla_group_lag_records{"));
    let (labels, lags): (BTreeSet<_>, Vec<_>) =
        samples.filter_map(|it| it.rsplit_once("} ")).unzip();
    assert_eq!((labels.len(), lags), (7, vec!["10", "9", "8", "7", "6", "5", "7"]));
    assert!(is_inert(&page) && labels.iter().all(|it| it.len() < 400), "{labels:?}");
    assert_eq!(broker.metric("ottla_group_lag_records", &[r#"group="(other)""#]), 7.0);
    assert_eq!(broker.metric("ottla_groups", &[]), 8.0);
}
