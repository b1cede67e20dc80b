//! The syntax of `java.util.Properties`.
//!
//! The `java-properties` crate would not do: it takes a backslash in a comment for an escape, and
//! refuses the pairs of escapes in which Java writes a character beyond U+FFFF.

use super::saved::{LineError, decode};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Debug, PartialEq)]
pub(super) struct Property {
    /// The first, if it goes on over several.
    pub line: usize,
    pub name: String,
    pub value: String,
}

/// In the file's order, and with every mention of a name.
pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Property>, LineError> {
    let text = decode(bytes)?;
    let mut lines = text.lines().map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut properties = Vec::new();
    while let Some((mut part, line)) = lines.next() {
        if part.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while let Some(start) = continued(part) {
            whole += start;
            // Until there is something to go on from, the next line may still be a comment.
            part = if whole.is_empty() { "" } else { lines.next().map_or("", |it| it.0) };
        }
        whole += part;
        if !whole.is_empty() {
            let (name, value) = split(&whole);
            let problem = r"\u must have four hex digits after it; for a backslash, write \\";
            let read = |text| unescape(text).ok_or(LineError { line, problem: problem.into() });
            properties.push(Property { line, name: read(name)?, value: read(value)? });
        }
    }
    Ok(properties)
}

/// Without its last backslash, if that is not itself escaped.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| &line[..line.len() - 1])
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|c: char| {
        let ends = !is_escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        is_escaped = !is_escaped && c == '\\';
        ends
    });
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (name, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    let (mut chars, mut units) = (text.chars(), Vec::new());
    while let Some(char) = chars.next() {
        let char = match (char == '\\').then(|| chars.next()).flatten() {
            Some('u') => {
                let unit =
                    (0..4).try_fold(0, |unit, _| Some(unit << 4 | chars.next()?.to_digit(16)?));
                units.push(unit? as u16);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            other => other.unwrap_or(char),
        };
        units.extend_from_slice(char.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_java_reads() {
        let cases: [(&str, &[(&str, &str)]); 14] = [
            ("a=1\r\nb : 2\rc 3\n\td\x0c=\t4 ", &[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4 ")]),
            ("a\n=b\nc==d\ne = :f", &[("a", ""), ("", "b"), ("c", "=d"), ("e", ":f")]),
            ("# C:\\users\\\n ! a=1\na=b # c", &[("a", "b # c")]),
            ("a=1,\\\n    2,\\\r\n\t#3\nb=4", &[("a", "1,2,#3"), ("b", "4")]),
            ("a=1\\\n\nb=2", &[("a", "1"), ("b", "2")]),
            ("a=1\\\\\nb=2\\\\\\\n3", &[("a", "1\\"), ("b", "2\\3")]),
            ("a=1\\", &[("a", "1")]),
            ("a\\\n  b=1", &[("ab", "1")]),
            ("\\\n#a=1\nb=2", &[("b", "2")]),
            (r"a\=b\:c\ d=\ e", &[("a=b:c d", " e")]),
            (r"a=PLAINTEXT\://h\:1", &[("a", "PLAINTEXT://h:1")]),
            (r"a=\t\n\r\f\b", &[("a", "\t\n\r\x0cb")]),
            ("a=\\u00e4\\uD83E\\udda6", &[("a", "ä🦦")]),
            ("a=1\na=2", &[("a", "1"), ("a", "2")]),
        ];
        for (text, expected) in cases {
            let read = parse(text.as_bytes()).unwrap();
            let read = Vec::from_iter(read.iter().map(|it| (&*it.name, &*it.value)));
            assert_eq!(read, expected, "{text:?}");
        }
    }

    #[test]
    fn lines_are_counted_as_an_editor_counts_them() {
        let read = parse(b"#\r\na=\\\r\n1\r\rb=2").unwrap();
        assert_eq!([read[0].line, read[1].line], [2, 5]);
        for broken in ["\na=C:\\users", "\na=\\u12", "\na=\\uD83E", "\na=\\u+123"] {
            assert_eq!(parse(broken.as_bytes()).unwrap_err().line, 2);
        }
    }
}
