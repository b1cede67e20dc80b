//! Who a client has shown itself to be.

use std::fmt;
use std::sync::Arc;

const USER: &str = "User:";
const ANONYMOUS: &str = "User:ANONYMOUS";

/// `User:NAME`, as Kafka writes it. The default is the user of a port that asks for no name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Principal(Option<Arc<str>>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(Some(format!("{USER}{name}").into()))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or(ANONYMOUS)
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
