//! Cruise Control's API, on a broker with several volumes.

mod factors;
mod moves;
mod removals;
mod reports;

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use serde_json::Value;

use crate::harness::*;

const MIB: usize = 1 << 20;

/// A volume in each of these racks, with ids from 1. They have capacities of their own, so that
/// how full the machine's disk is does not matter.
fn with_racks(racks: &[&str]) -> Setup {
    with_volumes(racks.iter().map(|rack| format!("rack = '{rack}'\ncapacity = 10_000_000_000")))
}

fn with_volumes(tables: impl IntoIterator<Item = String>) -> Setup {
    let setup = Setup::new();
    let tables = (1..).zip(tables).map(|(id, table)| format!("[[volume]]\nid = {id}\n{table}\n"));
    let file = setup.root().join("ottla.toml");
    std::fs::write(&file, String::from_iter(tables)).unwrap();
    setup.flag("--config", file)
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn task(&self) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix("user-task-id: ")).unwrap()
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn assert_says(&self, status: u16, expected: &str) {
        assert!(
            self.status == status && self.body.contains(expected),
            "no `{expected}` in {self:?}"
        );
    }
}

impl Broker {
    /// `request` is a method, and a URL from the endpoint on.
    fn cruise(&self, request: &str) -> Answer {
        self.cruise_with(request, "", "")
    }

    fn cruise_with(&self, request: &str, headers: &str, body: &str) -> Answer {
        let (line, length) = (request.replacen(' ', " /kafkacruisecontrol/", 1), body.len());
        let mut stream = TcpStream::connect(self.http).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("{line} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Answer { status, head: head.into(), body: body.into() }
    }

    /// Carries out a plan to its end, and gives the verbose reply.
    #[track_caller]
    fn execute(&self, url: &str) -> Value {
        let answer = self.cruise(&format!("POST {url}&dryrun=false&json=true&verbose=true"));
        let reply = answer.json();
        assert_eq!(self.await_task(answer.task()), "Completed");
        reply
    }

    /// Starts a plan too slowly for megabytes ever to arrive, and gives its task.
    #[track_caller]
    fn crawl(&self, url: &str) -> String {
        let answer = self.cruise(&format!("POST {url}&dryrun=false&replication_throttle=1"));
        assert_eq!(self.task_status(answer.task()), "InExecution", "{}", answer.body);
        answer.task().into()
    }

    fn task_status(&self, id: &str) -> String {
        let tasks = self.cruise(&format!("GET user_tasks?user_task_ids={id}&json=true")).json();
        tasks["userTasks"][0]["Status"].as_str().unwrap().into()
    }

    fn await_task(&self, id: &str) -> String {
        eventually("the task ends", || self.task_status(id) != "InExecution");
        self.task_status(id)
    }

    /// Each partition's replicas as Kafka's Metadata has them, sorted.
    fn placed(&self, topic: &str) -> Vec<Vec<i32>> {
        let partitions = self.client().describe(topic).partitions;
        let mut all = Vec::from_iter(partitions.iter().map(|it| ids(&it.replica_nodes)));
        all.iter_mut().for_each(|replicas| replicas.sort_unstable());
        all
    }

    /// A connection to the leader of a topic's partition 0.
    fn at_leader(&self, topic: &str) -> Client {
        self.client_of(self.client().placement(topic, 0).leader)
    }

    /// Writes to partition 0, in records of a quarter of a megabyte.
    fn write_megabytes(&self, topic: &str, megabytes: usize) -> Vec<Bytes> {
        let values =
            Vec::from_iter((0..4 * megabytes).map(|seed| Bytes::from(noise(seed as u64, MIB / 4))));
        let mut client = self.at_leader(topic);
        values.iter().for_each(|value| _ = client.append(topic, &Batch::of([value])));
        values
    }
}

fn goal_status<'a>(reply: &'a Value, goal: &str) -> &'a str {
    let goals = reply["goalSummary"].as_array().unwrap();
    goals.iter().find(|it| it["goal"] == goal).unwrap()["status"].as_str().unwrap()
}
