//! The client for a bucket.

use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::client::SpawnedReqwestConnector;
use object_store::{ClientOptions, RetryConfig};

use super::{Store, TierError};
use crate::config::{Credentials, S3Settings};
use crate::disk::background;

/// Lets a part through at 70 kB/s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// Every caller tries again later, so the client's own retries only smooth over hiccups.
const RETRIES: usize = 3;

#[expect(deprecated, reason = "the other provider, aws-lc, takes minutes to build")]
pub(super) fn store(settings: &S3Settings) -> Result<Store, TierError> {
    let S3Settings { bucket, prefix, region, endpoint, credentials } = settings;
    // The HTTP client takes its TLS provider from here. One that an embedder installed stays.
    _ = rustls::crypto::ring::default_provider().install_default();
    let plain_http = endpoint.as_ref().is_some_and(|url| url.starts_with("http://"));
    let client = ClientOptions::new().with_allow_http(plain_http).with_timeout(REQUEST_TIMEOUT);
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_client_options(client)
        .with_disable_bulk_delete(true)
        .with_retry(RetryConfig { max_retries: RETRIES, ..RetryConfig::default() });
    // A pooled connection stays on the runtime that opened it, whoever uses it next.
    if let Some(handle) = background::handle() {
        builder = builder.with_http_connector(SpawnedReqwestConnector::new(handle.clone()));
    }
    if let Some(endpoint) = endpoint {
        builder = builder.with_endpoint(endpoint);
    }
    match credentials {
        Credentials::Keys { access_key_id, secret_access_key, session_token } => {
            builder = builder.with_access_key_id(access_key_id);
            builder = builder.with_secret_access_key(secret_access_key);
            if let Some(token) = session_token {
                builder = builder.with_token(token);
            }
        }
        // Without keys the crate asks the instance's metadata service.
        Credentials::Instance => {}
    }
    let at = endpoint.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
    let location = format!("s3://{bucket}/{prefix}{at}");
    Ok(Store::over(builder.build()?, prefix.as_str().into(), location))
}
