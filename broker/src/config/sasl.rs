//! How clients log in, and the users that the settings give. Those are never stored.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Kind::{self, Int, ListOf, Text};
use super::key::Key;
use super::settings::{millis, read};
use super::sources::unquoted;
use super::values::Values;
use super::{ConfigError, Listener, jaas, saved};
use crate::security::sasl::{Mechanism, Secret, Users};

/// Each is hashed at every start.
const GIVEN_USERS_MAX: usize = 1000;

pub(super) static SASL_KEYS: &[Key] = &[
    Key::new(&["sasl.users"], Kind::Secret)
        .variables(&["OTTLA_SASL_USERS"])
        .doc("`NAME:PASSWORD`, and so on: users of every listener and mechanism."),
    Key::new(&["sasl.enabled.mechanisms"], ListOf(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]))
        .per_listener()
        .default("PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
        .doc("The mechanisms that clients may choose."),
    Key::new(&["plain.sasl.jaas.config"], Kind::Secret)
        .per_listener()
        .doc("A `PlainLoginModule`, whose `user_NAME=\"PASSWORD\"` are users of PLAIN."),
    Key::new(&["java.security.auth.login.config"], Text)
        .doc("A JAAS file with the same, for the listeners that lack that setting."),
    Key::new(&["connections.max.reauth.ms"], Kind::long_from(0))
        .per_listener()
        .default("0")
        .doc("How long a login lasts before the client must repeat it; 0 for as long as it stays."),
    Key::new(&["connection.failed.authentication.delay.ms"], Int(0, 10_000))
        .default("100")
        .doc("How long a client waits to hear that its login has failed."),
    own_login(&["scram-sha-256.sasl.jaas.config"]),
    own_login(&["scram-sha-512.sasl.jaas.config"]),
    Key::new(&["sasl.jaas.config"], Kind::Secret)
        .per_listener()
        .no_effect("as in Kafka, it needs a mechanism in its name."),
    Key::new(&["sasl.server.max.receive.size"], Kind::int_from(0))
        .no_effect("a request before the login has at most 16 KiB."),
];

const fn own_login(names: &'static [&'static str]) -> Key {
    Key::new(names, Kind::Secret).per_listener().no_effect("brokers do not log in to each other.")
}

/// By the user's name.
pub(crate) type Passwords = BTreeMap<String, Secret>;

/// Of one listener.
#[derive(Clone, Debug)]
pub(crate) struct SaslSettings {
    /// At least one.
    pub mechanisms: Vec<Mechanism>,
    /// Those that JAAS gives. As in Kafka, they count for PLAIN on this listener only.
    pub plain_users: Passwords,
    pub session_lifetime: Option<Duration>,
    pub failure_delay: Duration,
}

impl SaslSettings {
    /// `given` has the settings as this listener sees them.
    pub(super) fn new(listener: &str, given: &Values) -> Result<Self, ConfigError> {
        let names: String = given.typed("sasl.enabled.mechanisms");
        let mechanisms = Vec::from_iter(Kind::items(&names).filter_map(Mechanism::named));
        if mechanisms.is_empty() {
            return Err(ConfigError(format!(
                "sasl.enabled.mechanisms is empty for listener {listener}; name PLAIN, \
                 SCRAM-SHA-256 or SCRAM-SHA-512"
            )));
        }
        let setting = |name| given.setting(name).filter(|it| !it.value.is_empty());
        let plain_users = match setting("plain.sasl.jaas.config") {
            _ if !mechanisms.contains(&Mechanism::Plain) => None,
            Some(module) => Some(module.read(|it| jaas::users_of_setting(unquoted(it)))?),
            None => read(setting("java.security.auth.login.config"), |it| jaas_file(it, listener))?,
        };
        let session_lifetime = millis(given, "connections.max.reauth.ms");
        Ok(Self {
            mechanisms,
            plain_users: plain_users.unwrap_or_default(),
            session_lifetime: Some(session_lifetime).filter(|it| !it.is_zero()),
            failure_delay: millis(given, "connection.failed.authentication.delay.ms"),
        })
    }
}

/// Those of `sasl.users`.
pub(super) fn given_users(
    given: &Values,
    listeners: &[Listener],
) -> Result<Passwords, ConfigError> {
    let users = read(given.setting("sasl.users"), |list| {
        let mut users = Passwords::new();
        for (item, number) in Kind::items(unquoted(list)).zip(1..) {
            let parts = item.split_once(':').ok_or("write NAME:PASSWORD, with no comma in either");
            let added = parts.and_then(|(name, password)| add_user(&mut users, name, password));
            added.map_err(|problem| format!("in item {number} of sasl.users, {problem}"))?;
        }
        // Whoever gives users believes that the others are kept out.
        if !users.is_empty() && listeners.iter().all(|it| it.sasl.is_none()) {
            return Err("sasl.users is set, but no listener asks for a login; add one, such as \
                        listeners=SASL_PLAINTEXT://127.0.0.1:9092"
                .into());
        }
        Ok(users)
    });
    Ok(users?.unwrap_or_default())
}

pub(super) fn add_user(
    users: &mut Passwords,
    name: &str,
    password: &str,
) -> Result<(), &'static str> {
    Users::check_name(name)?;
    if password.is_empty() {
        Err("the password is empty")
    } else if users.len() == GIVEN_USERS_MAX {
        Err("there are more than 1000 users; make the others with kafka-configs")
    } else if users.insert(name.to_owned(), Secret::new(password)).is_some() {
        Err("the user has been named before; keep one")
    } else {
        Ok(())
    }
}

fn jaas_file(path: &str, listener: &str) -> Result<Passwords, String> {
    let bytes = saved::read(path.as_ref())
        .map_err(|cause| format!("cannot read the JAAS file {path}: {cause}"))?;
    let text = saved::decode(&bytes).map_err(|error| format!("{path}, {error}"))?;
    jaas::users_of_file(&text, listener).map_err(|problem| format!("in {path}, {problem}"))
}
