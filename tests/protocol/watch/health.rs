//! The stories of fences, drills, full disks and lost stores check `/readyz` where they are told.

use std::fs;

use crate::harness::*;

impl Broker {
    /// Waits until a probe gets `status`, and lines with these first words. Returns the body.
    #[track_caller]
    pub fn await_verdict(&self, path: &str, status: u16, words: &[&str]) -> String {
        let mut last = (0, String::new());
        eventually(&format!("{path} says {words:?}"), || {
            let now = self.request(&format!("GET {path} HTTP/1.0\r\n"), b"");
            if now != last {
                eprintln!("{path}: {now:?}");
            }
            last = now;
            let said = last.1.lines().filter_map(|line| line.split(':').next());
            last.0 == status && said.eq(words.iter().copied())
        });
        last.1
    }
}

#[test]
fn the_verdict_worsens_and_mends_with_the_volumes() {
    let broker = Setup::new().volumes(3).start();
    broker.client().create_topic_on("twice", &[&[1, 2]]);
    broker.client().create_topic_on("once", &[&[2]]);
    broker.await_verdict("/readyz", 200, &["ok"]);

    broker.volume("offline 2");
    let short = ["leaderless_partitions", "under_replicated_partitions"];
    broker.await_verdict("/readyz", 200, &["degraded", "volume_offline", short[0], short[1]]);
    broker.client().set_topic_config("twice", "min.insync.replicas", "2");
    assert!(broker.get("/readyz").contains("below_min_in_sync_partitions: 1 of 2 partitions"));
    broker.volume("offline 1");
    let offline = "volume_offline";
    broker.await_verdict("/readyz", 503, &["unready", short[0], offline, offline, short[1]]);
    broker.await_verdict("/healthz", 200, &["ok"]);
    assert_eq!(broker.metric("ottla_problem", &[]), 3.0);
    assert_eq!(broker.metric("ottla_volume_online", &[]), 1.0);

    ["online 1", "online 2"].into_iter().for_each(|step| _ = broker.volume(step));
    broker.await_verdict("/readyz", 200, &["ok"]);
}

#[test]
fn without_a_majority_it_is_unhealthy_and_tells_strangers_no_path() {
    let broker = Broker::start();
    let (volume, away) =
        (broker.setup.data_dir().join("volume-1"), broker.setup.root().join("away"));
    fs::rename(&volume, &away).unwrap();
    broker.await_verdict("/healthz", 503, &["unhealthy", "no_majority"]);
    let body = broker.await_verdict("/readyz", 503, &["unhealthy", "no_majority", "volume_failed"]);
    assert!(body.contains("`ottla volume online 1`") && !body.contains('/'), "{body}");

    fs::rename(&away, &volume).unwrap();
    broker.volume("online 1");
    broker.await_verdict("/readyz", 200, &["ok"]);
}
