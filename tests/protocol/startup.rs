//! Starting and stopping: where settings come from, and what a start that fails says.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Batch, Broker, Setup, eventually, metadata_request};

#[track_caller]
fn assert_fails_with(setup: &Setup, expected: &[&str]) {
    let said = setup.fail_to_start();
    assert!(expected.iter().all(|words| said.contains(words)), "expected {expected:?} in: {said}");
}

fn partitions_of_a_new_topic(broker: &Broker) -> usize {
    let mut client = broker.client();
    client.call(12, &metadata_request(&["new"]).with_allow_auto_topic_creation(true));
    client.describe("new").partitions.len()
}

#[test]
fn a_wrong_setting_is_refused_before_anything_is_written() {
    let setup = Setup::new().set("log.segment.bytes", "big");
    assert_fails_with(&setup, &["--set: log.segment.bytes cannot be \"big\"", "from 1048576"]);
    assert!(!setup.data_dir().exists());
}

#[test]
fn a_misspelt_key_suggests_the_right_one() {
    assert_fails_with(
        &Setup::new().set("log.retension.ms", 1),
        &["did you mean log.retention.ms?"],
    );
}

#[test]
fn a_port_in_use_names_the_flag_that_changes_it() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--http"] {
        assert_fails_with(&Setup::new().flag(flag, &address), &[&address, "in use", flag]);
    }
}

#[test]
fn a_data_directory_serves_one_broker_at_a_time() {
    let first = Broker::start();
    first.client().create_topic("t", 1, &[]);
    let second = Setup::new().flag("--data-dir", first.setup.data_dir());
    assert_fails_with(&second, &[first.setup.data_dir().to_str().unwrap(), "--data-dir"]);

    first.client().append("t", &Batch::of(["undisturbed"]));
    let _directory = first.kill();
    assert_eq!(second.start().client().values("t"), ["undisturbed"]);
}

#[test]
fn a_format_from_a_later_release_is_refused_by_name_and_left_alone() {
    let broker = Broker::start();
    broker.client().create_topic("t", 1, &[]);
    broker.client().append("t", &Batch::of(["kept"]));
    let setup = broker.stop();
    for (name, now, later) in [
        ("volume.json", "\"format\":1", "\"format\":99"),
        ("catalog", "ottla-catalog 1", "ottla-catalog 99"),
    ] {
        let path = setup.data_dir().join("volume-1").join(name);
        let original = fs::read_to_string(&path).unwrap();
        let changed = original.replacen(now, later, 1);
        fs::write(&path, &changed).unwrap();
        assert_fails_with(&setup, &[path.to_str().unwrap(), "version 99"]);
        assert_eq!(fs::read_to_string(&path).unwrap(), changed);
        fs::write(&path, original).unwrap();
    }
    assert_eq!(setup.start().client().values("t"), ["kept"]);
}

#[test]
fn a_catalog_older_than_the_logs_is_refused() {
    let setup = Broker::start().stop();
    let path = setup.data_dir().join("volume-1/catalog");
    let older = fs::read(&path).unwrap();
    let broker = setup.start();
    broker.client().create_topic("t", 1, &[]);
    broker.client().append("t", &Batch::of(["kept"]));
    let setup = broker.stop();

    let newer = fs::read(&path).unwrap();
    fs::write(&path, older).unwrap();
    assert_fails_with(&setup, &["older than", "--accept-data-loss"]);
    fs::remove_file(setup.data_dir().join("cluster.json")).unwrap();
    assert_fails_with(&setup, &["do not belong together"]);
    fs::write(&path, newer).unwrap();
    assert_eq!(setup.start().client().values("t"), ["kept"]);
}

#[test]
fn s3_without_keys_is_refused_without_a_request() {
    let store = TcpListener::bind("127.0.0.1:0").unwrap();
    store.set_nonblocking(true).unwrap();
    let setup = Setup::new()
        .flag("--tier", "s3://bucket/prefix")
        .env("AWS_ENDPOINT_URL", format!("http://{}", store.local_addr().unwrap()));
    assert_fails_with(&setup, &["AWS_ACCESS_KEY_ID is not set", "tier.s3.credentials=instance"]);
    assert!(store.accept().is_err());
}

