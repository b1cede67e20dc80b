//! Lists a group's members, alike for both protocols.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Query, State};
use bytes::Bytes;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::Browser;
use super::list::{Page, Selection, clip};
use crate::group::Listing;
use crate::http::Reply;
use crate::wire::consumer_protocol::{Assignment, PROTOCOL_TYPE};

type Held = BTreeSet<(Uuid, i32)>;

#[derive(Serialize)]
pub(super) struct Member {
    member_id: String,
    instance_id: Option<String>,
    pub client_id: String,
    client_host: String,
    #[serde(serialize_with = "count")]
    partitions: Held,
}

fn count<S: Serializer>(held: &Held, serializer: S) -> Result<S::Ok, S::Error> {
    held.len().serialize(serializer)
}

impl Member {
    fn new(id: &str, instance_id: Option<String>, client: (String, String), held: Held) -> Self {
        Self {
            member_id: clip(id).into(),
            instance_id: instance_id.map(|it| clip(&it).into()),
            client_id: clip(&client.0).into(),
            client_host: client.1,
            partitions: held,
        }
    }

    pub fn holds(&self, topic: Uuid, partition: i32) -> bool {
        self.partitions.contains(&(topic, partition))
    }
}

pub(super) async fn list(
    State(browser): State<Arc<Browser>>,
    Query(selection): Query<Selection>,
) -> Reply<Page<Member>> {
    let selection = selection.takes(&["group"])?;
    let survey = move |browser: &Browser| {
        let mut members = browser.members(&browser.group(&selection)?);
        members.retain(|it| selection.finds(|| &it.client_id));
        members.sort_by(|a, b| a.client_id.cmp(&b.client_id));
        selection.page(members, &[("partitions", &|it| it.partitions.len() as u64)])
    };
    browser.survey(survey).await
}

impl Browser {
    pub(super) fn members(&self, group: &Listing) -> Vec<Member> {
        if let Ok(described) = self.parts.groups.describe_consumers(&group.id) {
            let members = described.members.into_iter().map(|(id, member)| {
                let (it, held) = (member.profile, member.held.into_keys().collect());
                Member::new(&id, it.instance_id, (it.client_id, it.client_host), held)
            });
            return members.collect();
        }
        let Ok(described) = self.parts.groups.describe(&group.id) else { return Vec::new() };
        let are_consumers = described.protocol_type == PROTOCOL_TYPE;
        let members = described.members.into_iter().map(|it| {
            let held = if are_consumers { self.assigned(&it.assignment) } else { Held::new() };
            Member::new(&it.id, it.instance_id, (it.client_id, it.client_host), held)
        });
        members.collect()
    }

    fn assigned(&self, assignment: &Bytes) -> Held {
        let mut held = Held::new();
        for it in Assignment::parse(assignment).unwrap_or_default().assigned_partitions {
            if let Ok(topic) = self.core().partitions.topic(&it.topic) {
                held.extend(it.partitions.into_iter().map(|index| (topic.entry.id, index)));
            }
        }
        held
    }
}
