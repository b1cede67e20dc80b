//! What can only be seen from inside: the list of routes, and a task that panics.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use reqwest::{Method, Response, StatusCode, header};
use tempfile::TempDir;

use crate::broker::Broker;
use crate::config::Settings;

#[expect(deprecated, reason = "the other provider, aws-lc, takes minutes to build")]
async fn start() -> (Broker, TempDir) {
    _ = rustls::crypto::ring::default_provider().install_default();
    let dir = TempDir::new().unwrap();
    (Broker::start(Settings::for_test(dir.path(), &[])).await.unwrap(), dir)
}

async fn ask(broker: &Broker, method: Method, path: &str) -> Response {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let url = format!("http://{}{path}", broker.http_address().unwrap());
    client.request(method, url).send().await.unwrap()
}

#[tokio::test]
async fn the_manual_has_every_route_and_method_and_each_refuses_an_unknown_parameter() {
    let (broker, _dir) = start().await;
    let variable = Regex::new(r"/(\{\w+\}|[A-Z]+)").unwrap();
    let example = |path: &str| variable.replace_all(path, "/1").into_owned();

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/admin-api.md");
    let page = std::fs::read_to_string(page).unwrap();
    let mut documented = BTreeMap::<_, BTreeSet<_>>::new();
    for row in Regex::new(r"\| `([A-Z]+) (/[^`]*)` \|").unwrap().captures_iter(&page) {
        documented.entry(example(&row[2])).or_default().insert(row[1].to_owned());
    }

    // axum lists its paths only for debugging, and their methods only in a refusal.
    let (router, mut real) =
        (broker.http_port.as_ref().unwrap().server.describe(), BTreeMap::new());
    for path in Regex::new(r#""(/api/[^"]*|/\w+z|/metrics)""#).unwrap().captures_iter(&router) {
        let refusal = ask(&broker, Method::TRACE, &example(&path[1])).await;
        let allowed = refusal.headers()[header::ALLOW].to_str().unwrap().split(',');
        let methods = BTreeSet::from_iter(allowed.filter(|&it| it != "HEAD").map(str::to_owned));
        real.insert(example(&path[1]), methods);
    }
    assert_eq!(documented, real);

    for (path, methods) in real.iter().filter(|(path, _)| path.starts_with("/api/")) {
        for method in methods {
            let refusal = ask(&broker, method.parse().unwrap(), &format!("{path}?dry_run=1")).await;
            assert_eq!(refusal.status(), StatusCode::BAD_REQUEST, "{method} {path}");
            assert!(refusal.text().await.unwrap().contains("dry_run"), "{method} {path}");
        }
    }
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn every_refusal_of_the_admin_api_is_json_with_a_cause() {
    let (broker, _dir) = start().await;
    for (method, path, status, cause) in [
        (Method::GET, "/api/v1/nothing", 404, "Not Found"),
        (Method::DELETE, "/api/v1/policies", 405, "Method Not Allowed"),
        (Method::GET, "/api/v1/decisions?limt=1", 400, "limt"),
        (Method::POST, "/api/v1/volumes/one/online", 400, "one"),
        (Method::POST, "/api/v1/volumes/7/online", 404, "7"),
    ] {
        let refusal = ask(&broker, method, path).await;
        assert_eq!(refusal.status(), status, "{path}");
        let body: serde_json::Value =
            serde_json::from_slice(&refusal.bytes().await.unwrap()).unwrap();
        assert!(body["error"].as_str().unwrap().contains(cause), "{body}");
    }
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_task_that_panics_makes_the_broker_unhealthy() {
    let (broker, _dir) = start().await;
    broker.node.tasks.finish(async {}).await.unwrap();
    assert_eq!(ask(&broker, Method::GET, "/healthz").await.status(), StatusCode::OK);

    assert_eq!(broker.node.tasks.finish(async { panic!("a bug") }).await, None::<()>);
    for probe in ["/healthz", "/readyz"] {
        let verdict = ask(&broker, Method::GET, probe).await;
        assert_eq!(verdict.status(), StatusCode::SERVICE_UNAVAILABLE);
        assert!(verdict.text().await.unwrap().starts_with("unhealthy\ntask_died: "));
    }
    broker.stop().await.unwrap();
}
