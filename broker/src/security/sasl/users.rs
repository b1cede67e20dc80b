//! Users by name, each with a credential for one hash or for both. Part of the stored formats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::directory::usual_salt;
use super::{Credential, Hash, Secret};

/// A user's credentials are in the order of their hashes, and there is at least one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Users(BTreeMap<String, Vec<Credential>>);

impl Users {
    /// All of them are in every manifest.
    pub const MAX: usize = 10_000;
    pub const NAME_BYTES_MAX: usize = 255;

    /// Takes milliseconds for each password and hash.
    pub fn of(passwords: &BTreeMap<String, Secret>, hashes: &[Hash], salt_key: &Secret) -> Self {
        let user = |(name, password): (&String, &Secret)| {
            let credential = |&hash: &Hash| {
                let salt = usual_salt(salt_key, hash, name);
                Credential::of(hash, *Credential::ITERATIONS.start(), salt, password)
            };
            (name.clone(), hashes.iter().map(credential).collect())
        };
        Self(passwords.iter().map(user).collect())
    }

    /// The message does not repeat the name, which may be a misplaced password.
    pub fn check_name(name: &str) -> Result<(), &'static str> {
        match name {
            "" => Err("a user's name must not be empty"),
            "ANONYMOUS" => Err("ANONYMOUS stands for those who have not logged in; choose another"),
            _ if name.len() > Self::NAME_BYTES_MAX => Err("a user's name is at most 255 bytes"),
            _ => Ok(()),
        }
    }

    /// Whether a broker could have given a user these.
    pub fn can_have(name: &str, credentials: &[Credential]) -> bool {
        Self::check_name(name).is_ok()
            && credentials.iter().all(Credential::is_sound)
            && credentials.is_sorted_by(|a, b| a.hash < b.hash)
    }

    pub fn is_sound(&self) -> bool {
        self.iter().all(|(name, it)| !it.is_empty() && Self::can_have(name, it))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&[Credential]> {
        self.0.get(name).map(Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[Credential])> {
        self.0.iter().map(|(name, credentials)| (name.as_str(), credentials.as_slice()))
    }

    /// Without credentials, the user is gone.
    pub fn set(&mut self, name: String, credentials: Vec<Credential>) {
        if credentials.is_empty() {
            self.0.remove(&name);
        } else {
            self.0.insert(name, credentials);
        }
    }
}
