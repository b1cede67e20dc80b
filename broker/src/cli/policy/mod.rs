//! `ottla policy`: the life of a policy, from its first line on.

mod build;
mod module_file;
mod new;
#[cfg(test)]
mod templates;
mod text;

use reqwest::Method;

use self::module_file::ModuleFile;
use super::client::Online;
use super::output::Output;
use super::{Result, logging};
use crate::http::{Undeletion, wishes};
use crate::policy::{Decision, Entry, Inspection, Listing, Mode, Report, Workbench};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Write a crate with a small policy and its test
    New(new::Arguments),
    /// Compile a policy's crate to a WebAssembly module, and print its path
    Build(build::Arguments),
    /// Show what a module exports, whether it loads, and what it does with made-up facts
    Check(Offline),
    /// Measure a module's time and fuel on made-up facts, beside the default's
    Bench(Offline),
    /// Show what a module would do now, against what the active policies would
    Plan(Trial),
    /// Load a module into a running broker, in place of any version of the same name
    Load {
        #[command(flatten)]
        module: ModuleFile,
        /// Only ask it beside the active policies, and count where it disagrees
        #[arg(long)]
        shadow: bool,
        #[command(flatten)]
        broker: Online,
    },
    /// Show the loaded policies, their versions and how they are doing
    List(Online),
    /// Show what policies have decided and why, the newest last
    Decisions(Decisions),
    /// Make a policy's shadow its active version
    Promote(Named),
    /// Return to the version that was active before, or to none if this was the first
    Rollback {
        #[command(flatten)]
        policy: Named,
        /// Go back further, to the version whose hash starts like this
        #[arg(long, value_name = "HASH")]
        to: Option<String>,
    },
    /// Remove a policy, so that others or the default decide for its topics
    Unload {
        #[command(flatten)]
        policy: Named,
        /// Remove only its shadow
        #[arg(long)]
        shadow: bool,
    },
    /// Bring back what custom retention policies have deleted from a topic within the grace period
    Undelete {
        topic: String,
        #[command(flatten)]
        broker: Online,
    },
    /// Run the decision log's facts through a module, and show where it differs
    Replay(Trial),
}

