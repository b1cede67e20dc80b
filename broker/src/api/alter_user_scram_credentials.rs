//! AlterUserScramCredentials: one change for each user, and all that are valid in one commit.
//!
//! The client sends a salted password, of which only the two keys are kept.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::Context;
use super::admin::{code_and_message, refuse_repeats};
use crate::security::sasl::{Credential, Hash, Secret, Users};
use crate::wire::alter_user_scram_credentials::{Request, Response, ResponseUser, Upsertion};
use crate::wire::{ApiError, ErrorCode};

/// A user's name and a mechanism, with the credential to put there or else none.
type Change<'a> = (&'a str, i8, Option<&'a Upsertion>);
/// What each user is to have.
type Verdicts<'a> = BTreeMap<&'a str, Result<Vec<Credential>, ApiError>>;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let deletions = request.deletions.iter().map(|it| (&*it.name, it.mechanism, None));
    let upsertions = request.upsertions.iter().map(|it| (&*it.name, it.mechanism, Some(it)));
    let changes = Vec::from_iter(deletions.chain(upsertions));

    let mut verdicts = Verdicts::new();
    let decide = |stored: &Users| {
        verdicts = judge(&changes, stored, &cx.node.logins.given);
        let valid = verdicts.iter().filter_map(|(&name, it)| Some((name, it.as_ref().ok()?)));
        valid.map(|(name, credentials)| (name.to_owned(), credentials.clone())).collect()
    };
    let committed = cx.node.topics.change_users(&cx.principal, decide).await;

    let results = refuse_repeats(changes, |change| change.0).into_iter().map(|((name, ..), _)| {
        let verdict = verdicts.remove(name).transpose();
        let (error_code, error_message) = code_and_message(verdict.and(committed.clone()));
        ResponseUser { user: name.to_owned(), error_code, error_message }
    });
    Response { results: results.collect(), ..Response::default() }
}

/// As in Kafka, a user's first change that is invalid is reported before a second one is.
fn judge<'a>(changes: &[Change<'a>], stored: &Users, given: &Users) -> Verdicts<'a> {
    let (mut verdicts, mut count) = (Verdicts::new(), stored.len());
    for &change in changes {
        match verdicts.entry(change.0) {
            Entry::Vacant(verdict) => {
                let is_new = stored.get(change.0).is_none();
                let has_room = !is_new || count < Users::MAX;
                let verdict = verdict.insert(apply(change, stored, given, has_room));
                count += usize::from(is_new && verdict.is_ok());
            }
            Entry::Occupied(mut verdict) if verdict.get().is_ok() => {
                let message = "a request can change only one credential of a user; send another";
                *verdict.get_mut() = Err(ApiError::new(ErrorCode::DUPLICATE_RESOURCE, message));
            }
            Entry::Occupied(_) => {}
        }
    }
    verdicts
}

fn apply(
    (name, mechanism, upsertion): Change,
    stored: &Users,
    given: &Users,
    has_room: bool,
) -> Result<Vec<Credential>, ApiError> {
    Users::check_name(name).map_err(unacceptable)?;
    let hash = Hash::ALL.into_iter().find(|it| it.id() == mechanism).ok_or_else(|| {
        let message = "the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512";
        ApiError::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, message)
    })?;
    if given.get(name).is_some() {
        let message = "the setting sasl.users gives this user; change it there, and restart";
        return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
    }
    let present = stored.get(name).unwrap_or_default();
    let mut credentials = Vec::from_iter(present.iter().filter(|it| it.hash != hash).cloned());
    match upsertion {
        Some(_) if !has_room => {
            let message = format!("there are {} users already; delete some", Users::MAX);
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        Some(upsertion) => credentials.push(credential(hash, upsertion)?),
        None if credentials.len() == present.len() => {
            let message = "the user has no credential for this mechanism";
            return Err(ApiError::new(ErrorCode::RESOURCE_NOT_FOUND, message));
        }
        None => {}
    }
    credentials.sort_by_key(|it| it.hash);
    Ok(credentials)
}

fn credential(hash: Hash, upsertion: &Upsertion) -> Result<Credential, ApiError> {
    let Upsertion { iterations, salt, salted_password, .. } = upsertion;
    let (min, max) = Credential::ITERATIONS.into_inner();
    let iterations = (u32::try_from(*iterations).ok())
        .filter(|it| (min..=max).contains(it))
        .ok_or_else(|| unacceptable(format!("the iterations must be from {min} to {max}")))?;
    let bytes_max = Credential::SALT_BYTES_MAX;
    if salt.len() > bytes_max || !(1..=bytes_max).contains(&salted_password.len()) {
        let message = format!("a salted password is needed; it and the salt fit {bytes_max} bytes");
        return Err(unacceptable(message));
    }
    let [salt, salted_password] = [salt, salted_password].map(|it| Secret::new(&it[..]));
    Ok(Credential::of_salted(hash, iterations, salt, &salted_password))
}

fn unacceptable(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message)
}
