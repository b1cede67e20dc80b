//! Who may use the HTTP port, which can load code and delete data.
//!
//! On loopback that is any program on this machine, and elsewhere whoever has the token. It goes by
//! the port's address and not the client's, since tunnels, sidecars and rootless containers make
//! strangers arrive from loopback. Another site's page never may, even in a browser with the token.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;

use super::token::{self, TokenError};
use super::{Refusal, cruise};
use crate::config::{HttpToken, Settings};
use crate::throttle::throttled;

/// Probes and scrapers need no token.
const OPEN_PATHS: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
/// Makes a browser ask its user.
const CHALLENGE: HeaderValue = HeaderValue::from_static(r#"Basic realm="Ottla""#);

pub(crate) enum Guard {
    /// With the name that the port was given, which may be this machine's.
    Loopback {
        host: String,
    },
    Token(HttpToken),
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Denial {
    #[error(
        "on loopback the HTTP port answers only to localhost or a loopback address as the host; \
         for a proxy or another name, start the broker with OTTLA_HTTP_TOKEN"
    )]
    ForeignHost,
    #[error("the HTTP port takes no requests from other sites")]
    ForeignSite,
    #[error(
        "this needs the broker's token, from http.token or the file http-token in its data \
         directory; give it as the password of any user, as `Authorization: Bearer`, or to `ottla` \
         as OTTLA_HTTP_TOKEN"
    )]
    NoToken,
    #[error("the token is wrong; it is http.token, or the file http-token in the data directory")]
    WrongToken,
}

impl Guard {
    /// For a port that is bound to `address`. Blocks, and the data directory must be locked.
    pub fn new(settings: &Settings, address: IpAddr) -> Result<Self, TokenError> {
        let data_dir = (!settings.read_only).then_some(&settings.data_dir);
        let mut known = settings.http_token.clone();
        if known.is_none() && address.to_canonical().is_loopback() {
            return Ok(Self::Loopback { host: settings.http.host.clone() });
        }
        if let (None, Some(data_dir)) = (&known, data_dir) {
            let path = data_dir.join(token::FILE_NAME);
            tracing::info!("the HTTP port's token is kept in {}", path.display());
            known = token::read(data_dir)?;
        }
        if let Some(token) = known {
            return Ok(Self::Token(token));
        }
        let token = token::make()?;
        data_dir.map(|data_dir| token::keep(data_dir, &token)).transpose()?;
        // At once, since this start may yet fail, and the next will not show it.
        let secret = token.reveal();
        tracing::warn!("the HTTP port needs this token, which is shown only now: {secret}");
        Ok(Self::Token(token))
    }

    /// Covers every route that `router` has, and the reply for those that it lacks.
    pub(super) fn around(self, router: Router, wrong_tokens: Counter) -> Router {
        router.layer(middleware::from_fn_with_state((Arc::new(self), wrong_tokens), admit))
    }

    fn check(&self, method: &Method, path: &str, headers: &HeaderMap) -> Result<(), Denial> {
        if is_from_another_site(method, headers) {
            return Err(Denial::ForeignSite);
        }
        match self {
            // A page can have its own name pointed at this machine, and is then no other site.
            Self::Loopback { host } => match text(headers, "host") {
                Some(named) if !names_loopback(named, host) => Err(Denial::ForeignHost),
                _ => Ok(()),
            },
            Self::Token(_) if OPEN_PATHS.contains(&path) => Ok(()),
            Self::Token(token) => match text(headers, "authorization") {
                Some(authorization) if token::is_in(authorization, token) => Ok(()),
                Some(_) => Err(Denial::WrongToken),
                None => Err(Denial::NoToken),
            },
        }
    }
}

async fn admit(
    State((guard, wrong_tokens)): State<(Arc<Guard>, Counter)>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.check(request.method(), request.uri().path(), request.headers())
    {
        Ok(()) => next.run(request).await,
        Err(denial) => {
            wrong_tokens.inc_by((denial == Denial::WrongToken).into());
            refuse(&request, denial)
        }
    };
    let nosniff = HeaderValue::from_static("nosniff");
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    response
}