#[derive(clap::Args)]
pub(super) struct Offline {
    #[command(flatten)]
    module: ModuleFile,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub(super) struct Trial {
    #[command(flatten)]
    module: ModuleFile,
    #[command(flatten)]
    broker: Online,
}

#[derive(clap::Args)]
pub(super) struct Named {
    name: String,
    #[command(flatten)]
    broker: Online,
}

#[derive(clap::Args)]
pub(super) struct Decisions {
    /// Only about this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only about this partition
    #[arg(long, value_name = "INDEX")]
    partition: Option<i32>,
    /// Only about the segment that held this offset
    #[arg(long)]
    offset: Option<i64>,
    /// Only by this policy
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Only of this decision
    #[arg(long, value_parser = Decision::ALL.map(Decision::name))]
    kind: Option<String>,
    /// At most so many entries of deletions, and as many others
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print the facts that one entry's policy was given, as JSON
    #[arg(long, value_name = "ID", conflicts_with_all = ["topic", "partition", "offset", "policy", "kind"])]
    facts: Option<u64>,
    #[command(flatten)]
    broker: Online,
}

pub(super) fn run(command: Command) -> Result {
    match command {
        Command::New(arguments) => new::run(arguments),
        Command::Build(arguments) => build::run(arguments),
        Command::Check(arguments) => check(arguments),
        Command::Bench(arguments) => bench(arguments),
        Command::Plan(arguments) => try_out("plan", arguments, text::plan),
        Command::Replay(arguments) => try_out("replay", arguments, text::replay),
        Command::Load { module, shadow, broker } => load(module, shadow, &broker),
        Command::List(Online { client, output }) => {
            let listings: Vec<Listing> = client.request(Method::GET, &["policies"]).send()?;
            output.print(&listings[..], text::listings)
        }
        Command::Decisions(arguments) => decisions(arguments),
        Command::Promote(policy) => policy.change("promote", None),
        Command::Rollback { policy, to } => policy.change("rollback", to.map(|to| ("to", to))),
        Command::Unload { policy, shadow } => {
            policy.change("unload", shadow.then(|| ("shadow", "true".into())))
        }
        Command::Undelete { topic, broker: Online { client, output } } => {
            let done: Undeletion =
                client.request(Method::POST, &["topics", &topic, "undelete"]).send()?;
            output.print(&done, |done| text::undeletion(&topic, done))
        }
    }
}

fn check(Offline { module, output }: Offline) -> Result {
    // For what the module logs.
    logging::start(false);
    let (name, wasm, wishes) = module.read()?;
    let inspection = Inspection::of(&name, &wasm, wishes).map_err(|it| module.blame(it))?;
    output.print(&inspection, text::inspection)?;
    let failure = inspection.examples.iter().find_map(|trial| trial.failure.as_ref());
    inspection.refusal.as_ref().or(failure).map_or(Ok(()), |cause| Err(module.blame(cause)))
}

fn bench(Offline { module, output }: Offline) -> Result {
    let (name, wasm, wishes) = module.read()?;
    let costs = Workbench::new(&name, &wasm, wishes).and_then(|bench| bench.costs());
    output.print(&costs.map_err(|it| module.blame(it))?[..], text::costs)
}

fn try_out(how: &str, Trial { module, broker }: Trial, text: fn(&Report) -> String) -> Result {
    let (name, wasm, wishes) = module.read()?;
    let request = broker.client.request(Method::POST, &["policies", &name, how]);
    let report: Report =
        request.module(&wishes::to_query(&wishes), wasm).send().map_err(|it| module.blame(it))?;
    broker.output.print(&report, text)?;
    let failure = report.comparisons.iter().find_map(|it| it.first_failure.as_ref());
    failure.map_or(Ok(()), |cause| Err(module.blame(cause)))
}

fn load(module: ModuleFile, shadow: bool, Online { client, output }: &Online) -> Result {
    let (name, wasm, mut wishes) = module.read()?;
    if shadow {
        wishes.mode = Mode::Shadow;
    }
    let request =
        client.request(Method::PUT, &["policies", &name]).module(&wishes::to_query(&wishes), wasm);
    let listings: Vec<Listing> = request.send().map_err(|it| module.blame(it))?;
    output.print(&listings[..], text::listings)
}

fn decisions(arguments: Decisions) -> Result {
    let Decisions { topic, partition, offset, policy, kind, limit, facts, broker } = arguments;
    let Online { client, output } = broker;
    if let Some(id) = facts {
        let request = client.request(Method::GET, &["decisions", &id.to_string(), "facts"]);
        let question: serde_json::Value = request.send()?;
        return Output { json: true }.print(&question["facts"], ToString::to_string);
    }
    let wanted = [
        ("topic", topic),
        ("partition", partition.map(|it| it.to_string())),
        ("offset", offset.map(|it| it.to_string())),
        ("policy", policy),
        ("decision", kind),
        ("limit", Some(limit.to_string())),
    ];
    let wanted = wanted.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let entries: Vec<Entry> = client.request(Method::GET, &["decisions"]).query(wanted).send()?;
    output.print(&entries[..], text::entries)
}

impl Named {
    fn change(&self, step: &str, option: Option<(&str, String)>) -> Result {
        let (name, Online { client, output }) = (&self.name, &self.broker);
        let request = match step {
            "unload" => client.request(Method::DELETE, &["policies", name]),
            _ => client.request(Method::POST, &["policies", name, step]),
        };
        let listings: Vec<Listing> = request
            .query(option)
            .send()
            .map_err(|cause| format!("cannot {step} `{name}`: {cause}"))?;
        output.print(&listings[..], |listings| match listings {
            [] => format!("{name} is unloaded\n"),
            _ => text::listings(listings),
        })
    }
}
