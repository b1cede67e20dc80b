//! `load`: what each volume carries. A plan's reply has the same table.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::super::failure::Failure;
use super::super::parameters::Parameters;
use super::figures::{UNMEASURED, decimal, kilobytes, megabytes, table};
use super::{Reply, merged};
use crate::cluster::{Load, Snapshot, VolumeView};

pub(crate) struct LoadQuery {
    pub with_disks: bool,
}

impl LoadQuery {
    pub fn read(given: &mut Parameters) -> Result<Self, Failure> {
        given.ignore(&["allow_capacity_estimation", "capacity_only"]);
        only_the_present(given, &["start", "end", "time"])?;
        Ok(Self { with_disks: given.flag("populate_disk_info")? })
    }

    pub fn answer(&self, snapshot: &Snapshot) -> Loads {
        let volumes = snapshot.volumes.values().cloned().zip(snapshot.loads().into_values());
        Loads { volumes: volumes.collect(), with_disks: self.with_disks }
    }
}

pub(super) fn only_the_present(
    given: &mut Parameters,
    names: &[&'static str],
) -> Result<(), Failure> {
    for name in names {
        let is_now = |text: &str| text.eq_ignore_ascii_case("now").then_some(());
        given.read(name, "NOW, since no history of the load is kept", is_now)?;
    }
    Ok(())
}

pub(crate) struct Loads {
    volumes: Vec<(VolumeView, Load)>,
    with_disks: bool,
}

/// Unknown for a volume that is offline.
#[derive(Default)]
struct Disk {
    megabytes: Option<f64>,
    capacity: Option<f64>,
    percent: Option<f64>,
}

impl Disk {
    fn of<'a>(volumes: impl IntoIterator<Item = &'a (VolumeView, Load)>) -> Self {
        let online = Vec::from_iter(volumes.into_iter().filter(|(volume, _)| volume.facts.online));
        if online.is_empty() {
            return Self::default();
        }
        let held = megabytes(online.iter().map(|(_, load)| load.bytes).sum());
        let capacity = capacity(online.iter().map(|(volume, _)| volume));
        let percent = (capacity > 0.0).then(|| 100.0 * held / capacity);
        Self { megabytes: Some(held), capacity: Some(capacity), percent }
    }
}

/// In megabytes. A volume without a capacity of its own stands for all on its file system.
fn capacity<'a>(volumes: impl Iterator<Item = &'a VolumeView>) -> f64 {
    let size = |volume: &VolumeView| megabytes(volume.facts.capacity.as_u64());
    let (bounded, unbounded): (Vec<_>, Vec<_>) = volumes.partition(|it| it.has_own_capacity);
    let whole = BTreeMap::from_iter(unbounded.into_iter().map(|it| (it.device, size(it))));
    let apart = bounded.into_iter().filter(|it| !whole.contains_key(&it.device));
    apart.map(size).chain(whole.values().copied()).sum()
}

/// For one volume, or for all of a host.
fn entry(volumes: &[&(VolumeView, Load)]) -> Value {
    let (disk, load) =
        (Disk::of(volumes.iter().copied()), volumes.iter().map(|it| it.1).sum::<Load>());
    let racks = BTreeSet::from_iter(volumes.iter().map(|(volume, _)| &*volume.facts.rack));
    json!({
        "Host": volumes.first().map(|(volume, _)| &volume.host),
        "Rack": Vec::from_iter(racks).join(","),
        "DiskMB": disk.megabytes,
        "DiskPct": disk.percent,
        "DiskCapacityMB": disk.capacity,
        "LeaderNwInRate": kilobytes(load.leader_in),
        "FollowerNwInRate": kilobytes(load.follower_in),
        "NwOutRate": kilobytes(load.out),
        "PnwOutRate": kilobytes(load.potential_out),
        "Replicas": load.replicas,
        "Leaders": load.leaders,
        "CpuPct": null,
        "NumCore": null,
        "NetworkInCapacity": null,
        "NetworkOutCapacity": null,
    })
}

impl Reply for Loads {
    fn json(&self) -> Value {
        let brokers = self.volumes.iter().map(|it @ (volume, load)| {
            let state = if volume.facts.online { "ALIVE" } else { "DEAD" };
            let mut broker =
                merged(entry(&[it]), json!({ "Broker": volume.facts.id, "BrokerState": state }));
            if self.with_disks {
                broker["DiskState"] = json!({ volume.path.to_string_lossy(): {
                    "DiskMB": broker["DiskMB"],
                    "DiskPct": broker["DiskPct"],
                    "NumLeaderReplicas": load.leaders,
                    "NumReplicas": load.replicas,
                }});
            }
            broker
        });
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        self.volumes.iter().for_each(|it| hosts.entry(&it.0.host).or_default().push(it));
        let hosts = hosts.values().map(|volumes| entry(volumes));
        json!({ "brokers": Value::from_iter(brokers), "hosts": Value::from_iter(hosts) })
    }

    fn text(&self) -> String {
        let headings = [
            "HOST",
            "BROKER",
            "RACK",
            "DISK_CAP(MB)",
            "DISK(MB)/_(%)_",
            "CORE_NUM",
            "CPU(%)",
            "NW_IN_CAP(KB/s)",
            "LEADER_NW_IN(KB/s)",
            "FOLLOWER_NW_IN(KB/s)",
            "NW_OUT_CAP(KB/s)",
            "NW_OUT(KB/s)",
            "PNW_OUT(KB/s)",
            "LEADERS/REPLICAS",
        ];
        let rows = self.volumes.iter().map(|it @ (volume, load)| {
            let (disk, rate) = (Disk::of([it]), |bytes| decimal(kilobytes(bytes)));
            [
                volume.host.clone(),
                volume.facts.id.to_string(),
                volume.facts.rack.clone(),
                decimal(disk.capacity),
                format!("{}/{}", decimal(disk.megabytes), decimal(disk.percent)),
                UNMEASURED.into(),
                UNMEASURED.into(),
                UNMEASURED.into(),
                rate(load.leader_in),
                rate(load.follower_in),
                UNMEASURED.into(),
                rate(load.out),
                rate(load.potential_out),
                format!("{}/{}", load.leaders, load.replicas),
            ]
        });
        table(headings, rows)
    }
}
