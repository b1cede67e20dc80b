//! The coordinator in virtual time. A [`Scene`] stands in for the shell: it stores records by way
//! of their text, fires deadlines as time passes, and checks the invariants after every event.

mod bounds;
mod consumer;
mod format;
mod offsets;
mod rebalance;
mod shell;
mod simulation;
mod static_members;
mod transactions;

use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::time::Instant;
use uuid::Uuid;

use super::classic::GroupState;
use super::stored::Record;
use super::*;
use crate::catalog::Contents;
use crate::disk::State;

const GROUP: &str = "g";
const TOPIC: Uuid = Uuid::from_u128(1);
const OUTSIDER: Identity = Identity { member_id: "", instance_id: None };

const MILLISECOND: Duration = Duration::from_millis(1);
const DELAY: Duration = Duration::from_secs(3);
const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const RETENTION: Duration = Duration::from_secs(24 * 3600);

fn settings() -> GroupSettings {
    GroupSettings {
        initial_rebalance_delay: DELAY,
        min_session_timeout: Duration::from_secs(6),
        max_session_timeout: Duration::from_secs(1800),
        max_size: usize::MAX,
        offset_metadata_max_bytes: 4096,
        offsets_retention: RETENTION,
        ..GroupSettings::default()
    }
}

/// A first join by an old client, which is let in without being sent back for an id.
fn newcomer(name: &str) -> JoinRequest {
    let member = Member {
        instance_id: None,
        client_id: name.into(),
        client_host: "/127.0.0.1".into(),
        session_timeout_ms: SESSION.as_millis() as u32,
        rebalance_timeout_ms: REBALANCE.as_millis() as u32,
        protocols: Vec::new(),
        assignment: Bytes::new(),
    };
    let request = JoinRequest {
        member_id: String::new(),
        protocol_type: "consumer".into(),
        member,
        can_rejoin_with_id: false,
        can_skip_assignment: false,
    };
    request.offering(&["range"])
}

/// A first join by a current client.
fn modern(name: &str) -> JoinRequest {
    JoinRequest { can_rejoin_with_id: true, can_skip_assignment: true, ..newcomer(name) }
}

fn instance(name: &str) -> JoinRequest {
    modern(name).with(|member| member.instance_id = Some(name.into()))
}

/// The same join that `id` first made.
fn again(id: &str) -> JoinRequest {
    newcomer(id.split('-').next().unwrap()).under(id)
}

impl JoinRequest {
    fn with(mut self, change: impl FnOnce(&mut Member)) -> Self {
        change(&mut self.member);
        self
    }

    fn under(self, id: &str) -> Self {
        Self { member_id: id.into(), ..self }
    }

    fn offering(self, names: &[&str]) -> Self {
        let offer = |name: &&str| Protocol {
            name: (*name).into(),
            metadata: format!("{} for {name}", self.member.client_id).into(),
        };
        let protocols = names.iter().map(offer).collect();
        self.with(|member| member.protocols = protocols)
    }
}

fn who(member_id: &str) -> Identity<'_> {
    Identity { member_id, instance_id: None }
}

fn sync_request<'a>(id: &'a str, generation: i32, shares: &[(&str, &str)]) -> SyncRequest<'a> {
    let assignments =
        shares.iter().map(|(id, share)| (id.to_string(), share.to_string().into())).collect();
    SyncRequest { who: who(id), generation, protocol_type: None, protocol: None, assignments }
}

fn offset_at(partition: i32, offset: i64, committed_at_ms: UnixMillis) -> Offsets {
    let committed = Committed { offset, leader_epoch: 0, metadata: String::new(), committed_at_ms };
    [(TOPIC, [(partition, committed)].into())].into()
}

fn commit_request(who: Identity, generation: i32, offsets: Offsets) -> CommitRequest {
    CommitRequest { who, generation, offsets, knows_member_epochs: true }
}

/// A request that has been made, as its client sees it.
struct Call<T>(Result<Answer<T>, ErrorCode>);

impl<T: Debug> Call<T> {
    fn poll(&mut self) -> Option<Result<T, ErrorCode>> {
        match self.0.as_mut().map(Answer::try_recv) {
            Err(error) => Some(Err(*error)),
            Ok(Ok(result)) => Some(result),
            Ok(Err(TryRecvError::Empty)) => None,
            Ok(Err(TryRecvError::Closed)) => panic!("the request was dropped without an answer"),
        }
    }

    #[track_caller]
    fn assert_waiting(&mut self) {
        let answer = self.poll();
        assert!(answer.is_none(), "answered with {answer:?}");
    }

    #[track_caller]
    fn ok(mut self) -> T {
        self.poll().expect("still waiting").unwrap()
    }

    #[track_caller]
    fn error(mut self) -> ErrorCode {
        self.poll().expect("still waiting").unwrap_err()
    }
}

impl Call<JoinReply> {
    #[track_caller]
    fn joined(self) -> Joined {
        match self.ok() {
            JoinReply::Joined(joined) => joined,
            other => panic!("answered with {other:?}"),
        }
    }

    #[track_caller]
    fn required_id(self) -> String {
        match self.ok() {
            JoinReply::IdRequired(id) => id.to_string(),
            other => panic!("answered with {other:?}"),
        }
    }
}

struct Scene {
    coordinator: Coordinator,
    stored: Stored,
    catalog: Contents,
    authorizer: Authorizer,
    settings: GroupSettings,
    limits: Limits,
    random: Random,
    now: Now,
}

impl Scene {
    fn new() -> Self {
        Self::with(settings(), Limits::default())
    }

