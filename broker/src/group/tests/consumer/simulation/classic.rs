//! A classic consumer, eager or cooperative, that can lead its group.

use std::collections::HashMap;
use std::mem;

use super::*;

pub(super) struct ClassicClient {
    name: String,
    topics: &'static [&'static str],
    is_static: bool,
    is_cooperative: bool,
    id: String,
    generation: i32,
    /// While it leads: the catalog's fingerprint when it assigned.
    assigned_for: Option<u128>,
    next: Step,
    pub owned: Partitions,
}

enum Step {
    Join,
    AwaitJoin(Call<JoinReply>),
    Sync(HashMap<String, Bytes>),
    AwaitSync(Call<Synced>),
    Beat,
}

impl ClassicClient {
    pub fn new(
        name: String,
        topics: &'static [&'static str],
        is_static: bool,
        is_cooperative: bool,
    ) -> Self {
        let (id, owned, next) = (String::new(), Partitions::new(), Step::Join);
        Self {
            name,
            topics,
            is_static,
            is_cooperative,
            id,
            generation: -1,
            assigned_for: None,
            next,
            owned,
        }
    }

    pub fn lose_connection(&mut self) {
        if matches!(self.next, Step::AwaitJoin(_) | Step::AwaitSync(_)) {
            self.next = Step::Join;
        }
    }

    pub fn leave(self, scene: &mut Scene) {
        if !self.is_static {
            _ = scene.leave(self.who());
        }
    }

    pub fn act(&mut self, scene: &mut Scene, weather: &mut Weather) {
        let is_lost = weather.strikes(8);
        let next = match mem::replace(&mut self.next, Step::Join) {
            Step::Join => Ok(self.join(scene)),
            Step::Sync(assignments) => {
                let sync = sync_request(&self.id, self.generation, &[]);
                Ok(Step::AwaitSync(scene.sync_with(SyncRequest {
                    who: self.who(),
                    assignments,
                    ..sync
                })))
            }
            Step::AwaitJoin(_) | Step::AwaitSync(_) if is_lost => Ok(Step::Join),
            Step::AwaitJoin(mut call) => match call.poll() {
                None => Ok(Step::AwaitJoin(call)),
                Some(reply) => reply.map(|reply| self.joined(reply, scene)),
            },
            Step::AwaitSync(mut call) => match call.poll() {
                None => Ok(Step::AwaitSync(call)),
                Some(reply) => reply.map(|synced| self.take_up(scene.decoded(&synced))),
            },
            Step::Beat if self.assigned_for.is_some_and(|it| it != scene.catalog.fingerprint()) => {
                Ok(Step::Join)
            }
            Step::Beat => scene.heartbeat_as(self.who(), self.generation).map(|()| Step::Beat),
        };
        match next {
            Ok(next) => self.next = next,
            Err(ErrorCode::REBALANCE_IN_PROGRESS) => {}
            Err(ErrorCode::ILLEGAL_GENERATION) => self.owned.clear(),
            Err(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID) => {
                (self.id, self.owned) = Default::default();
            }
            Err(error) => panic!("{} got {error}", self.name),
        }
    }

    fn who(&self) -> Identity<'_> {
        Identity { member_id: &self.id, instance_id: self.is_static.then_some(&self.name) }
    }

    fn join(&mut self, scene: &mut Scene) -> Step {
        if !self.is_cooperative {
            self.owned.clear();
        }
        let request = if self.is_static { instance(&self.name) } else { modern(&self.name) };
        Step::AwaitJoin(scene.join(scene.subscribing(
            request.under(&self.id),
            self.topics,
            &self.owned,
        )))
    }

    fn joined(&mut self, reply: JoinReply, scene: &Scene) -> Step {
        match reply {
            JoinReply::IdRequired(id) => {
                self.id = id.to_string();
                Step::Join
            }
            JoinReply::Joined(joined) => {
                (self.id, self.generation) = (joined.member_id.to_string(), joined.generation);
                let known = if joined.skip_assignment { 0 } else { scene.catalog.fingerprint() };
                self.assigned_for = (joined.leader == joined.member_id).then_some(known);
                Step::Sync(assign(&joined.members, scene))
            }
        }
    }

    fn take_up(&mut self, share: Partitions) -> Step {
        let has_revoked = !self.owned.is_subset(&share);
        self.owned = share;
        if has_revoked { Step::Join } else { Step::Beat }
    }
}

/// Deals the partitions out in turn, but holds back one that another member still owns.
fn assign(members: &[MemberDescription], scene: &Scene) -> HashMap<String, Bytes> {
    let said = Vec::from_iter(members.iter().map(|it| Subscription::parse(&it.metadata).unwrap()));
    let claims = Vec::from_iter(said.iter().map(|it| scene.by_id(&it.owned_partitions)));
    let mut shares = vec![Partitions::new(); members.len()];
    for topic in ["t", "u"] {
        let readers = (0..members.len()).filter(|&it| said[it].topics.iter().any(|it| it == topic));
        for (partition, reader) in partitions_of(scene, &[topic]).into_iter().zip(readers.cycle()) {
            if claims
                .iter()
                .enumerate()
                .all(|(other, it)| other == reader || !it.contains(&partition))
            {
                shares[reader].insert(partition);
            }
        }
    }
    members
        .iter()
        .zip(shares)
        .map(|(it, share)| (it.id.to_string(), scene.encoded(&share)))
        .collect()
}
