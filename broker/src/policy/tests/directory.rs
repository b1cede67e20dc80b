//! Loading, replacing and removing modules, and how several share the topics.

use std::os::unix::fs::symlink;

use super::*;

const REJECTED: &str = r#"ottla_policy_rejected{policy="keep"}"#;

fn keeping(records: u32) -> Host {
    let settings = format!("topics = 'a'\nparameters.records = {records}");
    Host::start(&[("keep.wasm", KEEP_NEWEST), ("keep.toml", settings.as_bytes())])
}

#[test]
fn a_module_replaces_the_default_only_for_its_decisions_and_topics() {
    let host = keeping(10);
    assert_eq!(host.deleted(["a", "ab"]), [Some(30), Some(10)]);
    host.write("keep.toml", "parameters.records = 20");
    assert_eq!(host.deleted(["a", "ab"]), [Some(20), Some(20)]);
    host.assert_the_defaults_decide_all_but_retention();

    host.remove("keep.wasm");
    assert_eq!(host.deleted(["a", "ab"]), [Some(10), Some(10)]);
    assert_eq!(host.counter("calls", "retention", "keep"), 0);
}

#[test]
fn unchanged_files_are_not_loaded_again() {
    let host = keeping(10);
    assert_eq!(logged(|| host.write(".keep.wasm", "an editor's copy")), "");
}

#[test]
fn a_bad_version_leaves_the_last_good_one_active() {
    let host = keeping(10);
    for (file, contents, cause) in [
        ("keep.toml", &b"parameters.records = 'few'"[..], "parameter `records`: `few` is not"),
        ("keep.toml", b"parameters = { records = 1, days = 2 }", "parameter `days`"),
        ("keep.toml", b"topics = 'a'", "parameter `records` is missing"),
        ("keep.toml", b"", "keep.toml: it is empty"),
        ("keep.toml", b"mood = 'calm'", "keep.toml: line 1: unknown field `mood`"),
        ("keep.wasm", &KEEP_NEWEST[..KEEP_NEWEST.len() / 2], "it is damaged"),
        ("keep.wasm", b"#!/bin/sh", "not a module built for wasm32-unknown-unknown"),
        ("keep.wasm", b"\0asm\x01\0\0\0", "exports no decision"),
        ("keep.wasm", NOSY, "wasi_snapshot_preview1"),
    ] {
        let output = logged(|| host.write(file, contents));
        assert_mentions(&output, "its last good version stays active");
        assert_mentions(&output, cause);
        assert_eq!(host.deleted(["a", "b"]), [Some(30), Some(10)]);
        assert_eq!(host.metric(REJECTED), Some(1));
    }
    host.write("keep.wasm", KEEP_NEWEST);
    host.write("keep.toml", "parameters.records = 0");
    assert_eq!(host.deleted(["a", "b"]), [Some(40), Some(40)]);
    assert_eq!(host.metric(REJECTED), Some(0));
}

#[test]
fn losing_its_settings_does_not_turn_a_module_loose_on_every_topic() {
    let settings = b"topics = 'a'\nparameters.delete_below = 40";
    let host = Host::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings)]);
    assert_mentions(&logged(|| host.remove("puppet.toml")), "puppet.toml: it is gone");
    assert_eq!(host.deleted(["a", "b"]), [Some(40), Some(10)]);
}

#[test]
fn a_module_that_never_loaded_pauses_deletion_until_it_is_removed() {
    let host = Host::start(&[("keep.wasm", b"damaged"), ("keep.toml", b"topics = 'a'")]);
    let output = logged(|| assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]));
    assert_mentions(&output, "deletion is paused until policy `keep` is fixed or removed");
    host.assert_the_defaults_decide_all_but_retention();

    host.write("keep.toml", "topics = [");
    assert_eq!(host.deleted(["a", "b"]), [None, None]);
    host.remove("keep.wasm");
    assert_eq!(host.deleted(["a", "b"]), [Some(10), Some(10)]);
}

#[test]
fn a_rejected_module_pauses_deletion_unless_it_is_known_to_be_of_another_kind() {
    assert_eq!(Host::start(&[("keep.wasm", KEEP_NEWEST)]).deleted(["a"]), [None]);
    let hotset = include_bytes!("../defaults/default-hotset.wasm");
    let host = Host::start(&[("keep.wasm", hotset), ("keep.toml", b"parameters.records = 1")]);
    assert_eq!(host.metric(REJECTED), Some(1));
    assert_eq!(host.deleted(["a"]), [Some(10)]);
}

#[test]
fn a_directory_that_cannot_be_read_changes_nothing() {
    let host = keeping(10);
    fs::remove_dir_all(host.directory.path()).unwrap();
    assert_mentions(&logged(|| host.policies.refresh()), "the policies stay as they are");
    assert_eq!(host.deleted(["a"]), [Some(30)]);
}

#[test]
fn links_are_followed_as_kubernetes_swaps_them() {
    let host = Host::start(&[]);
    let path = |name: &str| host.directory.path().join(name);
    for file in ["keep.toml", "keep.wasm"] {
        symlink(format!("..data/{file}"), path(file)).unwrap();
    }
    for (version, records, expected) in [("..1", 10, 30), ("..2", 20, 20)] {
        fs::create_dir(path(version)).unwrap();
        fs::write(path(version).join("keep.wasm"), KEEP_NEWEST).unwrap();
        fs::write(path(version).join("keep.toml"), format!("parameters.records = {records}"))
            .unwrap();
        symlink(version, path("..next")).unwrap();
        fs::rename(path("..next"), path("..data")).unwrap();
        host.policies.refresh();
        assert_eq!(host.deleted(["a"]), [Some(expected)]);
    }
}

#[test]
fn among_retention_modules_the_one_that_keeps_more_wins() {
    let host = keeping(20);
    host.write("all.toml", "parameters.delete_below = 40");
    host.write("all.wasm", PUPPET);
    assert_eq!(host.deleted(["a", "b"]), [Some(20), Some(40)]);
    host.write("keep.toml", "topics = 'a'\nparameters.records = 1000");
    assert_eq!(host.deleted(["a", "b"]), [None, Some(40)]);
}

#[test]
fn among_other_modules_the_first_by_name_wins_also_for_topics_in_use() {
    let host = Host::with_puppet("append_codec = 0\nupload_codec = 2\nreplicas = [2]");
    let in_use = BatchTopic::new(topic("t").into());
    let on_append = || host.policies.batch_codec(&in_use, &lz4_batch());
    assert_eq!(on_append(), Some(Codec::None.into()));

    host.write("early.toml", "topics = 't'\nparameters = { roll = true, replicas = [3] }");
    host.write("early.wasm", PUPPET);
    assert_eq!((on_append(), host.on_upload()), (None, Codec::None.into()));
    assert_eq!((host.hotset(), host.place(1)), ((None, None, true), Ok(vec![3])));
    assert_eq!(host.on_append(topic("other")), Some(Codec::None.into()));
}
