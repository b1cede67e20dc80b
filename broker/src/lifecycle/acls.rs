//! Creates and deletes ACLs. A change is synced, and in force, by the time it returns.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::{Core, Topics};
use crate::catalog::Record;
use crate::disk;
use crate::security::Principal;
use crate::security::acl::{ACLS_MAX, Acl, Acls, Filter};
use crate::wire::{ApiError, ErrorCode};

impl Topics {
    /// Creates all of them or none. One that is there already is no error.
    pub async fn create_acls(&self, mut new: Acls, by: &Principal) -> Result<(), ApiError> {
        let changing = self.begin_change().await?;
        let present = self.lifecycle.core.catalog.read().acls.clone();
        new.retain(|acl| !present.contains(acl));
        if present.len() + new.len() > ACLS_MAX {
            let message = format!(
                "the broker has {} ACLs, and holds at most {ACLS_MAX}; use prefixes, or delete some",
                present.len()
            );
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        self.record_acls(changing, Acls::new(), new, by).await
    }

    /// Gives what each filter has selected, which may overlap.
    pub async fn delete_acls(
        &self,
        filters: Vec<Filter>,
        by: &Principal,
    ) -> Result<Vec<Vec<Arc<Acl>>>, ApiError> {
        let changing = self.begin_change().await?;
        let present = self.lifecycle.core.catalog.read().acls.clone();
        let selected = disk::run(move || select(&present, &filters)).await?;
        let deleted = selected.iter().flatten().cloned().collect();
        self.record_acls(changing, deleted, Acls::new(), by).await?;
        Ok(selected)
    }

    async fn record_acls(
        &self,
        changing: OwnedMutexGuard<()>,
        deleted: Acls,
        created: Acls,
        by: &Principal,
    ) -> Result<(), ApiError> {
        if deleted.is_empty() && created.is_empty() {
            return Ok(());
        }
        let (core, by) = (self.lifecycle.core.clone(), by.clone());
        self.finish(changing, async move {
            let record = Record::Acls { deleted: deleted.clone(), created: created.clone() };
            core.catalog.commit(vec![record]).await?;
            disk::run(move || {
                core.follow_acls();
                deleted.iter().for_each(|acl| log("ACL deleted", acl, &by));
                for acl in &created {
                    log("ACL created", acl, &by);
                    if let Some(reason) = acl.futility() {
                        let Acl { principal, host, .. } = &**acl;
                        tracing::warn!(principal, host, "the ACL applies to nobody: {reason}");
                    }
                }
            })
            .await;
            Ok(())
        })
        .await
    }
}

impl Core {
    /// Puts the catalog's ACLs in force. Blocks.
    pub fn follow_acls(&self) {
        let acls = self.catalog.read().acls.clone();
        self.authorizer.follow(acls);
    }
}

/// The reply lists a rule again for each filter that selects it, and must have a bound. Blocks.
fn select(acls: &Acls, filters: &[Filter]) -> Result<Vec<Vec<Arc<Acl>>>, ApiError> {
    let mut total = 0;
    let selected = filters.iter().map(|filter| {
        let selected = Vec::from_iter(acls.iter().filter(|acl| filter.selects(acl)).cloned());
        total += selected.len();
        (total <= ACLS_MAX).then_some(selected)
    });
    selected.collect::<Option<_>>().ok_or_else(|| {
        let message = format!("the filters select over {ACLS_MAX} ACLs in all; send fewer at once");
        ApiError::new(ErrorCode::INVALID_REQUEST, message)
    })
}

fn log(event: &str, acl: &Acl, by: &Principal) {
    let Acl { resource, pattern, name, principal, host, operation, permission } = acl;
    let by = by.as_str();
    tracing::info!(
        ?permission,
        principal,
        host,
        ?operation,
        ?resource,
        ?pattern,
        name,
        by,
        "{event}"
    );
}
