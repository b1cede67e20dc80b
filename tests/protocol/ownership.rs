//! Two brokers are given one tier, and only one of them writes to it.

use std::fs;
use std::path::Path;
use std::process::Command;

use kafka_protocol::ResponseError::PolicyViolation;
use rustix::process::Signal;

use crate::harness::*;

const SUPERSEDED: &str = "has been taken over, or is an older copy";

fn on(tier: &Path) -> Setup {
    Setup::new().brisk().set("log.segment.bytes", 1 << 20).flag("--tier", url(tier))
}

fn url(tier: &Path) -> String {
    format!("file://{}", tier.display())
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

#[test]
fn a_frozen_broker_that_was_replaced_is_fenced_when_it_wakes_and_loses_nothing() {
    let root = tempfile::tempdir().unwrap();
    let tier = root.path().join("tier");
    let old = on(&tier).start();
    old.client().create_topic("t", 1, &[("local.retention.bytes", "1")]);
    let mut values = old.client().fill("t", 5);
    eventually("segments are evicted", || old.setup.segments("t").len() == 1);

    let complaint = on(&tier).fail_to_start();
    assert!(complaint.contains("run `ottla restore`"), "{complaint}");

    old.freeze();
    let setup = on(&tier);
    copy(&old.setup.data_dir(), &setup.data_dir());
    let new = setup.start();
    old.signal(Signal::CONT);

    let mut client = old.client();
    eventually("it refuses writes", || {
        let refusal = error(client.produce("t", 0, &Batch::of(["late"])).error_code);
        values.extend(refusal.is_none().then(|| "late".into()));
        refusal == Some(PolicyViolation)
    });
    let (status, reason) = old.request("GET /readyz HTTP/1.0\r\n", b"");
    assert!(status == 503 && reason.starts_with("unready\nfenced: "), "{reason}");
    assert_eq!(old.get("/healthz"), "ok\n", "a restart would be refused");
    assert_eq!(old.metric("ottla_tier_fenced", &[]), 1.0);
    eventually("it says so", || old.log().contains("this broker is fenced"));
    assert!(client.values("t") == values);

    let setup = old.stop();
    let complaint = setup.fail_to_start();
    assert!(complaint.contains(SUPERSEDED), "{complaint}");
    assert!(new.client().values("t") == values[..5]);
    assert_eq!(new.get("/healthz"), "ok\n");
    drop(new);

    // The remedy that the complaint names.
    let folder = complaint.split("the tier's folder ").nth(1).unwrap().split(' ').next().unwrap();
    let other = root.path().join("other");
    fs::create_dir(&other).unwrap();
    copy(&tier.join(folder), &other);
    let old = setup.flag("--tier", url(&other)).start();
    assert!(old.client().values("t") == values);
    assert_eq!(old.client().append("t", &Batch::of(["on"])), values.len() as i64);
}

#[test]
fn what_a_crash_or_a_predecessor_left_in_the_tier_is_swept() {
    let broker = Setup::new().brisk().tiered().set("log.segment.bytes", 1 << 20).start();
    broker.client().create_topic("t", 1, &[]);
    let values = broker.client().fill("t", 3);
    eventually("a segment is uploaded", || !broker.setup.objects().is_empty());
    let setup = broker.stop();
    let stray = setup.objects()[0].with_file_name(format!("{:020}-1-{:016x}.segment", 77, 7));
    let foreign = stray.with_file_name("77.segment");
    let staged = files(&setup.tier_dir(), "manifest")[0].with_extension("manifest#1");
    [&stray, &foreign, &staged].iter().for_each(|path| fs::write(path, "left").unwrap());

    let broker = setup.start();
    let mut topics = 0..;
    eventually("they are gone", || {
        broker.client().create_topic(&topics.next().unwrap().to_string(), 1, &[]);
        !stray.exists() && !staged.exists()
    });
    assert!(foreign.exists() && broker.client().values("t") == values);
}
