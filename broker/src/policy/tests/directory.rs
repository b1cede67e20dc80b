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

    host.take("keep", Step::Unload { only_shadow: false });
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
        assert_mentions(&host.listing("keep", Mode::Active).unwrap().problem.unwrap(), cause);
    }
    let host = host.restart();
    assert_eq!(host.deleted(["a", "b"]), [Some(30), Some(10)]);
    assert_eq!(host.metric(REJECTED), Some(1));

    host.write("keep.wasm", KEEP_NEWEST);
    host.write("keep.toml", "parameters.records = 0");
    assert_eq!(host.deleted(["a", "b"]), [Some(40), Some(40)]);
    assert_eq!(host.metric(REJECTED), Some(0));
}

#[test]
fn losing_its_settings_does_not_turn_a_module_loose_on_every_topic() {
    let settings = b"topics = 'a'\nparameters.delete_below = 40";
    let host = Host::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings)]);
    assert_mentions(&logged(|| host.remove("puppet.toml")), "puppet.toml is gone");
    assert_eq!(host.deleted(["a", "b"]), [Some(40), Some(10)]);
}

#[test]
fn a_module_that_never_loaded_pauses_deletion_until_it_is_removed() {
    let host = Host::start(&[("keep.wasm", b"damaged"), ("keep.toml", b"topics = 'a'")]);
    let output = logged(|| assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]));
    assert_mentions(&output, "deletion is paused while policy `keep` is missing or broken");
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
    let directory = host.root.path().join("policies");
    fs::remove_dir_all(&directory).unwrap();
    fs::write(&directory, "not a directory").unwrap();
    assert_mentions(&logged(|| host.refresh()), "the policies stay as they are");
    assert_eq!(host.deleted(["a"]), [Some(30)]);

    fs::remove_file(&directory).unwrap();
    host.refresh();
    assert_eq!(host.deleted(["a", "b"]), [None, Some(10)], "with no directory, the file is gone");
}

#[test]
fn a_directory_that_is_away_for_a_while_undoes_nothing() {
    let host = keeping(10);
    for file in ["stays.wasm", "goes.wasm"] {
        host.write(file, include_bytes!("../defaults/default-hotset.wasm"));
    }
    host.take("keep", Step::RollBack { to: None });
    let [here, away] = ["policies", "away"].map(|name| host.root.path().join(name));
    fs::rename(&here, &away).unwrap();
    (0..2).for_each(|_| host.refresh());
    assert_eq!([host.state("stays"), host.state("goes")], [Some(State::Running); 2]);

    fs::remove_file(away.join("goes.wasm")).unwrap();
    fs::rename(&away, &here).unwrap();
    host.refresh();
    assert_eq!(
        ["keep", "stays", "goes"].map(|name| host.state(name)),
        [Some(State::Unloaded), Some(State::Running), None]
    );
}

#[test]
fn overruled_files_stay_overruled_however_they_go_and_return() {
    const GREEDY: &str = "topics = 'a'\nparameters.delete_below = 40";
    let roll_back = |host: &Host| host.take("puppet", Step::RollBack { to: None });
    let unload = |host: &Host| host.take("puppet", Step::Unload { only_shadow: false });
    let replace = |host: &Host| host.load("puppet", PUPPET, &GREEDY.replace("40", "30"));
    let nothing = |_: &Host| {};
    type Act = fn(&Host);
    let cases: [(Act, Act, _); 5] = [
        (roll_back, nothing, 20),
        (roll_back, unload, 10),
        (nothing, roll_back, 20),
        (unload, nothing, 10),
        (replace, nothing, 30),
    ];
    for (before, meanwhile, deleted) in cases {
        let settings = b"topics = 'a'\nparameters.delete_below = 20";
        let host = Host::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings)]);
        host.write("puppet.toml", GREEDY);
        before(&host);
        fs::remove_dir_all(host.path("")).unwrap();
        let host = host.restart();
        meanwhile(&host);

        // A slow copy, in the worse order.
        host.write("puppet.wasm", PUPPET);
        let [a, b] = host.deleted(["a", "b"]);
        assert!(a <= Some(deleted) && b <= Some(10), "{a:?} {b:?}");
        host.write("puppet.toml", GREEDY);
        assert_eq!(host.deleted(["a", "b"]), [Some(deleted), Some(10)]);
        host.write("puppet.toml", "topics = 'a'\nparameters.delete_below = 0");
        host.write("puppet.toml", GREEDY);
        assert_eq!(host.deleted(["a"]), [Some(40)]);
    }
}

#[test]
fn a_file_that_was_unloaded_only_because_it_was_gone_loads_when_it_is_back() {
    let host = keeping(10);
    host.remove("keep.wasm");
    host.take("keep", Step::Unload { only_shadow: false });
    host.write("keep.wasm", KEEP_NEWEST);
    assert_eq!(host.deleted(["a"]), [Some(30)]);
}

#[test]
fn a_rollback_of_bad_or_missing_files_does_not_unload_the_only_good_version() {
    for harm in [
        |host: &Host| host.write("keep.toml", "topcs = 'a'"),
        |host: &Host| host.remove("keep.wasm"),
    ] {
        let host = keeping(40);
        harm(&host);
        let refusal = host.policies.take("keep", &Step::RollBack { to: None }).unwrap_err();
        assert_mentions(&refusal.to_string(), "no earlier version");
        assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]);
    }
}

