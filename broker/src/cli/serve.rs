//! `ottla serve`: gathers the settings, starts the broker, says so, and stops it on a signal.

use std::env;
use std::error::Error;
use std::io::{self, Write};

use tokio::signal::unix::{SignalKind, signal};

use super::allocator::{self, Collect};
use super::{daemon, logging, settings};
use crate::broker::Broker;
use crate::config::{ConfigError, Settings, Sources};
use crate::disk::background;

const AFTER_HELP: &str = "\
A flag such as --data-dir has a variable such as OTTLA_DATA_DIR, and a setting such as log.retention.ms
has KAFKA_LOG_RETENTION_MS. Flags beat variables, which beat the file. `ottla config` shows the result.
S3 takes AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL.
OTTLA_LOG sets the log level. docs/configuration.md lists every setting.";

// Values stay text here: `config` checks them alike wherever they come from.
#[derive(clap::Args, Default)]
#[command(after_help = AFTER_HELP, args_override_self = true)]
pub(super) struct Arguments {
    #[command(flatten)]
    common: settings::Common,
    /// Where data is kept; locked while the broker runs [default: ./ottla-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The first volume's address for Kafka clients; port 0 picks free ones [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address that clients are told to connect to, if it differs
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// The address for HTTP, which serves /metrics [default: 127.0.0.1:9021]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// How many volumes to keep in the data directory, each a broker with a port of its own [default: 1]
    #[arg(long, value_name = "N")]
    volumes: Option<String>,
    /// s3://BUCKET/PREFIX or file:///PATH; new topics are then tiered unless they opt out
    #[arg(long, value_name = "URL")]
    tier: Option<String>,
    /// Where WebAssembly policies are loaded from [default: DATA_DIR/policies]
    #[arg(long, value_name = "DIR")]
    policy_dir: Option<String>,
    /// text, or json for one object a line [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Serve consumers what another broker has put in --tier, with no data directory and no writes
    #[arg(long)]
    read_only: bool,
    /// Start from the volumes that are there, even if they may not have the newest data
    #[arg(long)]
    accept_data_loss: bool,
}

impl Arguments {
    pub fn into_settings(self) -> Result<Settings, ConfigError> {
        self.settle(|_| {})
    }

    /// `on_format` learns whether the log is to be JSON, even if some other setting is wrong.
    fn settle(self, on_format: impl FnOnce(bool)) -> Result<Settings, ConfigError> {
        let format = self.log_format.clone().or_else(|| env::var("OTTLA_LOG_FORMAT").ok());
        let is_json = format.is_some_and(|it| it.trim().eq_ignore_ascii_case("json"));
        let flags = [
            ("data-dir", self.data_dir),
            ("listen", self.listen),
            ("advertise", self.advertise),
            ("http", self.http),
            ("volumes", self.volumes),
            ("tier", self.tier),
            ("policy-dir", self.policy_dir),
            ("log-format", self.log_format),
            ("read-only", self.read_only.then(|| "true".into())),
        ];
        let sources = self.common.gather(flags);
        on_format(sources.as_ref().map_or(is_json, Sources::logs_json));
        let mut settings = Settings::new(sources?)?;
        settings.accepts_data_loss = self.accept_data_loss;
        Ok(settings)
    }
}

pub(super) fn run(arguments: Arguments, collect: Collect) -> Result<(), Box<dyn Error>> {
    let settings = arguments.settle(logging::start)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "starting");
    daemon::raise_open_file_limit();
    background::allow();

    let runtime = super::runtime()?;
    runtime.spawn(allocator::keep_collecting(collect));
    let ample_bytes = settings.memory_budget.saturating_add(settings.tier.cache_bytes);
    runtime.spawn(allocator::keep_collecting_above(ample_bytes, collect));
    let result = runtime.block_on(serve(settings));
    // A clean stop has synced all that matters. What may still block is a name lookup, or a
    // recovery that a signal cut short, and that is as safe to abandon as it is in a crash.
    runtime.shutdown_background();
    result
}

async fn serve(settings: Settings) -> Result<(), Box<dyn Error>> {
    let mut stop_signal = std::pin::pin!(stop_signal()?);
    let broker = tokio::select! {
        started = Broker::start(settings) => started?,
        name = &mut stop_signal => {
            tracing::info!("{name} received before the broker was ready");
            return Ok(());
        }
    };
    announce(&broker);
    daemon::report_ready();
    let name = stop_signal.await;
    tracing::info!("{name} received; stopping");
    broker.stop().await?;
    tracing::info!("stopped");
    Ok(())
}

/// Installs the handlers at the call, and ends with the name of the first signal.
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}

/// Prints the line that scripts wait for.
fn announce(broker: &Broker) {
    let kafka: Vec<_> = broker.kafka_addresses().iter().map(ToString::to_string).collect();
    tracing::info!(kafka = kafka.join(","), "ready for clients");
    let http = broker.http_address().map(|it| format!(" http={it}")).unwrap_or_default();
    let line = format!("ottla ready kafka={}{http}", kafka.join(","));
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        tracing::warn!("cannot write to standard output ({error}): {line}");
    }
}
