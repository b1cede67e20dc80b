//! The exchange on the wire: what gets through before it, how it fails, and how it is repeated.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;

use super::*;

#[test]
fn nothing_but_the_versions_is_served_before_the_login() {
    let broker = guarded(Setup::new()).start();
    admin(&broker).create_topic("t", 1, &[]);
    let write = produce_request("t", 0, Batch::of(["stray"]).encode());

    let mut client = broker.client();
    assert_eq!(client.versions::<SaslHandshakeRequest>(), 0..=1);
    client.send(9, &write);
    client.assert_closed();
    let mut client = broker.client();
    client.send(2, &message("\0admin\0secret"));
    client.assert_closed();
    let mut client = broker.client();
    challenge(&mut client, "admin");
    client.send(9, &metadata_request(&["t"]));
    client.assert_closed();
    let mut client = broker.client();
    client.write(&(1_u32 << 20).to_be_bytes());
    client.assert_closed();
    let mut client = broker.client();
    (0..3).for_each(|_| _ = client.call(0, &ApiVersionsRequest::default()));
    client.send(0, &ApiVersionsRequest::default());
    client.assert_closed();

    // A write that follows the login at once shares its fate.
    for password in ["wrong", "secret"] {
        let mut client = broker.client();
        let frames = [
            client.frame_of(1, &handshake("PLAIN")),
            client.frame_of(1, &message(&format!("\0admin\0{password}"))),
            client.frame_of(9, &produce_request("t", 0, Batch::of([password]).encode())),
        ];
        client.write(&frames.concat());
        client.finish_writing();
        client.drain();
    }
    assert_eq!(admin(&broker).values("t"), ["secret"]);
    assert_eq!(broker.metric("ottla_authentication_failures_total", &[r#"method="sasl""#]), 6.0);
    assert!(broker.log().contains("check the client's security.protocol"));
}

#[test]
fn an_unknown_user_fails_as_a_wrong_password_does() {
    let delay = Duration::from_millis(300);
    let setup = guarded(Setup::new());
    let broker = setup.set("connection.failed.authentication.delay.ms", delay.as_millis()).start();
    for log_in in [plain, scram] {
        let [known, unknown] = ["admin", "nobody"].map(|user| {
            let (mut client, start) = (broker.client(), Instant::now());
            let response = log_in(&mut client, user, "guess");
            assert!(start.elapsed() >= delay);
            client.assert_closed();
            response
        });
        assert_eq!((error(known.error_code), &known), (Some(SaslAuthenticationFailed), &unknown));
    }
    let log = broker.log();
    for (user, cause) in [("admin", "the password is wrong"), ("nobody", "there is no such user")] {
        let tells = |line: &&str| [user, cause, "127.0.0.1:"].iter().all(|it| line.contains(it));
        assert_eq!(log.lines().filter(tells).count(), 2, "{log}");
    }

    let salts = |broker: &Broker| {
        ["admin", "nobody"].map(|user| {
            let challenges = [(); 2].map(|()| challenge(&mut broker.client(), user));
            let [first, second] = challenges.each_ref().map(|it| it.split_once(',').unwrap());
            assert!(first.0 != second.0 && first.1 == second.1, "{challenges:?}");
            first.1.to_owned()
        })
    };
    let before = salts(&broker);
    assert_ne!(before[0], before[1]);
    assert_eq!(salts(&broker.kill().start()), before);
}

#[test]
fn after_the_first_version_of_the_handshake_messages_are_bare_frames() {
    let broker = guarded(Setup::new()).start();
    let exchange = |socket: &mut TcpStream, frame: &[u8]| {
        socket.write_all(&[&(frame.len() as u32).to_be_bytes()[..], frame].concat()).unwrap();
        let mut len = [0; 4];
        socket.read_exact(&mut len).ok()?;
        let mut reply = vec![0; u32::from_be_bytes(len) as usize];
        socket.read_exact(&mut reply).ok().map(|()| String::from_utf8_lossy(&reply).into_owned())
    };
    let begin = |mechanism| {
        let mut socket = TcpStream::connect(broker.kafka).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let frame = broker.client().frame_of(0, &handshake(mechanism));
        assert!(exchange(&mut socket, &frame[4..]).unwrap().contains("SCRAM-SHA-512"));
        socket
    };
    assert_eq!(exchange(&mut begin("PLAIN"), b"\0admin\0secret").as_deref(), Some(""));
    assert_eq!(exchange(&mut begin("PLAIN"), b"\0admin\0wrong"), None);

    let mut socket = begin(SCRAM);
    let challenge = exchange(&mut socket, b"n,,n=admin,r=mine").unwrap();
    let (last, expected) = proof("admin", "secret", &challenge);
    assert_eq!(exchange(&mut socket, last.as_bytes()), Some(expected));
    let frame = broker.client().frame_of(1, &metadata_request(&[]));
    assert!(exchange(&mut socket, &frame[4..]).unwrap().contains("127.0.0.1"));
}

#[test]
fn a_mechanism_that_is_not_enabled_is_answered_with_those_that_are() {
    let key = "listener.name.sasl_plaintext.sasl.enabled.mechanisms";
    let broker = guarded(Setup::new()).set(key, SCRAM).start();
    for mechanism in ["PLAIN", "GSSAPI", "OAUTHBEARER", "scram-sha-256"] {
        let mut client = broker.client();
        let response = client.call(1, &handshake(mechanism));
        assert_eq!(error(response.error_code), Some(UnsupportedSaslMechanism));
        assert!(response.mechanisms.iter().map(|it| it.as_str()).eq([SCRAM]));
        client.assert_closed();
    }

    // Without a lifetime, there is only one login.
    let mut client = broker.client();
    let response = scram(&mut client, "admin", "secret");
    assert_eq!((error(response.error_code), response.session_lifetime_ms), (None, 0));
    assert_eq!(error(client.call(1, &handshake(SCRAM)).error_code), Some(IllegalSaslState));
    assert_eq!(error(client.call(2, &message("more")).error_code), Some(IllegalSaslState));
    assert!(is_served(&mut client));
}

#[test]
fn a_client_that_does_not_log_in_is_not_kept() {
    let broker = guarded(Setup::new()).set("connections.max.idle.ms", 200).start();
    broker.client().assert_closed();
    assert!(broker.log().contains("has not logged in within the time allowed"));
}

#[test]
fn a_quiet_user_gives_way_only_when_no_stranger_can() {
    let broker = guarded(Setup::new()).set("max.connections", 2).start();
    let (mut quiet, mut stranger) = (admin(&broker), broker.client());
    stranger.call(0, &ApiVersionsRequest::default());
    let _newcomer = admin(&broker);
    quiet.assert_silent();
    stranger.assert_closed();

    assert!(is_served(&mut admin(&broker)));
    quiet.assert_closed();
}

#[test]
fn scram_has_room_for_the_longest_name_but_not_for_any_nonce() {
    let broker = guarded(Setup::new()).start();
    let name = "=2C".repeat(255);
    for (nonce_bytes, outcome) in [(256, None), (1000, Some(SaslAuthenticationFailed))] {
        let mut client = broker.client();
        client.call(1, &handshake(SCRAM));
        let first = format!("n,a={name},n={name},r={}", "x".repeat(nonce_bytes));
        assert_eq!(error(client.call(1, &message(&first)).error_code), outcome);
    }
}

#[test]
fn a_login_is_repeated_by_the_same_user_with_the_same_mechanism() {
    let broker = guarded(Setup::new()).set("connections.max.reauth.ms", 3_600_000).start();
    add_user(&mut admin(&broker), "alice", "first");
    let mut alice = logged_in(broker.client(), "alice", "first");
    alice.create_topic("t", 1, &[]);
    // It takes its turn among the writes.
    let write = produce_request("t", 0, Batch::of(["a"]).encode());
    let before = alice.send(9, &write);
    let shaken = alice.send(1, &handshake("PLAIN"));
    let renewed = alice.send(1, &message("\0alice\0first"));
    let after = alice.send(9, &write);
    assert_eq!(alice.receive(before).responses[0].partition_responses[0].base_offset, 0);
    assert_eq!(error(alice.receive(shaken).error_code), None);
    assert_eq!(alice.receive(renewed).session_lifetime_ms, 3_600_000);
    assert_eq!(alice.receive(after).responses[0].partition_responses[0].base_offset, 1);

    add_user(&mut admin(&broker), "alice", "second");
    for (mut client, response) in [
        (alice, (|it| plain(it, "alice", "first")) as fn(&mut Client) -> _),
        (admin(&broker), |it| plain(it, "alice", "second")),
        (admin(&broker), |it| scram(it, "admin", "secret")),
    ] {
        assert_eq!(error(response(&mut client).error_code), Some(SaslAuthenticationFailed));
        client.assert_closed();
    }
}

#[test]
fn a_session_ends_with_its_lifetime_unless_it_is_renewed() {
    let broker = guarded(Setup::new()).set("connections.max.reauth.ms", 500).start();
    let (mut patient, mut busy) = (admin(&broker), admin(&broker));
    eventually("the session ends", || !is_served(&mut busy));
    assert!(broker.log().contains("connections.max.reauth.ms"));
    assert_eq!(error(plain(&mut patient, "admin", "secret").error_code), None);
}

#[test]
fn a_session_ends_with_its_user() {
    let broker = guarded(Setup::new()).start();
    add_user(&mut admin(&broker), "alice", "hers");
    let mut alice = logged_in(broker.client(), "alice", "hers");
    assert!(is_served(&mut alice));
    assert_eq!(alter(&mut admin(&broker), &[deletion("alice")], &[]), [None]);
    eventually("the session ends", || !is_served(&mut alice));
    assert!(!is_let_in(&broker, "alice", "hers"));
}
