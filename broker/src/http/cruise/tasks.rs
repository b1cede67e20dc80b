//! The memory of recent requests.
//!
//! Whether a task is still executing is not kept here. Each move in the catalog names its task, so
//! that is right after a crash too.

use std::collections::{HashSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use uuid::{Builder, Uuid};

use super::endpoint::Endpoint;
use super::reply::Rendered;
use crate::clock::{Random, UnixMillis};

/// Of those that change something, and as many of the others, which so cannot crowd them out.
const TASKS_MAX: usize = 100;
const REPLY_BYTES_MAX: usize = 8 << 20;
const TEXT_BYTES_MAX: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Task {
    pub id: Uuid,
    /// `None` if it was made before the broker started.
    pub origin: Option<Origin>,
    pub changes_something: bool,
    pub outcome: Outcome,
    pub work: Work,
    pub reply: Option<Arc<Rendered>>,
}

#[derive(Clone)]
pub(super) struct Origin {
    pub endpoint: Endpoint,
    /// The method and the URL.
    pub request: String,
    pub client: IpAddr,
    pub reason: String,
}

/// What the task comes to, once its moves have ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Pending,
    Done,
    /// It was refused or stopped, or had to leave some partitions as they were.
    Unfinished,
}

/// What a task set out to move.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub partitions: usize,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Active,
    InExecution,
    Completed,
    CompletedWithError,
}

impl Origin {
    pub fn new(endpoint: Endpoint, request: &str, client: IpAddr, reason: &str) -> Self {
        let [request, reason] =
            [request, reason].map(|it| it[..it.floor_char_boundary(TEXT_BYTES_MAX)].into());
        Self { endpoint, request, client, reason }
    }
}

impl Task {
    /// The id holds the time, which is all of a task that outlives a restart.
    pub fn new(origin: Origin, changes_something: bool, now: UnixMillis, random: &Random) -> Self {
        let mut noise = [0; 10];
        noise.copy_from_slice(&random.uuid().as_bytes()[6..]);
        let id = Builder::from_unix_timestamp_millis(now.max(0) as u64, &noise).into_uuid();
        let (origin, work) = (Some(origin), Work::default());
        Self { id, origin, changes_something, outcome: Outcome::Pending, work, reply: None }
    }

    pub fn resumed(id: Uuid, work: Work) -> Self {
        Self {
            id,
            origin: None,
            changes_something: true,
            outcome: Outcome::Done,
            work,
            reply: None,
        }
    }

    pub fn start_ms(&self) -> u64 {
        (self.id.as_u128() >> 80) as u64
    }

    pub fn status(&self, executing: &HashSet<Uuid>) -> Status {
        match self.outcome {
            _ if executing.contains(&self.id) => Status::InExecution,
            Outcome::Pending => Status::Active,
            Outcome::Done => Status::Completed,
            Outcome::Unfinished => Status::CompletedWithError,
        }
    }
}

/// The oldest first.
#[derive(Default)]
pub(super) struct Tasks(VecDeque<Task>);

impl Tasks {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.0.iter()
    }

    pub fn get(&self, id: Uuid) -> Option<&Task> {
        self.0.iter().find(|task| task.id == id)
    }

    pub fn update(&mut self, id: Uuid, update: impl FnOnce(&mut Task)) {
        self.0.iter_mut().find(|task| task.id == id).map(update);
    }

    /// Makes room by forgetting the oldest of its kind, but never the latest that moved something:
    /// only that one can still be executing.
    pub fn add(&mut self, task: Task) {
        let is_alike = |other: &Task| other.changes_something == task.changes_something;
        let latest = self.0.iter().rfind(|it| it.work.partitions > 0).map(|it| it.id);
        if self.0.iter().filter(|it| is_alike(it)).count() >= TASKS_MAX
            && let Some(oldest) = self.0.iter().position(|it| is_alike(it) && Some(it.id) != latest)
        {
            self.0.remove(oldest);
        }
        self.0.push_back(task);
    }

    /// Keeps the newest replies that fit.
    pub fn keep_reply(&mut self, id: Uuid, reply: Arc<Rendered>) {
        self.update(id, |task| task.reply = Some(reply));
        let mut room = REPLY_BYTES_MAX;
        for task in self.0.iter_mut().rev() {
            match room.checked_sub(task.reply.as_ref().map_or(0, |reply| reply.body.len())) {
                Some(left) => room = left,
                None => task.reply = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;

    use super::super::reply::Format;
    use super::*;

    #[test]
    fn memory_is_bounded_and_keeps_the_task_that_is_executing() {
        let (mut tasks, random) = (Tasks::default(), Random::seeded(1));
        let executing = Task::resumed(random.uuid(), Work { partitions: 1, bytes: 0 });
        tasks.add(executing.clone());
        let (status, format) = (StatusCode::OK, Format::Text);
        let reply = Arc::new(Rendered { status, format, body: " ".repeat(1 << 20) });
        let url = "é".repeat(5000);
        for now in 0..1000 {
            let origin = Origin::new(Endpoint::State, &url, [127, 0, 0, 1].into(), "");
            assert_eq!(origin.request.len(), TEXT_BYTES_MAX);
            let task = Task::new(origin, now % 2 == 0, now, &random);
            assert_eq!(task.start_ms(), now as u64);
            tasks.add(task.clone());
            tasks.keep_reply(task.id, reply.clone());
        }
        assert_eq!(tasks.iter().count(), 2 * TASKS_MAX);
        assert!(tasks.get(executing.id).is_some());
        let with_reply = tasks.iter().filter(|task| task.reply.is_some());
        assert!(with_reply.map(Task::start_ms).eq(992..1000));
    }
}
