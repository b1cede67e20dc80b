//! Compiles untrusted WebAssembly, and runs it within limits on time, memory, stack and output.
//!
//! Whatever a module does, a call comes back, with an answer or a [`Failure`] that names the cause.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use wasmtime::component::{Component, InstancePre, Linker, WasmStr};
use wasmtime::{Config, Engine, ResourceLimiter, Store, StoreContextMut, Trap};

use super::bindings::{Decision, Facts, HOST_INTERFACE, Interface, Level};
use super::component;
use super::report::{Reporter, printable};
use super::settings::{Limits, Settings};

/// A module runs on its caller's stack, which is 2 MiB on tokio's threads.
const STACK_BYTES: usize = 512 << 10;
const TABLE_ELEMENTS_MAX: usize = 100_000;
const ANSWER_BYTES: usize = 1 << 20;

// What each byte of facts adds to a call's limits, so that a broker never outgrows its policies.
const FUEL_PER_FACT_BYTE: u64 = 200;
const MEMORY_PER_FACT_BYTE: usize = 8;
const ANSWER_PER_FACT_BYTE: usize = 16;

/// Time spent in the host burns no fuel by itself. A line costs this, and 1 for each byte.
const FUEL_PER_LOG_LINE: u64 = 1_000;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Unusable(String),
    #[error("it refused its parameters: {0}")]
    Parameters(String),
    #[error("it ran out of fuel after {0} units; if it needs more, raise that under [limits]")]
    Fuel(u64),
    #[error(
        "it asked for more than its {0} bytes of memory; if it needs more, raise that under [limits]"
    )]
    Memory(usize),
    #[error("it overflowed its stack")]
    Stack,
    #[error("it {0}")]
    Panic(String),
    #[error("it was stopped: {0}")]
    Trap(String),
    #[error("its answer is invalid: {0}")]
    Answer(String),
}

/// Shared by all brokers in the process. It holds no state of theirs.
static LINKER: LazyLock<Result<Linker<State>, Failure>> = LazyLock::new(|| {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .max_wasm_stack(STACK_BYTES)
        .concurrency_support(false)
        .wasm_backtrace_max_frames(None)
        // The same facts give the same answer on every machine.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        // By default an instance reserves 4 GiB of address space. A memory that outgrows this moves.
        .memory_reservation(64 << 20)
        .memory_reservation_for_growth(64 << 20)
        .memory_guard_size(64 << 10);
    let mut linker = Linker::new(&Engine::new(&config).map_err(unusable)?);
    let mut host = linker.instance(HOST_INTERFACE).map_err(unusable)?;
    host.func_wrap("log", log).map_err(unusable)?;
    Ok(linker)
});

fn unusable(error: impl std::fmt::Display) -> Failure {
    Failure::Unusable(printable(&format!("{error:#}")))
}

/// A compiled module.
pub(super) struct Code {
    component: InstancePre<State>,
    pub decisions: Vec<Decision>,
}

impl Code {
    /// Takes a core module, as `cargo build --target wasm32-unknown-unknown` makes it.
    pub fn compile(wasm: &[u8]) -> Result<Self, Failure> {
        let linker = LINKER.as_ref().map_err(Clone::clone)?;
        let compile = AssertUnwindSafe(|| {
            let (wrapped, decisions) = component::wrap(wasm).map_err(unusable)?;
            let component = Component::from_binary(linker.engine(), &wrapped).map_err(unusable)?;
            Ok(Self { component: linker.instantiate_pre(&component).map_err(unusable)?, decisions })
        });
        // A file that trips a bug in the tools must not end the watch on the directory.
        catch_unwind(compile).unwrap_or_else(|_| Err(unusable("compiling it caused a panic")))
    }
}

/// An instance of a module, ready for the questions of one interface. It is of no further use once
/// a call has failed.
pub(super) struct Sandbox<I> {
    store: Store<State>,
    interface: I,
    limits: Limits,
    /// All that the instance has been given, and may still hold.
    pub fact_bytes: usize,
}

