//! Groups under the consumer protocol.

mod bounds;
mod migration;
mod offsets;
mod reconciliation;
mod simulation;
mod topics;

use super::*;
use crate::catalog;
use crate::group::stored::MemberId;
use crate::wire::consumer_protocol::{Assignment, Subscription, TopicPartitions};

/// The default of `group.consumer.session.timeout.ms`.
const LONG_SESSION: Duration = Duration::from_secs(45);

/// A member's side of the protocol. It takes up an assignment at once, and says so at its next beat.
#[derive(Clone)]
struct Consumer {
    joining: HeartbeatRequest,
    epoch: i32,
    owned: Partitions,
}

/// Subscribes to topic `t`.
fn consumer(id: &str) -> Consumer {
    let joining = HeartbeatRequest {
        member_id: id.into(),
        rebalance_timeout_ms: Some(REBALANCE.as_millis() as u32),
        topics: Some(["t".into()].into()),
        ..Default::default()
    };
    Consumer { joining, epoch: JOINING, owned: Partitions::new() }
}

impl Consumer {
    fn with(mut self, change: impl FnOnce(&mut HeartbeatRequest)) -> Self {
        change(&mut self.joining);
        self
    }

    fn of_instance(self, instance_id: &str) -> Self {
        self.with(|it| it.instance_id = Some(instance_id.into()))
    }

    fn matching(self, pattern: &str) -> Self {
        self.with(|it| (it.topics, it.pattern) = (None, Some(pattern.into())))
    }

    /// A heartbeat that says everything.
    fn full(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            epoch: self.epoch,
            owned: Some(self.owned.clone()),
            ..self.joining.clone()
        }
    }

    /// A heartbeat that says nothing new.
    fn bare(&self) -> HeartbeatRequest {
        let HeartbeatRequest { member_id, instance_id, subscriber, .. } = self.joining.clone();
        HeartbeatRequest {
            member_id,
            instance_id,
            subscriber,
            epoch: self.epoch,
            ..Default::default()
        }
    }

    /// Returns the indexes of what it owns afterwards.
    #[track_caller]
    fn beat(&mut self, scene: &mut Scene) -> Vec<i32> {
        let reply = scene.send(self.full()).unwrap();
        (self.epoch, self.owned) = (reply.epoch, reply.assignment.unwrap());
        indexes(&self.owned)
    }

    #[track_caller]
    fn depart(&self, scene: &mut Scene, epoch: i32) {
        assert_eq!(scene.send(HeartbeatRequest { epoch, ..self.bare() }).unwrap().epoch, epoch);
    }
}

fn indexes(partitions: &Partitions) -> Vec<i32> {
    partitions.iter().map(|&(_, index)| index).collect()
}

impl Scene {
    /// With topic `t`, which is [`TOPIC`] and has four partitions.
    fn with_topic(mut self) -> Self {
        self.put_topic(TOPIC, "t", 4);
        self
    }

    /// Creates the topic, or grows it.
    fn set_topic(&mut self, name: &str, partitions: usize) -> Uuid {
        let id = self.catalog.topic(name).map_or_else(|| self.random.uuid(), |topic| topic.id);
        self.put_topic(id, name, partitions);
        id
    }

    fn put_topic(&mut self, id: Uuid, name: &str, partitions: usize) {
        self.catalog.apply(catalog::Record::Topic(Arc::new(catalog::Topic {
            id,
            name: name.into(),
            partitions: vec![catalog::Assignment::new(vec![1]); partitions],
            overrides: Default::default(),
            tiered_by_default: false,
        })));
    }

    fn delete_topic(&mut self, id: Uuid) {
        self.catalog.apply(catalog::Record::TopicDeleted { id });
    }

    fn send(&mut self, request: HeartbeatRequest) -> Result<HeartbeatReply, ErrorCode> {
        self.step(|it, world| it.consumer_heartbeat(GROUP, request, world)).map_err(|it| it.code)
    }

    /// Lets the members beat until the group is stable.
    #[track_caller]
    fn converge<const N: usize>(&mut self, mut members: [Consumer; N]) -> [Consumer; N] {
        for _ in 0..4 {
            members.iter_mut().for_each(|member| drop(member.beat(self)));
        }
        assert_eq!(self.kind(), ("consumer", "Stable"));
        members
    }

    /// The group's type and state.
    fn kind(&self) -> (&'static str, &'static str) {
        let group = self.coordinator.list().into_iter().find(|it| &*it.id == GROUP).unwrap();
        (group.group_type, group.state)
    }

    fn consumers(&self) -> ConsumerDescription {
        self.coordinator.describe_consumers(GROUP).unwrap()
    }

    fn by_name(&self, partitions: &Partitions) -> Vec<TopicPartitions> {
        let named = |(id, partitions)| {
            Some(TopicPartitions { topic: self.catalog.topic_by_id(id)?.name.clone(), partitions })
        };
        group_by_topic(partitions.iter().copied()).into_iter().filter_map(named).collect()
    }

    fn by_id(&self, topics: &[TopicPartitions]) -> Partitions {
        let found = topics
            .iter()
            .filter_map(|it| Some((self.catalog.topic(&it.topic)?.id, &it.partitions)));
        found.flat_map(|(id, indexes)| indexes.iter().map(move |&index| (id, index))).collect()
    }

    /// The join of a classic consumer that says it owns `owned`.
    fn subscribing(
        &self,
        request: JoinRequest,
        topics: &[&str],
        owned: &Partitions,
    ) -> JoinRequest {
        let topics = topics.iter().map(|&name| name.into()).collect();
        let said =
            Subscription { topics, owned_partitions: self.by_name(owned), ..Default::default() };
        request
            .with(|member| member.protocols.iter_mut().for_each(|it| it.metadata = said.to_bytes()))
    }

    fn encoded(&self, share: &Partitions) -> Bytes {
        Assignment { assigned_partitions: self.by_name(share), user_data: None }.to_bytes()
    }

    fn decoded(&self, synced: &Synced) -> Partitions {
        self.by_id(&Assignment::parse(&synced.assignment).unwrap().assigned_partitions)
    }

    /// Joins a consumer group, or an empty one, to read `t`. Returns the id and the generation.
    #[track_caller]
    fn join_owning(&mut self, request: JoinRequest, owned: &[i32]) -> (MemberId, i32) {
        let call = self.join(self.subscribing(request, &["t"], &of_t(owned)));
        if self.kind().0 == "classic" {
            self.pass(DELAY);
        }
        let joined = call.joined();
        (joined.member_id, joined.generation)
    }

    /// The only member of a classic group assigns itself partitions of `t`.
    #[track_caller]
    fn lead(&mut self, id: &str, generation: i32, share: &[i32]) {
        let assignments = [(id.into(), self.encoded(&of_t(share)))].into();
        self.sync_with(SyncRequest { assignments, ..sync_request(id, generation, &[]) }).ok();
    }
}

fn of_t(indexes: &[i32]) -> Partitions {
    indexes.iter().map(|&index| (TOPIC, index)).collect()
}
