//! Makes a server's configuration from its certificates and key, or says what is wrong with them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, SupportedCipherSuite};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::pem::{self, Store};
use crate::clock::{Clock, SystemClock, UnixMillis, show_time};
use crate::config::{ClientCertificates, TlsSettings};

/// What the files held at one time.
#[derive(PartialEq)]
pub(super) struct Texts {
    chain: String,
    key: String,
    authorities: Option<String>,
}

pub(super) struct Keys {
    pub texts: Texts,
    pub config: Arc<ServerConfig>,
    pub validity: RangeInclusive<UnixMillis>,
}

impl Texts {
    pub fn read(settings: &TlsSettings) -> Result<Self, String> {
        let authorities = settings.clients.as_ref().map(|it| &it.authorities);
        Ok(Self {
            chain: pem::read(&settings.chain, Store::Keys)?,
            key: pem::read(&settings.key, Store::Keys)?,
            authorities: authorities.map(|it| pem::read(it, Store::Trust)).transpose()?,
        })
    }
}

impl Keys {
    pub fn new(texts: Texts, settings: &TlsSettings) -> Result<Self, String> {
        let provider = Arc::new(provider(settings));
        let (certified, validity) = certified_key(&texts, settings, &provider)?;
        let verifier = match settings.clients.as_ref().zip(texts.authorities.as_deref()) {
            Some((clients, authorities)) => verifier(clients, authorities, provider.clone())?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let versions = [(&TLS13, settings.allows_tls_1_3), (&TLS12, settings.allows_tls_1_2)];
        let versions = Vec::from_iter(versions.into_iter().filter(|it| it.1).map(|it| it.0));
        let builder =
            ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions);
        let builder = builder.map_err(|_| {
            let known = Vec::from_iter(ring::ALL_CIPHER_SUITES.iter().map(iana_name)).join(", ");
            format!(
                "ssl.cipher.suites has none that suits ssl.enabled.protocols; choose from {known}"
            )
        })?;
        let mut config = builder
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
        // A resumed session would let a client in on a certificate that has expired since.
        (config.session_storage, config.send_tls13_tickets) =
            (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Self { texts, config: config.into(), validity })
    }

    /// By the machine's clock even where a test has moved the broker's, since clients go by that.
    pub fn check_dates(&self, settings: &TlsSettings) -> Result<(), String> {
        let (now, source) = (SystemClock.now(), &settings.chain);
        if now > *self.validity.end() {
            Err(format!("the certificate in {source} expired at {}; renew it", self.valid_until()))
        } else if now < *self.validity.start() {
            let start = show_time(*self.validity.start());
            Err(format!("the certificate in {source} is not valid before {start}; check the clock"))
        } else {
            Ok(())
        }
    }

    pub fn valid_until(&self) -> String {
        show_time(*self.validity.end())
    }
}

#[expect(deprecated, reason = "the other provider, aws-lc, takes minutes to build")]
fn provider(settings: &TlsSettings) -> CryptoProvider {
    let (mut provider, wanted) = (ring::default_provider(), &settings.cipher_suites);
    provider.cipher_suites.retain(|it| wanted.is_empty() || wanted.contains(&iana_name(it)));
    provider
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// rustls would compare the key with the certificate itself, but cannot read those of X.509
/// version 1, which `openssl x509 -req` makes and clients accept.
fn certified_key(
    texts: &Texts,
    settings: &TlsSettings,
    provider: &CryptoProvider,
) -> Result<(CertifiedKey, RangeInclusive<UnixMillis>), String> {
    let TlsSettings { chain: chain_source, key: key_source, .. } = settings;
    let mut chain = pem::certificates(&texts.chain, chain_source)?;
    let key = provider.key_provider.load_private_key(pem::key(&texts.key, key_source)?).map_err(|_| {
        format!(
            "the key in {key_source} is damaged or of a kind that is not supported; use RSA with \
             2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519"
        )
    })?;

    let read = |it: &CertificateDer| Certificate::from_der(it);
    let certificates = chain.iter().map(read).collect::<Result<Vec<_>, _>>();
    let certificates =
        certificates.map_err(|it| format!("a certificate in {chain_source} is damaged: {it}"))?;
    let is_own = |certificate: &Certificate| {
        let certified = certificate.tbs_certificate().subject_public_key_info().to_der();
        key.public_key().is_some_and(|public| certified.is_ok_and(|it| it == *public))
    };
    let own = certificates.iter().position(is_own).ok_or_else(|| {
        format!(
            "the key in {key_source} does not match the certificate in {chain_source}; give the \
             key that the certificate was issued for"
        )
    })?;
    // Clients take the first for the server's, and a converted store may have it anywhere.
    chain[..=own].rotate_right(1);

    let validity = certificates[own].tbs_certificate().validity();
    let [start, end] = [validity.not_before, validity.not_after]
        .map(|it| it.to_unix_duration().as_millis() as UnixMillis);
    Ok((CertifiedKey::new(chain, key), start..=end))
}

fn verifier(
    clients: &ClientCertificates,
    authorities: &str,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    let source = &clients.authorities;
    let mut roots = RootCertStore::empty();
    for authority in pem::certificates(authorities, source)? {
        roots.add(authority).map_err(|it| format!("a certificate in {source} is damaged: {it}"))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    let builder = if clients.are_required { builder } else { builder.allow_unauthenticated() };
    builder.build().map_err(|error| format!("{source} cannot be used: {error}"))
}
