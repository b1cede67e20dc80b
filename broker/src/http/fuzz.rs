//! A policy's settings, from a file or a query, down to the types that a module reads them into.

use std::time::Duration;

use ottla_policy_sdk::{ByteSize, Codec, Share, from_parameters};
use serde::Deserialize;

pub use super::cruise::fuzz::{CRUISE_REQUEST, LENIENT_JSON};
use super::wishes::{from_query, to_query};
use crate::fuzz::Target;
use crate::policy::Wishes;

/// `NAME.toml`, or the query of an upload.
pub static POLICY_SETTINGS: Target = Target::new(samples, check);

#[derive(Default, Deserialize)]
#[serde(default)]
struct EveryType {
    after: Duration,
    size: ByteSize,
    share: Share,
    codec: Option<Codec>,
    counts: Vec<i32>,
    is_on: bool,
}

fn samples() -> Vec<Vec<u8>> {
    let file = "topics = 'logs|audit-.*'\nmode = 'shadow'\n\
        [parameters]\nafter = '2h'\nsize = '10 GiB'\nshare = '80%'\ncodec = 'zstd'\n\
        counts = [1, 2]\nis_on = true\n\
        [limits]\nfuel = 7\nbatch_fuel = 8\nmemory = '64MiB'";
    vec![file.into(), to_query(&Wishes::from_file(file.as_bytes()).unwrap()).into()]
}

fn check(input: &[u8]) -> Option<()> {
    let wishes = Wishes::from_file(input).or_else(|_| from_query(&String::from_utf8_lossy(input)));
    let wishes = wishes.ok()?;
    // `ottla policy load` reads the file, and sends the query.
    let arrived = from_query(&to_query(&wishes)).unwrap();
    assert_eq!(serde_json::json!(arrived), serde_json::json!(wishes));

    let parameters = wishes.parameters.iter().flatten().map(|(name, value)| (&**name, &**value));
    if let Ok(EveryType { after, size, share, .. }) = from_parameters(&Vec::from_iter(parameters)) {
        assert!(after.subsec_nanos() % 1_000_000 == 0);
        assert_eq!(share.to_string().parse(), Ok(share));
        assert!(share > Share::percent(100) || share.of(size) <= size);
    }
    Some(())
}
