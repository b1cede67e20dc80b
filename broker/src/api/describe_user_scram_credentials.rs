//! DescribeUserScramCredentials: each user's mechanisms and iterations, and nothing of the keys.
//! Those whom `sasl.users` names are listed too.

use std::collections::BTreeSet;

use super::Context;
use super::admin::{code_and_message, refuse_repeats};
use crate::security::sasl::Credential;
use crate::wire::describe_user_scram_credentials::{
    CredentialInfo, Request, Response, ResponseUser,
};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let stored = cx.node.catalog.read().accounts.users.clone();
    let sources = [&cx.node.logins.given, &*stored];
    let mut names = Vec::from_iter(request.users.into_iter().flatten().map(|it| it.name));
    if names.is_empty() {
        let all = BTreeSet::from_iter(sources.iter().flat_map(|it| it.iter()).map(|it| it.0));
        names.extend(all.into_iter().map(String::from));
    }
    let results = refuse_repeats(names, String::clone).into_iter().map(|(user, once)| {
        let found = match once {
            Ok(()) => (sources.iter().find_map(|users| users.get(&user))).ok_or_else(|| {
                ApiError::new(ErrorCode::RESOURCE_NOT_FOUND, "there is no such user")
            }),
            Err(error) => Err(ApiError { code: ErrorCode::DUPLICATE_RESOURCE, ..error }),
        };
        let credential_infos = found.iter().copied().flatten().map(info).collect();
        let (error_code, error_message) = code_and_message(found.map(drop));
        ResponseUser { user, error_code, error_message, credential_infos }
    });
    Response { results: results.collect(), ..Response::default() }
}

fn info(credential: &Credential) -> CredentialInfo {
    CredentialInfo { mechanism: credential.hash.id(), iterations: credential.iterations as i32 }
}
