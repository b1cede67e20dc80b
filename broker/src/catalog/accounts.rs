//! The users that clients have made. Part of the catalog, and of the manifest.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Record;
use crate::security::sasl::{Secret, Users};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Accounts {
    pub users: Arc<Users>,
    /// Gives the salts of all other names. Made at the first start with a SASL listener.
    pub salt_key: Option<Secret>,
}

impl Accounts {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.salt_key.is_none()
    }

    /// Those that rebuild it from nothing.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let user = |(name, credentials): (&str, &[_])| Record::User {
            name: name.to_owned(),
            credentials: credentials.to_vec(),
        };
        self.users.iter().map(user).chain(self.salt_key.clone().map(Record::SaltKey))
    }

    /// Takes salts and keys out of a commit that is about to be shown.
    pub fn hide_secrets(commit: &mut Value) {
        for record in commit.as_array_mut().into_iter().flatten() {
            let credentials = record.pointer_mut("/user/credentials").and_then(Value::as_array_mut);
            let fields = credentials.into_iter().flatten().filter_map(Value::as_object_mut);
            let keys =
                fields.flatten().filter(|(name, _)| *name != "hash" && *name != "iterations");
            keys.for_each(|(_, key)| *key = "[hidden]".into());
            record.get_mut("salt_key").into_iter().for_each(|key| *key = "[hidden]".into());
        }
    }
}
