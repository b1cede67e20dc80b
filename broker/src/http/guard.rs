//! Who may use the admin API: programs on this machine, and no web page that one of them shows.
//!
//! Loading a retention policy can delete everything, and there are no accounts to check.

use std::net::{IpAddr, SocketAddr};

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header, uri::Authority};
use axum::middleware::Next;
use axum::response::Response;

use super::Refusal;

pub(super) async fn guard(
    Extension(peer): Extension<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    check(peer.ip(), request.headers())
        .map_err(|cause| Refusal::new(StatusCode::FORBIDDEN, cause))?;
    Ok(next.run(request).await)
}

pub(super) fn check(peer: IpAddr, headers: &HeaderMap) -> Result<(), &'static str> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = text(header::HOST);
    let is_own = |origin: &str| host.is_some() && origin.strip_prefix("http://") == host;
    if !peer.to_canonical().is_loopback() {
        Err("the admin API answers only on loopback; run the command on the broker's machine")
    } else if !host.is_none_or(names_loopback) {
        // A page whose own name has been pointed at this machine.
        Err("the admin API answers only to localhost or a loopback address as the host")
    } else if !text(header::ORIGIN).is_none_or(is_own) {
        Err("the admin API takes no requests from other sites")
    } else {
        Ok(())
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        let is_here = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_here)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_programs_and_the_brokers_own_pages_get_in() {
        for (peer, host, origin, is_allowed) in [
            ("127.0.0.1", "127.0.0.1:9021", None, true),
            ("::1", "[::1]:9021", None, true),
            ("::ffff:127.0.0.1", "LocalHost", None, true),
            ("127.0.0.1", "localhost:9021", Some("http://localhost:9021"), true),
            ("192.0.2.7", "127.0.0.1:9021", None, false),
            ("127.0.0.1", "localhost.example:9021", None, false),
            ("127.0.0.1", "localhost:9021", Some("http://localhost:8080"), false),
            ("127.0.0.1", "localhost:9021", Some("null"), false),
        ] {
            let mut headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
            assert_eq!(check(peer.parse().unwrap(), &headers).is_ok(), is_allowed, "{host}");
        }
    }
}