    fn with(settings: GroupSettings, limits: Limits) -> Self {
        let (stored, random) = (Stored::default(), Random::seeded(1));
        let coordinator = Coordinator::restore(&stored, settings.clone(), limits, random.clone());
        let now = Now { instant: Instant::now(), wall: 1_700_000_000_000 };
        let (catalog, authorizer) = Default::default();
        Self { coordinator, stored, catalog, authorizer, settings, limits, random, now }
    }

    fn step<T>(&mut self, event: impl FnOnce(&mut Coordinator, World) -> T) -> T {
        let world = World {
            now: self.now,
            catalog: &self.catalog,
            authorizer: &self.authorizer,
            stored: &self.stored,
        };
        let result = event(&mut self.coordinator, world);
        self.coordinator.check_invariants();
        for record in self.coordinator.take_records() {
            let text = serde_json::to_string(&record).unwrap();
            self.stored.apply(serde_json::from_str(&text).unwrap());
        }
        result
    }

    /// Starts again from a snapshot of what was stored.
    fn restart(&mut self) {
        let mut rebuilt = Stored::default();
        self.stored.snapshot().into_iter().for_each(|record| rebuilt.apply(record));
        assert_eq!(rebuilt, self.stored);
        let consumers = self.coordinator.describe_consumers(GROUP).ok();
        self.coordinator =
            Coordinator::restore(&rebuilt, self.settings.clone(), self.limits, self.random.clone());
        if consumers.is_some() {
            assert_eq!(self.coordinator.describe_consumers(GROUP).ok(), consumers);
        }
        self.step(|coordinator, world| coordinator.resume(world));
    }

    fn pass(&mut self, time: Duration) {
        let end = self.now.instant + time;
        loop {
            let next = self.coordinator.next_deadline().unwrap_or(end).clamp(self.now.instant, end);
            self.now.wall += (next - self.now.instant).as_millis() as i64;
            self.now.instant = next;
            self.step(|coordinator, world| coordinator.handle_timeouts(world));
            if next == end {
                return;
            }
        }
    }

    /// Lets `time` pass while `ids` send a heartbeat every second.
    fn pass_beating(&mut self, time: Duration, ids: &[&str], generation: i32) {
        let end = self.now.instant + time;
        while self.now.instant < end {
            ids.iter().for_each(|id| _ = self.heartbeat(id, generation));
            self.pass((end - self.now.instant).min(Duration::from_secs(1)));
        }
    }

    fn join(&mut self, request: JoinRequest) -> Call<JoinReply> {
        self.join_group(GROUP, request)
    }

    fn join_group(&mut self, group: &str, request: JoinRequest) -> Call<JoinReply> {
        Call(self.step(|coordinator, world| coordinator.join(group, request, world)))
    }

    fn sync(&mut self, id: &str, generation: i32, shares: &[(&str, &str)]) -> Call<Synced> {
        self.sync_with(sync_request(id, generation, shares))
    }

    fn sync_with(&mut self, request: SyncRequest) -> Call<Synced> {
        Call(self.step(|coordinator, world| coordinator.sync(GROUP, request, world)))
    }

    fn heartbeat(&mut self, id: &str, generation: i32) -> Result<(), ErrorCode> {
        self.heartbeat_as(who(id), generation)
    }

    fn heartbeat_as(&mut self, who: Identity, generation: i32) -> Result<(), ErrorCode> {
        self.step(|coordinator, world| coordinator.heartbeat(GROUP, who, generation, world))
    }

    fn leave(&mut self, who: Identity) -> Result<(), ErrorCode> {
        self.step(|coordinator, world| coordinator.leave(GROUP, &[who], world))?.remove(0)
    }

    /// Commits to partition 0.
    fn commit(&mut self, who: Identity, generation: i32, offset: i64) -> Result<(), ErrorCode> {
        self.commit_to(GROUP, who, generation, offset_at(0, offset, self.now.wall))
    }

    fn commit_to(
        &mut self,
        group: &str,
        who: Identity,
        generation: i32,
        offsets: Offsets,
    ) -> Result<(), ErrorCode> {
        let request = commit_request(who, generation, offsets);
        self.step(|coordinator, world| coordinator.commit(group, request, None, world))
    }

    fn delete(&mut self) -> Result<(), ErrorCode> {
        self.step(|coordinator, _| coordinator.delete(GROUP))
    }

    fn committed(&self) -> Option<i64> {
        self.stored.offsets(GROUP).get(TOPIC, 0).map(|committed| committed.offset)
    }

    fn state(&self) -> Option<GroupState> {
        self.coordinator.describe(GROUP).ok().map(|group| group.state)
    }

    /// The members' client ids.
    fn names(&self) -> Vec<String> {
        let members = self.coordinator.describe(GROUP).unwrap().members;
        members.into_iter().map(|member| member.client_id).collect()
    }

    /// Takes a new group through the join phase of generation 1. The first member leads.
    fn gather<const N: usize>(&mut self, requests: [JoinRequest; N]) -> [String; N] {
        let calls = requests.map(|request| self.join(request));
        self.pass(DELAY * N.min(2) as u32);
        calls.map(|call| call.joined().member_id.to_string())
    }

    /// A stable generation 1, in which each member is assigned its own id.
    fn settle<const N: usize>(&mut self, requests: [JoinRequest; N]) -> [String; N] {
        let ids = self.gather(requests);
        let shares: Vec<_> = ids.iter().map(|id| (id.as_str(), id.as_str())).collect();
        for id in &ids {
            assert_eq!(self.sync(id, 1, &shares).ok().assignment, id);
        }
        ids
    }
}
