//! Values that a file or a variable can hold without a word, though not as they were meant.
//!
//! No message quotes the value, since what has run into it may be a secret.

use super::tables::all_settings;

const VARIABLE_PREFIXES: [&str; 3] = ["KAFKA_", "OTTLA_", "AWS_"];

/// A stray `\` in properties joins two lines, and so does a missing `-` in YAML. The second
/// setting would go unheeded.
pub(super) fn check_apart(value: &str) -> Result<(), &'static str> {
    let names = all_settings().flat_map(|key| key.names);
    // JAAS has `user_NAME=`, where any name may stand.
    let ends_in_name = |head: &str| {
        names.clone().any(|name| head.strip_suffix(name).is_some_and(|it| !it.ends_with('_')))
    };
    let is_variable =
        |word: &str| VARIABLE_PREFIXES.iter().any(|it| word.starts_with(it)) && word.contains('=');
    let mut heads = value.match_indices('=').map(|(at, _)| value[..at].trim_end());
    match heads.any(ends_in_name) || value.split_whitespace().skip(1).any(is_variable) {
        true => Err("the value has another setting in it; give each by itself, and take any \\ \
                     off the end of the line between them"),
        false => Ok(()),
    }
}

/// Neither properties nor a file of variables, for Docker or systemd, allows one after a value.
pub(super) fn check_no_comment(value: &str) -> Result<(), &'static str> {
    match value.contains(" #") || value.contains("\t#") {
        true => Err("a # after a value would be a part of it; give the comment a line of its own"),
        false => Ok(()),
    }
}
