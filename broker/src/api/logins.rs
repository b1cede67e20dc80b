//! What all logins share: the users from the settings, and the threads that check passwords.

use std::io;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::catalog::Record;
use crate::config::Settings;
use crate::disk;
use crate::lifecycle::Core;
use crate::security::sasl::{Claim, Directory, Hash, Mechanism, Refusal, Secret, Users};

pub(crate) struct Logins {
    /// By `sasl.users`. They beat those in the catalog.
    pub(super) given: Users,
    /// By JAAS, for each listener. With PLAIN they beat all others.
    plain: Vec<Users>,
    salt_key: Secret,
    /// Strangers can ask for these checks, so they never get all of the cores.
    hashing_slots: Arc<Semaphore>,
}

impl Logins {
    /// A read-only broker has `inherited` the salt key of its writer.
    pub async fn start(core: &Core, inherited: Option<Secret>) -> io::Result<Self> {
        let settings = core.settings.clone();
        if settings.listeners.iter().all(|it| it.sasl.is_none()) {
            return Ok(Self::new(&settings, Secret::default()));
        }
        let stored = core.catalog.read().accounts.salt_key.clone();
        let salt_key = match inherited.or(stored) {
            Some(known) => known,
            None => {
                let new = Secret::random()?;
                // A broker that cannot write says so elsewhere, and must still let readers in.
                _ = core.catalog.commit(vec![Record::SaltKey(new.clone())]).await;
                new
            }
        };
        Ok(disk::run(move || Self::new(&settings, salt_key)).await)
    }

    /// Takes milliseconds for each user.
    fn new(settings: &Settings, salt_key: Secret) -> Self {
        let plain = settings.listeners.iter().map(|listener| match &listener.sasl {
            Some(sasl) => Users::of(&sasl.plain_users, &[Hash::Sha256], &salt_key),
            None => Users::default(),
        });
        Self {
            given: Users::of(&settings.users, &Hash::ALL, &salt_key),
            plain: plain.collect(),
            salt_key,
            hashing_slots: Semaphore::new(disk::cores().div_ceil(2)).into(),
        }
    }

    pub fn warn_of_listeners_without_users(&self, core: &Core) {
        let has_users = !self.given.is_empty() || !core.catalog.read().accounts.users.is_empty();
        for (listener, plain) in core.settings.listeners.iter().zip(&self.plain) {
            if listener.sasl.is_some() && !has_users && plain.is_empty() {
                tracing::warn!(
                    "nobody can log in on listener {}, since there is no user; give the first \
                     with OTTLA_SASL_USERS or the setting sasl.users, as NAME:PASSWORD",
                    listener.name
                );
            }
        }
    }

    /// The users who can log in on `listener` with `mechanism`.
    pub(super) fn consult<T>(
        &self,
        core: &Core,
        (listener, mechanism): (usize, Mechanism),
        ask: impl FnOnce(&Directory) -> T,
    ) -> T {
        let stored = core.catalog.read().accounts.users.clone();
        let sources = [&self.plain[listener], &self.given, &*stored];
        let sources = if mechanism == Mechanism::Plain { &sources[..] } else { &sources[1..] };
        ask(&Directory { sources, salt_key: &self.salt_key })
    }

    pub(super) async fn check(&self, claim: Claim) -> Result<String, Refusal> {
        let slot = self.hashing_slots.clone().acquire_owned().await;
        // The work holds the slot, since it goes on if the client leaves.
        disk::run(move || (claim.check(), slot).0).await
    }
}
