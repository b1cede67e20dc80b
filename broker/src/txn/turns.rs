//! Lets the events of one transactional id take turns, first come first served, while those of
//! other ids go on. An id takes memory here only while somebody has or awaits its turn.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{self, Notify, OwnedMutexGuard};

use super::stored::TransactionalId;

#[derive(Clone, Default)]
pub(super) struct Turns(Arc<Mutex<HashMap<TransactionalId, (Queue, usize)>>>);

#[derive(Clone, Default)]
struct Queue {
    front: Arc<sync::Mutex<()>>,
    completed: Arc<Notify>,
}

/// A place in an id's queue.
pub(super) struct Ticket {
    turns: Turns,
    id: TransactionalId,
    queue: Queue,
}

/// While this is held, nobody else changes the id's state.
pub(crate) struct Turn {
    _front: OwnedMutexGuard<()>,
    ticket: Ticket,
}

impl Turns {
    pub fn ticket(&self, id: &str) -> Ticket {
        let id = TransactionalId::from(id);
        let mut queues = self.0.lock();
        let (queue, tickets) = queues.entry(id.clone()).or_default();
        *tickets += 1;
        Ticket { turns: self.clone(), id, queue: queue.clone() }
    }

    pub async fn take(&self, id: &str) -> Turn {
        self.ticket(id).turn().await
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

impl Ticket {
    /// Fires when a transaction of the id is complete.
    pub fn completed(&self) -> &Notify {
        &self.queue.completed
    }

    pub async fn turn(self) -> Turn {
        Turn { _front: self.queue.front.clone().lock_owned().await, ticket: self }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queues = self.turns.0.lock();
        match queues.get_mut(&self.id) {
            Some((_, tickets @ 2..)) => *tickets -= 1,
            _ => drop(queues.remove(&self.id)),
        }
    }
}

impl Turn {
    pub(super) fn id(&self) -> &TransactionalId {
        &self.ticket.id
    }
}
