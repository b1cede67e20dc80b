//! Logging in with a name and a password: the two exchanges, and what is kept of a password.
//!
//! No password is stored. PLAIN is checked against the same salted [`Credential`]s as SCRAM. Like
//! Kafka's clients, we take names and passwords as UTF-8 and do not normalise them.

mod credential;
mod directory;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod plain;
mod scram;
mod secret;
#[cfg(test)]
mod tests;
mod users;

pub(crate) use credential::{Credential, Hash};
pub(crate) use directory::Directory;
pub(crate) use plain::Claim;
pub(crate) use scram::Challenge;
pub(crate) use secret::Secret;
pub(crate) use users::Users;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(Hash),
}

impl Mechanism {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Scram(Hash::Sha256), Self::Scram(Hash::Sha512)];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(Hash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

/// Why an exchange has failed. It holds nothing that the client sent but its name.
#[derive(Debug, PartialEq)]
pub(crate) struct Refusal {
    pub user: Option<String>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the client's message does not follow the mechanism")]
    Malformed,
    #[error("the authorization id is not the user's name; leave it empty")]
    OtherIdentity,
    #[error("channel binding is not supported")]
    ChannelBinding,
    #[error("delegation tokens are not supported")]
    Token,
    #[error("there is no such user")]
    UnknownUser,
    #[error("the user has no credential for this mechanism; add one with kafka-configs")]
    NoCredential,
    #[error("the password is wrong")]
    WrongPassword,
}

impl Cause {
    /// Whether it would tell a stranger which users there are.
    pub fn is_private(self) -> bool {
        matches!(self, Self::UnknownUser | Self::NoCredential | Self::WrongPassword)
    }

    fn of(self, user: &str) -> Refusal {
        let user = &user[..user.floor_char_boundary(Users::NAME_BYTES_MAX)];
        Refusal { user: Some(user.to_owned()), cause: self }
    }
}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        Self { user: None, cause }
    }
}
