//! `ottla health`: asks `/readyz`, so that a container's health check needs no other program.

use super::Result;
use super::client::Client;
use super::output::Output;

pub(super) fn run(client: &Client) -> Result {
    let (is_ready, report) = client.readiness()?;
    Output { json: false }.print(&report, Clone::clone)?;
    if is_ready { Ok(()) } else { Err("the broker is not ready".into()) }
}
