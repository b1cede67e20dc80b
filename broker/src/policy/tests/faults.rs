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
    assert_contained("huge-answer", "too much data");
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
fn a_module_that_fails_on_every_batch_does_not_flood_the_log() {
    let host = Host::with_puppet("fault = 'panic'");
    let output = logged(|| {
        for _ in 0..50 {
            assert_eq!(host.on_append(topic("t")), Some(Codec::Zstd.at_level(7)));
        }
    });
    // Each was a panic, so each had a working instance.
    assert_eq!(output.matches("the strings are cut").count(), 10);
    assert_eq!(host.counter("failures", "compression", "puppet"), 50);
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
