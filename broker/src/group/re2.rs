//! Patterns as Kafka's clients write them: in RE2's syntax, and matching whole names.

use regex_lite::{Regex, RegexBuilder};

use crate::wire::{ApiError, ErrorCode};

/// The classes of size for a compiled pattern, in bytes. A character takes about 32.
pub(super) const SIZES: [usize; 4] = [2 << 10, 8 << 10, 32 << 10, 128 << 10];

/// Also returns the pattern's class of size, which bounds the cost of matching one byte.
pub(crate) fn whole_name_pattern(source: &str) -> Result<(Regex, usize), ApiError> {
    let plain = without_quoting(source);
    let build = |pattern: &str, size: usize| RegexBuilder::new(pattern).size_limit(size).build();
    let compile = |size: usize| {
        // Alone first, or one such as `a)|(b` would escape from the anchors.
        build(&plain, size)?;
        build(&format!("^(?:{plain})$"), size).map(|regex| (regex, size))
    };
    let [smallest, larger @ ..] = SIZES;
    let compiled =
        larger.into_iter().fold(compile(smallest), |it, size| it.or_else(|_| compile(size)));
    compiled.map_err(|error| {
        let message = format!("The pattern {source:?} cannot be used: {error}.");
        ApiError::new(ErrorCode::INVALID_REGULAR_EXPRESSION, message)
    })
}

/// Spells out RE2's `\Q...\E`, which Java's `Pattern.quote` writes and `regex-lite` lacks.
fn without_quoting(source: &str) -> String {
    let (mut plain, mut rest) = (String::new(), source);
    while let Some((before, after)) = rest.split_once('\\') {
        plain += before;
        if let Some(quoted) = after.strip_prefix('Q') {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            plain += &regex_lite::escape(literal);
            rest = after;
        } else {
            let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
            plain.extend(["\\", escaped]);
            rest = after;
        }
    }
    plain + rest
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
        ] {
            let (regex, _) = whole_name_pattern(source).unwrap();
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
