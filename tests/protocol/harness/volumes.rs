//! A broker with several volumes: `ottla volume`, and what clients see of each.

use std::net::SocketAddr;
use std::process::Command;

use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::{BrokerId, CreateTopicsRequest};
use serde_json::Value;

use super::{Broker, Client, Setup, error, text};

/// Where a partition lives, in ids of volumes.
#[derive(Debug, PartialEq)]
pub struct Placement {
    /// -1 if there is none.
    pub leader: i32,
    pub replicas: Vec<i32>,
    /// Sorted.
    pub in_sync: Vec<i32>,
}

pub fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

pub fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

impl Setup {
    pub fn volumes(self, count: usize) -> Self {
        self.flag("--volumes", count.to_string())
    }
}

impl Broker {
    /// Runs `ottla volume` in a directory that is not the broker's own, with words that have no
    /// spaces. It gives its output, or its errors if it fails.
    pub fn try_volume(&self, arguments: &str) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
        command.arg("volume").args(arguments.split(' ')).arg(format!("--admin={}", self.http));
        let output = command.current_dir(self.setup.data_dir()).env_clear().output().unwrap();
        let [printed, errors] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(!errors.contains("thread 'main'"), "{errors}");
        if output.status.success() { Ok(printed) } else { Err(errors) }
    }

    /// What a successful `ottla volume` reports.
    #[track_caller]
    pub fn volume(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.try_volume(&format!("{arguments} --json")).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn volume_status(&self, id: i32) -> Value {
        let volumes: Vec<Value> = serde_json::from_str(&self.get("/api/v1/volumes")).unwrap();
        volumes.into_iter().find(|volume| volume["id"] == id).expect("the volume is listed")
    }

    /// A new connection to the port of a partition's leader.
    #[track_caller]
    pub fn client_of_leader(&self, topic: &str, partition: i32) -> Client {
        self.client_of(self.client().placement(topic, partition as usize).leader)
    }

    /// A new connection to one volume's port.
    #[track_caller]
    pub fn client_of(&self, id: i32) -> Client {
        let port = self.volume_status(id)["port"].as_u64().unwrap();
        Client::connect(SocketAddr::new(self.kafka.ip(), port as u16))
    }
}

impl Client {
    /// With one partition for each list of replicas.
    #[track_caller]
    pub fn create_topic_on(&mut self, name: &str, replicas: &[&[i32]]) {
        let assignments = (0..).zip(replicas).map(|(index, replicas)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(broker_ids(replicas))
        });
        let topic = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(assignments.collect());
        let response = self.call(7, &CreateTopicsRequest::default().with_topics(vec![topic]));
        assert_eq!(error(response.topics[0].error_code), None, "{response:?}");
    }

    #[track_caller]
    pub fn placement(&mut self, topic: &str, index: usize) -> Placement {
        let partition = self.describe(topic).partitions.remove(index);
        let mut in_sync = ids(&partition.isr_nodes);
        in_sync.sort_unstable();
        Placement {
            leader: partition.leader_id.0,
            replicas: ids(&partition.replica_nodes),
            in_sync,
        }
    }
}
