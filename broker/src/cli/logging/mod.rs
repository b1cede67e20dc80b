//! Sends `tracing` events and panics to standard error, filtered by `OTTLA_LOG` or else `RUST_LOG`.

mod line;
mod sink;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::panic::{self, PanicHookInfo};
use std::sync::{Arc, OnceLock};
use std::{env, thread};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use self::line::{Line, Style};
use self::sink::Sink;
use super::output;

static LOG: OnceLock<Log> = OnceLock::new();

#[derive(Clone)]
struct Log {
    style: Style,
    sink: Arc<Sink>,
}

pub(super) fn start(is_json: bool) {
    let is_set = |variable| env::var(variable).ok().filter(|value| !value.trim().is_empty());
    let wanted = is_set("OTTLA_LOG").or_else(|| is_set("RUST_LOG"));
    let parsed = wanted.as_deref().unwrap_or("info").trim().parse::<Targets>();
    let targets = parsed.as_ref().cloned().unwrap_or_default();
    // A filter that is misspelt, or meant for another program, must not silence this one.
    let level = targets.default_level().unwrap_or(Level::INFO.into());

    let style = match is_json {
        true => Style::Json,
        false if io::stderr().is_terminal() && is_set("NO_COLOR").is_none() => Style::Coloured,
        false => Style::Plain,
    };
    let gap = move |lines| {
        let message = format!("standard error took nothing more, and {lines} lines were dropped");
        Line::new(Level::WARN, module_path!(), &message).render(style)
    };
    let log = LOG.get_or_init(|| Log { style, sink: Sink::start(io::stderr(), gap) });
    tracing_subscriber::registry().with(log.clone()).with(targets.with_default(level)).init();
    panic::set_hook(Box::new(|panic| log.panic(panic)));

    if let Err(error) = parsed {
        tracing::warn!("ignoring the log filter ({error}); write it like info,ottla::tier=debug");
    }
}

/// The process's last word: the `error` that ends it, if any, after all that has been logged.
pub(super) fn finish(error: Option<impl Display>) {
    let error = error.map(|error| error.to_string());
    let Some(log) = LOG.get() else {
        return error
            .iter()
            .for_each(|it| _ = io::stderr().write_all(output::error(it).as_bytes()));
    };
    log.sink.finish(&match (error, log.style) {
        (Some(error), Style::Json) => log.error(&error),
        (Some(error), _) => output::error(&error),
        (None, _) => String::new(),
    });
}

impl Log {
    /// A line that is written whatever the filter says.
    fn error(&self, message: &str) -> String {
        Line::new(Level::ERROR, "ottla", message).render(self.style)
    }

    fn panic(&self, panic: &PanicHookInfo) {
        let (thread, cause) = (thread::current(), panic.payload_as_str().unwrap_or_default());
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let thread = thread.name().unwrap_or_default();
        let mut lines = self.error(&format!("thread '{thread}' panicked at {place}: {cause}"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            lines.extend(backtrace.to_string().lines().map(|line| self.error(line)));
        }
        // That one takes the process with it.
        if thread == "main" { self.sink.finish(&lines) } else { self.sink.push(&lines) }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event, _: Context<S>) {
        self.sink.push(&Line::of(event).render(self.style));
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The log and the hook belong to a whole process, so this runs itself in another.
    #[test]
    fn a_panic_is_one_line_of_json_whatever_the_filter() {
        const IS_CHILD: &str = "PANIC_IN_JSON";
        if env::var_os(IS_CHILD).is_some() {
            start(true);
            _ = panic::catch_unwind(|| panic!("a\nbug"));
            return finish(None::<&str>);
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap()]).env_clear();
        let log = child.env(IS_CHILD, "1").env("OTTLA_LOG", "off").output().unwrap().stderr;
        let line: serde_json::Value = serde_json::from_slice(&log).unwrap();
        let message = line["message"].as_str().unwrap();
        assert!(message.contains("panicked at") && message.ends_with(": a\nbug"), "{message}");
    }
}
