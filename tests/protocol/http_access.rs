//! Who gets into the HTTP port. One that is open to the network is reached over loopback too.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::{Broker, Setup};

const GIVEN: &str = "a-token-of-our-own";
const GUARDED: [&str; 7] = [
    "GET /",
    "GET /api/v1/policies",
    "GET /api/v1/volumes",
    "POST /api/v1/volumes/1/offline",
    "PUT /api/v1/policies/mine",
    "GET /kafkacruisecontrol/state",
    "GET /no-such-route",
];

fn exposed() -> Setup {
    Setup::new().flag("--http", "0.0.0.0:0")
}

fn status(broker: &Broker, route: &str, headers: &str) -> u16 {
    broker.request(&format!("{route} HTTP/1.0\r\n{headers}"), b"").0
}

fn status_with(broker: &Broker, token: &str) -> u16 {
    let headers = format!("Host: kafka.example\r\nAuthorization: Bearer {token}\r\n");
    status(broker, "GET /api/v1/policies", &headers)
}

/// What `ottla volume list` says, on whichever stream.
fn list_volumes(broker: &Broker, variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.args(["volume", "list", "--admin", &format!("127.0.0.1:{}", broker.http.port())]);
    command.current_dir(broker.setup.root()).env_clear().envs(variables.iter().copied());
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[test]
fn off_loopback_a_token_is_made_shown_once_and_needed_for_all_but_probes() {
    let broker = exposed().start();
    let file = broker.setup.data_dir().join("http-token");
    let token = fs::read_to_string(&file).unwrap().trim().to_owned();
    assert_eq!((token.len(), fs::metadata(&file).unwrap().mode() & 0o777), (32, 0o600));
    for route in GUARDED {
        assert_eq!(status(&broker, route, "Host: localhost\r\n"), 401, "{route}");
    }
    for route in ["GET /healthz", "GET /readyz", "GET /metrics"] {
        assert_eq!(status(&broker, route, "Host: kafka.example\r\n"), 200, "{route}");
    }
    assert_eq!((status_with(&broker, &token), status_with(&broker, GIVEN)), (200, 401));
    let (setup, log) = broker.stop_and_read_log(Signal::TERM);
    assert_eq!(log.matches(&token).count(), 1);

    let broker = setup.start();
    assert_eq!(status_with(&broker, &token), 200);
    assert!(!broker.log().contains(&token));

    let setup = broker.stop();
    fs::remove_file(&file).unwrap();
    assert_eq!(status_with(&setup.start(), &token), 401);
}

#[test]
fn a_start_that_fails_shows_the_token_that_it_has_made() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let setup = exposed().flag("--listen", taken.local_addr().unwrap().to_string());
    let log = setup.fail_to_start();
    let token = fs::read_to_string(setup.data_dir().join("http-token")).unwrap();
    assert!(log.contains(token.trim()), "{log}");
    assert_eq!(status_with(&setup.flag("--listen", "127.0.0.1:0").start(), token.trim()), 200);
}

#[test]
fn a_given_token_counts_on_loopback_too_and_is_neither_shown_nor_stored() {
    let broker = Setup::new().env("OTTLA_HTTP_TOKEN", GIVEN).start();
    assert_eq!(status(&broker, "GET /api/v1/policies", ""), 401);
    assert_eq!(
        (status_with(&broker, GIVEN), status_with(&broker, "a-token-of-another")),
        (200, 401)
    );
    assert!(!broker.log().contains("a-token-of"));
    assert!(!broker.setup.data_dir().join("http-token").exists());
}

#[test]
fn a_token_that_could_be_guessed_stops_the_start_unquoted() {
    let log = exposed().set("http.token", "hunter2").fail_to_start();
    assert!(log.contains("at least 16") && !log.contains("hunter2"), "{log}");

    let setup = exposed().start().stop();
    for contents in ["", "hunter2\n"] {
        fs::write(setup.data_dir().join("http-token"), contents).unwrap();
        let log = setup.fail_to_start();
        assert!(log.contains("http-token: a token has") && !log.contains("hunter2"), "{log}");
    }
    fs::write(setup.data_dir().join("http-token"), format!("\u{feff}{GIVEN} \r\n")).unwrap();
    assert_eq!(status_with(&setup.start(), GIVEN), 200);
}

#[test]
fn the_commands_take_the_token_from_a_variable_or_the_data_directory() {
    let broker = exposed().start();
    let data_dir = broker.setup.data_dir();
    let token = fs::read_to_string(data_dir.join("http-token")).unwrap();
    let beside = ("OTTLA_DATA_DIR", data_dir.to_str().unwrap());
    assert!(list_volumes(&broker, &[]).unwrap_err().contains("OTTLA_HTTP_TOKEN"));
    assert!(list_volumes(&broker, &[("OTTLA_HTTP_TOKEN", &token)]).unwrap().contains("online"));
    assert!(list_volumes(&broker, &[beside]).unwrap().contains("online"));
    let refusal = list_volumes(&broker, &[beside, ("OTTLA_HTTP_TOKEN", GIVEN)]).unwrap_err();
    assert!(refusal.contains("the token is wrong") && !refusal.contains(GIVEN), "{refusal}");
}

#[test]
fn on_loopback_every_route_refuses_foreign_origins_and_hosts() {
    let broker = Broker::start();
    for route in GUARDED.iter().chain(&["GET /metrics"]) {
        for headers in ["Host: site.example\r\n", "Host: localhost\r\nOrigin: http://a.example\r\n"]
        {
            assert_eq!(status(&broker, route, headers), 403, "{route} {headers}");
        }
    }
    assert!(list_volumes(&broker, &[]).unwrap().contains("online"));
    assert!(!broker.setup.data_dir().join("http-token").exists());
}
