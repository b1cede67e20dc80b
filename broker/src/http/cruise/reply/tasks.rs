//! `user_tasks`: recent requests, and whether their moves have ended.

use std::net::IpAddr;

use serde_json::{Value, json};
use uuid::Uuid;

use super::super::endpoint::Endpoint;
use super::super::failure::Failure;
use super::super::parameters::Parameters;
use super::super::tasks::{Status, Task};
use super::Reply;
use super::figures::table;

const STATUSES: [Status; 4] =
    [Status::Active, Status::InExecution, Status::Completed, Status::CompletedWithError];

/// An empty list lets everything through.
pub(crate) struct TaskQuery {
    ids: Vec<Uuid>,
    clients: Vec<IpAddr>,
    endpoints: Vec<Endpoint>,
    statuses: Vec<Status>,
    entries: usize,
    with_replies: bool,
}

impl TaskQuery {
    pub fn read(given: &mut Parameters) -> Result<Self, Failure> {
        let status = |name: &str| {
            STATUSES.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
        };
        Ok(Self {
            ids: given.list("user_task_ids", "UUIDs", |id| id.parse().ok())?,
            clients: given.list("client_ids", "addresses", |id| id.parse().ok())?,
            endpoints: given.list("endpoints", "endpoints", Endpoint::named)?,
            statuses: given.list("types", &format!("{STATUSES:?}"), status)?,
            entries: given.positive("entries")?.unwrap_or(usize::MAX),
            with_replies: given.flag("fetch_completed_task")?,
        })
    }

    /// Of too many, the newest are shown.
    pub fn answer(&self, mut tasks: Vec<(Task, Status)>) -> TaskList {
        tasks.retain(|(Task { id, origin, .. }, status)| {
            admits(&self.ids, Some(id))
                && admits(&self.statuses, Some(status))
                && admits(&self.clients, origin.as_ref().map(|it| &it.client))
                && admits(&self.endpoints, origin.as_ref().map(|it| &it.endpoint))
        });
        tasks.drain(..tasks.len().saturating_sub(self.entries));
        TaskList { tasks, with_replies: self.with_replies }
    }
}

fn admits<T: PartialEq>(filter: &[T], value: Option<&T>) -> bool {
    filter.is_empty() || value.is_some_and(|value| filter.contains(value))
}

pub(crate) struct TaskList {
    tasks: Vec<(Task, Status)>,
    with_replies: bool,
}

fn row((task, status): &(Task, Status)) -> [String; 5] {
    let (client, request) = match &task.origin {
        Some(origin) => (origin.client.to_string(), origin.request.clone()),
        None => (String::new(), "(resumed after a restart)".into()),
    };
    [task.id.to_string(), client, task.start_ms().to_string(), format!("{status:?}"), request]
}

impl Reply for TaskList {
    /// Strimzi fails on any further field.
    fn json(&self) -> Value {
        let tasks = self.tasks.iter().map(|it| {
            let names = ["UserTaskId", "ClientIdentity", "StartMs", "Status", "RequestURL"];
            let mut task = Value::from_iter(names.into_iter().zip(row(it)));
            if let Some(reply) = it.0.reply.as_ref().filter(|_| self.with_replies) {
                task["originalResponse"] = reply.body.clone().into();
            }
            task
        });
        json!({ "userTasks": Value::from_iter(tasks) })
    }

    fn text(&self) -> String {
        let headings =
            ["USER TASK ID", "CLIENT ADDRESS", "START TIME (ms)", "STATUS", "REQUEST URL"];
        let mut text = table(headings, self.tasks.iter().map(row));
        for (task, _) in self.tasks.iter().filter(|_| self.with_replies) {
            text.extend(
                task.reply.iter().map(|reply| format!("\nReply to {}:\n{}\n", task.id, reply.body)),
            );
        }
        text
    }
}
