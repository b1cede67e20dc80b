//! The fetch sessions of all brokers, within bounds. Whoever gets none goes on with full fetches.
//!
//! A fetch takes its session out, and puts it back along with the response. So one that is
//! abandoned ends its session, and the consumer starts afresh instead of missing something.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::session::Session;
use super::uses_topic_ids;
use crate::api::Context;
use crate::lifecycle::TOPIC_NAME_BYTES_MAX;
use crate::partition::Trace;
use crate::security::Principal;
use crate::wire::ErrorCode;
use crate::wire::fetch::{Request, Response};

const NO_SESSION: i32 = 0;
/// The epochs of a full fetch, which opens a session or wants none. Both close the one it names.
const OPENING: i32 = 0;
const SESSIONLESS: i32 = -1;

/// Of all sessions together, at about 200 bytes each.
const PARTITIONS_MAX: usize = 250_000;
/// As in Kafka.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// Those who were declined ask again with every fetch.
const EVICTION_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Sessions(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// By broker and session id.
    slots: HashMap<(i32, i32), Slot>,
    partitions: usize,
    last_eviction: Option<Instant>,
}

struct Slot {
    /// `None` while a fetch has it.
    session: Option<Session>,
    partitions: usize,
    /// Nobody else may go on with it, or close it.
    owner: Principal,
    connection: Trace,
    last_used: Instant,
}

impl Sessions {
    /// Makes `request` a full one. If it was not, its session is for [`Self::finish`].
    pub(super) fn begin(
        &self,
        cx: &Context,
        request: &mut Request,
    ) -> Result<Option<Session>, ErrorCode> {
        let key = (cx.broker_id, request.session_id);
        if matches!(request.session_epoch, OPENING | SESSIONLESS) {
            if request.session_id != NO_SESSION {
                self.0.lock().close(cx, key);
            }
            return Ok(None);
        }
        let mut session = self.0.lock().take(cx, key, request.session_epoch)?;
        let has_sound_names = has_sound_names(request);
        session.fill_out(request);

        let (mut cache, partitions) = (self.0.lock(), session.partitions());
        match cache.remove(key) {
            _ if partitions == 0 => Ok(None),
            Some(slot) if has_sound_names && cache.make_room(cx, partitions) => {
                cache.insert(key, Slot { partitions, ..slot });
                Ok(Some(session))
            }
            _ => Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        }
    }

    /// Takes the full response to the request that [`Self::begin`] has left.
    pub(super) fn finish(
        &self,
        cx: &Context,
        session: Option<Session>,
        request: &Request,
        response: &mut Response,
    ) {
        if let Some(mut session) = session {
            session.cut_down(request, &mut response.responses);
            response.session_id = request.session_id;
            if let Some(slot) = self.0.lock().slots.get_mut(&(cx.broker_id, request.session_id)) {
                (slot.session, slot.last_used) = (Some(session), Instant::now());
            }
        } else if request.session_epoch == OPENING && has_sound_names(request) {
            response.session_id = self.open(cx, request, response).unwrap_or(NO_SESSION);
        }
    }

    fn open(&self, cx: &Context, request: &Request, response: &Response) -> Option<i32> {
        // Otherwise a client without any right could take up all the slots.
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partitions);
        if cx.node.authorizer.is_enforcing() && answers.all(|it| it.error_code != ErrorCode::NONE) {
            return None;
        }
        let partitions = request.topics.iter().map(|topic| topic.partitions.len()).sum();
        // The lock is not held while the session is built, and nothing is built to be thrown away.
        let has_room = self.0.lock().make_room(cx, partitions);
        let session =
            has_room.then(|| Session::new(request, &response.responses, uses_topic_ids(cx)))?;
        let mut cache = self.0.lock();
        cache.make_room(cx, partitions).then_some(())?;
        let id = std::iter::repeat_with(|| (cx.node.random.u64() >> 33) as i32)
            .find(|&id| id != NO_SESSION && !cache.slots.contains_key(&(cx.broker_id, id)))?;
        let (connection, last_used) = (cx.presence.trace(), Instant::now());
        let slot = Slot {
            session: Some(session),
            partitions,
            owner: cx.principal.clone(),
            connection,
            last_used,
        };
        cache.insert((cx.broker_id, id), slot);
        Some(id)
    }
}

impl Cache {
    fn take(&mut self, cx: &Context, key: (i32, i32), epoch: i32) -> Result<Session, ErrorCode> {
        let slot = self.slots.get_mut(&key).filter(|slot| slot.owner == cx.principal);
        let slot = slot.ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        slot.session.as_ref().map_or(Ok(()), |session| session.check(epoch, uses_topic_ids(cx)))?;
        let mut session = slot.session.take().ok_or(ErrorCode::INVALID_FETCH_SESSION_EPOCH)?;
        if !slot.connection.is_of(&cx.presence) {
            slot.connection = cx.presence.trace();
            session.forget_what_was_told();
        }
        Ok(session)
    }

    fn close(&mut self, cx: &Context, key: (i32, i32)) {
        if self.slots.get(&key).is_some_and(|slot| slot.owner == cx.principal) {
            self.remove(key);
        }
    }

    /// Says whether another session fits. One that is in use is never evicted for it.
    fn make_room(&mut self, cx: &Context, partitions: usize) -> bool {
        let fits = |cache: &Self| {
            cache.slots.len() < cx.node.settings.fetch_sessions_max
                && cache.partitions + partitions <= PARTITIONS_MAX
        };
        if !fits(self) && self.last_eviction.is_none_or(|it| it.elapsed() >= EVICTION_INTERVAL) {
            self.last_eviction = Some(Instant::now());
            self.slots.retain(|_, slot| slot.is_in_use());
            self.partitions = self.slots.values().map(|slot| slot.partitions).sum();
        }
        fits(self)
    }

    fn insert(&mut self, key: (i32, i32), slot: Slot) {
        self.partitions += slot.partitions;
        self.slots.insert(key, slot);
    }

    fn remove(&mut self, key: (i32, i32)) -> Option<Slot> {
        self.slots.remove(&key).inspect(|slot| self.partitions -= slot.partitions)
    }
}

impl Slot {
    fn is_in_use(&self) -> bool {
        self.connection.is_present()
            && (self.session.is_none() || self.last_used.elapsed() < STALE_AFTER)
    }
}

/// Longer names are no topic's, and would let a session take any amount of memory.
fn has_sound_names(request: &Request) -> bool {
    request.topics.iter().all(|topic| topic.topic.len() <= TOPIC_NAME_BYTES_MAX)
}
