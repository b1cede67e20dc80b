//! Well-behaved clients of both protocols come, go and crash, while replies are lost, topics change
//! and the coordinator restarts. Going by the clients' own books, no partition ever has two owners,
//! and once things are calm each has one.

mod classic;

use std::collections::HashSet;

use fastrand::Rng;

use self::classic::ClassicClient;
use super::*;
use crate::config::Assignor;

const TICK: Duration = Duration::from_millis(500);
const SUBSCRIPTIONS: [&[&str]; 3] = [&["t"], &["t", "u"], &["u"]];

struct Weather {
    chance: Rng,
    is_calm: bool,
}

impl Weather {
    fn strikes(&mut self, one_in: u32) -> bool {
        !self.is_calm && self.chance.u32(..one_in) == 0
    }
}

enum Client {
    New(NewClient),
    Classic(ClassicClient),
}

/// Starts on a partition as soon as it is told to, but may be slow to stop.
struct NewClient {
    consumer: Consumer,
    assignment: Partitions,
    has_news: bool,
    missed_a_reply: bool,
}

impl NewClient {
    fn act(&mut self, scene: &mut Scene, weather: &mut Weather) {
        let me = &mut self.consumer;
        if let Some(&(topic_id, index)) = me.owned.last() {
            let offsets = [(topic_id, offset_at(index, 1, 0)[&TOPIC].clone())].into();
            assert_eq!(
                scene.commit_to(GROUP, who(&me.joining.member_id), me.epoch, offsets),
                Ok(())
            );
        }
        if me.owned != self.assignment && !weather.strikes(2) {
            (me.owned, self.has_news) = (self.assignment.clone(), true);
        }
        let request = match self.missed_a_reply || me.epoch == JOINING {
            true => me.full(),
            false => {
                HeartbeatRequest { owned: self.has_news.then(|| me.owned.clone()), ..me.bare() }
            }
        };
        let reply = scene.send(request);
        self.missed_a_reply = weather.strikes(5);
        match reply {
            _ if self.missed_a_reply => {}
            Err(error) => assert_eq!(error, ErrorCode::UNRELEASED_INSTANCE_ID),
            Ok(reply) => {
                (me.epoch, self.has_news) = (reply.epoch, reply.assignment.is_some());
                self.assignment = reply.assignment.unwrap_or(self.assignment.clone());
                me.owned.extend(&self.assignment);
            }
        }
    }
}

impl Client {
    /// The first two slots are static members.
    fn start(slot: usize, new_in_four: u32, chance: &mut Rng) -> Self {
        let (topics, name) = (SUBSCRIPTIONS[slot % 3], slot.to_string());
        if chance.u32(..4) >= new_in_four {
            return Self::Classic(ClassicClient::new(
                name,
                topics,
                slot < 2,
                slot >= 2 && chance.bool(),
            ));
        }
        let mut consumer = consumer(&format!("{name}-{}", chance.u64(..))).with(|it| {
            it.instance_id = (slot < 2).then_some(name);
            it.topics = Some(topics.iter().map(|&name| name.into()).collect());
            it.assignor = (chance.u8(..4) == 0).then_some(Assignor::Range);
        });
        if chance.bool() {
            consumer = consumer.matching(&topics.join("|"));
        }
        Self::New(NewClient {
            consumer,
            assignment: [].into(),
            has_news: false,
            missed_a_reply: false,
        })
    }

    fn owned(&self) -> &Partitions {
        match self {
            Self::New(client) => &client.consumer.owned,
            Self::Classic(client) => &client.owned,
        }
    }

    fn leave(self, scene: &mut Scene) {
        match self {
            Self::New(NewClient { consumer, .. }) => {
                let epoch = if consumer.joining.instance_id.is_some() { PAUSING } else { -1 };
                _ = scene.send(HeartbeatRequest { epoch, ..consumer.bare() });
            }
            Self::Classic(client) => client.leave(scene),
        }
    }
}

fn partitions_of(scene: &Scene, names: &[&str]) -> Partitions {
    let topics = names.iter().filter_map(|name| scene.catalog.topic(name));
    topics.flat_map(|topic| topic.logs()).map(|log| (log.topic, log.partition)).collect()
}

