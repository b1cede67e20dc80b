//! Talks to a running broker's admin API.

use std::error::Error;
use std::time::Duration;

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::output::Output;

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

#[derive(clap::Args)]
pub(super) struct Client {
    /// The broker's HTTP address
    #[arg(long, env = "OTTLA_ADMIN", value_name = "URL", value_parser = parse)]
    #[arg(default_value = "http://127.0.0.1:9021")]
    admin: Url,
}

pub(super) struct Request {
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
        let mut url = self.admin.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        Request { method, url, body: Vec::new() }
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
        let (is_success, body) = self.exchange().map_err(|error| {
            let causes = std::iter::successors(Some(&*error), |&error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            format!("no answer from {broker}: {cause}; start the broker, or name it with --admin")
        })?;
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

    #[expect(deprecated, reason = "the other provider, aws-lc, takes minutes to build")]
    fn exchange(self) -> Result<(bool, bytes::Bytes), Box<dyn Error>> {
        _ = rustls::crypto::ring::default_provider().install_default();
        // No proxy can reach this machine's loopback. Plain HTTP must work with no certificates.
        let mut client = reqwest::Client::builder().no_proxy();
        if self.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build()?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let response = client.request(self.method, self.url).body(self.body).send().await?;
            Ok((response.status().is_success(), response.bytes().await?))
        })
    }
}
