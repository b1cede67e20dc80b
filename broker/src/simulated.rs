//! All that the broker does otherwise under the simulation in `broker/simulation`.
//!
//! Only the crate's own tests can turn it on. In any other build, nothing of this is left.

/// Whether this thread runs a simulation, which a seed must repeat exactly on any machine.
pub(crate) fn is_on() -> bool {
    #[cfg(test)]
    return RUN.get().is_some();
    #[cfg(not(test))]
    false
}

/// A size, or a `small` one that lets a simulation's few kilobytes reach what lies beyond it.
pub(crate) fn shrunk<T>(real: T, small: T) -> T {
    if is_on() { small } else { real }
}

/// Plants a bug, which a test then expects the simulation to find.
macro_rules! mutation {
    ($name:ident => $bug:expr) => {
        #[cfg(test)]
        if $crate::simulated::has($crate::simulated::Mutation::$name) {
            $bug;
        }
    };
}
pub(crate) use mutation;
#[cfg(test)]
pub(crate) use run::*;

#[cfg(test)]
mod run {
    use std::cell::Cell;
    use std::time::Duration;

    thread_local!(pub static RUN: Cell<Option<Run>> = const { Cell::new(None) });

    #[derive(Clone, Copy)]
    pub struct Run {
        pub mutation: Option<Mutation>,
        /// Draws how long blocking work waits for its thread, or its caller for the news.
        pub delay: fn() -> Duration,
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Mutation {
        SkipSync,
        EvictBeforeRecording,
        SkipDeduplication,
    }

    pub fn has(mutation: Mutation) -> bool {
        RUN.get().is_some_and(|run| run.mutation == Some(mutation))
    }

    /// Lets other tasks come first.
    pub async fn pause() {
        match RUN.get().map(|run| (run.delay)()).unwrap_or_default() {
            Duration::ZERO => {}
            delay => tokio::time::sleep(delay).await,
        }
    }
}
