//! Who a client is, and what it may do. Nothing here awaits or stores: `catalog` keeps the rules
//! and credentials, and `api` applies them.

pub(crate) mod acl;
mod principal;
pub(crate) mod sasl;

pub(crate) use principal::Principal;
