//! Wraps a core module, as plain `cargo build` makes it, into a component.
//!
//! `wit-component` trusts its input: a truncated file makes it panic, and a damaged type section
//! can overflow its stack. So it is given only a valid module, described by the broker's own WIT.

use wasmparser::{Parser, Payload, Validator};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::bindings::HOST_INTERFACE;
use crate::policy::Decision;

type Error = Box<dyn std::error::Error>;

const HEADER: &[u8] = b"\0asm\x01\0\0\0";
pub(super) const WIT: &str = include_str!("../../../wit/policy.wit");

pub(super) fn wrap(wasm: &[u8]) -> Result<Vec<u8>, Error> {
    if !wasm.starts_with(HEADER) {
        return Err("it is not a module built for wasm32-unknown-unknown".into());
    }
    Validator::new().validate_all(wasm).map_err(|error| format!("it is damaged: {error}"))?;
    let (mut module, decisions) = examine(wasm)?;
    if decisions.is_empty() {
        return Err("it exports no decision; use the SDK's `export!` macro".into());
    }
    let component = describe(&mut module, &decisions)
        .and_then(|()| Ok(ComponentEncoder::default().module(&module)?.encode()?));
    let component = component.map_err(|error| {
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        let causes = Vec::from_iter(causes.map(ToString::to_string));
        format!("it does not fit the policy interface: {}", causes.join(": "))
    })?;
    Ok(component)
}

/// The module without its custom sections, and the decisions that it exports.
fn examine(wasm: &[u8]) -> Result<(Vec<u8>, Vec<Decision>), Error> {
    let (mut module, mut decisions) = (HEADER.to_vec(), Vec::new());
    let mut section_start = HEADER.len();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        let Some((_, contents)) = payload.as_section() else { continue };
        let section = &wasm[section_start..contents.end];
        section_start = contents.end;
        match payload {
            Payload::CustomSection(_) => continue,
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let wasmparser::Import { module, name, .. } = import?;
                    if (module, name) != (HOST_INTERFACE, "log") {
                        let allowed = format!("may import only `log` from `{HOST_INTERFACE}`");
                        Err(format!("it imports `{name}` from `{module}`, but {allowed}"))?;
                    }
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let new = decision_of(export?.name)?.filter(|new| !decisions.contains(new));
                    decisions.extend(new);
                }
            }
            _ => {}
        }
        module.extend(section);
    }
    Ok((module, decisions))
}

/// A function of an interface is exported as `INTERFACE#FUNCTION`.
fn decision_of(export: &str) -> Result<Option<Decision>, Error> {
    let interface = export.split_once('#').map(|(interface, _)| interface);
    let Some(interface) = interface.filter(|name| name.starts_with("ottla:")) else {
        return Ok(None);
    };
    match Decision::ALL.into_iter().find(|decision| decision.interface() == interface) {
        None => Err(format!("it exports `{interface}`, which this broker does not know").into()),
        known => Ok(known),
    }
}

fn describe(module: &mut Vec<u8>, decisions: &[Decision]) -> Result<(), Error> {
    let mut wit = Resolve::new();
    let package = wit.push_str("policy.wit", WIT)?;
    for decision in decisions {
        let world = wit.select_world(&[package], Some(&format!("{}-policy", decision.name())))?;
        embed_component_metadata(module, &wit, world, StringEncoding::UTF8)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_module_causes_no_panic() {
        let wasm = include_bytes!("../defaults/default-retention.wasm");
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..200 {
            let mut damaged = wasm.to_vec();
            // The sections that describe a module are at its two ends.
            let from_edge = random.usize(..2000);
            let at = if random.bool() { from_edge } else { wasm.len() - 1 - from_edge };
            match random.u8(..4) {
                0 => damaged.truncate(at),
                _ => damaged[at] ^= 1 << random.u8(..8),
            }
            refused += usize::from(wrap(&damaged).is_err());
        }
        assert!(refused > 0);
    }
}
