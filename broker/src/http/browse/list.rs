//! What all lists have in common: how they are filtered, sorted and paged.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bad_request;
use crate::http::Refusal;
use crate::partition::{Partitions, Topic};

const LIMIT_DEFAULT: usize = 50;
const LIMIT_MAX: usize = 200;
/// Clients may give themselves and their groups names of 32 KiB.
const NAME_BYTES_MAX: usize = 512;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Selection {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub group: Option<String>,
    pub volume: Option<i32>,
    pub troubled: Option<bool>,
    search: Option<String>,
    sort: Option<String>,
    #[serde(default)]
    skip: usize,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Page<T> {
    /// How many match, on all pages.
    total: usize,
    items: Vec<T>,
}

/// The name of an order, and the figure that it goes by.
pub(super) type Order<'a, Row> = (&'static str, &'a dyn Fn(&Row) -> u64);

impl Selection {
    /// A filter that a list does not have must not be taken for one that matches everything.
    pub fn takes(mut self, filters: &[&str]) -> Result<Self, Refusal> {
        let given = [
            ("topic", self.topic.is_some()),
            ("partition", self.partition.is_some()),
            ("group", self.group.is_some()),
            ("volume", self.volume.is_some()),
            ("troubled", self.troubled.is_some()),
        ];
        if let Some((name, _)) = given.iter().find(|(name, is)| *is && !filters.contains(name)) {
            let filters = filters.join(", ");
            return Err(bad_request(format!("this list has no filter {name}, only {filters}")));
        }
        self.search = self.search.filter(|it| !it.is_empty()).map(|it| it.to_lowercase());
        Ok(self)
    }

    /// By name.
    pub fn topics(&self, partitions: &Partitions) -> Result<Vec<Arc<Topic>>, Refusal> {
        Ok(match &self.topic {
            Some(name) => vec![partitions.topic(name)?],
            None => partitions.topics(),
        })
    }

    pub fn finds<Text: AsRef<str>>(&self, text: impl FnOnce() -> Text) -> bool {
        self.search.as_ref().is_none_or(|it| text().as_ref().to_lowercase().contains(it))
    }

    pub fn is_sorted_by(&self, order: &str) -> bool {
        self.order().0 == order
    }

    /// `rows` come in the order of their names, which also breaks ties.
    pub fn page<Row>(
        &self,
        mut rows: Vec<Row>,
        orders: &[Order<Row>],
    ) -> Result<Page<Row>, Refusal> {
        let (limit, (order, is_falling)) = (limit(self.limit)?, self.order());
        match orders.iter().find(|(name, _)| *name == order) {
            Some((_, figure)) if is_falling => rows.sort_by_cached_key(|it| Reverse(figure(it))),
            Some((_, figure)) => rows.sort_by_cached_key(figure),
            None if order == "name" && is_falling => rows.reverse(),
            None if order == "name" => {}
            None => {
                let others = String::from_iter(orders.iter().map(|it| format!(", {}", it.0)));
                return Err(bad_request(format!("this list is sorted by one of name{others}")));
            }
        }
        Ok(Page {
            total: rows.len(),
            items: rows.into_iter().skip(self.skip).take(limit).collect(),
        })
    }

    fn order(&self) -> (&str, bool) {
        let sort = self.sort.as_deref().unwrap_or("name");
        sort.strip_prefix('-').map_or((sort, false), |order| (order, true))
    }
}

impl<Row> Page<Row> {
    pub fn rows(&self) -> &[Row] {
        &self.items
    }

    pub fn map<T>(self, describe: impl FnMut(Row) -> T) -> Page<T> {
        Page { total: self.total, items: self.items.into_iter().map(describe).collect() }
    }
}

pub(super) fn limit(asked: Option<usize>) -> Result<usize, Refusal> {
    let limit = Some(asked.unwrap_or(LIMIT_DEFAULT)).filter(|it| (1..=LIMIT_MAX).contains(it));
    limit.ok_or_else(|| bad_request(format!("limit must be from 1 to {LIMIT_MAX}")))
}

/// A name that a client has chosen, as replies have it.
pub(super) fn clip(name: &str) -> Cow<'_, str> {
    match name.floor_char_boundary(NAME_BYTES_MAX) {
        end if end == name.len() => name.into(),
        end => format!("{}…", &name[..end]).into(),
    }
}
