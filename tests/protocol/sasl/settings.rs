//! The users that settings give, and the settings that cannot be honoured.

use std::fs;

use super::*;

const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

#[test]
fn jaas_gives_users_to_plain_on_its_own_listener() {
    let setup = guarded(Setup::new());
    let file = setup.root().join("jaas.conf");
    fs::write(&file, format!("KafkaServer {{\n  {MODULE}\n  user_filed=\"two\";\n}};\n")).unwrap();
    let broker = setup
        .set("listeners", "INNER://127.0.0.1:0,OUTER_SIDE://127.0.0.1:0")
        .set("listener.security.protocol.map", "INNER:SASL_PLAINTEXT,OUTER_SIDE:SASL_PLAINTEXT")
        .env("KAFKA_OPTS", format!("-Xmx1g -Djava.security.auth.login.config={}", file.display()))
        .env(
            "KAFKA_LISTENER_NAME_OUTER_SIDE_PLAIN_SASL_JAAS_CONFIG",
            format!(r#"{MODULE} username="own" password="own" user_inline="one";"#),
        )
        .start();
    let outer =
        broker.volume_status(1)["listeners"]["OUTER_SIDE"].as_str().unwrap().parse().unwrap();
    for (user, password, expected) in [
        ("inline", "one", [false, true]),
        ("filed", "two", [true, false]),
        ("admin", "secret", [true, true]),
        ("own", "own", [false, false]),
    ] {
        let is_let_in = |port| plain(&mut Client::connect(port), user, password).error_code == 0;
        assert_eq!([broker.kafka, outer].map(is_let_in), expected, "{user}");
    }
    assert_ne!(scram(&mut broker.client(), "filed", "two").error_code, 0);
}

#[test]
fn a_given_user_beats_a_stored_one_and_goes_with_the_setting() {
    let broker = guarded(Setup::new()).start();
    add_user(&mut admin(&broker), "alice", "stored");
    let broker = broker.kill().set("sasl.users", "\"alice:given:too, bob:x\"").start();
    assert!(is_let_in(&broker, "alice", "given:too") && is_let_in(&broker, "bob", "x"));
    assert!(!is_let_in(&broker, "alice", "stored") && !is_let_in(&broker, "admin", "secret"));
    let broker = broker.kill().set("sasl.users", "").start();
    assert!(is_let_in(&broker, "alice", "stored") && !is_let_in(&broker, "bob", "x"));
    assert!(!broker.log().contains("nobody can log in"));
}

#[test]
fn a_listener_without_users_says_how_to_make_one() {
    let broker = guarded(Setup::new()).set("sasl.users", "").start();
    assert!(broker.log().contains("give the first with OTTLA_SASL_USERS"));
    assert!(!is_let_in(&broker, "admin", "secret"));
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start() {
    for (name, value, expected) in [
        (
            "sasl.enabled.mechanisms",
            "PLAIN,GSSAPI",
            "a list of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512",
        ),
        ("sasl.enabled.mechanisms", "OAUTHBEARER", "a list of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
        ("sasl.enabled.mechanisms", "", "is empty"),
        ("sasl.users", "admin:can,ary", "in item 2 of sasl.users, write NAME:PASSWORD"),
        ("sasl.users", "admin:", "the password is empty"),
        ("sasl.users", "admin:a,admin:b", "named before"),
        ("listeners", "PLAINTEXT://127.0.0.1:0", "no listener asks for a login"),
        ("plain.sasl.jaas.config", "com.example.Ldap required;", "PlainLoginModule"),
        ("java.security.auth.login.config", "missing.conf", "cannot read the JAAS file"),
        ("sasl.server.callback.handler.class", "com.example.Ldap", "callback.handler.class"),
    ] {
        let said = guarded(Setup::new()).set(name, value).fail_to_start();
        assert!(said.contains(expected) && !said.contains("secret"), "{said}");
    }
}
