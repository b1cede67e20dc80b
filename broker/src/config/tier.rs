//! Where the tier is, and how to sign for it.
//!
//! What passes here is safe to put in a URL or a header. The instance-metadata service is never
//! a fallback. Messages repeat neither keys nor URLs, which can carry a password.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use super::ConfigError;
use super::values::{Given, Values};

#[derive(Clone, Debug)]
pub(crate) struct TierSettings {
    pub location: TierLocation,
    /// Whether it is the directory inside the data directory, because no other was given.
    pub is_default: bool,
    pub cache_bytes: usize,
    pub upload_concurrency: usize,
    pub upload_lag: Duration,
    pub stop_timeout: Duration,
    pub accept_missing_objects: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TierLocation {
    Directory(PathBuf),
    S3(S3Settings),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct S3Settings {
    pub bucket: String,
    /// Possibly empty, and without a slash at either end.
    pub prefix: String,
    pub region: String,
    /// An `http://` or `https://` URL without a final slash; `None` for AWS.
    pub endpoint: Option<String>,
    pub credentials: Credentials,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Credentials {
    Keys { access_key_id: String, secret_access_key: String, session_token: Option<String> },
    Instance,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Keys { .. } => f.debug_struct("Keys").finish_non_exhaustive(),
            Self::Instance => f.write_str("Instance"),
        }
    }
}

impl TierLocation {
    /// The location that `--tier` (as `url`) or Confluent's settings give, if any.
    pub(super) fn given(
        url: Option<&Given>,
        settings: &Values,
    ) -> Result<Option<Self>, ConfigError> {
        let bucket = settings.setting("confluent.tier.s3.bucket");
        match (url, bucket) {
            (Some(url), Some(bucket)) if url.origin.strength() == bucket.origin.strength() => {
                Err(bucket.origin.error(format!(
                    "{} gives the tier, and so does {}; keep one",
                    bucket.name, url.origin
                )))
            }
            (Some(url), Some(bucket)) if url.origin.strength() > bucket.origin.strength() => {
                Self::from_url(url, settings).map(Some)
            }
            (Some(url), None) => Self::from_url(url, settings).map(Some),
            (_, Some(bucket)) => {
                let prefix = settings.setting("confluent.tier.s3.prefix");
                let prefix = prefix.map(|prefix| prefix.read(check_prefix)).transpose()?;
                Self::s3(bucket.read(check_bucket)?, prefix.unwrap_or_default(), settings).map(Some)
            }
            (None, None) => match settings.setting("confluent.tier.backend") {
                Some(backend) => Err(backend.origin.error(
                    "the tier is to be in S3, but no bucket is given; set confluent.tier.s3.bucket",
                )),
                None => Ok(None),
            },
        }
    }

    pub(super) fn inside(data_dir: &Path) -> Self {
        Self::Directory(data_dir.join("tier"))
    }

    fn from_url(url: &Given, settings: &Values) -> Result<Self, ConfigError> {
        let Some(rest) = url.value.strip_prefix("s3://") else {
            return url.read(directory).map(Self::Directory);
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        Self::s3(url.read(|_| check_bucket(bucket))?, url.read(|_| check_prefix(prefix))?, settings)
    }

    fn s3(bucket: String, prefix: String, settings: &Values) -> Result<Self, ConfigError> {
        if !cfg!(feature = "s3") {
            return Err(ConfigError(
                "the tier is in S3, but this build of Ottla lacks the cargo feature `s3`; \
                 turn it on, or use a file:// tier"
                    .into(),
            ));
        }
        let region = match settings.setting("tier.s3.region") {
            Some(region) => region.read(check_region)?,
            None => settings.typed("tier.s3.region"),
        };
        let endpoint = settings.setting("tier.s3.endpoint");
        let endpoint = endpoint.map(|endpoint| endpoint.read(check_endpoint)).transpose()?;
        let credentials = Credentials::given(settings)?;
        Ok(Self::S3(S3Settings { bucket, prefix, region, endpoint, credentials }))
    }
}

impl Credentials {
    fn given(settings: &Values) -> Result<Self, ConfigError> {
        if settings.typed::<String>("tier.s3.credentials") == "instance" {
            return Ok(Self::Instance);
        }
        let required = |name, variable| {
            settings.setting(name).ok_or_else(|| {
                ConfigError(format!(
                    "the tier is in S3, but {variable} is not set; set AWS_ACCESS_KEY_ID and \
                     AWS_SECRET_ACCESS_KEY, or use this machine's role with \
                     --set tier.s3.credentials=instance"
                ))
            })
        };
        let id = required("tier.s3.access.key.id", "AWS_ACCESS_KEY_ID")?;
        let secret = required("tier.s3.secret.access.key", "AWS_SECRET_ACCESS_KEY")?;
        // A token from a weaker source than the key belongs to another key.
        let token = settings
            .setting("tier.s3.session.token")
            .filter(|token| token.origin.strength() >= id.origin.strength());
        Ok(Self::Keys {
            access_key_id: id.read(check_key)?,
            secret_access_key: secret.read(check_key)?,
            session_token: token.map(|token| token.read(check_key)).transpose()?,
        })
    }
}

fn directory(url: &str) -> Result<PathBuf, String> {
    // Parsers take `file:tier` for `/tier`, and drop what follows `?` or `#`.
    Some(url)
        .filter(|url| url.starts_with("file://") && !url.contains(['?', '#']))
        .and_then(|url| Url::parse(url).ok()?.to_file_path().ok())
        .filter(|path| path.parent().is_some())
        .ok_or_else(|| "the tier must be s3://BUCKET/PREFIX or file:///ABSOLUTE/PATH".to_owned())
}

fn is_made_of(text: &str, punctuation: &[u8]) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.len() <= 255
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

fn check_bucket(bucket: &str) -> Result<String, String> {
    let problem = "the bucket's name must be letters, digits, dots and hyphens, such as my-bucket";
    is_made_of(bucket, b"-._").then(|| bucket.to_owned()).ok_or_else(|| problem.to_owned())
}

fn check_region(region: &str) -> Result<String, String> {
    let problem = "the region must be letters, digits and hyphens, such as eu-west-1";
    is_made_of(region, b"-_").then(|| region.to_owned()).ok_or_else(|| problem.to_owned())
}

fn check_prefix(prefix: &str) -> Result<String, String> {
    let prefix = prefix.trim_matches('/');
    let is_folder = |name: &str| {
        !matches!(name, "" | "." | "..") && !name.contains(|c: char| c.is_control() || c == '?')
    };
    // S3 allows a key 1,024 bytes, and ours need room after the prefix.
    if prefix.is_empty() || (prefix.len() <= 512 && prefix.split('/').all(is_folder)) {
        Ok(prefix.to_owned())
    } else {
        Err("the prefix must be plain folder names, such as kafka/site-1, within 512 bytes".into())
    }
}

fn check_endpoint(endpoint: &str) -> Result<String, String> {
    Url::parse(endpoint)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .map(|url| url.as_str().trim_end_matches('/').to_owned())
        .filter(|url| is_made_of(url, b"-._~:/[]"))
        .ok_or_else(|| {
            "the endpoint must be http://HOST[:PORT] or https://HOST[:PORT], with no user or query"
                .to_owned()
        })
}

fn check_key(key: &str) -> Result<String, String> {
    if (1..=16_384).contains(&key.len()) && key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        Ok(key.to_owned())
    } else {
        Err("an S3 key or token must be one line of printable ASCII; copy it again".to_owned())
    }
}