fn disturb(
    scene: &mut Scene,
    slots: &mut [Option<Client>],
    new_in_four: u32,
    weather: &mut Weather,
) {
    let slot = weather.chance.usize(..slots.len());
    if weather.strikes(8) {
        match slots[slot].take() {
            None => slots[slot] = Some(Client::start(slot, new_in_four, &mut weather.chance)),
            Some(_crashed) if weather.strikes(4) => {}
            Some(client) => client.leave(scene),
        }
    }
    if weather.strikes(30) {
        scene.restart();
        for client in slots.iter_mut().flatten() {
            if let Client::Classic(client) = client {
                client.lose_connection();
            }
        }
    }
}

/// A classic member knows a topic only by its name, so a name is not used again while a reply that
/// means the deleted topic may be on its way.
fn change_topics(scene: &mut Scene, tick: u32, weather: &mut Weather) {
    let found = scene.catalog.topic("u").map(|topic| (topic.id, topic.partitions.len()));
    match (tick % 50, found) {
        (..10, Some((id, _))) if weather.strikes(20) => scene.delete_topic(id),
        (20.., _) if weather.strikes(20) => {
            _ = scene.set_topic("u", found.map_or(3, |(_, count)| count + 1))
        }
        _ => {}
    }
}

/// Returns how often the group changed its protocol while somebody owned partitions.
fn simulate(seed: u64) -> usize {
    let mut weather = Weather { chance: Rng::with_seed(seed), is_calm: false };
    let mut scene = Scene::new().with_topic();
    scene.settings.consumer.session_timeout = SESSION;
    scene.restart();
    let mut slots: [Option<Client>; 5] = Default::default();
    let (mut last_type, mut migrations) = (None, 0);
    for tick in 0..400 {
        weather.is_calm = tick >= 330;
        change_topics(&mut scene, tick, &mut weather);
        disturb(&mut scene, &mut slots, 1 + seed as u32 % 3, &mut weather);
        for slot in 0..slots.len() {
            match &mut slots[slot] {
                // Never for so long that its session ends.
                Some(_) if tick % 4 != 0 && weather.strikes(2) => {}
                Some(Client::New(client)) => client.act(&mut scene, &mut weather),
                Some(Client::Classic(client)) => client.act(&mut scene, &mut weather),
                None => {}
            }
            let mut owned = HashSet::new();
            for partition in slots.iter().flatten().flat_map(Client::owned) {
                assert!(owned.insert(partition), "two own {partition:?} at tick {tick}");
            }
            let group_type = scene.coordinator.list().first().map(|it| it.group_type);
            migrations += usize::from(group_type != last_type && !owned.is_empty());
            last_type = group_type;
        }
        scene.pass(TICK);
    }

    let (mut wanted, mut owned) = (Partitions::new(), Partitions::new());
    for (slot, client) in
        slots.iter().enumerate().filter_map(|(slot, it)| Some((slot, it.as_ref()?)))
    {
        let subscribed = partitions_of(&scene, SUBSCRIPTIONS[slot % 3]);
        assert!(client.owned().is_subset(&subscribed));
        wanted.extend(subscribed);
        owned.extend(client.owned());
    }
    assert_eq!(owned, wanted);
    if slots.iter().any(Option::is_some) {
        let has_new = slots.iter().any(|it| matches!(it, Some(Client::New(_))));
        assert_eq!(scene.kind(), (if has_new { "consumer" } else { "classic" }, "Stable"));
    }
    scene.pass(RETENTION * 2);
    assert_eq!((scene.coordinator.list(), &scene.stored), (vec![], &Stored::default()));
    migrations
}

#[test]
fn no_partition_has_two_owners_and_the_group_converges() {
    let seeds = std::env::var("OTTLA_SEEDS").map_or(60, |count| count.parse().unwrap());
    let migrations: usize = (0..seeds).inspect(|seed| println!("seed {seed}")).map(simulate).sum();
    assert!(migrations >= seeds as usize, "only {migrations} migrations, so little was exercised");
}
