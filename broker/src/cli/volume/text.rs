//! What the volume commands print for people. Scripts should ask for JSON.

use std::slice;

use ottla_policy_sdk::ByteSize;

use crate::cli::output::{count, shown, table};
use crate::cluster::{ScrubReport, VolumeState, VolumeStatus};

const HEADINGS: [&str; 10] = [
    "ID",
    "STATE",
    "ADDRESS",
    "RACK",
    "REPLICAS",
    "LEADERS",
    "OUT OF SYNC",
    "USED",
    "CAPACITY",
    "PATH",
];

pub(super) fn volume(volume: &VolumeStatus) -> String {
    volumes(slice::from_ref(volume))
}

/// A table, and below it whatever needs an operator.
pub(super) fn volumes(volumes: &[VolumeStatus]) -> String {
    let rows = [HEADINGS.map(str::to_owned)].into_iter().chain(volumes.iter().map(row));
    let mut text = table(&Vec::from_iter(rows));
    for VolumeStatus { id, reason, leaderless, .. } in volumes {
        if let Some(reason) = reason {
            text += &format!("Volume {id}: {}\n", shown(reason));
        }
        if *leaderless > 0 {
            let partitions = count(*leaderless, "partition");
            text += &format!("Volume {id}: no leader for {partitions} that it holds\n");
        }
    }
    text
}

pub(super) fn scrub(
    ScrubReport { checked_bytes, repaired_batches, damaged }: &ScrubReport,
) -> String {
    let checked = ByteSize::new(*checked_bytes);
    let damage: String =
        damaged.iter().map(|place| format!("Still damaged: {}\n", shown(place))).collect();
    format!("Checked {checked}; batches repaired: {repaired_batches}\n{damage}")
}

fn row(volume: &VolumeStatus) -> [String; HEADINGS.len()] {
    let size = |bytes: Option<u64>| bytes.map_or("-".into(), |it| ByteSize::new(it).to_string());
    let state = match volume.state {
        VolumeState::Online => "online",
        VolumeState::Offline => "offline",
        VolumeState::Failed => "FAILED",
    };
    let (host, port) = (&volume.host, volume.port);
    [
        volume.id.to_string(),
        state.into(),
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") },
        volume.rack.clone(),
        volume.replicas.to_string(),
        volume.leaders.to_string(),
        volume.out_of_sync.to_string(),
        size(volume.used_bytes),
        size(volume.capacity_bytes),
        volume.path.display().to_string(),
    ]
}
