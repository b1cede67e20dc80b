//! `ottla volume`: the disks of a running broker.

mod text;

use std::path::PathBuf;

use ottla_policy_sdk::ByteSize;
use reqwest::Method;

use super::Result;
use super::client::Online;
use crate::cluster::{NewVolume, VolumeStatus};
use crate::http::Scrub;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show each volume's state, address, replicas and space
    List(Online),
    /// Bring in a new disk, which clients see as one more broker
    Add(Addition),
    /// Hand a volume's leaderships to other replicas, close its port and leave its files alone
    Offline {
        #[command(flatten)]
        volume: Named,
        /// Go on even without a majority of the volumes, which may have known of later changes
        #[arg(long)]
        accept_data_loss: bool,
    },
    /// Bring back a volume that is offline or has failed; an emptied one is rebuilt
    Online {
        #[command(flatten)]
        volume: Named,
        /// Let it lead partitions whose last in-sync copy was lost with its contents
        #[arg(long)]
        accept_data_loss: bool,
    },
    /// Forget a volume that is offline and has no replicas
    Remove(Named),
    /// Check every stored batch now, at full speed, and repair damage from good copies
    Scrub(Online),
}

#[derive(clap::Args)]
pub(super) struct Addition {
    /// Its directory
    path: PathBuf,
    /// Its broker id [default: the next one]
    #[arg(long)]
    id: Option<i32>,
    /// Its failure domain [default: one of its own]
    #[arg(long, value_name = "NAME")]
    rack: Option<String>,
    /// How much of the disk it may use, such as 500GiB [default: all]
    #[arg(long, value_name = "SIZE")]
    capacity: Option<ByteSize>,
    /// Where it takes Kafka clients [default: the next port]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address that clients are told
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    #[command(flatten)]
    broker: Online,
}

#[derive(clap::Args)]
pub(super) struct Named {
    id: i32,
    #[command(flatten)]
    broker: Online,
}

pub(super) fn run(command: Command) -> Result {
    match command {
        Command::List(Online { client, output }) => {
            let volumes: Vec<VolumeStatus> = client.request(Method::GET, &["volumes"]).send()?;
            output.print(&volumes[..], text::volumes)
        }
        Command::Add(addition) => add(addition),
        Command::Offline { volume, accept_data_loss } => volume.turn("offline", accept_data_loss),
        Command::Online { volume, accept_data_loss } => volume.turn("online", accept_data_loss),
        Command::Remove(Named { id, broker: Online { client, output } }) => {
            let request = client.request(Method::DELETE, &["volumes", &id.to_string()]);
            let remaining: Vec<VolumeStatus> = request.send()?;
            output.print(&remaining[..], text::volumes)
        }
        Command::Scrub(broker) => scrub(broker),
    }
}

fn add(Addition { path, id, rack, capacity, listen, advertise, broker }: Addition) -> Result {
    // The broker has a working directory of its own.
    let path = std::path::absolute(&path).map_err(|cause| format!("{path:?}: {cause}"))?;
    let capacity = capacity.map(ByteSize::as_u64);
    let new = NewVolume { path, id, rack, capacity, listen, advertise };
    let added = broker.client.request(Method::POST, &["volumes"]).json(&new)?.send()?;
    broker.output.print(&added, text::volume)
}

fn scrub(Online { client, output }: Online) -> Result {
    let ask = |method| client.request(method, &["volumes", "scrub"]).send();
    let mut scrub = ask(Method::POST)?;
    let report = loop {
        match scrub {
            Scrub::Running => scrub = ask(Method::GET)?,
            Scrub::Finished(report) => break report,
            Scrub::NotStarted => return Err("the broker restarted during the scrub".into()),
        }
    };
    output.print(&report, text::scrub)?;
    if report.damaged.is_empty() { Ok(()) } else { Err("some damage could not be repaired".into()) }
}

impl Named {
    fn turn(&self, state: &str, accept_data_loss: bool) -> Result {
        let (id, Online { client, output }) = (self.id.to_string(), &self.broker);
        let request = client.request(Method::POST, &["volumes", &id, state]);
        let status = request.query([("accept_data_loss", accept_data_loss.to_string())]).send()?;
        output.print(&status, text::volume)
    }
}