impl<I: Interface> Sandbox<I> {
    pub fn new(code: &Code, settings: &Settings, reporter: Arc<Reporter>) -> Result<Self, Failure> {
        let limits = settings.limits;
        let state = State { reporter, memory_bytes_max: limits.memory_bytes(), panic: None };
        let mut store = Store::new(code.component.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(ANSWER_BYTES);
        let interface = run(&mut store, I::DECISION, limits.fuel, |store| {
            let instance = code.component.instantiate(&mut *store)?;
            I::set_up(store, &code.component, &instance, &settings.parameters)
        })?;
        let interface = interface.map_err(|message| Failure::Parameters(printable(&message)))?;
        Ok(Self { store, interface, limits, fact_bytes: 0 })
    }

    /// Makes a call that passes `facts`, with limits to suit their size.
    pub fn call<A>(
        &mut self,
        facts: &Facts,
        call: impl FnOnce(&I, &mut Store<State>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        self.fact_bytes += facts.bytes;
        let room = self.fact_bytes.saturating_mul(MEMORY_PER_FACT_BYTE);
        self.store.data_mut().memory_bytes_max = self.limits.memory_bytes().saturating_add(room);
        self.store.set_hostcall_fuel(ANSWER_BYTES + facts.bytes * ANSWER_PER_FACT_BYTE);
        let fuel = self.limits.fuel.saturating_add(facts.bytes as u64 * FUEL_PER_FACT_BYTE);
        run(&mut self.store, I::DECISION, fuel, |store| call(&self.interface, store))
    }

    /// Makes a call with the little fuel that a batch allows.
    pub fn call_briefly<A>(
        &mut self,
        call: impl FnOnce(&I, &mut Store<State>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        let fuel = self.limits.batch_fuel;
        run(&mut self.store, I::DECISION, fuel, |store| call(&self.interface, store))
    }
}

fn run<A>(
    store: &mut Store<State>,
    decision: Decision,
    fuel: u64,
    call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<A>,
) -> Result<A, Failure> {
    let result = store.set_fuel(fuel).and_then(|()| call(store));
    let burnt = fuel.saturating_sub(store.get_fuel().unwrap_or(0));
    store.data().reporter.meters(decision).fuel.inc_by(burnt);
    result.map_err(|error| match (store.data_mut().panic.take(), error.downcast_ref()) {
        (Some(message), _) => Failure::Panic(message),
        (None, Some(Trap::OutOfFuel)) => Failure::Fuel(fuel),
        (None, Some(Trap::StackOverflow)) => Failure::Stack,
        (None, _) => {
            error.downcast().unwrap_or_else(|error| Failure::Trap(printable(&format!("{error:#}"))))
        }
    })
}

pub(super) struct State {
    reporter: Arc<Reporter>,
    memory_bytes_max: usize,
    /// What the module's panic hook said.
    panic: Option<String>,
}

fn log(mut store: StoreContextMut<State>, (level, line): (Level, WasmStr)) -> wasmtime::Result<()> {
    let line = line.to_str(&store)?;
    let fuel_left = store.get_fuel()?.checked_sub(FUEL_PER_LOG_LINE + line.len() as u64);
    match level {
        Level::Panic => store.data_mut().panic = Some(printable(&line.replacen(":\n", ": ", 1))),
        level => store.data().reporter.relay(level, &line),
    }
    store.set_fuel(fuel_left.ok_or(Trap::OutOfFuel)?)
}

impl ResourceLimiter for State {
    fn memory_growing(&mut self, _: usize, to: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // Merely saying no would end in an abort without a message.
        if to > self.memory_bytes_max {
            return Err(Failure::Memory(self.memory_bytes_max).into());
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, to: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(to <= TABLE_ELEMENTS_MAX)
    }

    fn memories(&self) -> usize {
        1
    }

    /// The module's own, and the one that wrapping it as a component adds.
    fn tables(&self) -> usize {
        2
    }
}
