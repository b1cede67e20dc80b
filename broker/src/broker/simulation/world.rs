//! All that one run consists of.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::chance::wait;
use super::model::{LogId, Model};
use super::outside::{Bucket, Machine, WallClock};
use super::plan::Plan;
use super::process::Process;

pub struct World {
    pub plan: Plan,
    pub clock: Arc<WallClock>,
    pub bucket: Arc<Bucket>,
    pub machine: Arc<Machine>,
    /// The one that clients and the operator reach.
    pub serving: RefCell<Option<Process>>,
    /// The faults are over.
    pub is_calm: Cell<bool>,
    /// As clients last saw them.
    pub leaders: RefCell<BTreeMap<LogId, i32>>,
    model: RefCell<Model>,
}

impl World {
    pub fn new(plan: Plan, data_dir: &Path) -> Self {
        let clock = Arc::new(WallClock::new());
        Self {
            bucket: Arc::default(),
            machine: Machine::new(data_dir, plan.volumes),
            serving: RefCell::default(),
            is_calm: false.into(),
            leaders: RefCell::default(),
            model: Model::new(&plan, clock.clone()).into(),
            clock,
            plan,
        }
    }

    pub fn model(&self) -> RefMut<'_, Model> {
        self.model.borrow_mut()
    }

    pub fn process(&self) -> Option<Process> {
        self.serving.borrow().clone().filter(|process| !process.life.is_cancelled())
    }

    pub fn any_log(&self) -> Option<LogId> {
        fastrand::choice(self.model().live_logs())
    }

    pub fn any_volume(&self) -> i32 {
        fastrand::i32(1..=self.plan.volumes as i32)
    }

    pub fn name_of(&self, log: LogId) -> (String, i32) {
        let log = &self.model().logs[log];
        (log.topic.name.clone(), log.partition)
    }

    /// Between two things that a client does.
    pub async fn pause(&self) {
        wait(1..=self.plan.client_pause_ms).await;
    }
}
