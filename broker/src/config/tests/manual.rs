//! Keeps the manual in step with the tables. A failure prints the table to paste.

use std::path::Path;

use crate::config::broker_keys::BROKER_KEYS;
use crate::config::foreign::{CLUSTER_ONLY, FOREIGN, Fate};
use crate::config::key::Key;
use crate::config::sources::{OPTIONS, VOLUME_KEYS};
use crate::config::tables::{TABLES, all_settings};
use crate::config::throttles::THROTTLE_KEYS;
use crate::config::topic_keys::{POLICY_PARAMETER, TOPIC_KEYS};
use crate::config::variables::{IMAGE_VARIABLES, option_variable};
use crate::config::{Kind, Settings, Sources};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

fn manual() -> String {
    let paths = std::fs::read_dir(DOCS).unwrap().map(|entry| entry.unwrap().path());
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|page| std::fs::read_to_string(page).unwrap() + "\n").collect()
}

fn code(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn default(key: &Key) -> String {
    key.default.unwrap_or_default().replace(&i64::MAX.to_string(), "max")
}

fn valid(key: &Key) -> String {
    match key.kind {
        Kind::Int(min, i32::MAX) => format!("{min} to 2³¹-1"),
        Kind::Name => "a name".into(),
        Kind::OneOf(choices) => code(choices),
        kind => {
            let valid = kind.to_string();
            valid
                .replace("a number from ", "")
                .replace("a whole number from ", "")
                .replace("a whole number, ", "")
        }
    }
}

#[track_caller]
fn assert_has_table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let rows: String = rows.map(|row| format!("| {} |\n", row.join(" | "))).collect();
    let table = format!("| {} |\n{}|\n{rows}", head.join(" | "), "|---".repeat(N));
    // The blank line after it shows that the manual has no further rows.
    assert!(manual().contains(&format!("{table}\n")), "the manual should have:\n\n{table}");
}

#[test]
fn lists_the_broker_settings() {
    for table in TABLES {
        let is_listed_apart = |key: &Key| BROKER_KEYS.iter().any(|it| it.names == key.names);
        let keys = table.iter().filter(|key| key.has_effect || !is_listed_apart(key));
        let rows = keys.map(|key| [code(key.names), default(key), valid(key), key.documentation()]);
        assert_has_table(["Setting", "Default", "Valid", "Meaning"], rows);
    }
}

#[test]
fn names_the_other_settings_that_can_be_altered() {
    let keys = BROKER_KEYS.iter().filter(|key| key.is_alterable);
    let manual = manual().replace('\n', " ");
    for has_effect in [true, false] {
        let keys = keys.clone().filter(|key| key.has_effect == has_effect);
        let names = format!(": {}.", code(&Vec::from_iter(keys.map(|key| key.names[0]))));
        assert!(manual.contains(&names), "the manual should have{names}");
    }
}

#[test]
fn lists_the_throttles() {
    let rows = THROTTLE_KEYS.iter().map(|key| [code(key.names), key.documentation()]);
    assert_has_table(["Broker config", "Meaning"], rows);
}

#[test]
fn lists_the_topic_configs() {
    let rows =
        TOPIC_KEYS.iter().chain([&POLICY_PARAMETER]).filter(|key| key.has_effect).map(|key| {
            [code(key.topic_names), code(key.names), default(key), valid(key), key.doc.into()]
        });
    assert_has_table(["Topic config", "Broker-wide name", "Default", "Valid", "Meaning"], rows);
}

#[test]
fn lists_what_has_no_effect() {
    let keys = TOPIC_KEYS.iter().chain(BROKER_KEYS).filter(|key| !key.has_effect);
    let rows = keys.map(|key| [code(key.topic_names), code(key.names), key.doc.into()]);
    assert_has_table(["Topic config", "Broker setting", "No effect, because"], rows);
}

#[test]
fn lists_what_becomes_of_kafkas_other_settings() {
    let rows = |wants_refused: bool| {
        FOREIGN.iter().filter_map(move |&(fate, patterns)| {
            let (is_refused, reason) = match fate {
                Fate::Cluster => (false, CLUSTER_ONLY),
                Fate::NoEffect(reason) => (false, reason),
                Fate::Refused(reason) => (true, reason),
            };
            let names = code(&Vec::from_iter(patterns.split_whitespace()));
            (is_refused == wants_refused).then(|| [names, reason.to_owned()])
        })
    };
    assert_has_table(["Kafka's setting", "Passed over, because"], rows(false));
    assert_has_table(["Kafka's setting", "Refused, because"], rows(true));
}

#[test]
fn names_every_flag_variable_and_volume_key() {
    let manual = manual();
    let options = OPTIONS.iter().map(|key| key.names[0]);
    let expected = options
        .flat_map(|name| [format!("| `--{name}"), option_variable(name)])
        .chain(all_settings().flat_map(|key| key.variables).map(|variable| code(&[variable])))
        .chain(IMAGE_VARIABLES.iter().map(|it| code(&[it.0])))
        .chain(VOLUME_KEYS.iter().map(|key| code(key.names)));
    for expected in expected {
        assert!(manual.contains(&expected), "{expected}");
    }
}

#[test]
fn shows_a_file_that_loads() {
    let manual = std::fs::read_to_string(Path::new(DOCS).join("configuration.md")).unwrap();
    let file = manual.split_once("```toml").unwrap().1.split_once("```").unwrap().0;
    let mut sources = Sources::default();
    sources.file_contents(Path::new("sample.toml"), file.as_bytes()).unwrap();
    sources.set("tier.s3.access.key.id=id").unwrap();
    sources.set("tier.s3.secret.access.key=secret").unwrap();
    assert_eq!(Settings::new(sources).unwrap().num_partitions, 6);
}
