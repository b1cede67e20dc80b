//! Keeps what clients, files, stores and policies supply from acting on a terminal or a log.

use std::borrow::Cow;
use std::fmt::Write;

const ESCAPE_BYTES_MAX: usize = r"\udb40\udc01".len();

/// Whether it can end a line, drive a terminal, reorder what follows or hide text. The joiners that
/// scripts and emoji need do none of that.
pub(crate) fn is_active(char: char) -> bool {
    char.is_control()
        || matches!(char,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}')
}

/// One line that is only shown. It has JSON's escapes, so a line of JSON keeps its meaning.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut line = String::with_capacity(text.len());
    for char in text.chars() {
        match char {
            '\n' => line += r"\n",
            _ if is_active(char) => {
                for unit in char.encode_utf16(&mut [0; 2]) {
                    _ = write!(line, r"\u{unit:04x}");
                }
            }
            _ => line.push(char),
        }
    }
    line.into()
}

/// The start of what a user wrote: enough to recognise it, and bounded.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}

/// Leaves out the middle of a text that would take over `bytes_max` once it is escaped. Messages
/// begin with the cause and end with the remedy.
pub(crate) fn abridged(text: &str, bytes_max: usize) -> Cow<'_, str> {
    /// How many bytes of `chars` fit into `room`.
    fn fitting(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits = |char: &char| {
            let bytes = if is_active(*char) { ESCAPE_BYTES_MAX } else { char.len_utf8() };
            room.checked_sub(bytes).map(|left| room = left).is_some()
        };
        chars.take_while(fits).map(char::len_utf8).sum()
    }
    if fitting(text.chars(), bytes_max) == text.len() {
        return text.into();
    }
    let head = fitting(text.chars(), bytes_max / 2);
    let tail = text.len() - fitting(text.chars().rev(), bytes_max / 2);
    format!("{}[{} bytes left out]{}", &text[..head], tail - head, &text[tail..]).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_acts_is_escaped() {
        assert_eq!(inert("größe 👩‍🔧 \"a\\b\""), "größe 👩‍🔧 \"a\\b\"");
        assert_eq!(
            inert("a\nb\r\x1b[2J\u{9b}\u{202e}\u{2028}\u{e0041}"),
            r"a\nb\u000d\u001b[2J\u009b\u202e\u2028\udb40\udc41"
        );
    }

    #[test]
    fn a_long_text_keeps_both_ends() {
        assert_eq!(abridged("cause; remedy", 13), "cause; remedy");
        assert_eq!(abridged("cause: éééé; remedy", 12), "cause:[11 bytes left out]remedy");
    }

    proptest! {
        #[test]
        fn json_keeps_its_meaning(text in "(?s).*") {
            let line = inert(&serde_json::to_string(&text).unwrap()).into_owned();
            prop_assert!(!line.contains(is_active));
            prop_assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
        }

        #[test]
        fn escapes_count_towards_the_bound(text in "(?s).{0,200}") {
            prop_assert!(inert(&abridged(&text, 64)).len() <= 64 + "[800 bytes left out]".len());
        }
    }
}
