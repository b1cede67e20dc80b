//! Compiles a module, and keeps none of the memory that this takes: a hundred times its size.
//!
//! An engine holds on to the compiler's buffers, a set for each function, and each set grows with
//! every larger function that it is used for. A thread holds on to its allocator's pages. So each
//! compilation has an engine and a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use wasmtime::component::Component;
use wasmtime::{Engine, OptLevel};

use super::component;

pub(super) fn compile(engine: &Engine, wasm: &[u8], level: OptLevel) -> Result<Component, String> {
    let explain = |error: wasmtime::Error| format!("{error:#}");
    let translate = || {
        let wrapped = component::wrap(wasm).map_err(|error| error.to_string())?;
        let twin =
            Engine::new(engine.config().clone().cranelift_opt_level(level)).map_err(explain)?;
        twin.precompile_component(&wrapped).map_err(explain)
    };
    let code = thread::scope(|scope| {
        match thread::Builder::new().name("compiler".into()).spawn_scoped(scope, translate) {
            Ok(compiler) => compiler.join(),
            // A shortage of threads is no reason to call a module unusable.
            Err(_) => catch_unwind(AssertUnwindSafe(translate)),
        }
    });
    // A file that trips a bug in the tools must not end the watch on the directory.
    let code = code.map_err(|_| "compiling it caused a panic")??;
    #[expect(unsafe_code, reason = "loads native code")]
    // SAFETY: The bytes are what Wasmtime has just made, and it checks that they suit this engine.
    let component = unsafe { Component::deserialize(engine, code) };
    component.map_err(explain)
}
