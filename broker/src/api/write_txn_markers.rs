//! WriteTxnMarkers, as `kafka-transactions abort` sends it to a partition's leader.
//!
//! In Kafka this is also how coordinators write markers, and it writes whatever it is given. Here
//! it only ends what is open, and cannot make a transaction end differently in two partitions.

use super::Context;
use crate::txn::Producer;
use crate::wire::ErrorCode;
use crate::wire::write_txn_markers::{
    Request, RequestMarker, RequestTopic, Response, ResponseMarker, ResponsePartition,
    ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut markers = Vec::new();
    for marker in request.markers {
        markers.push(write(cx, marker).await);
    }
    Response { markers }
}

async fn write(cx: &Context, marker: RequestMarker) -> ResponseMarker {
    let (node, commit) = (&cx.node, marker.transaction_result);
    let producer = Producer { id: marker.producer_id, epoch: marker.producer_epoch };
    let mut topics = Vec::new();
    for RequestTopic { name, partition_indexes } in marker.topics {
        let (topic, mut partitions) = (node.topic(&name, None), Vec::new());
        for partition_index in partition_indexes {
            let outcome = match node.gate.check().and(cx.partition(&topic, partition_index, -1)) {
                Ok((_, it)) => {
                    node.transactions.force_end(it.id, producer, commit, &node.partitions).await
                }
                Err(error) => Err(error.code),
            };
            let error_code = outcome.err().unwrap_or(ErrorCode::NONE);
            partitions.push(ResponsePartition { partition_index, error_code });
            tokio::task::coop::consume_budget().await;
        }
        topics.push(ResponseTopic { name, partitions });
    }
    ResponseMarker { producer_id: producer.id, topics }
}
