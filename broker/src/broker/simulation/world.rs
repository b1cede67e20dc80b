//! All that one run consists of.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::chance::wait;
use super::model::{LogId, Model};
use super::outside::{Bucket, Machine, WallClock};
use super::plan::{Plan, TopicPlan};
use super::process::Process;
use crate::restore::Role;

pub struct World {
    pub plan: Rc<Plan>,
    /// How its machine came by its data, unless it is the first.
    pub role: Option<Role>,
    pub clock: Arc<WallClock>,
    pub bucket: Arc<Bucket>,
    pub machine: Arc<Machine>,
    /// The one that clients and the operator reach.
    pub serving: RefCell<Option<Process>>,
    /// The faults are over.
    pub is_calm: Cell<bool>,
    /// As clients last saw them.
    pub leaders: RefCell<BTreeMap<LogId, i32>>,
    pub topics_to_create: RefCell<Vec<TopicPlan>>,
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
            topics_to_create: plan.topics.clone().into(),
            clock,
            plan: plan.into(),
            role: None,
        }
    }

    /// With the same bucket and clock, and empty disks.
    pub fn on_new_machine(&self, role: Role) -> Self {
        Self {
            plan: self.plan.clone(),
            role: Some(role),
            clock: self.clock.clone(),
            bucket: self.bucket.clone(),
            machine: Machine::new(&self.machine.data_dir, self.plan.volumes),
            serving: RefCell::default(),
            is_calm: (role == Role::Drill).into(),
            leaders: RefCell::default(),
            topics_to_create: RefCell::default(),
            model: Model::new(&self.plan, self.clock.clone()).into(),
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
