//! PLAIN (RFC 4616): one message, which holds the password itself.

use super::directory::Entry;
use super::{Cause, Credential, Directory, Mechanism, Refusal, Secret};

/// A name and a password that have yet to be checked.
pub(crate) struct Claim {
    user: String,
    password: Secret,
    entry: Entry,
}

impl Claim {
    pub fn read(message: &[u8], directory: &Directory) -> Result<Self, Refusal> {
        let parts = Vec::from_iter(message.splitn(4, |&byte| byte == 0));
        let [identity, user @ [_, ..], password @ [_, ..]] = parts[..] else {
            return Err(Cause::Malformed.into());
        };
        let user = str::from_utf8(user).map_err(|_| Cause::Malformed)?;
        if !identity.is_empty() && identity != user.as_bytes() {
            return Err(Cause::OtherIdentity.of(user));
        }
        let entry = directory.look_up(user, Mechanism::Plain);
        Ok(Self { user: user.to_owned(), password: Secret::new(password), entry })
    }

    /// Gives the user's name. Takes milliseconds.
    pub fn check(self) -> Result<String, Refusal> {
        let Credential { hash, iterations, salt, .. } = self.entry.credential.clone();
        let offered = Credential::of(hash, iterations, salt, &self.password);
        self.entry.admit(&offered.stored_key).map_err(|cause| cause.of(&self.user))?;
        Ok(self.user)
    }
}
