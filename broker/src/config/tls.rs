//! What a port needs for TLS, under Kafka's `ssl.*` names. No file is read here.

use std::fmt;
use std::path::PathBuf;

use super::ConfigError;
use super::Kind::{self, Bool, ListOf, OneOf, Secret, Text};
use super::key::Key;
use super::settings::path;
use super::values::Values;

/// What `listener.name.NAME.` calls the HTTP port.
pub(super) const HTTP_LISTENER: &str = "HTTP";
const CLIENT_AUTH: &str = "ssl.client.auth";
const KEYSTORE: &str = "ssl.keystore.location";
const STORE_TYPES: Kind = OneOf(&["PEM", "PKCS12", "JKS"]);

pub(super) static TLS_KEYS: &[Key] = &[
    ssl(&[KEYSTORE], Text).doc("A PEM file with the certificate, its chain and the private key."),
    ssl(&["ssl.key.location"], Text).doc("A PEM file with the private key, if that is kept apart."),
    ssl(&["ssl.keystore.certificate.chain"], Secret).doc("The certificates as PEM text, in place of a file."),
    ssl(&["ssl.keystore.key"], Secret).doc("The private key as PEM text, in place of a file."),
    ssl(&[CLIENT_AUTH], OneOf(&["none", "requested", "required"]))
        .default("none")
        .doc("Whether clients must show a certificate. With `requested`, those without one are anonymous."),
    ssl(&["ssl.truststore.location"], Text).doc("A PEM file with the authorities that sign the clients' certificates."),
    ssl(&["ssl.truststore.certificates"], Secret).doc("The same as PEM text, in place of a file."),
    ssl(&["ssl.principal.mapping.rules"], Text)
        .default("DEFAULT")
        .doc("How the subject of a client's certificate becomes its user name."),
    ssl(&["ssl.enabled.protocols"], ListOf(&["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"]))
        .default("TLSv1.2,TLSv1.3")
        .doc("The versions that clients may use. Those before 1.2 are never offered."),
    ssl(&["ssl.cipher.suites"], Text).doc("The suites that clients may use, by their IANA names. Unset: all that rustls has."),
    ssl(&["ssl.keystore.type"], STORE_TYPES).doc("Only checked: the file must be PEM, whatever this says."),
    ssl(&["ssl.truststore.type"], STORE_TYPES).doc("Likewise."),
    Key::new(&["http.tls"], Bool).default("false").doc("Whether the HTTP port uses TLS."),
    ssl(&["ssl.keystore.password"], Secret).no_effect("PEM files have no password."),
    ssl(&["ssl.truststore.password"], Secret).no_effect("PEM files have no password."),
    ssl(&["ssl.key.password"], Secret).no_effect("the key must not be encrypted."),
    ssl(&["ssl.protocol"], Text).no_effect("`ssl.enabled.protocols` chooses the versions."),
    ssl(&["ssl.endpoint.identification.algorithm"], Text).no_effect("the broker connects to no other broker."),
];

const fn ssl(names: &'static [&'static str], kind: Kind) -> Key {
    Key::new(names, kind).per_listener()
}

#[derive(Clone, Debug)]
pub(crate) struct TlsSettings {
    /// What messages call the port.
    pub port: String,
    pub chain: Pem,
    pub key: Pem,
    /// `None` if clients are not asked for a certificate.
    pub clients: Option<ClientCertificates>,
    /// Whether `ssl.client.auth` asks for them on other listeners, but does not count for this one.
    pub passes_over_client_auth: bool,
    pub allows_tls_1_2: bool,
    pub allows_tls_1_3: bool,
    /// Empty for all.
    pub cipher_suites: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClientCertificates {
    pub authorities: Pem,
    pub are_required: bool,
    /// `None` where a certificate only opens the port, and names no user.
    pub principal_rules: Option<String>,
}

/// Where certificates or a key are to be found.
#[derive(Clone)]
pub(crate) enum Pem {
    File(PathBuf),
    Inline { setting: &'static str, text: String },
}

impl TlsSettings {
    /// For the listener `name`. As in Kafka (KIP-684), one whose users are known by other means
    /// than their certificates asks for those only if it has an `ssl.client.auth` of its own.
    pub(super) fn new(all: &Values, name: &str, names_users: bool) -> Result<Self, ConfigError> {
        let given = &all.for_listener(name);
        let port =
            if name == HTTP_LISTENER { "the HTTP port".into() } else { format!("listener {name}") };
        let lacks = |what| ConfigError(format!("{port} uses TLS, but has no {what}"));

        let chain = Pem::given(given, KEYSTORE, "ssl.keystore.certificate.chain")?;
        let chain =
            chain.ok_or_else(|| lacks("certificate; name a PEM file in ssl.keystore.location"))?;
        let key = Pem::given(given, "ssl.key.location", "ssl.keystore.key")?;

        let mode: String = given.typed(CLIENT_AUTH);
        let is_own =
            all.of_listeners().any(|(listener, it)| listener == name && it.name == CLIENT_AUTH);
        let clients = if mode != "none" && (names_users || is_own) {
            let authorities =
                Pem::given(given, "ssl.truststore.location", "ssl.truststore.certificates")?;
            Some(ClientCertificates {
                authorities: authorities.ok_or_else(|| {
                    lacks("authority to check clients against; name a PEM file in ssl.truststore.location")
                })?,
                are_required: mode == "required",
                principal_rules: names_users.then(|| given.typed("ssl.principal.mapping.rules")),
            })
        } else {
            None
        };

        let versions: String = given.typed("ssl.enabled.protocols");
        let allows = |version| Kind::items(&versions).any(|it| it == version);
        let (allows_tls_1_2, allows_tls_1_3) = (allows("TLSv1.2"), allows("TLSv1.3"));
        if !allows_tls_1_2 && !allows_tls_1_3 {
            return Err(lacks("version to offer; add TLSv1.3 or TLSv1.2 to ssl.enabled.protocols"));
        }
        let suites = given.setting("ssl.cipher.suites").map_or("", |it| &it.value);
        Ok(Self {
            key: key.unwrap_or_else(|| chain.clone()),
            chain,
            passes_over_client_auth: mode != "none" && clients.is_none(),
            clients,
            allows_tls_1_2,
            allows_tls_1_3,
            cipher_suites: Kind::items(suites).map(str::to_uppercase).collect(),
            port,
        })
    }

    pub(super) fn of_http(given: &Values) -> Result<Option<Self>, ConfigError> {
        given.typed::<bool>("http.tls").then(|| Self::new(given, HTTP_LISTENER, false)).transpose()
    }
}

impl Pem {
    /// An empty value is unset, so that a listener can do without what the others have.
    fn given(
        given: &Values,
        file: &str,
        inline: &'static str,
    ) -> Result<Option<Self>, ConfigError> {
        match [file, inline].map(|name| given.setting(name).filter(|it| !it.value.is_empty())) {
            [Some(both), Some(_)] => {
                Err(both.origin.error(format!("{file} and {inline} are both set; keep one")))
            }
            // A key that has strayed here must not be quoted as a path.
            [Some(text), None] if text.value.contains("-----") => {
                Err(text.origin.error(format!("{file} takes a path; give PEM text in {inline}")))
            }
            [Some(file), None] => Ok(Some(Self::File(file.read(path)?))),
            [None, text] => {
                Ok(text.map(|it| Self::Inline { setting: inline, text: it.value.clone() }))
            }
        }
    }
}

/// Names the place, and never shows the text.
impl fmt::Display for Pem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Inline { setting, .. } => f.write_str(setting),
        }
    }
}

impl fmt::Debug for Pem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
