//! Changes the users that the catalog holds.

use super::Topics;
use crate::catalog::Record;
use crate::security::Principal;
use crate::security::sasl::{Credential, Mechanism, Users};
use crate::wire::ApiError;

impl Topics {
    /// `change` looks at the present users, and names some with all that they are to have.
    pub async fn change_users(
        &self,
        by: &Principal,
        change: impl FnOnce(&Users) -> Vec<(String, Vec<Credential>)>,
    ) -> Result<(), ApiError> {
        let changing = self.begin_change().await?;
        let (core, by) = (self.lifecycle.core.clone(), by.clone());
        let present = core.catalog.read().accounts.users.clone();
        let changed = change(&present);
        drop(present);
        self.finish(changing, async move {
            let records = changed.iter().cloned();
            let records = records.map(|(name, credentials)| Record::User { name, credentials });
            core.catalog.commit(records.collect()).await?;
            for (user, credentials) in changed {
                let mechanisms = credentials.iter().map(|it| Mechanism::Scram(it.hash).name());
                let mechanisms = Vec::from_iter(mechanisms).join(",");
                tracing::info!(user, mechanisms, by = by.as_str(), "credentials changed");
            }
            Ok(())
        })
        .await
    }
}
