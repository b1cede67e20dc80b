//! The reply to a request that is refused as a whole. It is made of the request alone.

use crate::wire::{self, Api, ApiError};

pub(in crate::api) trait Refuse: Api {
    fn refuse(self, error: ApiError) -> Self::Response;
}

macro_rules! refusals {
    ($($($api:ident)|+ ($request:pat, $error:ident) => $response:expr,)*) => {$($(
        impl Refuse for wire::$api::Request {
            fn refuse(self, $error: ApiError) -> Self::Response {
                use wire::$api::*;
                let $request = self;
                $response
            }
        }
    )+)*};
}

refusals! {
    add_offsets_to_txn | describe_log_dirs | end_txn | heartbeat | join_group | leave_group
    | list_config_resources | offset_delete | sync_group (_, error) => {
        Response { error_code: error.code, ..Response::default() }
    },
    consumer_group_heartbeat | describe_acls | describe_client_quotas
    | describe_user_scram_credentials | list_partition_reassignments (_, error) => {
        let error_message = Some(error.message);
        Response { error_code: error.code, error_message, ..Response::default() }
    },
    init_producer_id(_, error) => {
        let error_code = error.code;
        Response { error_code, producer_id: -1, producer_epoch: -1, ..Response::default() }
    },
    offset_commit | txn_offset_commit (request, error) => {
        let partition = |asked: RequestPartition| ResponsePartition {
            partition_index: asked.partition_index,
            error_code: error.code,
        };
        let topic = |RequestTopic { name, topic_id, partitions }| {
            ResponseTopic { name, topic_id, partitions: each(partitions, partition) }
        };
        Response { topics: each(request.topics, topic), ..Response::default() }
    },
    add_partitions_to_txn(request, error) => {
        let partition = |partition_index| {
            ResponsePartition { partition_index, partition_error_code: error.code }
        };
        let topic = |RequestTopic { name, partitions }| {
            ResponseTopic { name, results_by_partition: each(partitions, partition) }
        };
        let results_by_topic_v3_and_below = each(request.v3_and_below_topics, topic);
        Response { error_code: error.code, results_by_topic_v3_and_below, ..Response::default() }
    },
    write_txn_markers(request, error) => {
        let partition = |partition_index| {
            ResponsePartition { partition_index, error_code: error.code }
        };
        let topic = |RequestTopic { name, partition_indexes }| {
            ResponseTopic { name, partitions: each(partition_indexes, partition) }
        };
        let marker = |RequestMarker { producer_id, topics, .. }| {
            ResponseMarker { producer_id, topics: each(topics, topic) }
        };
        Response { markers: each(request.markers, marker) }
    },
    alter_partition_reassignments(request, error) => {
        let partition = |RequestPartition { partition_index, .. }| {
            ResponsePartition { partition_index, error_code: error.code, error_message: None }
        };
        let topic = |RequestTopic { name, partitions }| {
            ResponseTopic { name, partitions: each(partitions, partition) }
        };
        let (responses, error_message) = (each(request.topics, topic), Some(error.message));
        Response { error_code: error.code, error_message, responses, ..Response::default() }
    },
    alter_replica_log_dirs(request, error) => {
        let partition = |partition_index| {
            ResponsePartition { partition_index, error_code: error.code }
        };
        let topic = |RequestTopic { name, partitions }| {
            ResponseTopic { topic_name: name, partitions: each(partitions, partition) }
        };
        let topics = request.dirs.into_iter().flat_map(|dir| dir.topics);
        Response { results: each(topics, topic), ..Response::default() }
    },
    elect_leaders(request, error) => {
        let partition = |partition_id| {
            ResponsePartition { partition_id, error_code: error.code, error_message: None }
        };
        let topic = |RequestTopic { topic, partitions }| {
            ResponseTopic { topic, partition_result: each(partitions, partition) }
        };
        let replica_election_results = each(request.topic_partitions.unwrap_or_default(), topic);
        Response { error_code: error.code, replica_election_results, ..Response::default() }
    },
    alter_user_scram_credentials(request, error) => {
        let deleted = request.deletions.into_iter().map(|it| it.name);
        let users = deleted.chain(request.upsertions.into_iter().map(|it| it.name));
        let (error_code, error_message) = (error.code, Some(error.message));
        let result = |user| ResponseUser { user, error_code, error_message: error_message.clone() };
        Response { results: each(users, result), ..Response::default() }
    },
    create_acls(request, error) => {
        let result = CreationResult { error_code: error.code, error_message: Some(error.message) };
        Response { results: vec![result; request.creations.len()], ..Response::default() }
    },
    delete_acls(request, error) => {
        let (error_code, error_message) = (error.code, Some(error.message));
        let result = FilterResult { error_code, error_message, matching_acls: Vec::new() };
        Response { filter_results: vec![result; request.filters.len()], ..Response::default() }
    },
}

fn each<Asked, Answer>(
    asked: impl IntoIterator<Item = Asked>,
    answer: impl FnMut(Asked) -> Answer,
) -> Vec<Answer> {
    asked.into_iter().map(answer).collect()
}
