//! A queue whose items are handled in order, in batches, on a blocking thread.
//!
//! Whatever arrives during one batch makes up the next, which is all that group commit takes.
//! An idle lane holds no thread. A lane has no bound of its own: each item carries its share of
//! the memory budget, or has a caller waiting for it.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

type Worker<T> = Box<dyn FnMut(Vec<T>) + Send>;

pub(crate) struct Lane<T>(Arc<Mutex<Queue<T>>>);

struct Queue<T> {
    items: Vec<T>,
    /// A batch ends with the item that makes it weigh this much.
    round: (usize, fn(&T) -> usize),
    /// Taken by the thread that drains the queue, so that there is never a second one.
    idle_worker: Option<Worker<T>>,
}

impl<T: Send + 'static> Lane<T> {
    pub fn new(worker: impl FnMut(Vec<T>) + Send + 'static) -> Self {
        Self::with_rounds_of(usize::MAX, |_| 0, worker)
    }

    pub fn with_rounds_of(
        weight_max: usize,
        weigh: fn(&T) -> usize,
        worker: impl FnMut(Vec<T>) + Send + 'static,
    ) -> Self {
        let (round, idle_worker) = ((weight_max, weigh), Some(Box::new(worker) as _));
        Self(Arc::new(Mutex::new(Queue { items: Vec::new(), round, idle_worker })))
    }

    pub fn push(&self, item: T) {
        self.extend([item]);
    }

    /// Drops what is still queued.
    pub fn clear(&self) {
        let _dropped = mem::take(&mut self.0.lock().items);
    }

    pub fn extend(&self, items: impl IntoIterator<Item = T>) {
        let mut queue = self.0.lock();
        queue.items.extend(items);
        if !queue.items.is_empty()
            && let Some(worker) = queue.idle_worker.take()
        {
            drop(queue);
            let queue = self.0.clone();
            super::spawn(move || drain(&queue, worker));
        }
    }
}

fn drain<T>(queue: &Mutex<Queue<T>>, mut worker: Worker<T>) {
    loop {
        let mut queue = queue.lock();
        if queue.items.is_empty() {
            queue.idle_worker = Some(worker);
            return;
        }
        let ((weight_max, weigh), mut weight) = (queue.round, 0);
        let fits = |item: &&T| {
            let before = weight;
            weight += weigh(item);
            before < weight_max
        };
        let count = queue.items.iter().take_while(fits).count();
        let rest = queue.items.split_off(count);
        let batch = mem::replace(&mut queue.items, rest);
        drop(queue);
        worker(batch);
    }
}

impl<T> Clone for Lane<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
