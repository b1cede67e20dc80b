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
    weight: usize,
    /// A batch ends with the item that makes it weigh this much.
    round: (usize, fn(&T) -> usize),
    /// Taken by the thread that drains the queue, so that there is never a second one.
    idle_worker: Option<Worker<T>>,
    starts_soon: bool,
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
        let queue = Queue { items: Vec::new(), weight: 0, round, idle_worker, starts_soon: false };
        Self(Arc::new(Mutex::new(queue)))
    }

    pub fn push(&self, item: T) {
        self.hold(item);
        self.start();
    }

    /// Queues an item without waking a thread for it, and returns what the queue now weighs.
    pub fn hold(&self, item: T) -> usize {
        let queue = &mut *self.0.lock();
        queue.weight += queue.round.1(&item);
        queue.items.push(item);
        queue.weight
    }

    /// Drops what is still queued.
    pub fn clear(&self) {
        let mut queue = self.0.lock();
        let _dropped = mem::take(&mut queue.items);
        queue.weight = 0;
        drop(queue);
    }

    /// Has a thread drain the queue, unless one does.
    pub fn start(&self) {
        if let Some(mut worker) = self.claim() {
            let lane = self.clone();
            super::spawn(move || {
                while let Some((batch, kept)) = lane.next_batch(worker) {
                    worker = kept;
                    worker(batch);
                }
            });
        }
    }

    /// Starts when the calling task next waits, so that what it adds until then is one batch.
    pub fn start_soon(&self) {
        let mut queue = self.0.lock();
        if queue.idle_worker.is_some() && !mem::replace(&mut queue.starts_soon, true) {
            drop(queue);
            let lane = self.clone();
            // The runtime runs this next on the same thread, and wakes no other for it.
            tokio::spawn(async move {
                lane.0.lock().starts_soon = false;
                lane.start();
            });
        }
    }

    /// Handles one batch on the calling thread, unless another is draining the queue. Blocks.
    pub fn help(&self) {
        if let Some((batch, mut worker)) = self.claim().and_then(|it| self.next_batch(it)) {
            worker(batch);
            self.0.lock().idle_worker = Some(worker);
            self.start();
        }
    }

    fn claim(&self) -> Option<Worker<T>> {
        let queue = &mut *self.0.lock();
        queue.idle_worker.take_if(|_| !queue.items.is_empty())
    }

    /// Without one, the worker is put back under the same lock, so that no item is overlooked.
    fn next_batch(&self, worker: Worker<T>) -> Option<(Vec<T>, Worker<T>)> {
        let queue = &mut *self.0.lock();
        if queue.items.is_empty() {
            queue.idle_worker = Some(worker);
            return None;
        }
        let ((weight_max, weigh), mut weight) = (queue.round, 0);
        let fits = |item: &&T| (weight < weight_max).then(|| weight += weigh(item)).is_some();
        let count = queue.items.iter().take_while(fits).count();
        queue.weight -= weight;
        let rest = queue.items.split_off(count);
        Some((mem::replace(&mut queue.items, rest), worker))
    }
}

impl<T> Clone for Lane<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use tokio::sync::mpsc;

    use super::*;

    type Batches = mpsc::UnboundedReceiver<(Vec<usize>, thread::ThreadId)>;

    /// Its items weigh what they say, and its batches 10.
    fn lane() -> (Lane<usize>, Batches) {
        let (handled, batches) = mpsc::unbounded_channel();
        let worker = move |batch| handled.send((batch, thread::current().id())).unwrap();
        (Lane::with_rounds_of(10, |item| *item, worker), batches)
    }

    #[tokio::test]
    async fn what_a_task_adds_before_it_waits_is_one_batch() {
        let (lane, mut batches) = lane();
        for _ in 0..2 {
            for (item, weight) in [(1, 1), (2, 3), (3, 6)] {
                assert_eq!(lane.hold(item), weight);
                lane.start_soon();
            }
            assert_eq!(batches.recv().await.unwrap().0, [1, 2, 3]);
            while lane.0.lock().idle_worker.is_none() {
                thread::yield_now();
            }
        }
    }

    #[tokio::test]
    async fn a_helper_handles_one_batch_and_leaves_the_rest_to_another_thread() {
        let (lane, mut batches) = lane();
        [6, 7, 8].into_iter().for_each(|item| _ = lane.hold(item));
        lane.help();
        assert_eq!(batches.recv().await.unwrap(), (vec![6, 7], thread::current().id()));
        let (rest, other) = batches.recv().await.unwrap();
        assert!(rest == [8] && other != thread::current().id());
    }
}
