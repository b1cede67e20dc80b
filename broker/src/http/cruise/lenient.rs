//! JSON as Cruise Control reads it, where quotes are optional: `{2: a|b, "3": 'logs-.*'}`.
//!
//! Its published examples depend on that. No crate reads this dialect: JSON5 wants values quoted,
//! and in Hjson an unquoted one runs to the end of the line.

const DEPTH_MAX: usize = 8;

/// No request has an array in it, and a number is as good as its text.
#[derive(Debug, PartialEq)]
pub(super) enum Node {
    Text(String),
    Object(Vec<(String, Node)>),
}

pub(super) fn parse(text: &str) -> Result<Node, String> {
    let mut reader = Reader { rest: text };
    let node = reader.node(0).and_then(|node| match reader.rest.trim_start() {
        "" => Ok(node),
        _ => Err("the end"),
    });
    let position = text.len() - reader.rest.trim_start().len();
    node.map_err(|expected| format!("the body is not JSON: expected {expected} at byte {position}"))
}

struct Reader<'a> {
    rest: &'a str,
}

/// What should have come next.
type Expected = &'static str;

impl Reader<'_> {
    fn node(&mut self, depth: usize) -> Result<Node, Expected> {
        if !self.eat('{') {
            return self.text(&[',', '}']).map(Node::Text);
        }
        if depth == DEPTH_MAX {
            return Err("less nesting");
        }
        let mut members = Vec::new();
        while !self.eat('}') {
            if !members.is_empty() && !self.eat(',') {
                return Err("`,` or `}`");
            }
            let key = self.text(&[':', ',', '}'])?;
            if !self.eat(':') {
                return Err("`:`");
            }
            members.push((key, self.node(depth + 1)?));
        }
        Ok(Node::Object(members))
    }

    fn text(&mut self, ends: &[char]) -> Result<String, Expected> {
        self.rest = self.rest.trim_start();
        let (text, rest) = if self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text = strings.next().and_then(Result::ok).ok_or("a well-formed string")?;
            (text, &self.rest[strings.byte_offset()..])
        } else if let Some(inside) = self.rest.strip_prefix('\'') {
            let (text, rest) = inside.split_once('\'').ok_or("a string that ends")?;
            (text.into(), rest)
        } else {
            match self.rest.split_at(bare_length(self.rest, ends)) {
                ("", _) => return Err("a name or a value"),
                (text, rest) => (text.into(), rest),
            }
        };
        self.rest = rest;
        Ok(text.trim().into())
    }

    fn eat(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}

/// Braces that the text opens are its own, so that a pattern such as `t[0-9]{1,3}` stays whole.
fn bare_length(text: &str, ends: &[char]) -> usize {
    let mut open = 0_usize;
    let end = text.find(|character| {
        match character {
            _ if open == 0 && ends.contains(&character) => return true,
            '{' => open += 1,
            '}' => open = open.saturating_sub(1),
            _ => {}
        }
        false
    });
    end.unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_optional() {
        let pair = |key: &str, value: &str| (key.to_owned(), Node::Text(value.into()));
        let inner = Node::Object(vec![pair("2", "a|b"), pair("3", r"t\d{1,3}")]);
        let expected = Node::Object(vec![("rf".into(), inner)]);
        for text in [
            r#"{"rf":{"2":"a|b","3":"t\\d{1,3}"}}"#,
            r"{rf:{2:a|b,3:t\d{1,3}}}",
            " { rf : {\n '2' : \" a|b \" ,\n 3 : t\\d{1,3}\n } }\n",
        ] {
            assert_eq!(parse(text).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        for (text, expected) in [
            ("{a:{2:b}", "`,` or `}` at byte 8"),
            ("{a:b}}", "the end at byte 5"),
            ("{a}", "`:` at byte 2"),
            ("{a: }", "a name or a value at byte 4"),
            ("{a:\"b}", "a well-formed string at byte 3"),
            (&"{a:".repeat(100_000), "less nesting at byte 25"),
        ] {
            assert_eq!(parse(text), Err(format!("the body is not JSON: expected {expected}")));
        }
    }
}
