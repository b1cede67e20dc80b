//! What is kept of a password (RFC 5802, section 3). Part of the stored formats.

use std::ops::RangeInclusive;

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

use super::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hash {
    Sha256,
    Sha512,
}

/// Enough to check a password, and to guess at it, but not to log in with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Credential {
    pub hash: Hash,
    pub iterations: u32,
    pub(super) salt: Secret,
    pub(super) stored_key: Secret,
    pub(super) server_key: Secret,
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    /// Of its mechanism, in the admin APIs.
    pub fn id(self) -> i8 {
        match self {
            Self::Sha256 => 1,
            Self::Sha512 => 2,
        }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha512 => 64,
        }
    }

    pub(super) fn digest(self, message: &Secret) -> Secret {
        match self {
            Self::Sha256 => Secret::new(&Sha256::digest(&message.0)[..]),
            Self::Sha512 => Secret::new(&Sha512::digest(&message.0)[..]),
        }
    }

    pub(super) fn sign(self, key: &Secret, message: &str) -> Secret {
        fn sign<D: EagerHash>(key: &Secret, message: &str) -> Secret {
            let mac = Hmac::<D>::new_from_slice(&key.0).expect("HMAC takes a key of any length");
            Secret::new(&mac.chain_update(message).finalize().into_bytes()[..])
        }
        match self {
            Self::Sha256 => sign::<Sha256>(key, message),
            Self::Sha512 => sign::<Sha512>(key, message),
        }
    }

    /// PBKDF2, which takes milliseconds at a credential's number of iterations.
    pub(super) fn stretch(self, key: &Secret, salt: &[u8], iterations: u32, len: usize) -> Secret {
        let mut bytes = vec![0; len];
        match self {
            Self::Sha256 => pbkdf2::pbkdf2_hmac::<Sha256>(&key.0, salt, iterations, &mut bytes),
            Self::Sha512 => pbkdf2::pbkdf2_hmac::<Sha512>(&key.0, salt, iterations, &mut bytes),
        }
        Secret(bytes)
    }
}

impl Credential {
    /// Kafka's bounds. The lower one is its default.
    pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
    pub const SALT_BYTES_MAX: usize = 255;

    /// As an admin client sends it, which has done the slow part.
    pub fn of_salted(hash: Hash, iterations: u32, salt: Secret, salted_password: &Secret) -> Self {
        let stored_key = hash.digest(&hash.sign(salted_password, "Client Key"));
        let server_key = hash.sign(salted_password, "Server Key");
        Self { hash, iterations, salt, stored_key, server_key }
    }

    /// Takes milliseconds.
    pub(super) fn of(hash: Hash, iterations: u32, salt: Secret, password: &Secret) -> Self {
        let salted_password = hash.stretch(password, &salt.0, iterations, hash.bytes());
        Self::of_salted(hash, iterations, salt, &salted_password)
    }

    pub(super) fn is_sound(&self) -> bool {
        Self::ITERATIONS.contains(&self.iterations)
            && self.salt.0.len() <= Self::SALT_BYTES_MAX
            && [&self.stored_key, &self.server_key].iter().all(|it| it.0.len() == self.hash.bytes())
    }
}
