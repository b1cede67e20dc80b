//! Takes in the modules that requests carry, within one bound for all of them.

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::TryStreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Refusal;
use crate::policy::MODULE_BYTES_MAX;

const ROOM_BYTES: usize = 2 * MODULE_BYTES_MAX;

/// A module pays as it arrives, so announcing one takes nothing from others.
#[derive(Clone)]
pub(super) struct Modules(Arc<Semaphore>);

/// Keeps its room until it is dropped.
#[derive(Default)]
pub(super) struct Module {
    wasm: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Module {
    pub fn wasm(&self) -> &[u8] {
        &self.wasm
    }
}

impl Modules {
    pub fn new() -> Self {
        Self(Semaphore::new(ROOM_BYTES).into())
    }

    /// Refuses and does not wait: those that have arrived in part could block one another for good.
    pub async fn receive(&self, body: Body) -> Result<Module, Refusal> {
        let (mut pieces, mut module) = (body.into_data_stream(), Module::default());
        let cut_short = |error| Refusal::new(StatusCode::BAD_REQUEST, error);
        while let Some(piece) = pieces.try_next().await.map_err(cut_short)? {
            if module.wasm.len() + piece.len() > MODULE_BYTES_MAX {
                let cause = format!("the module is larger than {} MiB", MODULE_BYTES_MAX >> 20);
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
            }
            let Ok(more) = self.0.clone().try_acquire_many_owned(piece.len() as u32) else {
                let cause = "other modules take all the memory that there is for them; try again";
                return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause));
            };
            match &mut module.room {
                Some(room) => room.merge(more),
                None => module.room = Some(more),
            }
            module.wasm.extend_from_slice(&piece);
        }
        Ok(module)
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[tokio::test]
    async fn a_module_is_refused_while_others_fill_the_room() {
        let modules = Modules::new();
        let receive = async |bytes| {
            let received = modules.receive(vec![7; bytes].into()).await;
            received.map_err(|refusal| refusal.into_response().status())
        };
        assert_eq!(receive(MODULE_BYTES_MAX + 1).await.err(), Some(StatusCode::PAYLOAD_TOO_LARGE));
        let first = receive(MODULE_BYTES_MAX).await.unwrap();
        let _second = receive(MODULE_BYTES_MAX).await.unwrap();
        assert_eq!(receive(1).await.err(), Some(StatusCode::SERVICE_UNAVAILABLE));
        drop(first);
        assert_eq!(receive(3).await.unwrap().wasm(), [7; 3]);
    }
}
