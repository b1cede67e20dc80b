//! A module's settings as a query string, in both directions: the body is the module itself.

use url::form_urlencoded;

use crate::policy::{Limits, Mode, Parameters, Wishes};

pub(crate) fn to_query(Wishes { topics, parameters, limits, mode }: &Wishes) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(topics.iter().map(|topics| ("topics", topics.pattern())));
    match parameters {
        Some(none) if none.is_empty() => query.append_pair("param", ""),
        some => {
            query.extend_pairs(some.iter().flatten().map(|(k, v)| ("param", format!("{k}={v}"))))
        }
    };
    if let Some(Limits { fuel, batch_fuel, memory }) = *limits {
        let limits = [("fuel", fuel), ("batch_fuel", batch_fuel), ("memory", memory.as_u64())];
        query.extend_pairs(limits.map(|(name, value)| (name, value.to_string())));
    }
    query.extend_pairs((*mode == Mode::Shadow).then_some(("shadow", "true"))).finish()
}

pub(super) fn from_query(query: &str) -> Result<Wishes, String> {
    let mut wishes = Wishes::default();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let wrong = || format!("{name} cannot be {value:?}");
        let number = || value.parse().map_err(|_| wrong());
        match &*name {
            "topics" => wishes.topics = Some(value.to_string().try_into()?),
            "param" => add_parameter(wishes.parameters.get_or_insert_default(), &value)?,
            "fuel" => wishes.limits.get_or_insert_default().fuel = number()?,
            "batch_fuel" => wishes.limits.get_or_insert_default().batch_fuel = number()?,
            "memory" => {
                wishes.limits.get_or_insert_default().memory =
                    value.parse().map_err(|_| wrong())?;
            }
            "shadow" => {
                let is_shadow = value.parse().map_err(|_| wrong())?;
                wishes.mode = if is_shadow { Mode::Shadow } else { Mode::Active };
            }
            // A misspelt `shadow` must not load the module for real.
            _ => {
                return Err(format!(
                    "unknown {name:?}; there are topics, param, shadow, fuel, batch_fuel and memory"
                ));
            }
        }
    }
    Ok(wishes)
}

/// Takes `KEY=VALUE`. An empty text adds nothing, which is how to ask for no parameters at all.
pub(crate) fn add_parameter(parameters: &mut Parameters, text: &str) -> Result<(), String> {
    match text.split_once('=') {
        Some((name, value)) => _ = parameters.insert(name.trim().into(), value.into()),
        None if text.is_empty() => {}
        None => return Err(format!("write the parameter {text:?} as KEY=VALUE")),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wishes_arrive_as_they_were_sent() {
        let file = b"topics = 'a+|b&c'\nmode = 'shadow'\nparameters.x = 'y=z'\nlimits.fuel = 7";
        let files = [&file[..], b"topics = ''"].map(|file| Wishes::from_file(file).unwrap());
        for wishes in files.into_iter().chain([Wishes::default()]) {
            let arrived = from_query(&to_query(&wishes)).unwrap();
            assert_eq!(format!("{arrived:?}"), format!("{wishes:?}"));
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for query in ["shadow", "shadow=yes", "shaddow=true", "param=x", "topics=(", "fuel=-1"] {
            assert!(from_query(query).is_err(), "{query}");
        }
    }
}
