//! Talks to a running broker's admin API.

use std::error::Error;
use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Certificate, Method};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::output::Output;
use super::settings::Common;
use crate::http::token;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The broker gives up a little sooner.
const TIMEOUT: Duration = Duration::from_secs(330);

#[derive(clap::Args)]
pub(super) struct Online {
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args, Clone)]
pub(super) struct Client {
    /// The broker's HTTP address
    #[arg(long, env = "OTTLA_ADMIN", hide_env_values = true, value_name = "URL", value_parser = parse)]
    #[arg(default_value = "http://127.0.0.1:9021")]
    admin: Url,
    /// The broker's HTTP token [default: on loopback, that in the data directory, found as `serve` finds it]
    #[arg(long, env = "OTTLA_HTTP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The PEM certificates to trust for https, in place of the system's
    #[arg(long, env = "OTTLA_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

pub(super) struct Request {
    client: Client,
    method: Method,
    url: Url,
    body: Vec<u8>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

/// The ready line prints the address without a scheme.
fn parse(text: &str) -> Result<Url, String> {
    let url = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "write it like http://127.0.0.1:9021".into())
}

impl Client {
    pub fn request(&self, method: Method, path: &[&str]) -> Request {
        self.request_from_root(method, &[&["api", "v1"], path].concat())
    }

    /// Whether the broker serves clients, and its words on that.
    pub fn readiness(&self) -> Result<(bool, String), String> {
        let (is_ready, body) = self.request_from_root(Method::GET, &["readyz"]).answer()?;
        Ok((is_ready, String::from_utf8_lossy(&body).into()))
    }

    fn request_from_root(&self, method: Method, path: &[&str]) -> Request {
        let mut url = self.admin.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        Request { client: self.clone(), method, url, body: Vec::new() }
    }

    /// A token that was only found is not sent to another machine.
    fn token(&self) -> Option<String> {
        let given = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let host = self.admin.host_str()?.trim_matches(['[', ']']);
        let is_here = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
        if given.is_some() || !(host == "localhost" || host.parse().is_ok_and(is_here)) {
            return given.map(Into::into);
        }
        let data_dir = Common::default().gather([]).ok()?.place_node().ok()?;
        token::read(&data_dir).ok().flatten().map(|token| token.reveal().into())
    }

    /// `None` stands for the system's. Plain HTTP must work on one that has no certificates.
    fn trusted(&self) -> Result<Option<Vec<Certificate>>, String> {
        let Some(path) = self.ca_cert.as_ref().filter(|_| self.admin.scheme() == "https") else {
            return Ok((self.admin.scheme() == "http").then(Vec::new));
        };
        let pem = fs::read(path).map_err(|it| format!("cannot read {}: {it}", path.display()))?;
        match Certificate::from_pem_bundle(&pem) {
            Ok(certificates) if !certificates.is_empty() => Ok(Some(certificates)),
            _ => Err(format!("{} holds no PEM certificate", path.display())),
        }
    }
}

impl Request {
    pub fn query<'a>(mut self, pairs: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        self.url.query_pairs_mut().extend_pairs(pairs);
        self
    }

    pub fn module(mut self, query: &str, wasm: Vec<u8>) -> Self {
        self.url.set_query(Some(query));
        Self { body: wasm, ..self }
    }

    pub fn json(self, body: &impl Serialize) -> serde_json::Result<Self> {
        Ok(Self { body: serde_json::to_vec(body)?, ..self })
    }

    pub fn send<T: DeserializeOwned>(self) -> Result<T, String> {
        let broker = self.url.origin().ascii_serialization();
        let (is_success, body) = self.answer()?;
        let unexpected = || {
            let text = String::from_utf8_lossy(&body);
            format!(
                "{broker} answered {:?}; --admin must be Ottla's HTTP port",
                &text[..text.floor_char_boundary(200)]
            )
        };
        if is_success {
            return serde_json::from_slice(&body).map_err(|_| unexpected());
        }
        Err(serde_json::from_slice(&body).map_or_else(|_| unexpected(), |it: Refusal| it.error))
    }

    /// Whether the status is a success, and the body.
    fn answer(self) -> Result<(bool, bytes::Bytes), String> {
        let broker = self.url.origin().ascii_serialization();
        let trusted = self.client.trusted()?;
        self.exchange(trusted).map_err(|error| {
            let causes = std::iter::successors(Some(&*error), |&error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            let remedy = match cause.contains("certificate") {
                true => "name its issuer with --ca-cert, and a host that it has with --admin",
                false => "start the broker, or name it with --admin",
            };
            format!("no answer from {broker}: {cause}; {remedy}")
        })
    }

    #[expect(deprecated, reason = "the other provider, aws-lc, takes minutes to build")]
    fn exchange(
        self,
        trusted: Option<Vec<Certificate>>,
    ) -> Result<(bool, bytes::Bytes), Box<dyn Error>> {
        _ = rustls::crypto::ring::default_provider().install_default();
        // No proxy can reach this machine's loopback.
        let mut client = reqwest::Client::builder().no_proxy();
        if let Some(certificates) = trusted {
            client = client.tls_certs_only(certificates);
        }
        let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build()?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut request = client.request(self.method, self.url).body(self.body);
            if let Some(token) = self.client.token() {
                request = request.bearer_auth(token);
            }
            let response = request.send().await?;
            Ok((response.status().is_success(), response.bytes().await?))
        })
    }
}
