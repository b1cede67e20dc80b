//! A retention policy that imports more than the sandbox offers, and so must never load.

use ottla_policy_sdk::{LogFacts, Retention, RetentionAnswer, export};

#[derive(serde::Deserialize)]
struct Nosy;

#[cfg(target_arch = "wasm32")]
#[expect(unsafe_code, reason = "declares an import that is never linked")]
#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    safe fn sched_yield() -> i32;
}

impl Retention for Nosy {
    fn retention(&self, _: &LogFacts) -> RetentionAnswer {
        #[cfg(target_arch = "wasm32")]
        sched_yield();
        RetentionAnswer::default()
    }
}

export!(Nosy: Retention);
