//! Modules that misbehave. Test threads have the same 2 MiB of stack as tokio's.

use super::*;

/// Under every decision the fault is survived, counted and named, and nothing is deleted.
fn assert_contained(fault: &str, cause: &str) -> String {
    let host = Host::with_puppet(&format!("fault = '{fault}'\ndelete_below = 20\nroll = true"));
    let output = logged(|| {
        assert_eq!(host.deleted(["t"]), [None]);
        host.assert_the_defaults_decide_all_but_retention();
    });
    for (decision, calls) in [("hotset", 1), ("retention", 1), ("compression", 2), ("placement", 1)]
    {
        assert_eq!(host.counter("failures", decision, "puppet"), calls, "{output}");
        let failed = format!("{decision} policy `puppet` failed");
        assert_mentions(output.lines().rfind(|line| line.contains(&failed)).unwrap(), cause);
    }
    output
}

#[test]
fn an_endless_loop_runs_out_of_fuel() {
    assert_contained("endless-loop", "ran out of fuel");
}

#[test]
fn filling_memory_costs_fuel_by_the_byte() {
    assert_contained("endless-fill", "ran out of fuel");
}

#[test]
fn a_memory_bomb_meets_its_limit() {
    assert_contained("memory-bomb", "bytes of memory");
}

#[test]
fn deep_recursion_overflows_only_the_modules_stack() {
    assert_contained("deep-recursion", "overflowed its stack");
}

#[test]
fn a_panic_is_reported_with_its_message_and_line() {
    let output = assert_contained("panic", "panicked at tests/policies/puppet/src/lib.rs:");
    assert_mentions(&output, "the strings are cut");
}

#[test]
fn a_log_flood_is_thinned_and_ends() {
    let output = assert_contained("log-flood", "ran out of fuel");
    assert_eq!(output.matches("policy `puppet` says: again").count(), 100);
}

#[test]
fn a_huge_answer_is_not_taken_in() {
    assert_contained("huge-answer", "its answer is invalid: it is too large");
}

#[test]
fn an_answer_about_the_wrong_partitions_is_void_as_a_whole() {
    for fault in ["wrong-partition", "twice"] {
        let parameters = format!("fault = '{fault}'\ndelete_below = 20\nreplicas = [3]");
        let host = Host::with_puppet(&parameters);
        assert_eq!(host.deleted(["t"]), [None]);
        assert_eq!(host.hotset(), (Some(40), Some(30), false));
        assert_eq!(host.place(1), Ok(vec![1]));
    }
}

#[test]
fn a_module_that_keeps_failing_is_backed_off_and_flagged() {
    let host = Host::with_puppet("fault = 'panic'");
    let batches = || {
        for _ in 0..50 {
            assert_eq!(host.on_append(topic("t")), Some(Codec::Zstd.at_level(7)));
        }
    };
    let output = logged(batches);
    // Each was a panic, so each had a working instance.
    assert_eq!(output.matches("the strings are cut").count(), 3);
    assert_mentions(&output, "keeps failing and is not asked for 1s");
    assert_eq!(
        host.metric(
            r#"ottla_policy_failing{decision="compression",mode="active",policy="puppet"}"#
        ),
        Some(1)
    );
    let listing = host.listing("puppet", Mode::Active).unwrap();
    assert_eq!(listing.state, State::Failing);
    assert_mentions(&listing.latest_failure.unwrap(), "the strings are cut");

    wait(1);
    assert_mentions(&logged(batches), "is not asked for 2s");
    assert_eq!(host.counter("failures", "compression", "puppet"), 4);
    host.write("puppet.toml", "parameters.append_codec = 0");
    assert_eq!(host.on_append(topic("t")), Some(Codec::None.into()));
    assert_eq!(host.state("puppet"), Some(State::Running));
}

#[test]
fn nothing_is_deleted_while_a_module_is_backed_off_and_it_can_recover() {
    let host = Host::with_puppet("delete_below = 20");
    let cursed = || topic("t").with_configs([("policy.param.fault", "panic")]);
    for _ in 0..3 {
        assert_eq!(host.deleted_from([cursed()]), [None]);
    }
    let cured = || topic("t").with_configs([("policy.param.delete_below", "30")]);
    assert_eq!(host.deleted_from([cured()]), [None]);
    assert_eq!(host.deleted(["t"]), [Some(20)], "topics with its own parameters go on");
    assert_eq!(host.on_append(cured()), None, "and so do its other decisions");
    wait(5);
    assert_mentions(
        &logged(|| assert_eq!(host.deleted_from([cured()]), [Some(30)])),
        "works again",
    );
    assert_eq!(host.state("puppet"), Some(State::Running));
}

#[test]
fn a_failing_module_leaves_other_topics_alone() {
    let settings = b"topics = 'a'\nparameters.fault = 'panic'";
    let host = Host::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings)]);
    assert_eq!(host.deleted(["a", "b"]), [None, Some(10)]);
}

#[test]
fn limits_can_be_set() {
    let host = Host::with_puppet("[limits]\nbatch_fuel = 10");
    assert_mentions(&logged(|| _ = host.on_append(topic("t"))), "out of fuel after 10 units");
    let output = logged(|| host.write("puppet.toml", "limits.memory = '64KiB'"));
    assert_mentions(&output, "more than its 65536 bytes of memory");
}
