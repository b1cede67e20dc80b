//! Compiles untrusted WebAssembly, and runs it within limits on time, memory, stack and output.
//!
//! Whatever a module does, a call comes back, with an answer or a [`Failure`] that names the cause.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use wasmtime::component::{InstancePre, Linker, WasmStr};
use wasmtime::{Config, Engine, OptLevel, ResourceLimiter, Store, StoreContextMut, Trap};

use super::bindings::{self, Facts, HOST_INTERFACE, Interface, Level};
use super::{Cache, compiler};
use crate::policy::report::{Reporter, printable};
use crate::policy::{Decision, Digest, Limits, Parameters};

/// A module runs on its caller's stack, which is 2 MiB on tokio's threads.
const STACK_BYTES: usize = 512 << 10;
const TABLE_ELEMENTS_MAX: usize = 100_000;
const ANSWER_BYTES: usize = 1 << 20;

// What each byte of facts adds to a call's limits, so that a broker never outgrows its policies.
const FUEL_PER_FACT_BYTE: u64 = 200;
const MEMORY_PER_FACT_BYTE: usize = 8;
const ANSWER_PER_FACT_BYTE: usize = 16;

/// An instance for batches is set up while a producer waits, so it gets this share of the fuel.
const HURRIED_FUEL_DIVISOR: u64 = 20;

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
    #[error("it is backed off after failing repeatedly")]
    Resting,
}

static USES_SIGNALS: AtomicBool = AtomicBool::new(true);

/// Wasmtime catches a module's faults with handlers for SIGSEGV, SIGILL and SIGFPE, which a library
/// has no right to install. Called before anything is compiled, this has the code check for itself.
pub(crate) fn forgo_signals() {
    USES_SIGNALS.store(false, Relaxed);
}

