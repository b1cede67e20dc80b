//! The library's public interface: brokers inside this process, under the same client as the binary.

mod clock;
mod life;
mod policies;
mod readme;
mod runtimes;
mod settings;

use std::time::Duration;

use ottla::{Broker, Error, ErrorKind, NewTopic, Policy};

use crate::harness::{Batch, Client, EARLIEST, EARLIEST_LOCAL, LATEST, error, eventually, files};

const TOPIC: &str = "orders";
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

fn client(broker: &Broker) -> Client {
    Client::connect(broker.addresses()[0])
}

fn topic_with(configs: &[(&str, &str)]) -> NewTopic {
    configs.iter().fold(NewTopic::new(TOPIC), |topic, (name, value)| topic.config(*name, value))
}

fn start_with(configs: &[(&str, &str)]) -> (Broker, Client) {
    let broker = Broker::temporary().topic(topic_with(configs)).start().wait().unwrap();
    let client = client(&broker);
    (broker, client)
}

/// Runs the calling test again in a process of its own, with only these variables, and checks that
/// it passes and leaves no temporary file. `true` in that process, where the test is to go on.
fn is_alone_with(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let temporary = tempfile::tempdir().unwrap();
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).current_dir(temporary.path());
    again.env_clear().env(MARK, "yes").env("TMPDIR", temporary.path());
    let output = again.envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0, "something was left");
    false
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[test]
fn every_public_type_can_be_shared_and_printed() {
    fn check<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
    check::<(Broker, ottla::Builder, ottla::Pending<Broker>, NewTopic)>();
    check::<(Policy, ottla::PolicyStatus, Error, ErrorKind)>();

    let builder = Broker::temporary().set("tier.s3.secret.access.key", "hunter2");
    let printed = format!("{builder:?}");
    assert!(printed.contains("tier.s3.secret.access.key") && !printed.contains("hunter2"));
}
