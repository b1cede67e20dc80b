//! DescribeCluster: the cluster's id, and the volumes as brokers. There are no controllers' ports.

use super::Context;
use crate::security::acl::Resource;
use crate::wire::ErrorCode;
use crate::wire::describe_cluster::{Broker, Request, Response};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let node = &cx.node;
    if request.endpoint_type != BROKERS {
        return Response {
            error_code: match request.endpoint_type {
                CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
                _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
            },
            error_message: Some("this is a broker; connect with --bootstrap-server".to_owned()),
            ..Response::default()
        };
    }
    let endpoints = cx.endpoints();
    let brokers = endpoints.iter().map(|endpoint| Broker {
        broker_id: endpoint.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: Some(endpoint.rack.clone()),
        is_fenced: false,
    });
    let mut response = Response {
        cluster_id: node.catalog.read().cluster_id.clone(),
        controller_id: endpoints.first().map_or(-1, |first| first.id),
        brokers: brokers.collect(),
        ..Response::default()
    };
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cx.authorized_operations(Resource::Cluster);
    }
    response
}