/// Shared by all brokers in the process. It holds no state of theirs.
static LINKER: LazyLock<Result<Linker<State>, Failure>> = LazyLock::new(|| {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .signals_based_traps(USES_SIGNALS.load(Relaxed))
        .max_wasm_stack(STACK_BYTES)
        .concurrency_support(false)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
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

/// A compiled module. Clones share the code.
#[derive(Clone)]
pub(in crate::policy) struct Code {
    component: InstancePre<State>,
    pub digest: Digest,
    pub decisions: Vec<Decision>,
}

impl Code {
    /// Takes a core module, as `cargo build --target wasm32-unknown-unknown` makes it.
    pub fn compile(wasm: &[u8], cache: &Cache) -> Result<Self, Failure> {
        Self::compile_at(OptLevel::Speed, wasm, cache)
    }

    /// Takes three quarters of the time. The code is slower, and burns the same fuel.
    pub fn compile_quickly(wasm: &[u8], cache: &Cache) -> Result<Self, Failure> {
        Self::compile_at(OptLevel::None, wasm, cache)
    }

    fn compile_at(level: OptLevel, wasm: &[u8], cache: &Cache) -> Result<Self, Failure> {
        let (linker, digest) = (LINKER.as_ref().map_err(Clone::clone)?, Digest::of(wasm));
        let component = match cache.get(linker.engine(), &digest) {
            Some(component) => component,
            None => compiler::compile(linker.engine(), wasm, level)
                .inspect(|component| cache.put(&digest, component))
                .map_err(unusable)?,
        };
        let is_exported =
            |it: &Decision| component.get_export_index(None, it.interface()).is_some();
        let decisions = Decision::ALL.into_iter().filter(is_exported).collect();
        Ok(Self {
            component: linker.instantiate_pre(&component).map_err(unusable)?,
            digest,
            decisions,
        })
    }
}

/// An instance of a module, ready for the questions of one interface. It is of no further use once
/// a call has failed.
pub(in crate::policy) struct Sandbox<I> {
    store: Store<State>,
    interface: I,
    limits: Limits,
    /// Of the parameters that the module takes.
    pub parameter_names: Vec<String>,
    /// All that the instance has been given, and may still hold.
    pub fact_bytes: usize,
}

impl<I: Interface> Sandbox<I> {
    pub fn new(
        code: &Code,
        parameters: &Parameters,
        limits: Limits,
        reporter: Arc<Reporter>,
    ) -> Result<Self, Failure> {
        let memory_bytes_max = limits.memory_bytes();
        let state = State { reporter, memory_bytes_max, panic: None, fuel_burnt: 0 };
        let mut store = Store::new(code.component.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(ANSWER_BYTES);
        let parameters = bindings::Parameters::from_iter(parameters.clone());
        let configured = run(&mut store, Self::set_up_fuel(limits), |store| {
            let instance = code.component.instantiate(&mut *store)?;
            I::set_up(store, &code.component, &instance, &parameters)
        })?;
        let (interface, parameter_names) =
            configured.map_err(|message| Failure::Parameters(printable(&message)))?;
        Ok(Self { store, interface, limits, parameter_names, fact_bytes: 0 })
    }

    fn set_up_fuel(limits: Limits) -> u64 {
        match I::DECISION {
            Decision::Compression => limits.fuel / HURRIED_FUEL_DIVISOR,
            _ => limits.fuel,
        }
    }

    /// Makes a call that passes `facts`, with limits to suit their size.
    pub fn call<A>(
        &mut self,
        facts: &Facts,
        call: impl FnOnce(&I, &mut Store<State>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        self.call_with_fuel(self.limits.fuel, facts, call)
    }

    /// Like [`Self::call`], with no more fuel than setting up had.
    pub fn call_in_a_hurry<A>(
        &mut self,
        facts: &Facts,
        call: impl FnOnce(&I, &mut Store<State>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        self.call_with_fuel(Self::set_up_fuel(self.limits), facts, call)
    }

    fn call_with_fuel<A>(
        &mut self,
        fuel: u64,
        facts: &Facts,
        call: impl FnOnce(&I, &mut Store<State>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        self.fact_bytes += facts.bytes;
        let room = self.fact_bytes.saturating_mul(MEMORY_PER_FACT_BYTE);
        self.store.data_mut().memory_bytes_max = self.limits.memory_bytes().saturating_add(room);
        self.store.set_hostcall_fuel(ANSWER_BYTES + facts.bytes * ANSWER_PER_FACT_BYTE);
        let fuel = fuel.saturating_add(facts.bytes as u64 * FUEL_PER_FACT_BYTE);
        run(&mut self.store, fuel, |store| call(&self.interface, store))
    }

    /// Makes a call with the little fuel that a batch allows.
    pub fn call_briefly<A>(
        &mut self,
        call: impl FnOnce(&I, &mut Store<State>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        run(&mut self.store, self.limits.batch_fuel, |store| call(&self.interface, store))
    }

    /// The fuel that has been burnt since this was last asked.
    pub fn take_fuel(&mut self) -> u64 {
        std::mem::take(&mut self.store.data_mut().fuel_burnt)
    }
}

fn run<A>(
    store: &mut Store<State>,
    fuel: u64,
    call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<A>,
) -> Result<A, Failure> {
    let result = store.set_fuel(fuel).and_then(|()| call(store));
    store.data_mut().fuel_burnt += fuel.saturating_sub(store.get_fuel().unwrap_or(0));
    result.map_err(|error| match (store.data_mut().panic.take(), error.downcast_ref()) {
        (Some(message), _) => Failure::Panic(message),
        (None, Some(Trap::OutOfFuel)) => Failure::Fuel(fuel),
        (None, Some(Trap::StackOverflow)) => Failure::Stack,
        (None, _) => error.downcast().unwrap_or_else(|error| {
            let cause = printable(&format!("{error:#}"));
            // Wasmtime has no type for this error, and its words would puzzle a policy's author.
            if cause.contains("too much data") {
                Failure::Answer("it is too large".into())
            } else {
                Failure::Trap(cause)
            }
        }),
    })
}

pub(in crate::policy) struct State {
    reporter: Arc<Reporter>,
    memory_bytes_max: usize,
    /// What the module's panic hook said.
    panic: Option<String>,
    fuel_burnt: u64,
}

fn log(mut store: StoreContextMut<State>, (level, line): (Level, WasmStr)) -> wasmtime::Result<()> {
    let line = line.to_str(&store)?;
    let fuel_left = store.get_fuel()?.checked_sub(FUEL_PER_LOG_LINE + line.len() as u64);
    match level {
        Level::Panic => store.data_mut().panic = Some(printable(&line.replacen(":\n", ": ", 1))),
        Level::Debug => store.data().reporter.relay(tracing::Level::DEBUG, &line),
        Level::Info => store.data().reporter.relay(tracing::Level::INFO, &line),
        Level::Warn => store.data().reporter.relay(tracing::Level::WARN, &line),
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