#[test]
fn a_file_gives_settings_that_flags_and_variables_beat() {
    let setup = Setup::new();
    let file = "\u{feff}advertise = 'file.test'\r\n[settings]\r\nnum.partitions = 3\r\n\
        auto.create.topics.enable = True\r\n[[volume]]\r\nid = 7\r\nrack = 'attic'\r\n";
    fs::write(setup.root().join("ottla.toml"), file).unwrap();
    let described = |broker: &Broker| {
        let only = broker.client().call(12, &metadata_request(&[])).brokers.remove(0);
        format!("{} {} {}", only.node_id.0, only.host, only.rack.unwrap())
    };

    let broker = setup.flag("--config", "ottla.toml").start();
    assert_eq!(described(&broker), "7 file.test attic");
    assert_eq!(partitions_of_a_new_topic(&broker), 3);
    let broker = broker.stop().env("OTTLA_ADVERTISE", "variable.test").start();
    assert_eq!(described(&broker), "7 variable.test attic");
    let broker = broker.stop().flag("--advertise", "flag.test").start();
    assert_eq!(described(&broker), "7 flag.test attic");
}

#[test]
fn a_fault_in_the_file_is_named_with_its_line() {
    let setup = Setup::new().env("OTTLA_CONFIG", "ottla.toml");
    assert_fails_with(&setup, &["cannot read ottla.toml", "--config"]);
    fs::write(setup.root().join("ottla.toml"), "[settings]\n\nnum.partition = 3\n").unwrap();
    assert_fails_with(&setup, &["ottla.toml, line 3", "did you mean num.partitions?"]);
}

#[test]
fn either_signal_stops_the_broker_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        // At once, because the handlers must be in place before the ready line.
        let broker = Setup::new().set("durability", "relaxed").start().stop_with(signal).start();
        let mut connected = broker.client();
        connected.create_topic("t", 1, &[]);
        connected.append("t", &Batch::of(["kept"]));
        assert_eq!(broker.stop_with(signal).start().client().values("t"), ["kept"]);
    }
}

#[test]
fn the_log_is_plain_text_at_the_level_asked_for() {
    const WARNING: &str = "log.preallocate has no effect here";
    let broker = Setup::new().set("log.preallocate", true).start();
    assert!(broker.log().contains(WARNING) && !broker.log().contains('\x1b'));
    let broker = broker.stop().env("RUST_LOG", "error").start();
    assert_eq!(broker.log(), "");
    let broker = broker.stop().env("OTTLA_LOG", "warn").start();
    assert!(broker.log().contains(WARNING) && !broker.log().contains("INFO"));
}

/// `ottla` without arguments, which the harness cannot start. Dropping it kills it.
struct Bare(Child);

impl Bare {
    /// Waits for the ready line on whichever of the two streams is a file, here called `said`.
    fn start(setup: &Setup, streams: impl FnOnce(File) -> (Stdio, Stdio)) -> Self {
        let said = setup.root().join("said");
        let (stdout, stderr) = streams(File::create(&said).unwrap());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "ulimit -S -n 100; exec \"$0\"", env!("CARGO_BIN_EXE_ottla")]);
        command.env_clear().env("OTTLA_LISTEN", "127.0.0.1:0").env("OTTLA_HTTP", "127.0.0.1:0");
        let bare =
            Self(command.current_dir(setup.root()).stdout(stdout).stderr(stderr).spawn().unwrap());
        eventually("it is ready", || fs::read_to_string(&said).unwrap().contains("ottla ready"));
        bare
    }

    fn stop(mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        eventually("it exits", || self.0.try_wait().unwrap().is_some());
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn without_arguments_it_serves_from_the_working_directory() {
    let setup = Setup::new();
    Bare::start(&setup, |said| (said.into(), Stdio::null())).stop();
    assert!(setup.root().join("ottla-data/volume-1").is_dir());
    assert_eq!(fs::read_to_string(setup.root().join("said")).unwrap().lines().count(), 1);
}

#[test]
fn a_closed_output_does_no_harm() {
    let closed = || Stdio::from(io::pipe().unwrap().1);
    Bare::start(&Setup::new(), |said| (said.into(), closed())).stop();
    Bare::start(&Setup::new(), |said| (closed(), said.into())).stop();
}

#[test]
#[cfg(target_os = "linux")]
fn the_soft_limit_of_open_files_is_raised() {
    let setup = Setup::new();
    let bare = Bare::start(&setup, |said| (said.into(), Stdio::null()));
    let limits = fs::read_to_string(format!("/proc/{}/limits", bare.0.id())).unwrap();
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let soft_and_hard: Vec<_> = line.split_whitespace().collect();
    assert_eq!(soft_and_hard[0], soft_and_hard[1]);
}
