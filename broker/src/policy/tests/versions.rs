//! Loading through the admin API, rolling back, and what outlives a power cut.

use super::super::Digest;
use super::*;

const BACK: Step = Step::RollBack { to: None };

fn keep(host: &Host, records: u32) -> Result<(), ChangeError> {
    host.policies.install(
        "p",
        KEEP_NEWEST,
        wishes(&format!("topics = 'a'\nparameters.records = {records}")),
    )
}

fn stored_modules(host: &Host) -> Vec<String> {
    host.disk.list(&Path::new(VOLUME).join("policy-modules")).unwrap()
}

#[test]
fn rollbacks_walk_back_through_the_versions_also_after_a_restart() {
    let host = Host::start(&[]);
    keep(&host, 20).unwrap();
    keep(&host, 10).unwrap();
    keep(&host, 10).unwrap();
    host.load("p", PUPPET, "parameters.delete_below = 40");
    let host = host.restart();
    assert_eq!(host.deleted(["a", "b"]), [Some(40), Some(40)]);
    assert_eq!(
        host.listing("p", Mode::Active).unwrap().version.unwrap().module,
        Digest::of(PUPPET)
    );

    host.take("p", BACK);
    assert_eq!(host.deleted(["a", "b"]), [Some(30), Some(10)]);
    assert_eq!(stored_modules(&host), [format!("{}.wasm", Digest::of(KEEP_NEWEST).as_str())]);
    host.take("p", BACK);
    let host = host.restart();
    assert_eq!(host.deleted(["a"]), [Some(20)]);

    host.load("p", PUPPET, "mode = 'shadow'");
    host.take("p", BACK);
    assert_eq!((host.deleted(["a"]), host.state("p")), ([Some(10)], None), "the default is back");
    assert_mentions(&host.policies.take("p", &BACK).unwrap_err().to_string(), "no active version");
}

#[test]
fn a_rollback_can_name_its_version_by_hash() {
    let host = Host::start(&[]);
    keep(&host, 20).unwrap();
    (0..7).for_each(|below| host.load("p", PUPPET, &format!("parameters.delete_below = {below}")));
    let to = |hash: &str| host.policies.take("p", &Step::RollBack { to: Some(hash.into()) });
    assert!(to("not-a-hash").is_err());
    to(&Digest::of(KEEP_NEWEST).to_string()).unwrap();
    assert_eq!(host.deleted(["a"]), [Some(20)]);
}

#[test]
fn only_so_many_versions_and_policies_are_kept() {
    let host = Host::start(&[]);
    (0..20).for_each(|records| keep(&host, records).unwrap());
    assert_eq!(host.listing("p", Mode::Active).unwrap().earlier.len(), 8);
    (1..64)
        .for_each(|number| host.load(&number.to_string(), KEEP_NEWEST, "parameters.records = 1"));
    let refused = host.policies.install("more", KEEP_NEWEST, wishes("parameters.records = 1"));
    assert_mentions(&refused.unwrap_err().to_string(), "64 are loaded");
    keep(&host, 1).unwrap();
}

#[test]
fn a_new_build_keeps_the_settings_that_it_does_not_mention() {
    let host = Host::start(&[]);
    host.load("p", PUPPET, "topics = 'a'\nparameters.delete_below = 20");
    host.load("p", &[PUPPET, b"\0\x02\x01x"].concat(), "");
    assert_eq!(host.deleted(["a", "b"]), [Some(20), Some(10)]);

    // A module that takes none of those parameters is another policy under the same name.
    host.load("p", include_bytes!("../../../../policies/hold.wasm"), "");
    assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]);
}

#[test]
fn a_refused_load_changes_nothing() {
    let host = Host::start(&[]);
    keep(&host, 20).unwrap();
    for (name, wasm, settings, cause) in [
        ("p", &KEEP_NEWEST[..999], "", "it is damaged"),
        ("p", NOSY, "", "it imports `sched_yield`"),
        ("p", KEEP_NEWEST, "parameters.records = 'few'", "`few` is not a whole number"),
        ("q", KEEP_NEWEST, "", "parameter `records` is missing"),
        ("default", PUPPET, "", "and not `default`"),
        ("../p", PUPPET, "", "it needs a name of up to 100 letters"),
    ] {
        assert_mentions(
            &host.policies.install(name, wasm, wishes(settings)).unwrap_err().to_string(),
            cause,
        );
        assert_eq!(host.deleted(["a", "b"]), [Some(20), Some(10)]);
    }
    assert!(matches!(host.policies.take("q", &BACK), Err(ChangeError::Unknown)));
    assert_eq!(stored_modules(&host).len(), 1);
}

#[test]
fn a_power_cut_leaves_the_old_version_or_the_new() {
    let root = Host::start(&[]).root;
    for steps in 0.. {
        let host = Host::open(root.clone(), MemoryDisk::default());
        keep(&host, 20).unwrap();
        host.disk.fail_after(steps);
        let loaded = host.policies.install("p", PUPPET, wishes("parameters.delete_below = 40"));
        assert_eq!(host.deleted(["a"]), [Some(if loaded.is_ok() { 40 } else { 20 })]);
        let [deleted] = Host::open(root.clone(), host.disk.cut_power(steps)).deleted(["a"]);
        assert!(
            deleted == Some(40) || loaded.is_err() && deleted == Some(20),
            "after {steps} steps"
        );
        if loaded.is_ok() {
            return assert!(steps > 4);
        }
    }
}

#[test]
fn a_stored_module_that_is_damaged_pauses_deletion_until_it_is_loaded_again() {
    let host = Host::start(&[]);
    keep(&host, 20).unwrap();
    let path = Path::new(VOLUME).join("policy-modules").join(&stored_modules(&host)[0]);
    host.disk.replace(&path, PUPPET).unwrap();
    let host = host.restart();
    assert_eq!(
        (host.deleted(["a", "b"]), host.state("p")),
        ([None, Some(10)], Some(State::Broken))
    );
    host.load("p", KEEP_NEWEST, "");
    assert_eq!(host.deleted(["a"]), [Some(20)]);
    assert_eq!(host.restart().deleted(["a"]), [Some(20)]);
}

#[test]
fn the_stored_format_is_read_as_it_was_written() {
    let hash = Digest::of(KEEP_NEWEST);
    let record = serde_json::json!([{
        "name": "p",
        "active": {
            "module": hash, "decisions": ["retention"], "from_file": false, "loaded": 1,
            "topics": "a", "parameters": { "records": "20" },
            "limits": { "fuel": 1_000_000, "batch_fuel": 1000, "memory": 4_194_304 },
        },
        "shadow": null, "earlier": [], "files": null,
    }]);
    let line = |text: String| format!("{:08x} {text}\n", crc32c::crc32c(text.as_bytes()));
    let file =
        format!("ottla-policies 1\n{}{}", line(format!("{:020}", 0)), line(record.to_string()));
    let host = Host::start(&[]);
    let modules = Path::new(VOLUME).join("policy-modules");
    host.disk.create_dir_durably(&modules).unwrap();
    host.disk.replace(&modules.join(format!("{}.wasm", hash.as_str())), KEEP_NEWEST).unwrap();
    host.disk.replace(&Path::new(VOLUME).join("policies.state"), file.as_bytes()).unwrap();
    assert_eq!(host.restart().deleted(["a", "b"]), [Some(20), Some(10)]);
}
