//! Reads the environment: `OTTLA_*`, the variables of single keys, and the `KAFKA_*` of Kafka's
//! container images.
//!
//! Other programs name their variables so too. One that is no setting stops nothing, unless it is
//! all but the name of a setting that matters. Its value is never shown.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::acl::ACL_KEYS;
use super::foreign::fits;
use super::key::{Key, flatten, misspelt, nearest};
use super::listeners::LISTENER_KEYS;
use super::node::{CLUSTER_ID, check_cluster_id};
use super::slips::check_no_comment;
use super::sources::OPTIONS;
use super::tables::{LISTENER_PREFIX, Meaning, all_settings, meaning, misspelling_of};
use super::tls::TLS_KEYS;
use super::token::TOKEN_KEYS;
use super::values::{Given, Origin};
use super::{ConfigError, Kind, Sources};
use crate::text::excerpt;

/// Those of Java, of the images' scripts, of Kubernetes' links to services, and of applications.
const NO_SETTINGS: &str = "
    *_OPTS KAFKA_HOME KAFKA_VERSION KAFKA_JMX_* *_LOG4J_* KAFKA_DEBUG KAFKA_ENABLE_KRAFT
    *_SERVICE_HOST *_SERVICE_PORT* *_PORT_*_TCP* *_PORT_*_UDP*
    KAFKA_BOOTSTRAP_* KAFKA_BROKER KAFKA_BROKERS KAFKA_BROKER_IP KAFKA_NODE_IP KAFKA_CLUSTER_IP
    KAFKA_HOST KAFKA_HOSTNAME KAFKA_HOST_NAME KAFKA_PORT KAFKA_SASL_USER
    OTTLA_CONFIG OTTLA_LOG OTTLA_ADMIN OTTLA_CA_CERT OTTLA_BIN";

/// Where the images look for the files that the next table's variables name.
const SECRETS_DIR: &str = "/etc/kafka/secrets";

/// How a variable gives a setting that it is not named after.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Value,
    SecretsPath,
    SecretsFile,
    /// As `-DNAME=VALUE`, among others.
    JavaOption,
}

pub(super) static IMAGE_VARIABLES: &[(&str, &str, Form)] = &[
    ("CLUSTER_ID", CLUSTER_ID, Form::Value),
    ("KAFKA_KRAFT_CLUSTER_ID", CLUSTER_ID, Form::Value),
    ("KAFKA_TLS_CLIENT_AUTH", "ssl.client.auth", Form::Value),
    ("KAFKA_SSL_KEYSTORE_FILENAME", "ssl.keystore.location", Form::SecretsPath),
    ("KAFKA_SSL_TRUSTSTORE_FILENAME", "ssl.truststore.location", Form::SecretsPath),
    ("KAFKA_SSL_KEY_CREDENTIALS", "ssl.key.password", Form::SecretsFile),
    ("KAFKA_SSL_KEYSTORE_CREDENTIALS", "ssl.keystore.password", Form::SecretsFile),
    ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", "ssl.truststore.password", Form::SecretsFile),
    ("KAFKA_OPTS", "java.security.auth.login.config", Form::JavaOption),
];

