//! The query string. Each parameter is taken once, and any that is left over is a mistake.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use url::form_urlencoded;

use super::failure::Failure;
use crate::policy::Scope;
use crate::text::excerpt;

type Result<T> = std::result::Result<T, Failure>;

pub(super) struct Parameters {
    given: BTreeMap<String, String>,
    /// What has been asked for, which is what the endpoint takes.
    known: Vec<&'static str>,
}

impl Parameters {
    pub fn of(query: &str) -> Result<Self> {
        let mut given = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let earlier = given.insert(name.to_lowercase(), value.to_string());
            if earlier.is_some_and(|earlier| earlier != value) {
                return Err(Failure::mistake(format!("{:?} is given twice", excerpt(&name))));
            }
        }
        Ok(Self { given, known: Vec::new() })
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.given.remove(name)
    }

    /// `expected` completes "it must be".
    pub fn read<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let wrong =
            || Failure::mistake(format!("{name} must be {expected}, not {:?}", excerpt(&text)));
        read(text.trim()).map(Some).ok_or_else(wrong)
    }

    /// Cruise Control takes all but `true` for false, so that `dryrun=ture` moves data.
    pub fn flag_or(&mut self, name: &'static str, default: bool) -> Result<bool> {
        let flag = self.read(name, "true or false", |text| text.to_lowercase().parse().ok())?;
        Ok(flag.unwrap_or(default))
    }

    pub fn flag(&mut self, name: &'static str) -> Result<bool> {
        self.flag_or(name, false)
    }

    pub fn positive<T: FromStr + PartialOrd + Default>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<T>> {
        self.read(name, "a whole number above 0", positive)
    }

    /// An empty list is a mistake: it comes from an unset variable, and would stand for "all".
    pub fn list<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>> {
        let list = self.read(name, &format!("a list of {expected}"), |text| {
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            items.map(read).collect::<Option<Vec<_>>>().filter(|list| !list.is_empty())
        })?;
        Ok(list.unwrap_or_default())
    }

    pub fn names(&mut self, name: &'static str) -> Result<Vec<String>> {
        self.list(name, "names", |item| Some(item.into()))
    }

    pub fn brokers(&mut self, name: &'static str) -> Result<BTreeSet<i32>> {
        Ok(self.list(name, "broker ids", |id| id.parse().ok())?.into_iter().collect())
    }

    pub fn pattern(&mut self, name: &'static str) -> Result<Option<Scope>> {
        self.text(name).map(pattern).transpose()
    }

    /// Takes parameters that tune what Ottla does not have, such as a cache of proposals.
    pub fn ignore(&mut self, names: &[&'static str]) {
        names.iter().for_each(|name| _ = self.text(name));
    }

    /// Takes a flag that cannot be honoured, and that it would be wrong to pass over.
    pub fn refuse(&mut self, name: &'static str, reason: &str) -> Result<()> {
        match self.flag(name)? {
            true => Err(Failure::mistake(format!("{name}=true is not supported: {reason}"))),
            false => Ok(()),
        }
    }

    pub fn finish(&self) -> Result<()> {
        let Some(name) = self.given.keys().next().map(|name| excerpt(name)) else { return Ok(()) };
        let distance = |known: &str| strsim::damerau_levenshtein(name, &known.to_lowercase());
        let nearest = self.known.iter().min_by_key(|known| distance(known));
        Err(Failure::mistake(match nearest.filter(|it| distance(it) <= it.len().div_ceil(4)) {
            Some(known) => format!("unknown parameter {name:?}; did you mean {known}?"),
            None => format!("unknown parameter {name:?}; there are {}", self.known.join(", ")),
        }))
    }
}

pub(super) fn positive<T: FromStr + PartialOrd + Default>(text: &str) -> Option<T> {
    text.parse().ok().filter(|number| *number > T::default())
}

pub(super) fn pattern(text: String) -> Result<Scope> {
    let start = excerpt(&text).to_owned();
    Scope::new(text)
        .map_err(|error| Failure::mistake(format!("{start:?} is no regular expression: {error}")))
}
