//! Reads the users of PLAIN from JAAS, as a setting or a file has it:
//!
//! ```text
//! KafkaServer {
//!     org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";
//! };
//! ```
//!
//! Any part of the text may be a password, so messages give a line and quote nothing.

use super::sasl::{Passwords, add_user};

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const PUNCTUATION: [char; 4] = ['=', ';', '{', '}'];

/// The value of `plain.sasl.jaas.config`: one module.
pub(super) fn users_of_setting(text: &str) -> Result<Passwords, String> {
    let mut reader = Reader { text, rest: text };
    let users = reader.module()?;
    if !reader.is_at_end()? {
        return Err(reader.wants("nothing after the semicolon"));
    }
    users.ok_or_else(|| format!("the login module must be {PLAIN_MODULE}"))
}

/// Those of a listener's own section, or else of the common one.
pub(super) fn users_of_file(text: &str, listener: &str) -> Result<Passwords, String> {
    let own_name = format!("{listener}.KafkaServer");
    let mut reader = Reader { text, rest: text.trim_start_matches('\u{feff}') };
    let (mut own, mut common) = (None, None);
    while !reader.is_at_end()? {
        let (name, mut users) = (reader.word("a section's name")?, Passwords::new());
        reader.expect('{')?;
        while !reader.takes('}')? {
            // Of two modules that have a user, Kafka believes the first.
            users = reader.module()?.into_iter().flatten().chain(users).collect();
        }
        reader.expect(';')?;
        if name.eq_ignore_ascii_case(&own_name) {
            own = Some(users);
        } else if name == "KafkaServer" {
            common = Some(users);
        }
    }
    Ok(own.or(common).unwrap_or_default())
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Reader<'_> {
    /// Its users, if it is PLAIN's. `username` and `password` are the broker's own login.
    fn module(&mut self) -> Result<Option<Passwords>, String> {
        let mut users = (self.word("a login module")? == PLAIN_MODULE).then(Passwords::new);
        if !FLAGS.contains(&&*self.word("the word required")?.to_lowercase()) {
            return Err(self.wants("the word required after the login module"));
        }
        while !self.takes(';')? {
            let option = self.word("NAME=\"VALUE\", or the final semicolon")?;
            self.expect('=')?;
            let value = self.word("a value in quotes")?;
            let Some((name, users)) = option.strip_prefix("user_").zip(users.as_mut()) else {
                continue;
            };
            if value.contains("${") && value.contains('}') {
                return Err(self.wants("the password itself, since ${...} is not replaced,"));
            }
            add_user(users, name, &value).map_err(|it| format!("line {}: {it}", self.line()))?;
        }
        Ok(users)
    }

    /// Bare, or in quotes.
    fn word(&mut self, what: &str) -> Result<String, String> {
        self.skip_blanks()?;
        if let Some(quote @ ('"' | '\'')) = self.rest.chars().next() {
            let (word, rest) = unquote(&self.rest[1..], quote)
                .ok_or_else(|| self.wants("a closing quote, and \\\\ for each backslash,"))?;
            self.rest = rest;
            return Ok(word);
        }
        let is_end = |it: char| it.is_whitespace() || PUNCTUATION.contains(&it) || it == '"';
        let (word, rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() { Err(self.wants(what)) } else { Ok(word.to_owned()) }
    }

    fn takes(&mut self, mark: char) -> Result<bool, String> {
        self.skip_blanks()?;
        Ok(self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some())
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        if self.takes(mark)? { Ok(()) } else { Err(self.wants(&format!("'{mark}'"))) }
    }

    fn is_at_end(&mut self) -> Result<bool, String> {
        self.skip_blanks().map(|()| self.rest.is_empty())
    }

    /// And comments.
    fn skip_blanks(&mut self) -> Result<(), String> {
        loop {
            self.rest = self.rest.trim_start();
            self.rest = if let Some(comment) = self.rest.strip_prefix("/*") {
                comment.split_once("*/").ok_or_else(|| self.wants("the end of a comment"))?.1
            } else if self.rest.starts_with("//") {
                self.rest.split_once('\n').map_or("", |(_, rest)| rest)
            } else {
                return Ok(());
            };
        }
    }

    fn line(&self) -> usize {
        1 + self.text[..self.text.len() - self.rest.len()].matches('\n').count()
    }

    fn wants(&self, what: &str) -> String {
        format!("JAAS needs {what} in its line {}", self.line())
    }
}

/// The text up to `quote`, and what follows that. Java reads some letters and digits after a
/// backslash as control characters, which nobody means in a password.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut word, mut chars) = (String::new(), text.chars());
    loop {
        word.push(match chars.next()? {
            '\n' | '\r' => return None,
            '\\' => chars.next().filter(|it| !"abfnrtv01234567".contains(*it))?,
            end if end == quote => return Some((word, chars.as_str())),
            other => other,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::security::sasl::Secret;

    fn passwords<const N: usize>(users: [(&str, &str); N]) -> Result<Passwords, String> {
        Ok(users.map(|(name, password)| (name.to_owned(), Secret::new(password))).into())
    }

    #[test]
    fn a_setting_gives_its_users_and_not_the_brokers_own_login() {
        let options = r#"username="me" password="mine" user_al = "a \"b\";\\ //é" user_b.o-1='"'"#;
        assert_eq!(
            users_of_setting(&format!("{PLAIN_MODULE} Required {options} user_cy=bare;")),
            passwords([("al", r#"a "b";\ //é"#), ("b.o-1", "\""), ("cy", "bare")])
        );
    }

    #[test]
    fn a_listener_has_its_own_section_of_a_file_or_else_the_common_one() {
        let file = format!(
            "\u{feff}// users\r\nKafkaServer {{\r\n {PLAIN_MODULE} required user_al=\"1\"\r\n\
             /* user_gone=\"2\" */;\r\n other.ScramLoginModule required user_no=\"3\"; }};\r\n\
             inner.KafkaServer {{ {PLAIN_MODULE} required user_bo=\"4\"; }};\r\n\
             Client {{ {PLAIN_MODULE} required user_zk=\"5\"; }};"
        );
        assert_eq!(users_of_file(&file, "OUTER"), passwords([("al", "1")]));
        assert_eq!(users_of_file(&file, "INNER"), passwords([("bo", "4")]));
    }

    #[test]
    fn a_fault_is_named_without_a_word_of_the_text() {
        for (options, problem) in [
            ("required user_al=\"canary\"", "final semicolon"),
            ("required\nuser_al=\"canary;", "closing quote"),
            ("required user_al=\"canary\\n\";", "backslash"),
            ("required user_al=my canary;", "'='"),
            ("user_al=\"canary\";", "required"),
            ("required user_al=\"${canary}\";", "not replaced"),
            ("required user_=\"canary\";", "must not be empty"),
            ("required user_canary=\"\";", "password is empty"),
            ("required; canary", "nothing after"),
            ("required /* canary", "comment"),
        ] {
            let message = users_of_setting(&format!("{PLAIN_MODULE} {options}")).unwrap_err();
            assert!(message.contains(problem) && !message.contains("canary"), "{message}");
        }
        assert!(users_of_setting("my.Module required;").unwrap_err().contains(PLAIN_MODULE));
    }
}
