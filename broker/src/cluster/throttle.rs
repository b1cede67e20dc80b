//! Which rates apply to a copy between volumes, and the waiting that keeps to them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::catalog::Assignment;
use crate::partition::Topic;

/// A change of rate takes effect within this.
const WAIT_MAX: Duration = Duration::from_millis(250);

/// One replica, on its way from the leader's volume to another.
pub(super) struct Copying {
    pub topic: Arc<Topic>,
    pub partition: i32,
    pub from: i32,
    pub to: i32,
}

/// All who have the same account share its rate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Account {
    Leader(i32),
    Follower(i32),
    Moves(i32),
    CatchUp(i32),
    Scrub,
}

pub(super) struct Limit {
    pub account: Account,
    pub bytes_per_second: u64,
}

#[derive(Default)]
pub(super) struct Throttles(Mutex<HashMap<Account, Balance>>);

/// In bytes. Nothing is earned in advance, so a pause allows no burst.
struct Balance {
    spent: f64,
    earned: f64,
    at: Instant,
}

impl Copying {
    pub fn is_assigned(&self) -> bool {
        self.assignment().replicas.contains(&self.to)
    }

    pub fn is_move(&self) -> bool {
        self.assignment().adding().contains(&self.to)
    }

    fn assignment(&self) -> &Assignment {
        &self.topic.entry.partitions[self.partition as usize]
    }
}

impl Cluster {
    /// Those that were set for this replica, or else the broker's own.
    pub(super) fn limits(&self, copying: &Copying) -> Vec<Limit> {
        let catalog = self.core.catalog.read();
        let kafkas = |side: &str, volume: i32| {
            let name = format!("{side}.replication.throttled.rate");
            let rate = catalog.altered.throttle(&name, volume)?;
            let list = format!("{side}.replication.throttled.replicas");
            copying.topic.config.lists_replica(&list, copying.partition, volume).then_some(rate)
        };
        let moving = copying.assignment().moving.as_ref().filter(|_| copying.is_move());
        let set = [
            (Account::Leader(copying.from), kafkas("leader", copying.from)),
            (Account::Follower(copying.to), kafkas("follower", copying.to)),
            (Account::Moves(copying.to), moving.and_then(|it| it.to.bytes_per_second)),
        ];
        let own = self.core.settings.replication.catch_up_bytes_per_second;
        let own = Some(own).filter(|_| set.iter().all(|(_, rate)| rate.is_none()));
        let all = set.into_iter().chain([(Account::CatchUp(copying.to), own)]);
        all.filter_map(|(account, rate)| Some(Limit { account, bytes_per_second: rate? })).collect()
    }
}

impl Throttles {
    /// Waits until `bytes` that have been moved are within each of the `limits` that still applies.
    pub async fn pay(&self, bytes: u64, limits: impl Fn() -> Vec<Limit>) {
        for limit in limits() {
            let due = self.balance(&limit, |balance| {
                balance.spent += bytes as f64;
                balance.spent
            });
            loop {
                let Some(limit) = limits().into_iter().find(|it| it.account == limit.account)
                else {
                    // Those who come later must not wait for a debt that was forgiven.
                    self.balance(&limit, |balance| balance.earned = balance.earned.max(due));
                    break;
                };
                let owed = self.balance(&limit, |balance| due - balance.earned);
                if owed <= 0.0 {
                    break;
                }
                let seconds = owed / limit.bytes_per_second.max(1) as f64;
                sleep(Duration::from_secs_f64(seconds.min(WAIT_MAX.as_secs_f64()))).await;
            }
        }
    }

    fn balance<T>(&self, limit: &Limit, work: impl FnOnce(&mut Balance) -> T) -> T {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let balance =
            all.entry(limit.account).or_insert(Balance { spent: 0.0, earned: 0.0, at: now });
        let earned = (now - balance.at).as_secs_f64() * limit.bytes_per_second.max(1) as f64;
        (balance.earned, balance.at) = (balance.spent.min(balance.earned + earned.ceil()), now);
        work(balance)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn copies_share_a_rate_and_follow_its_changes() {
        let (throttles, rate) = (Throttles::default(), AtomicU64::new(1000));
        let limits =
            || vec![Limit { account: Account::Scrub, bytes_per_second: rate.load(Relaxed) }];
        let seconds_since = |start: Instant| start.elapsed().as_secs_f64().round();

        sleep(Duration::from_secs(100)).await;
        let start = Instant::now();
        tokio::join!(throttles.pay(4000, limits), throttles.pay(6000, limits));
        assert_eq!(seconds_since(start), 10.0);

        let start = Instant::now();
        tokio::join!(throttles.pay(1_000_000, limits), async {
            sleep(Duration::from_secs(2)).await;
            rate.store(1_000_000, Relaxed);
        });
        assert_eq!(seconds_since(start), 3.0);
    }
}