#[test]
fn tidying_up_after_an_unloading_does_not_bring_a_policy_back() {
    let settings = b"topics = 'a'\nparameters.delete_below = 40";
    let host = Host::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings)]);
    host.take("puppet", Step::Unload { only_shadow: false });
    host.remove("puppet.toml");
    assert!(host.listing("puppet", Mode::Active).unwrap().version.is_none());
    host.remove("puppet.wasm");
    assert_eq!((host.deleted(["a", "b"]), host.state("puppet")), ([Some(10), Some(10)], None));
}

#[test]
fn settings_count_under_the_names_that_windows_gives_them() {
    for name in ["puppet.TOML", "puppet.toml.txt"] {
        let settings = b"topics = 'a'\nparameters.delete_below = 40";
        let host = Host::start(&[("puppet.wasm", PUPPET), (name, settings)]);
        assert_eq!(host.deleted(["a", "b"]), [Some(40), Some(10)]);
    }
}

#[test]
fn settings_without_a_module_are_pointed_out_once() {
    let output = logged(|| Host::start(&[]).write("keep_newest.toml", "topics = 'a'"));
    assert_eq!(output.matches("keep_newest.toml has no effect").count(), 1);
}

#[test]
fn links_are_followed_as_kubernetes_swaps_them() {
    let host = Host::start(&[]);
    let path = |name: &str| host.path(name);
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
        host.refresh();
        assert_eq!(host.deleted(["a"]), [Some(expected)]);
    }
}

#[test]
fn a_vanished_retention_file_pauses_deletion_until_it_is_back_or_unloaded() {
    let host = keeping(10);
    assert_mentions(&logged(|| host.remove("keep.wasm")), "run `ottla policy unload keep`");
    assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]);
    host.write("keep.wasm", KEEP_NEWEST);
    assert_eq!((host.deleted(["a"]), host.metric(REJECTED)), ([Some(30)], Some(0)));

    // As when the directory is a mount that is not there.
    fs::remove_dir_all(host.path("")).unwrap();
    let host = host.restart();
    assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]);
    let listing = host.listing("keep", Mode::Active).unwrap();
    assert_eq!((listing.state, listing.paused_topics), (State::Missing, 1));

    host.take("keep", Step::Unload { only_shadow: false });
    assert_eq!((host.deleted(["a"]), host.metric(REJECTED)), ([Some(10)], None));
    let host = host.restart();
    assert_eq!((host.deleted(["a"]), host.state("keep")), ([Some(10)], None));
}

#[test]
fn any_other_vanished_file_unloads_its_policy() {
    let host = Host::start(&[("own.wasm", include_bytes!("../defaults/default-hotset.wasm"))]);
    assert_eq!(host.state("own"), Some(State::Running));
    host.remove("own.wasm");
    assert_eq!((host.state("own"), host.deleted(["a"])), (None, [Some(10)]));
}

#[test]
fn an_editor_that_removes_before_it_writes_interrupts_nothing() {
    let host = keeping(10);
    fs::rename(host.path("keep.wasm"), host.path("keep.wasm~")).unwrap();
    host.policies.refresh();
    assert_eq!(host.deleted(["a"]), [Some(30)]);
    assert_eq!(logged(|| host.write("keep.wasm", KEEP_NEWEST)), "");
}

#[test]
fn a_module_that_is_copied_just_before_its_settings_never_governs_every_topic() {
    let host = Host::start(&[]);
    fs::write(host.path("puppet.wasm"), PUPPET).unwrap();
    host.policies.refresh();
    assert_eq!(host.state("puppet"), None);
    host.write("puppet.toml", "topics = 'a'");
    assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]);
    assert!(host.listing("puppet", Mode::Active).unwrap().earlier.is_empty());
}

#[test]
fn files_do_not_undo_what_an_operator_has_done_until_they_change() {
    let host = keeping(10);
    host.write("keep.toml", "topics = 'a'\nparameters.records = 0");
    host.take("keep", Step::RollBack { to: None });
    host.write("keep.toml", "# The same.\ntopics = 'a'\n[parameters]\nrecords = '0'");
    let host = host.restart();
    assert_eq!(host.deleted(["a"]), [Some(30)]);

    host.take("keep", Step::Unload { only_shadow: false });
    let host = host.restart();
    assert_eq!((host.deleted(["a"]), host.state("keep")), ([Some(10)], Some(State::Unloaded)));
    host.write("keep.toml", "topics = 'a'\nparameters.records = 20");
    assert_eq!(host.deleted(["a"]), [Some(20)]);
}

#[test]
fn unloading_a_file_that_never_loaded_ends_its_pause_for_good() {
    let host = Host::start(&[("keep.wasm", b"damaged")]);
    assert_eq!((host.deleted(["a"]), host.state("keep")), ([None], Some(State::Broken)));
    host.take("keep", Step::Unload { only_shadow: false });
    assert_eq!(host.restart().deleted(["a"]), [Some(10)]);
}

#[test]
fn a_version_from_the_admin_api_does_not_depend_on_the_file() {
    let host = keeping(10);
    host.remove("keep.wasm");
    host.load("keep", KEEP_NEWEST, "");
    assert_eq!(host.deleted(["a", "b"]), [Some(30), Some(10)]);
    assert_eq!(host.restart().deleted(["a", "b"]), [Some(30), Some(10)]);
}
