//! ApiVersions: which APIs and versions the broker speaks.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ApiVersions, key 18, versions 0..=5, flexible 3..);

messages! {
    struct Request {
        client_software_name: String [3..],
        client_software_version: String [3..],
        cluster_id: Option<String> [5..],
        node_id: i32 [5..] = -1,
    }

    struct Response {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [1..],
        supported_features: Vec<SupportedFeature> [3.., tag 0],
        finalized_features_epoch: i64 [3.., tag 1] = -1,
        finalized_features: Vec<FinalizedFeature> [3.., tag 2],
    }

    struct ApiVersion {
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    struct SupportedFeature {
        name: String,
        min_version: i16,
        max_version: i16,
    }

    struct FinalizedFeature {
        name: String,
        max_version_level: i16,
        min_version_level: i16,
    }
}
