//! Carries requests to the broker's handlers and replies back, unless the client gives up first.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::timeout;

use crate::broker::simulation::chance::{millis, one_in, wait};
use crate::broker::simulation::model::LogId;
use crate::broker::simulation::notes::{Breach, Event, count, fail, trace};
use crate::broker::simulation::process::Process;
use crate::broker::simulation::world::World;
use crate::wire::client::{decode_response, encode_request};
use crate::wire::{Api, Decode, Encode, ErrorCode, fetch};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: usize = 15;

pub struct Connection {
    process: Process,
    broker_id: i32,
    impatience: Option<u32>,
}

pub trait Request: Api<Response: Decode + Debug> + Encode {}

impl<A: Api<Response: Decode + Debug> + Encode> Request for A {}

impl World {
    /// To the leader of `log`, or else to any broker.
    pub fn connect(&self, log: Option<LogId>) -> Option<Connection> {
        let process = self.process()?;
        let online = process.node.cluster.ports.endpoints(0);
        let broker_id = match log {
            Some(log) => {
                self.leader(&process, log).filter(|&id| online.iter().any(|it| it.id == id))?
            }
            None => fastrand::choice(online)?.id,
        };
        let impatience = (!self.is_calm.get()).then_some(self.plan.impatience);
        Some(Connection { process, broker_id, impatience })
    }

    /// Asks a coordinator, and again for a while if `code` finds that its answer may yet change.
    pub async fn persist<A: Request>(
        &self,
        (request, version): (A, i16),
        code: impl Fn(&A::Response) -> ErrorCode,
    ) -> Option<A::Response> {
        for _ in 0..ATTEMPTS {
            if let Some(connection) = self.connect(None)
                && let Some(response) = connection.call(&request, version).await
                && !is_retriable(code(&response))
            {
                return (code(&response) == ErrorCode::NONE).then_some(response);
            }
            wait(10..=300).await;
        }
        None
    }

    fn leader(&self, process: &Process, id: LogId) -> Option<i32> {
        let log = &self.model().logs[id];
        let Ok(topic) = process.node.partitions.topic(&log.topic.name) else {
            log.is_live.then(|| fail(Breach::Lost, format!("the topic of {log} is gone")));
            return None;
        };
        let leader = topic.entry.partitions[log.partition as usize].leader;
        if leader > 0 && self.leaders.borrow_mut().insert(id, leader).is_some_and(|it| it != leader)
        {
            count(Event::LeaderChanged);
        }
        Some(leader)
    }
}

pub fn is_retriable(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::KAFKA_STORAGE_ERROR
            | ErrorCode::REQUEST_TIMED_OUT
            | ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NOT_COORDINATOR
            | ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::UNSTABLE_OFFSET_COMMIT
    )
}

impl Connection {
    /// Only for counting: a batch that is acknowledged below this had been stored before.
    pub fn high_watermark(&self, world: &World, log: LogId) -> i64 {
        self.process.partition(world, log).map_or(0, |it| it.high_watermark())
    }

    pub async fn call<A: Request>(&self, request: &A, version: i16) -> Option<A::Response> {
        self.send(request, version).await?.await
    }

    /// Ends when the broker is ready for the next request. After `None`, there must be no other.
    pub async fn send<A: Request>(
        &self,
        request: &A,
        version: i16,
    ) -> Option<impl Future<Output = Option<A::Response>> + use<'_, A>> {
        let (node, frame) = (self.process.node.clone(), encode_request(request, version));
        let reply = self.patiently(node.take_request(self.broker_id, frame)).await?.unwrap();
        Some(async move {
            let response = decode_response::<A>(self.patiently(reply).await?.ok()?, version)?;
            if A::KEY != fetch::Request::KEY {
                trace!("broker {} to {}: {response:?}", self.broker_id, A::NAME);
            }
            Some(response)
        })
    }

    /// The handler is dropped wherever it stands, as when a volume's port closes.
    async fn patiently<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let is_impatient = self.impatience.is_some_and(one_in);
        let patience = if is_impatient { millis(0..=4) } else { REQUEST_TIMEOUT };
        let outcome = self.process.while_serving(timeout(patience, work)).await?;
        outcome.inspect_err(|_| count(Event::LostReply)).ok()
    }
}
