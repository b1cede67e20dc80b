//! What the targets have found. Each input is a sample with one change, under a CRC that fits.

use super::*;

/// The first sample that has `original`, with `changed` in its place, must be refused in good order.
#[track_caller]
fn assert_refused(target: &Target, original: &str, changed: &str) {
    let change = |sample: &Vec<u8>| {
        let at = sample.windows(original.len()).position(|it| it == original.as_bytes())?;
        Some([&sample[..at], changed.as_bytes(), &sample[at + original.len()..]].concat())
    };
    let input = target.samples.iter().find_map(change).expect("a sample that has it");
    assert!(!target.run(&input), "{changed} is accepted");
}

#[test]
fn a_state_file_whose_mark_is_short_is_not_written_over() {
    assert_refused(&STATE_FILE, "00000000000000000061", "61");
}

#[test]
fn a_checkpoint_with_impossible_numbers_is_damaged() {
    for (original, changed) in [
        (r#""compressed_size":0"#, r#""compressed_size":18446744073709551615"#),
        (r#""indexed_position":0"#, r#""indexed_position":9999"#),
        (r#""entries":0"#, r#""entries":4611686018427387904"#),
        (r#""base_offset":14"#, r#""base_offset":-9223372036854775808"#),
        (r#""end_offset":16"#, r#""end_offset":9223372036854775807"#),
        (r#""id":1"#, r#""id":18446744073709551615"#),
    ] {
        assert_refused(&CHECKPOINT, original, changed);
    }
}

#[test]
fn a_catalog_or_a_manifest_with_impossible_values_is_damaged() {
    for target in [&CATALOG, &MANIFEST] {
        assert_refused(target, r#""footer_position":500"#, r#""footer_position":801"#);
        assert_refused(target, r#""size":900"#, r#""size":18446744073709551615"#);
        assert_refused(target, r#""name":"t""#, r#""name":"../../t""#);
    }
    assert_refused(&CATALOG, r#""next":1000"#, r#""next":9223372036854775807"#);
    assert_refused(&MANIFEST, r#""next_producer_id":0"#, r#""next_producer_id":-5"#);
}

#[test]
fn a_manifest_whose_extent_a_restore_would_change_is_damaged() {
    assert_refused(&MANIFEST, r#""until":50"#, r#""until":70"#);
    assert_refused(&MANIFEST, r#""base_offset":0"#, r#""base_offset":2"#);
}

#[test]
fn a_chunk_that_is_not_as_its_footer_says_is_damaged() {
    assert_refused(&OBJECT, r#""end_offset":10"#, r#""end_offset":11"#);
    assert_refused(&OBJECT, r#","size":507"#, r#","size":4294967295"#);
}

#[test]
fn a_stored_hash_cannot_name_a_file_elsewhere() {
    assert_refused(&POLICIES, r#""module":"3e2"#, r#""module":"../"#);
}

#[test]
fn no_group_of_a_clients_pattern_captures() {
    assert_refused(&PATTERN, "(?P<x>", "(?P<é>");
}

#[test]
fn a_policys_pattern_cannot_take_gigabytes_to_match() {
    let pattern = format!("{}(a{{999}}){{99}}", "()".repeat(999));
    assert_refused(&POLICY_SETTINGS, "logs|audit-.*", &pattern);
}

#[test]
fn a_parameter_cannot_have_a_name_that_would_change_on_its_way_to_the_broker() {
    assert_refused(&POLICY_SETTINGS, "is_on", "'is=on'");
    assert_refused(&POLICY_SETTINGS, "is_on", "'is_on '");
}
