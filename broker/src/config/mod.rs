//! What the broker and its topics are configured with, and where each value came from.
//!
//! Every accepted name is a [`key::Key`] in one of the [`tables`], or in [`topic_keys`].
//! [`foreign`] says what becomes of the rest of Kafka's.
//! [`Sources`] gathers values for them from flags, the environment and a file, and checks each as
//! it arrives. [`Settings`] and [`TopicConfig`] are the typed results that the other layers use.
//! Clients may set some on the running broker, which [`Altered`] holds and [`LiveSettings`] follow.
//! A further table, [`throttles`], has those that only they can set.
//! No secret leaves this module in a message, a `Debug` form or a description.

mod acl;
mod address;
mod altered;
mod broker_keys;
mod describe;
mod effective;
mod embedded;
mod file;
mod foreign;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod groups;
mod jaas;
mod key;
mod kind;
mod listeners;
mod live;
mod lost;
mod merged;
mod metrics;
mod node;
mod notices;
mod properties;
mod properties_file;
mod providers;
mod sasl;
mod saved;
mod settings;
mod slips;
mod sources;
mod tables;
#[cfg(test)]
mod tests;
mod throttles;
mod tier;
mod tls;
mod token;
mod topic;
mod topic_keys;
mod units;
mod values;
mod variables;
mod volume;

pub(crate) use address::{Address, Advertised, HostPort, PickedPorts};
pub(crate) use altered::Altered;
pub(crate) use describe::{Description, Source, Synonym};
pub(crate) use effective::{Effective, Entry, Mention};
pub(crate) use groups::{Assignor, GroupSettings};
pub(crate) use kind::Kind;
pub(crate) use listeners::Listener;
pub(crate) use live::LiveSettings;
pub(crate) use lost::LostOffsets;
pub(crate) use sasl::SaslSettings;
pub(crate) use saved::Toml;
pub(crate) use settings::{Settings, TransactionSettings};
pub(crate) use sources::Sources;
pub(crate) use tier::{Credentials, S3Settings, TierLocation, TierSettings};
pub(crate) use tls::{ClientCertificates, Pem, TlsSettings};
pub(crate) use token::HttpToken;
pub(crate) use topic::{Overrides, TopicConfig, TopicDefaults};
pub(crate) use volume::{VOLUMES_MAX, VolumeSettings, VolumeWishes};

/// Why the broker cannot start as configured: where the fault is, its cause and its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl ConfigError {
    const FAULTS_MAX: usize = 10;

    fn in_file(path: &std::path::Path, error: saved::LineError) -> Self {
        Self(format!("{}, {error}", path.display()))
    }

    /// A line for each fault, so that one round of edits can mend them.
    fn of_all(outcomes: impl Iterator<Item = Result<(), Self>>) -> Result<(), Self> {
        let faults = outcomes.filter_map(Result::err).take(Self::FAULTS_MAX);
        let faults = Vec::from_iter(faults.map(|fault| fault.0));
        if faults.is_empty() { Ok(()) } else { Err(Self(faults.join("\n"))) }
    }
}
