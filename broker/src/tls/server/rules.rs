//! `ssl.principal.mapping.rules`: the first rule that fits a subject gives the user's name.

use std::str::FromStr;

use regex_lite::{Captures, Regex};

pub(super) struct Rules(Vec<Rule>);

enum Rule {
    Default,
    Rewrite { whole: Regex, pattern: Regex, replacement: String, case: fn(&str) -> String },
}

/// Kafka passes over what it cannot read. That could give a client another user's name.
impl FromStr for Rules {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        loop {
            text = text.trim_start_matches(|it: char| it == ',' || it.is_whitespace());
            if text.is_empty() {
                return Ok(Self(rules));
            }
            let number = rules.len() + 1;
            let wrong = |it| format!("rule {number} of ssl.principal.mapping.rules {it}");
            let (rule, rest) = Rule::read(text).map_err(wrong)?;
            rules.push(rule);
            text = rest;
        }
    }
}

impl Rules {
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.to_owned()),
            Rule::Rewrite { whole, pattern, replacement, case } => {
                whole.is_match(subject).then(|| case(&replace_all(subject, pattern, replacement)))
            }
        })
    }
}

impl Rule {
    /// The first rule of `text`, and what follows it.
    fn read(text: &str) -> Result<(Self, &str), String> {
        let malformed = || {
            "is neither DEFAULT nor RULE:PATTERN/REPLACEMENT/, with L or U at the end if wanted"
                .to_owned()
        };
        let Some(rest) = text.strip_prefix("RULE:") else {
            let (word, rest) = text.split_once(',').unwrap_or((text, ""));
            return (word.trim() == "DEFAULT")
                .then_some((Self::Default, rest))
                .ok_or_else(malformed);
        };
        let (pattern, rest) = up_to_slash(rest).ok_or_else(malformed)?;
        let (replacement, rest) = up_to_slash(rest).ok_or_else(malformed)?;
        let (case, rest) = rest.split_once(',').unwrap_or((rest, ""));
        let case = match case.trim() {
            "" => str::to_owned,
            "L" => str::to_lowercase,
            "U" => str::to_uppercase,
            _ => return Err(malformed()),
        };
        let compile = |it: &str| {
            Regex::new(it).map_err(|it| format!("has a pattern that cannot be used: {it}"))
        };
        let (whole, pattern) = (compile(&format!(r"\A(?:{pattern})\z"))?, compile(pattern)?);
        Ok((Self::Rewrite { whole, pattern, replacement: replacement.into(), case }, rest))
    }
}

/// Splits at the first slash that is not escaped.
fn up_to_slash(text: &str) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    loop {
        match characters.next()? {
            (end, '/') => return Some((&text[..end], &text[end + 1..])),
            (_, '\\') => _ = characters.next(),
            _ => {}
        }
    }
}

/// As in Java, and unlike in Rust, an empty match may follow directly on another.
fn replace_all(subject: &str, pattern: &Regex, replacement: &str) -> String {
    let (mut name, mut copied, mut next) = (String::new(), 0, Some(0));
    while let Some(groups) = next.and_then(|start| pattern.captures_at(subject, start))
        && let Some(found) = groups.get(0)
    {
        name.push_str(&subject[copied..found.start()]);
        expand(replacement, &groups, &mut name);
        copied = found.end();
        next = match found.is_empty() {
            true => subject[copied..].chars().next().map(|it| copied + it.len_utf8()),
            false => Some(copied),
        };
    }
    name + &subject[copied..]
}

fn expand(replacement: &str, groups: &Captures, name: &mut String) {
    let mut characters = replacement.chars();
    while let Some(character) = characters.next() {
        if character == '\\' {
            name.extend(characters.next());
        } else if character == '$'
            && let Some((group, rest)) = reference(characters.as_str(), groups)
        {
            name.push_str(group);
            characters = rest.chars();
        } else {
            name.push(character);
        }
    }
}

/// The group that `text` begins with, by `{name}` or by as many digits as still make a group's number.
fn reference<'g, 't>(text: &'t str, groups: &Captures<'g>) -> Option<(&'g str, &'t str)> {
    let (group, rest) = match text.strip_prefix('{').and_then(|it| it.split_once('}')) {
        Some((name, rest)) => (groups.name(name), rest),
        None => {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            (1..=digits).rev().find_map(|end| {
                let number = text[..end].parse().ok().filter(|&it| it < groups.len())?;
                Some((groups.get(number), &text[end..]))
            })?
        }
    };
    Some((group.map_or("", |it| it.as_str()), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names are those that Kafka's `SslPrincipalMapper` gives.
    #[test]
    fn subjects_get_the_names_that_kafka_gives() {
        let subject = r"CN=Ann\, B/C,OU=Ops,O=Acme";
        for (rules, name) in [
            ("DEFAULT", Some(subject)),
            ("RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L", Some(r"ann\, b/c@ops")),
            ("RULE:^CN=Bob$/bob/ , RULE:.*O=(\\w{1,9})/$1/U,DEFAULT", Some("ACME")),
            (r"RULE:^.*B\/(.).*$/a\/$1\$1/", Some("a/C$1")),
            ("RULE:^.*O=(A)(x)?.*$/$12-$2-$3/", Some("A2--$3")),
            ("RULE:^.*OU=(?<unit>[^,]*).*$/${unit}/", Some("Ops")),
            ("RULE:.*/twice/", Some("twicetwice")),
            ("RULE:CN=(.*?)/$1/", Some(r"Ann\, B/C,OU=Ops,O=Acme")),
            ("RULE:OU=Ops/part/", None),
            ("", None),
        ] {
            assert_eq!(rules.parse::<Rules>().unwrap().apply(subject).as_deref(), name, "{rules}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_read_is_refused() {
        for rules in ["default", "RULE:a/b", "RULE:a/b/X", "RULE:(/b/", "RULE:(?=a)/b/", r"RULE:a\"]
        {
            let error = format!("DEFAULT,{rules}").parse::<Rules>().err().unwrap();
            assert!(error.starts_with("rule 2 of"), "{error}");
        }
    }
}
