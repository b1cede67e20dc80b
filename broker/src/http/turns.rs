//! Keeps a route that anybody may call to one thread, away from those that serve clients.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::disk;

#[derive(Clone, Default)]
pub(super) struct Turns(Arc<Mutex<()>>);

impl Turns {
    /// The turn lasts for as long as `work`, even if the caller has hung up.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.0.lock_owned().await;
        disk::run(move || (work(), turn).0).await
    }
}
