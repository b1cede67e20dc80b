//! Applies the ACLs to requests, with the operations, resources and error codes that Kafka has.
//!
//! [`needs`] says what each API needs, and is asked before its handler runs. A handler checks the
//! things that a request lists, each before it looks whether there is such a thing. So a refusal
//! tells nothing about a name. It never repeats one either, since a topic may have gone by its id.

mod needs;
mod refusals;

use std::sync::Arc;

use uuid::Uuid;

pub(super) use self::needs::Guarded;
pub(super) use self::refusals::Refuse;
use super::Context;
use crate::security::acl::{Operation, Resource, Subject};
use crate::throttle::throttled;
use crate::wire::{ApiError, ErrorCode};
use crate::{catalog, partition};

pub(super) fn is_refusal(error: &ApiError) -> bool {
    matches!(
        error.code,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
            | ErrorCode::GROUP_AUTHORIZATION_FAILED
            | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
            | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    )
}

impl Context {
    pub(super) fn subject(&self) -> Subject<'_> {
        Subject { principal: self.principal.as_str(), address: self.peer.ip().to_canonical() }
    }

    /// For leaving things out of a list, or where another right would do too. Nothing is logged.
    pub(super) fn may(&self, operation: Operation, resource: Resource) -> bool {
        let authorizer = &self.node.authorizer;
        !authorizer.is_enforcing() || authorizer.allows(self.subject(), operation, resource)
    }

    pub(super) fn require(&self, operation: Operation, resource: Resource) -> Result<(), ApiError> {
        if self.may(operation, resource) { Ok(()) } else { Err(self.refusal(operation, resource)) }
    }

    /// The right on the cluster stands for that on every topic.
    pub(super) fn require_for_topic_or_cluster(
        &self,
        operation: Operation,
        name: &str,
    ) -> Result<(), ApiError> {
        match self.may(operation, Resource::Cluster) {
            true => Ok(()),
            false => self.require(operation, Resource::Topic(name)),
        }
    }

    /// Finds a topic the way the request's version names it, for a client that may do this to it.
    pub(super) fn topic(
        &self,
        operation: Operation,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<Arc<partition::Topic>, ApiError> {
        let Some(id) = id else {
            self.require(operation, Resource::Topic(name))?;
            return self.node.partitions.topic(name);
        };
        let topic = self.node.partitions.topic_by_id(id)?;
        self.require(operation, Resource::Topic(&topic.entry.name)).map(|()| topic)
    }

    /// As [`Self::topic`], for offsets, which go by the catalog. `None` if no topic has the name.
    pub(super) fn recorded_topic(
        &self,
        operation: Operation,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<Option<Arc<catalog::Topic>>, ErrorCode> {
        let catalog = self.node.catalog.read();
        let topic = match id {
            Some(id) => Some(catalog.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?.clone()),
            None => catalog.topic(name).cloned(),
        };
        drop(catalog);
        let name = topic.as_ref().map_or(name, |it| &it.name);
        self.require(operation, Resource::Topic(name)).map_err(|error| error.code)?;
        Ok(topic)
    }

    /// A bit for each operation that the client may do (KIP-430).
    pub(super) fn authorized_operations(&self, resource: Resource) -> i32 {
        if matches!(resource, Resource::Cluster) && !self.may(Operation::Describe, resource) {
            return 0;
        }
        let allowed = resource.operations().iter().filter(|&&it| self.may(it, resource));
        allowed.fold(0, |bits, &it| bits | 1 << it as i8)
    }

    #[cold]
    fn refusal(&self, operation: Operation, resource: Resource) -> ApiError {
        let Subject { principal, address: host } = self.subject();
        let (kind, name) = (resource.kind(), resource.name());
        self.node.metrics.authorization_failures.inc();
        throttled!(info, principal, %host, ?operation, resource = ?kind, name, "refused by the ACLs");
        let (code, noun) = match resource {
            Resource::Topic(_) => (ErrorCode::TOPIC_AUTHORIZATION_FAILED, "topic"),
            Resource::Group(_) => (ErrorCode::GROUP_AUTHORIZATION_FAILED, "group"),
            Resource::Cluster => (ErrorCode::CLUSTER_AUTHORIZATION_FAILED, "cluster"),
            Resource::TransactionalId(_) => {
                (ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "transactional id")
            }
        };
        ApiError::new(code, format!("this needs an ACL that allows {operation:?} on the {noun}"))
    }
}
