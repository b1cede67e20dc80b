//! Patterns as Kafka's clients write them: in RE2's syntax, and matching whole names.

use std::mem;

use regex_lite::{Regex, RegexBuilder};

use crate::wire::{ApiError, ErrorCode};

/// The classes of size for a compiled pattern, in bytes. A character takes about 32.
pub(super) const SIZES: [usize; 4] = [2 << 10, 8 << 10, 32 << 10, 128 << 10];

/// Also returns the pattern's class of size, which bounds the cost of matching one byte.
pub(crate) fn whole_name_pattern(source: &str) -> Result<(Regex, usize), ApiError> {
    let plain = translate(source);
    let build = |pattern: &str, size: usize| RegexBuilder::new(pattern).size_limit(size).build();
    let compile = |size: usize| {
        // Alone first, or one such as `a)|(b` would escape from the anchors.
        build(&plain, size)?;
        build(&format!("^(?:{plain})$"), size).map(|regex| (regex, size))
    };
    let [smallest, larger @ ..] = SIZES;
    let compiled =
        larger.into_iter().fold(compile(smallest), |it, size| it.or_else(|_| compile(size)));
    let compiled = compiled.map_err(|error| error.to_string()).and_then(|(regex, size)| {
        // The crate takes some names of groups that RE2 does not.
        let has_captures = regex.captures_len() > 1;
        if has_captures { Err("a group is malformed".into()) } else { Ok((regex, size)) }
    });
    compiled.map_err(|error| {
        let message = format!("The pattern {source:?} cannot be used: {error}.");
        ApiError::new(ErrorCode::INVALID_REGULAR_EXPRESSION, message)
    })
}

/// Spells out the `\Q...\E` that Java's `Pattern.quote` writes and `regex-lite` lacks, and makes
/// groups stop capturing, which would cost memory.
fn translate(source: &str) -> String {
    let (mut plain, mut rest) = (String::new(), source);
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            plain += &regex_lite::escape(literal);
            rest = after;
            continue;
        }
        match take_token(&mut rest) {
            "[" => translate_class(&mut rest, &mut plain),
            "(" if !rest.starts_with('?') => plain += "(?:",
            "(" if let Some((_, after)) =
                split_name(rest.strip_prefix("?P").unwrap_or(&rest[1..]), "<", ">") =>
            {
                plain += "(?:";
                rest = after;
            }
            token => plain += token,
        }
    }
    plain
}

/// Escapes what RE2 takes literally in a class and `regex-lite` does not, up to the class's end.
fn translate_class(rest: &mut &str, plain: &mut String) {
    plain.push('[');
    if rest.starts_with('^') {
        *plain += take_token(rest);
    }
    let mut is_first = true;
    while !rest.is_empty() && (mem::take(&mut is_first) || !rest.starts_with(']')) {
        if let Some((name, after)) = split_name(rest, "[:", ":]") {
            plain.extend(["[:", name, ":]"]);
            *rest = after;
            continue;
        }
        let low = take_token(rest);
        push_in_class(low, plain);
        let is_set = matches!(low, r"\d" | r"\D" | r"\s" | r"\S" | r"\w" | r"\W");
        if !is_set && rest.starts_with('-') && !rest.starts_with("-]") {
            *plain += take_token(rest);
            push_in_class(take_token(rest), plain);
        }
    }
    *plain += take_token(rest);
}

fn push_in_class(token: &str, plain: &mut String) {
    if matches!(token, "[" | "]" | "-" | "&" | "~") {
        plain.push('\\');
    }
    *plain += token;
}

/// One character, with the backslash before it if it has one.
fn take_token<'a>(rest: &mut &'a str) -> &'a str {
    let (token, after) =
        rest.split_at(rest.ceil_char_boundary(1 + usize::from(rest.starts_with('\\'))));
    *rest = after;
    token
}

/// The name between `open` and `close` at the start of `text`, and what follows.
fn split_name<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let text = text.strip_prefix(open)?;
    let (name, after) =
        text.split_at(text.find(|it: char| !it.is_ascii_alphanumeric() && !"_^".contains(it))?);
    Some((name, after.strip_prefix(close)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        for (source, matched, missed) in [
            ("orders", "orders", "orders-eu"),
            ("a|ab", "ab", "abc"),
            (r"(?i)EU-\d+", "eu-12", "eu-"),
            (r"\Qa.b\E-.*", "a.b-1", "axb-1"),
            (r"[[:alpha:]]\Q.", "a.", "ab"),
            (r"[\w-.]+", "a-b.c", "a/b"),
            (r"[\d-_][a-c-e]", "--", "1d"),
            ("[a[][]a][^](][a&&b]", "[]x&", "[](&"),
            (r"(^a)|(?P<b>b)|\(", "(", "ab"),
        ] {
            let (regex, _) = whole_name_pattern(source).unwrap();
            assert_eq!(regex.captures_len(), 1);
            assert_eq!(
                [matched, missed].map(|name| regex.is_match(name)),
                [true, false],
                "{source}"
            );
        }
    }

    #[test]
    fn a_malformed_or_huge_pattern_is_refused() {
        let nested = "(".repeat(10_000);
        for source in
            ["[", "a)|(b", "\\", r"(a)\1", "(?=a)", "(a{999}){999}", "((?:){999}){999}", &nested]
        {
            let code = whole_name_pattern(source).unwrap_err().code;
            assert_eq!(code, ErrorCode::INVALID_REGULAR_EXPRESSION, "{source}");
        }
    }
}