impl Sources {
    /// Takes all of a process's variables. An empty one is unset, unless it gives a list.
    pub fn environment(
        &mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<(), ConfigError> {
        let named =
            variables.into_iter().filter_map(|(name, it)| Some((name.into_string().ok()?, it)));
        let variables = BTreeMap::from_iter(named);
        ConfigError::of_all(variables.iter().map(|(name, value)| self.add_variable(name, value)))?;
        for key in all_settings() {
            self.check_agreement(key)?;
            let is_variable = |it: &&Given| matches!(it.origin, Origin::Variable(_));
            let is_given = self.settings.ranked(key.names).iter().any(is_variable);
            // The machine's `AWS_REGION` gives way to a region that is meant for the broker.
            for name in
                key.variables.iter().rev().filter(|it| !(is_given && it.starts_with("AWS_")))
            {
                if let Some(value) = variables.get(*name).filter(|it| !is_empty(it)) {
                    self.add_setting(key.names[0], text(name, value)?, origin(name))?;
                }
            }
        }
        Ok(())
    }

    /// Nothing says which of two variables for one name counts, as with and without `CFG_`.
    fn check_agreement(&self, key: &Key) -> Result<(), ConfigError> {
        // A `CLUSTER_ID` may be that of some other cluster. It comes first, and so gives way.
        if !key.has_effect || key.names == [CLUSTER_ID] {
            return Ok(());
        }
        let common = self.settings.ranked(key.names);
        for mut ranked in self.settings.ranked_by_listener(key).chain([common]) {
            ranked.retain(|it| matches!(it.origin, Origin::Variable(_)));
            if let [one, others @ ..] = &ranked[..]
                && let Some(other) =
                    others.iter().find(|it| it.name == one.name && it.value != one.value)
            {
                let (other, name) = (&other.origin, one.full_name());
                let problem = format!("{other} gives another value for {name}; keep one");
                return Err(one.origin.error(problem));
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, variable: &str, value: &OsString) -> Result<(), ConfigError> {
        let name = setting_for(variable);
        let lossy = value.to_string_lossy();
        let meaning = name.as_deref().map_or(Meaning::Unknown, |name| meaning(name, lossy.trim()));
        let is_list =
            matches!(meaning, Meaning::Setting(key) if matches!(key.kind, Kind::ListOf(_)));
        if is_empty(value) && !is_list {
            return Ok(());
        }
        if let Some(key) = OPTIONS.iter().find(|key| option_variable(key.names[0]) == variable) {
            check_no_comment(&lossy).map_err(|problem| origin(variable).error(problem))?;
            return self.add_option(key.names[0], text(variable, value)?, origin(variable));
        }
        if let Some(&(_, name, form)) = IMAGE_VARIABLES.iter().find(|it| it.0 == variable) {
            return self.add_from_image(name, form, &lossy, variable);
        }
        let is_link = variable.ends_with("_PORT") && lossy.contains("://");
        match (name, meaning) {
            (Some(name), Meaning::Setting(_)) => {
                self.add_from_kafka(&name, text(variable, value)?, origin(variable))
            }
            _ if is_link || NO_SETTINGS.split_whitespace().any(|it| fits(it, variable)) => Ok(()),
            (Some(name), Meaning::Foreign(_)) => self.add_setting(&name, &lossy, origin(variable)),
            (name, _) => self.add_stranger(variable, name.as_deref()),
        }
    }

    fn add_from_image(
        &mut self,
        name: &str,
        form: Form,
        value: &str,
        variable: &str,
    ) -> Result<(), ConfigError> {
        let (origin, secret) = (origin(variable), Path::new(SECRETS_DIR).join(value.trim()));
        let value = match form {
            // It may be the name of some other cluster.
            Form::Value if variable == "CLUSTER_ID" && check_cluster_id(value.trim()).is_err() => {
                self.notices.strangers.push((variable.into(), None));
                return Ok(());
            }
            Form::Value => value.to_owned(),
            Form::SecretsPath => secret.display().to_string(),
            Form::SecretsFile => self.providers.text(&secret).map_err(|it| origin.error(it))?,
            Form::JavaOption => {
                let start = format!("-D{name}=");
                let mut words = value.split_whitespace().map(|it| it.trim_matches(['"', '\'']));
                let Some(path) = words.find_map(|it| it.strip_prefix(&start)) else {
                    return Ok(());
                };
                path.to_owned()
            }
        };
        self.add_setting(name, &value, origin)
    }

    /// `name` is the setting that a `KAFKA_*` variable would give.
    fn add_stranger(&mut self, variable: &str, name: Option<&str>) -> Result<(), ConfigError> {
        let is_read = || all_settings().any(|key| key.variables.contains(&variable));
        let Some(rest) = name.or(variable.strip_prefix("OTTLA_")).filter(|_| !is_read()) else {
            return Ok(());
        };
        if let Some(meant) = name.map_or_else(|| protection_like(rest), misspelling_of) {
            let meant = kafka_variable(meant);
            return Err(origin(variable).error(format!("unknown setting; did you mean {meant}?")));
        }
        let options = OPTIONS.iter().flat_map(|key| key.names).copied();
        if let Some(meant) = misspelt(rest, options.clone()).filter(|_| name.is_none()) {
            let meant = option_variable(meant);
            return Err(origin(variable).error(format!("unknown variable; did you mean {meant}?")));
        }
        if rest.starts_with(LISTENER_PREFIX) {
            // No other program has these, and it may be meant to keep somebody out.
            return self.add_setting(rest, "", origin(variable));
        }
        let settings = all_settings().flat_map(|key| key.names).copied();
        let meant = match nearest(rest, options) {
            Some(option) => Some(option_variable(option)),
            None => nearest(rest, settings).map(kafka_variable),
        };
        self.notices.strangers.push((excerpt(variable).into(), meant));
        Ok(())
    }
}

/// The setting that `OTTLA_` and this name must be meant for, if a broker without it is more open.
fn protection_like(name: &str) -> Option<&'static str> {
    let keys = [LISTENER_KEYS, TLS_KEYS, TOKEN_KEYS, ACL_KEYS].into_iter().flatten();
    misspelt(name, keys.filter(|key| key.has_effect).flat_map(|key| key.names).copied())
}

pub(super) fn option_variable(option: &str) -> String {
    format!("OTTLA_{}", option.to_uppercase().replace('-', "_"))
}

pub(super) fn kafka_variable(setting: &str) -> String {
    let name = setting.replace('_', "__").replace('-', "___").replace('.', "_");
    format!("KAFKA_{}", name.to_uppercase())
}

/// `_` is a dot, `__` an underscore and `___` a hyphen. Bitnami's image adds `CFG_`.
fn setting_for(variable: &str) -> Option<String> {
    let rest = variable.strip_prefix("KAFKA_CFG_").or(variable.strip_prefix("KAFKA_"))?;
    let name = rest.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
    Some(respell_for_listener(&name).unwrap_or(name))
}

/// People write `SASL_SSL` and `SCRAM_SHA_256` with single underscores, and Bitnami lets them.
fn respell_for_listener(name: &str) -> Option<String> {
    let rest = name.strip_prefix(LISTENER_PREFIX).filter(|it| it.is_ascii())?;
    let names = all_settings().filter(|key| key.is_per_listener).flat_map(|key| key.names);
    let flat = flatten(rest);
    let key = names
        .filter(|it| flat.ends_with(&format!(".{}", flatten(it))))
        .max_by_key(|it| it.len())?;
    let listener = rest[..rest.len() - key.len() - 1].replace('.', "_");
    Some(format!("{LISTENER_PREFIX}{listener}.{key}"))
}

fn origin(variable: &str) -> Origin {
    Origin::Variable(excerpt(variable).to_owned())
}

fn is_empty(value: &OsString) -> bool {
    value.to_str().is_some_and(|it| it.trim().is_empty())
}

fn text<'a>(variable: &str, value: &'a OsString) -> Result<&'a str, ConfigError> {
    value.to_str().ok_or_else(|| origin(variable).error("the value must be UTF-8 text"))
}
