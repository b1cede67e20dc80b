//! What a build with no features says when it is asked for one. `scripts/check-installs` runs
//! this in a crate of its own, since the workspace's tests turn every feature on.

use ottla::{Broker, Builder};

fn assert_lacks(builder: Builder, feature: &str) {
    let error = builder.start().wait().expect_err("it started").to_string();
    assert!(error.contains(&format!("feature `{feature}`")), "{error}");
}

#[test]
fn an_http_port_needs_its_feature() {
    assert_lacks(Broker::temporary().http("127.0.0.1:0"), "http");
}

#[test]
fn tls_needs_its_feature() {
    let builder = Broker::temporary().set("listeners", "SSL://127.0.0.1:0");
    assert_lacks(builder.set("ssl.keystore.location", "broker.pem"), "tls");
}

#[test]
fn a_bucket_needs_its_feature() {
    assert_lacks(Broker::temporary().tier("s3://bucket"), "s3");
}
