//! The clients that a rule's host stands for: all, one address, or a range in CIDR notation.

use std::net::IpAddr;

use super::terms::WILDCARD;

#[derive(Clone, Copy)]
pub(super) enum Hosts {
    All,
    /// Those of the same family that differ from `base` only in their lowest `free_bits`.
    Range {
        base: IpAddr,
        free_bits: u32,
    },
}

impl Hosts {
    pub fn parse(text: &str) -> Option<Self> {
        if text == WILDCARD {
            return Some(Self::All);
        }
        let (address, length) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let address: IpAddr = address.parse().ok()?;
        let free_bits = match length {
            Some(length) => width(address).checked_sub(length.parse().ok()?)?,
            None => 0,
        };
        let base = address.to_canonical();
        (free_bits <= width(base)).then_some(Self::Range { base, free_bits })
    }

    /// A port that is bound to IPv6 sees IPv4 clients under mapped addresses.
    pub fn contains(self, address: IpAddr) -> bool {
        let Self::Range { base, free_bits } = self else { return true };
        let difference = match (base, address.to_canonical()) {
            (IpAddr::V4(base), IpAddr::V4(address)) => (base.to_bits() ^ address.to_bits()).into(),
            (IpAddr::V6(base), IpAddr::V6(address)) => base.to_bits() ^ address.to_bits(),
            _ => return false,
        };
        u128::BITS - difference.leading_zeros() <= free_bits
    }
}

fn width(address: IpAddr) -> u32 {
    if address.is_ipv4() { u32::BITS } else { u128::BITS }
}
