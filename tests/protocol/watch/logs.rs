use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use kafka_protocol::messages::JoinGroupRequest;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{UNRULY, is_inert};
use crate::harness::*;

const NO_DELAY: &str = "group.initial.rebalance.delay.ms";

/// Has the broker log the group's name.
fn join(client: &mut Client, group: &str) {
    let protocol = JoinGroupRequestProtocol::default().with_name(text("range"));
    let request = JoinGroupRequest::default()
        .with_group_id(text(group))
        .with_session_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol]);
    assert_eq!(error(client.call(3, &request).error_code), None);
}

#[track_caller]
fn objects(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn a_clients_names_forge_no_line_and_fill_none() {
    let broker = Setup::new().set(NO_DELAY, 0).start();
    join(&mut broker.client(), UNRULY);
    join(&mut broker.client(), &"\x1b".repeat(30_000));
    let (_, log) = broker.stop_and_read_log(Signal::TERM);
    assert!(log.contains(r#"group="a\"b\\c\n2030"#) && log.contains("bytes left out"), "{log}");
    assert!(is_inert(&log) && log.lines().all(|line| line.len() < 1000), "{log}");
}

#[test]
fn json_is_one_object_a_line_that_keeps_names_and_numbers() {
    let broker = Setup::new().flag("--log-format", "json").set(NO_DELAY, 0).start();
    broker.client().create_topic("t", 3, &[]);
    join(&mut broker.client(), UNRULY);
    let (_, log) = broker.stop_and_read_log(Signal::TERM);
    let lines = objects(&log);
    assert!(is_inert(&log) && lines.iter().any(|line| line["group"] == UNRULY), "{log}");
    let created = lines.iter().find(|line| line["message"] == "topic created").unwrap();
    assert!(created["level"] == "INFO" && created["partitions"] == 3, "{created}");
    assert!(created["timestamp"].as_str().unwrap().ends_with('Z'), "{created}");
}

#[test]
fn the_error_that_ends_a_start_is_json_whichever_source_asks_for_it() {
    let from_file = Setup::new();
    let file = from_file.root().join("ottla.toml");
    fs::write(&file, "log-format = 'json'").unwrap();
    for (setup, cause) in [
        (Setup::new().flag("--log-format", "json").set("num.partition", 1), "unknown setting"),
        (Setup::new().env("OTTLA_LOG_FORMAT", "json").flag("--volumes", "0"), "--volumes"),
        (from_file.flag("--config", file).flag("--tier", "ftp://x"), "--tier"),
    ] {
        let last = objects(&setup.env("OTTLA_LOG", "off").fail_to_start()).pop().unwrap();
        assert!(last["level"] == "ERROR" && last["message"].to_string().contains(cause), "{last}");
    }
}

#[test]
fn a_flood_of_bad_requests_takes_few_lines() {
    let broker = Broker::start();
    let mut sent = 0;
    // A minute that ends meanwhile lets more through, but not for ever.
    eventually("most are left out", || {
        for _ in 0..100 {
            let mut client = broker.client();
            client.write(b"GET / HTTP/1.1\r\n\r\n");
            client.drain();
            sent += 1;
        }
        (1..sent / 4).contains(&broker.log().matches("connection closed").count())
    });
}

#[test]
fn a_standard_error_that_nobody_reads_stops_neither_requests_nor_the_exit() {
    let root = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.args(["serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]).env_clear();
    command.current_dir(root.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, mut ready) = (command.spawn().unwrap(), String::new());
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut ready).unwrap();
    let address = ready.split(['=', ' ']).nth(3).unwrap().parse().unwrap();
    let working = std::thread::spawn(move || {
        // Two lines for each, and together more than a pipe holds.
        let (mut client, name) = (Client::connect(address), "x".repeat(249));
        for _ in 0..120 {
            client.create_topic(&name, 1, &[]);
            client.delete_topic(&name);
        }
    });
    let outcome = working.join();
    let signal = if outcome.is_ok() { Signal::TERM } else { Signal::KILL };
    kill_process(Pid::from_child(&child), signal).unwrap();
    eventually("it exits", || child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(
        !String::from_utf8_lossy(&output.stderr).contains("SIGTERM"),
        "the pipe was never full"
    );
}

#[test]
fn commands_show_names_and_errors_as_text() {
    let broker = Broker::start();
    // A volume's path can have no control characters.
    let [nowhere, disk] = [UNRULY, "forged\u{202e}"].map(|name| broker.setup.root().join(name));
    let ottla = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
        let output = command.args(arguments).env_clear().output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(is_inert(&printed) && printed.contains("forged"), "{arguments:?}: {printed}");
        printed
    };
    let (admin, path) = (&format!("--admin={}", broker.http), nowhere.to_str().unwrap());
    for missing in
        [&["inspect", path][..], &["policy", "check", path], &["verify", "--config", path]]
    {
        assert!(ottla(missing).starts_with("error: "));
    }
    let path = disk.to_str().unwrap();
    ottla(&["volume", "add", path, admin]);
    assert_eq!(ottla(&["volume", "list", admin]).lines().count(), 3);
    let volumes: Value =
        serde_json::from_str(&ottla(&["volume", "list", "--json", admin])).unwrap();
    assert_eq!(volumes[1]["path"], path);
    fs::remove_dir_all(&disk).unwrap();
    eventually("it has failed", || broker.volume_status(2)["state"] == "failed");
    assert_eq!(ottla(&["volume", "list", admin]).lines().count(), 4);
    ottla(&["verify", "--data-dir", broker.setup.data_dir().to_str().unwrap()]);
    assert!(is_inert(&broker.log()));
}