fn refuse(request: &Request, denial: Denial) -> Response {
    // Every browser's first request has no token.
    if denial != Denial::NoToken {
        let peer = request.extensions().get::<SocketAddr>().map(tracing::field::display);
        throttled!(warn, peer, "HTTP request refused: {denial}");
    }
    let (status, challenge) = match denial {
        Denial::ForeignHost | Denial::ForeignSite => (StatusCode::FORBIDDEN, None),
        Denial::NoToken | Denial::WrongToken => {
            (StatusCode::UNAUTHORIZED, Some([(header::WWW_AUTHENTICATE, CHALLENGE)]))
        }
    };
    let response = cruise::refusal(request.uri(), status, &denial)
        .unwrap_or_else(|| Refusal::new(status, &denial).into_response());
    (challenge, response).into_response()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// No page can set these headers. Following a link is allowed, as it shows that site nothing.
fn is_from_another_site(method: &Method, headers: &HeaderMap) -> bool {
    let is_link = method.is_safe() && text(headers, "sec-fetch-dest") == Some("document");
    match text(headers, "sec-fetch-site") {
        // This holds behind a proxy that rewrites `Host` too.
        Some("same-origin") => false,
        Some(_) if !is_link => true,
        // Browsers send no `Sec-Fetch-*` over plain HTTP to other machines.
        _ => text(headers, "origin").is_some_and(|origin| {
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            authority.zip(text(headers, "host")).is_none_or(|(a, b)| !a.eq_ignore_ascii_case(b))
        }),
    }
}

fn names_loopback(named: &str, own_name: &str) -> bool {
    named.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        let is_here = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
        ["localhost", own_name].iter().any(|name| host.eq_ignore_ascii_case(name))
            || host.parse().is_ok_and(is_here)
    })
}

#[cfg(test)]
mod tests {
    use super::Denial::*;
    use super::*;

    const TOKEN: &str = "0123456789:abcdef";

    /// `head` is a method, a path and headers, such as `GET /; host: localhost`.
    fn check(guard: &Guard, head: &str) -> Option<Denial> {
        let mut lines = head.split("; ");
        let (method, path) = lines.next().unwrap().split_once(' ').unwrap();
        let headers = lines.map(|line| line.split_once(": ").unwrap());
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        guard.check(&method.parse().unwrap(), path, &headers.collect()).err()
    }

    #[test]
    fn on_loopback_only_local_programs_and_the_brokers_own_pages_get_in() {
        let guard = Guard::Loopback { host: "box".into() };
        for (head, denial) in [
            ("PUT /", None),
            ("PUT /; host: 127.0.0.1:9021", None),
            ("PUT /; host: [::1]:9021", None),
            ("PUT /; host: LocalHost", None),
            ("PUT /; host: box:9021", None),
            ("PUT /; host: localhost:9021; origin: http://localhost:9021", None),
            ("PUT /; host: localhost:9021; origin: https://localhost:9021", None),
            ("GET /; host: localhost; sec-fetch-site: cross-site; sec-fetch-dest: document", None),
            ("GET /metrics; host: localhost.example:9021", Some(ForeignHost)),
            ("GET /; host: site.example; sec-fetch-site: same-origin", Some(ForeignHost)),
            ("PUT /; host: localhost:9021; origin: http://localhost:8080", Some(ForeignSite)),
            ("PUT /; host: localhost:9021; origin: null", Some(ForeignSite)),
            ("PUT /; origin: null", Some(ForeignSite)),
            ("GET /; sec-fetch-site: same-site; sec-fetch-dest: image", Some(ForeignSite)),
            ("GET /; sec-fetch-site: cross-site; sec-fetch-dest: iframe", Some(ForeignSite)),
            ("POST /; sec-fetch-site: cross-site; sec-fetch-dest: document", Some(ForeignSite)),
        ] {
            assert_eq!(check(&guard, head), denial, "{head}");
        }
    }

    #[test]
    fn elsewhere_only_probes_get_in_without_the_token() {
        let guard = Guard::Token(TOKEN.parse().unwrap());
        let bearer = format!("authorization: Bearer {TOKEN}");
        let proxied = "host: inner; origin: https://outer; sec-fetch-site: same-origin";
        for (head, denial) in [
            ("GET /metrics; host: kafka.example", None),
            (&format!("PUT /; host: kafka.example; {bearer}"), None),
            (&format!("PUT /; {proxied}; {bearer}"), None),
            (&format!("PUT /; authorization: bearer  {TOKEN}"), None),
            // `me:` and then the token.
            ("PUT /; authorization: Basic bWU6MDEyMzQ1Njc4OTphYmNkZWY=", None),
            ("GET /; host: localhost", Some(NoToken)),
            ("GET /metrics/../api/v1/policies", Some(NoToken)),
            (&format!("GET /; {bearer}0"), Some(WrongToken)),
            (&format!("GET /; authorization: {TOKEN}"), Some(WrongToken)),
            ("GET /; authorization: Bearer 0123456789", Some(WrongToken)),
            ("GET /; authorization: Bearer", Some(WrongToken)),
            ("GET /; authorization: Basic Og==", Some(WrongToken)),
            ("GET /; authorization: Basic %", Some(WrongToken)),
            (&format!("PUT /; host: a; origin: http://b; {bearer}"), Some(ForeignSite)),
        ] {
            assert_eq!(check(&guard, head), denial, "{head}");
        }
    }
}
