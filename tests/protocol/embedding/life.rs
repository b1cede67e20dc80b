//! Starts, stops and restarts, and what is left after each.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc;

use futures_util::FutureExt;
use ottla::sdk::{LogFacts, Retention, RetentionAnswer};

use super::*;
use crate::harness::Setup;

/// A policy that holds a token for as long as anything holds the broker's insides.
struct Witness(#[expect(dead_code, reason = "only its count is read")] Arc<()>);

impl Retention for Witness {
    fn retention(&self, _: &LogFacts) -> RetentionAnswer {
        RetentionAnswer::default()
    }
}

/// Other tests have files and threads in this process too, so only these can be told apart.
#[track_caller]
fn assert_nothing_open_in(dir: &Path) {
    if cfg!(target_os = "linux") {
        let descriptors = Path::new("/proc/self/fd").read_dir().unwrap().flatten();
        let open = descriptors.filter_map(|entry| entry.path().read_link().ok());
        let open = Vec::from_iter(open.filter(|path| path.starts_with(dir)));
        assert!(open.is_empty(), "{open:?}");
    }
}

#[test]
fn a_temporary_broker_leaves_nothing_however_it_ends() {
    let endings: [fn(Broker); 3] =
        [drop, |broker| broker.shutdown().wait().unwrap(), |broker| drop(broker.shutdown())];
    for end in endings {
        let (token, tier) = (Arc::new(()), tempfile::tempdir().unwrap());
        let builder = Broker::temporary()
            .volumes(2)
            .http("127.0.0.1:0")
            .tier(format!("file://{}", tier.path().display()))
            .policy(Policy::retention("witness", Witness(token.clone())));
        let broker = builder.topic(NewTopic::new(TOPIC).replication_factor(2)).start().wait();
        let broker = broker.unwrap();
        let mut client = leader(&broker);
        client.append(TOPIC, &Batch::of(["a"]));
        assert_eq!(client.values(TOPIC), ["a"]);

        let data_dir = broker.data_dir().to_owned();
        end(broker);
        client.assert_closed();
        assert!(!data_dir.exists());
        assert_nothing_open_in(&data_dir);
        assert_eq!(Arc::strong_count(&token), 1, "a cycle keeps the broker in memory");
        assert_eq!(files(tier.path(), "segment").len(), 1, "a clean stop uploads what is left");
    }
}

fn leader(broker: &Broker) -> Client {
    let id = client(broker).placement(TOPIC, 0).leader;
    Client::connect(broker.addresses()[id as usize - 1])
}

#[test]
fn the_binary_and_the_library_open_each_other_s_data() {
    let binary = Setup::new().start();
    binary.client().create_topic(TOPIC, 1, &[]);
    binary.client().append(TOPIC, &Batch::of(["from the binary"]));
    let builder = Broker::builder(binary.setup.data_dir());
    assert_fails(builder.clone().start().wait(), ErrorKind::InUse, "is locked");
    let setup = binary.stop();

    let broker = builder.topic(NewTopic::new(TOPIC).partitions(9)).start().wait().unwrap();
    assert_eq!(client(&broker).describe(TOPIC).partitions.len(), 1, "it is left as it is");
    client(&broker).append(TOPIC, &Batch::of(["from the library"]));
    drop(broker);
    assert_nothing_open_in(&setup.data_dir());
    assert_eq!(setup.start().client().values(TOPIC), ["from the binary", "from the library"]);
}

#[test]
fn a_restart_keeps_ports_data_and_clock() {
    let builder = Broker::temporary().http("127.0.0.1:0").topic(TOPIC).topic("deleted");
    let broker = builder.start().wait().unwrap();
    let mut before = client(&broker);
    before.append(TOPIC, &Batch::of(["a"]));
    before.delete_topic("deleted");
    broker.advance_clock(HOUR).wait().unwrap();
    let time = broker.now();

    for _twice in 0..2 {
        broker.stop().wait().unwrap();
    }
    before.assert_closed();
    assert!(TcpStream::connect(broker.addresses()[0]).is_err());
    assert_fails(broker.run_policies().wait(), ErrorKind::Stopped, "restart");

    for _stopped_and_running in 0..2 {
        broker.restart().wait().unwrap();
        assert_eq!(client(&broker).values(TOPIC), ["a"]);
        TcpStream::connect(broker.http_address().unwrap()).unwrap();
    }
    assert!(broker.now() >= time);
    broker.create_topic("deleted").wait().unwrap();
    assert_fails(broker.create_topic(TOPIC).wait(), ErrorKind::Invalid, "already exists");
}

#[test]
fn a_volume_goes_and_comes_back_in_sync() {
    let topic = NewTopic::new(TOPIC).replication_factor(3);
    let broker = Broker::temporary().volumes(3).topic(topic).start().wait().unwrap();
    assert_eq!(broker.bootstrap_servers().split(',').count(), 3);
    let first = client(&broker).placement(TOPIC, 0).leader;
    let port_of = |id: i32| broker.addresses()[id as usize - 1];

    broker.take_volume_offline(first).wait().unwrap();
    assert!(TcpStream::connect(port_of(first)).is_err());
    let second = Client::connect(port_of(first % 3 + 1)).placement(TOPIC, 0).leader;
    let values = Client::connect(port_of(second)).fill(TOPIC, 3);

    broker.bring_volume_online(first).wait().unwrap();
    assert_eq!(Client::connect(port_of(first)).placement(TOPIC, 0).in_sync.len(), 3);
    for other in (1..=3).filter(|&id| id != first) {
        broker.take_volume_offline(other).wait().unwrap();
    }
    assert_eq!(Client::connect(port_of(first)).values(TOPIC), values);
    assert_fails(broker.take_volume_offline(first).wait(), ErrorKind::Invalid, "no other volume");
    assert_fails(broker.bring_volume_online(4).wait(), ErrorKind::Invalid, "no volume 4");
}

#[test]
fn a_start_that_is_dropped_at_any_point_lets_go_of_everything() {
    let root = tempfile::tempdir().unwrap();
    for millis in [0, 1, 2, 4, 8, 16, 32, 64] {
        let (token, data_dir) = (Arc::new(()), root.path().join(millis.to_string()));
        let builder = Broker::builder(&data_dir).volumes(2).topic(TOPIC);
        let witness = Policy::retention("witness", Witness(token.clone()));
        let mut start = builder.clone().policy(witness).start();
        // The pauses only spread the points at which it is dropped.
        for pause in [1, millis] {
            if (&mut start).now_or_never().is_some() {
                break;
            }
            std::thread::sleep(Duration::from_millis(pause));
        }
        drop(start);
        assert_nothing_open_in(&data_dir);
        assert_eq!(Arc::strong_count(&token), 1);

        let broker = builder.start().wait().unwrap();
        leader(&broker).append(TOPIC, &Batch::of(["a"]));
    }
}

#[test]
fn a_start_that_fails_lets_go_of_everything() {
    let (root, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let builder = Broker::builder(root.path());
    let on_taken_port = builder.clone().listen(taken.local_addr().unwrap());
    assert_fails(on_taken_port.start().wait(), ErrorKind::InUse, "cannot listen");
    let with_bad_topic = builder.clone().topic(topic_with(&[("retention.ms", "soon")]));
    assert_fails(with_bad_topic.start().wait(), ErrorKind::Invalid, "cannot create topic orders");
    assert_nothing_open_in(root.path());

    drop(builder.clone().start().wait().unwrap());
    std::fs::write(root.path().join("volume-1/volume.json"), r#"{"format": 99}"#).unwrap();
    assert_fails(builder.start().wait(), ErrorKind::Data, "99");
}

#[test]
fn a_policy_that_waits_for_its_broker_is_refused() {
    struct Meddler(std::sync::Mutex<Option<ottla::Pending<()>>>, mpsc::Sender<Result<(), Error>>);

    impl Retention for Meddler {
        fn retention(&self, _: &LogFacts) -> RetentionAnswer {
            if let Some(stop) = self.0.lock().unwrap().take() {
                self.1.send(stop.wait()).unwrap();
            }
            RetentionAnswer::default()
        }
    }

    let ((broker, _), (report, outcome)) = (start_with(&[]), mpsc::channel());
    let policy = Policy::retention("meddler", Meddler(Some(broker.stop()).into(), report));
    broker.load_policy(policy).wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert_fails(outcome.recv().unwrap(), ErrorKind::Invalid, "a policy cannot wait");
}

#[test]
fn a_broker_can_be_dropped_by_its_own_policy() {
    struct Assassin(std::sync::Mutex<mpsc::Receiver<Broker>>);

    impl Retention for Assassin {
        fn retention(&self, _: &LogFacts) -> RetentionAnswer {
            drop(self.0.lock().unwrap().try_recv());
            RetentionAnswer::default()
        }
    }

    let (victims, assassin) = mpsc::channel();
    let builder = Broker::temporary().set("log.retention.check.interval.ms", 10).topic(TOPIC);
    let policy = Policy::retention("assassin", Assassin(assassin.into()));
    let broker = builder.policy(policy).start().wait().unwrap();
    let data_dir = broker.data_dir().to_owned();
    victims.send(broker).unwrap();
    eventually("the directory is gone", || !data_dir.exists());
}
