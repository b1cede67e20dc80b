//! Changes to a valid input that keep most of it valid: extreme numbers, and pieces of other inputs.

use std::ops::Range;

use fastrand::Rng;

use super::{join, parts};

/// Numbers near these powers of two are where sums and conversions go wrong.
const EDGES: [u32; 10] = [0, 0, 1, 7, 15, 31, 32, 62, 63, 64];
const PUNCTUATION: &str = "{}[]()<>:,.\"'\\/=&%#*+?|^$-~ \n\0é\u{2003}";

pub(super) fn mutate(input: &[u8], samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut mutant = Vec::from_iter(parts(input).map(Vec::from));
    for _ in 0..[1, 1, 2, 4][random.usize(..4)] * mutant.len().div_ceil(4) {
        let others = Vec::from_iter(parts(&samples[random.usize(..samples.len())]));
        let (at, other) = (random.usize(..mutant.len()), others[random.usize(..others.len())]);
        let part = &mut mutant[at];
        let (replaced, new) = match random.u8(..12) {
            0 => (stretch(part, random), other[stretch(other, random)].to_vec()),
            1 => (stretch(part, random), Vec::new()),
            2 if others.len() > 1 => (0..part.len(), other.to_vec()),
            _ if !part.contains(&0) && str::from_utf8(part).is_ok() => {
                change_text(part, other, random)
            }
            _ => change_bytes(part, random),
        };
        part.splice(replaced, new);
    }
    join(&mutant)
}

/// What to replace, and with what.
type Change = (Range<usize>, Vec<u8>);

fn change_text(text: &[u8], other: &[u8], random: &mut Rng) -> Change {
    let is_digit = |byte: &u8| byte.is_ascii_digit();
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let is_in_line = |byte: &u8| *byte != b'\n';
    match random.u8(..8) {
        0..4 => (run(text, is_digit, random), extreme(random).to_string().into()),
        4 => (run(text, is_in_word, random), other[run(other, is_in_word, random)].to_vec()),
        5 => (run(text, is_in_line, random), other[run(other, is_in_line, random)].to_vec()),
        6 => {
            let at = run(text, is_in_line, random).start;
            (at..at, [&other[run(other, is_in_line, random)], b"\n"].concat())
        }
        _ => {
            let (at, marks) = (random.usize(..=text.len()), Vec::from_iter(PUNCTUATION.chars()));
            (at..at, marks[random.usize(..marks.len())].to_string().into())
        }
    }
}

fn change_bytes(bytes: &[u8], random: &mut Rng) -> Change {
    let (start, width) = (random.usize(..=bytes.len()), 1 << random.u8(..4));
    let place = start..bytes.len().min(start + width);
    match bytes.get(start) {
        Some(byte) if random.bool() => (start..start + 1, vec![byte ^ 1 << random.u8(..8)]),
        _ => (place, extreme(random).to_be_bytes()[size_of::<i128>() - width..].to_vec()),
    }
}

fn extreme(random: &mut Rng) -> i128 {
    let near_edge = (1 << EDGES[random.usize(..EDGES.len())]) + random.i128(-2..2);
    match random.u8(..6) {
        0 => -near_edge,
        1 | 2 => random.i128(0..100),
        _ => near_edge,
    }
}

fn stretch(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let (start, len_max) = (random.usize(..=bytes.len()), 1_usize << random.u8(..10));
    start..bytes.len().min(start + random.usize(..=len_max))
}

/// One of the longest stretches whose bytes all `belong`.
fn run(text: &[u8], belongs: impl Fn(&u8) -> bool, random: &mut Rng) -> Range<usize> {
    let from = random.usize(..=text.len());
    let inside = text[from..].iter().position(&belongs).map(|ahead| from + ahead);
    let Some(inside) = inside.or_else(|| text.iter().position(&belongs)) else { return from..from };
    let before = text[..inside].iter().rev().take_while(|it| belongs(it)).count();
    inside - before..inside + text[inside..].iter().take_while(|it| belongs(it)).count()
}
