//! Finds the credential to check a login against, and never lets on that there is none.
//!
//! SCRAM shows a salt and a number of iterations before any proof, and PLAIN takes a time that
//! depends on them. So a name without a credential gets a **decoy**: the same each time, and shaped
//! after some real one.

use super::{Cause, Credential, Hash, Mechanism, Secret, Users};

const BASE_36: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";

pub(crate) struct Directory<'a> {
    /// The first that has a name decides.
    pub sources: &'a [&'a Users],
    /// Outlasts restarts, as real salts do.
    pub salt_key: &'a Secret,
}

pub(super) struct Entry {
    pub credential: Credential,
    /// Why it is a decoy, if it is.
    fault: Option<Cause>,
}

impl Directory<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.sources.iter().any(|users| users.get(name).is_some())
    }

    pub(super) fn look_up(&self, name: &str, mechanism: Mechanism) -> Entry {
        // Made in any case, so that both ways take as long.
        let decoy = self.decoy(name, mechanism);
        let user = self.sources.iter().find_map(|users| users.get(name));
        match user.map(|credentials| choose(credentials, mechanism)) {
            Some(Some(real)) => Entry { credential: real.clone(), fault: None },
            Some(None) => Entry { credential: decoy, fault: Some(Cause::NoCredential) },
            None => Entry { credential: decoy, fault: Some(Cause::UnknownUser) },
        }
    }

    fn decoy(&self, name: &str, mechanism: Mechanism) -> Credential {
        // The nearest by a keyed distance, so that a new user changes the model of few names.
        let lot = leading_bits(&Hash::Sha256.sign(self.salt_key, &format!("model {name}")));
        let users = self.sources.iter().flat_map(|users| users.iter());
        let model = (users.filter_map(|(_, credentials)| choose(credentials, mechanism)))
            .min_by_key(|it| leading_bits(&it.stored_key) ^ lot);
        let hash = match mechanism {
            Mechanism::Scram(hash) => hash,
            Mechanism::Plain => model.map_or(Hash::Sha256, |it| it.hash),
        };
        let salt = match model.map(|it| &it.salt.0) {
            Some(salt) if !is_usual(salt) => draw(self.salt_key, hash, name, salt.len()),
            _ => usual_salt(self.salt_key, hash, name),
        };
        let iterations = model.map_or(*Credential::ITERATIONS.start(), |it| it.iterations);
        Credential::of_salted(hash, iterations, salt, self.salt_key)
    }
}

impl Entry {
    pub fn admit(&self, stored_key: &Secret) -> Result<(), Cause> {
        match (*stored_key == self.credential.stored_key, self.fault) {
            (_, Some(fault)) => Err(fault),
            (true, None) => Ok(()),
            (false, None) => Err(Cause::WrongPassword),
        }
    }
}

/// PLAIN takes the strongest.
fn choose(credentials: &[Credential], mechanism: Mechanism) -> Option<&Credential> {
    match mechanism {
        Mechanism::Plain => credentials.last(),
        Mechanism::Scram(hash) => credentials.iter().find(|it| it.hash == hash),
    }
}

fn leading_bits(key: &Secret) -> u64 {
    key.0.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn draw(salt_key: &Secret, hash: Hash, name: &str, len: usize) -> Secret {
    hash.stretch(salt_key, format!("salt {name}").as_bytes(), 1, len)
}

fn is_usual(salt: &[u8]) -> bool {
    (22..=26).contains(&salt.len()) && salt.iter().all(|byte| BASE_36.contains(byte))
}

/// Such as `kafka-configs` makes: 130 random bits, written in base 36.
pub(super) fn usual_salt(salt_key: &Secret, hash: Hash, name: &str) -> Secret {
    let Secret(mut number) = draw(salt_key, hash, name, 17);
    number[0] &= 0b11;
    let mut digits = Vec::new();
    while number.iter().any(|&byte| byte > 0) {
        let remainder = number.iter_mut().fold(0, |carried, byte| {
            let dividend = (carried << 8) | usize::from(*byte);
            *byte = (dividend / 36) as u8;
            dividend % 36
        });
        digits.push(BASE_36[remainder]);
    }
    digits.reverse();
    Secret(digits)
}
