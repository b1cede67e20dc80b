//! The samples of one scrape, and the two text formats that they are served in.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Unit;

use crate::metrics::Distribution;

#[derive(Debug, Default)]
pub(super) struct Page(Vec<Family>);

#[derive(Debug)]
pub(super) struct Family {
    /// As in queries, with its unit and any `_total`.
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    samples: Vec<(Vec<(&'static str, String)>, Value)>,
}

#[derive(Debug)]
pub(super) enum Value {
    Whole(u64),
    Real(f64),
    Distribution(Distribution),
}

impl Page {
    /// Its name tells its type: a counter's ends in `_total`, a histogram's in `_duration_seconds`.
    pub fn family(&mut self, name: &'static str, help: &'static str) -> &mut Family {
        let kind = match name {
            _ if name.ends_with("_total") => MetricType::Counter,
            _ if name.ends_with("_duration_seconds") => MetricType::Histogram,
            _ => MetricType::Gauge,
        };
        self.0.push_mut(Family { name, help, kind, samples: Vec::new() })
    }
}

impl Family {
    /// For a family without labels.
    pub fn set(&mut self, value: impl Into<Value>) {
        self.add([], value);
    }

    pub fn add<const N: usize>(
        &mut self,
        labels: [(&'static str, &dyn fmt::Display); N],
        value: impl Into<Value>,
    ) -> &mut Self {
        let labels = labels.map(|(name, value)| (name, value.to_string()));
        self.samples.push((labels.into(), value.into()));
        self
    }

    /// For a family with one label.
    pub fn by(
        &mut self,
        label: &'static str,
        samples: impl IntoIterator<Item = (impl fmt::Display, impl Into<Value>)>,
    ) {
        samples.into_iter().for_each(|(name, value)| _ = self.add([(label, &name)], value));
    }
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for &Family { name, help, kind, ref samples } in &self.0 {
            // The encoder puts both suffixes back.
            let name = name.strip_suffix("_total").unwrap_or(name);
            let (name, unit) = match name.rsplit_once('_') {
                Some((stem, "bytes")) => (stem, Some(Unit::Bytes)),
                Some((stem, "seconds")) => (stem, Some(Unit::Seconds)),
                _ => (name, None),
            };
            let mut family = encoder.encode_descriptor(name, help, unit.as_ref(), kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                match (value, kind) {
                    (Value::Whole(value), MetricType::Counter) => {
                        sample.encode_counter::<NoLabelSet, _, u64>(value, None)
                    }
                    (Value::Real(value), MetricType::Counter) => {
                        sample.encode_counter::<NoLabelSet, _, u64>(value, None)
                    }
                    (Value::Whole(value), _) => sample.encode_gauge(value),
                    (Value::Real(value), _) => sample.encode_gauge(value),
                    (Value::Distribution(Distribution { sum, buckets }), _) => {
                        let count = buckets.iter().map(|&(_, count)| count).sum();
                        sample.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)
                    }
                }?;
            }
        }
        Ok(())
    }
}

/// Prometheus's own format, for the many tools that read no OpenMetrics. It differs only in its
/// comments: a counter is described under its full name, and there are no units and no end mark.
pub(super) fn to_classic(open_metrics: &str) -> String {
    let mut text = String::with_capacity(open_metrics.len());
    let mut help = "";
    for line in open_metrics.split_inclusive('\n') {
        let Some(comment) = line.strip_prefix("# ") else {
            text += line;
            continue;
        };
        let mut words = comment.splitn(3, ' ');
        match (words.next(), words.next(), words.next()) {
            (Some("HELP"), _, Some(rest)) => help = rest,
            (Some("TYPE"), Some(name), Some(kind)) => {
                let suffix = if kind == "counter\n" { "_total" } else { "" };
                text += &format!("# HELP {name}{suffix} {help}# TYPE {name}{suffix} {kind}");
            }
            _ => {}
        }
    }
    text
}

macro_rules! values {
    ($($type:ty => $convert:expr,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}

values! {
    u64 => Value::Whole,
    usize => |it| Value::Whole(it as u64),
    i64 => |it: i64| Value::Whole(it.max(0) as u64),
    bool => |it| Value::Whole(u64::from(it)),
    f64 => Value::Real,
    Distribution => Value::Distribution,
}
