//! Writing ORC's run-length encodings: of bytes, of bits, and version 2 for integers.

use super::rle::WIDTHS;
use crate::varint;

const LONGEST_RUN: usize = 512;
/// A shorter progression saves less than the two headers that it costs.
const SHORTEST_PROGRESSION: usize = 12;

pub fn write_bytes(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let [first, ..] = *bytes {
        let repeats = bytes
            .iter()
            .take(130)
            .take_while(|byte| **byte == first)
            .count();
        let length = if repeats >= 3 {
            out.extend([(repeats - 3) as u8, first]);
            repeats
        } else {
            let next_repeat = bytes
                .windows(3)
                .take(128)
                .position(|three| three[0] == three[1] && three[1] == three[2]);
            let literals = next_repeat.unwrap_or(bytes.len().min(128));
            out.push((0x100 - literals) as u8);
            out.extend_from_slice(&bytes[..literals]);
            literals
        };
        bytes = &bytes[length..];
    }
}

/// `bits` are in Arrow's order, the first in the lowest place.
pub fn write_bits(bits: &[u8], out: &mut Vec<u8>) {
    write_bytes(
        &bits
            .iter()
            .map(|byte| byte.reverse_bits())
            .collect::<Vec<_>>(),
        out,
    );
}

pub fn write_integers(mut values: &[i64], signed: bool, out: &mut Vec<u8>) {
    let stored = |value: i64| {
        if signed {
            varint::zigzag(value)
        } else {
            value as u64
        }
    };
    while !values.is_empty() {
        let window = &values[..values.len().min(LONGEST_RUN)];
        let (start, length) = first_progression(window);
        let length = if start == 0 {
            push_header(3, 0, length, out);
            varint::push_unsigned(out, stored(window[0]));
            varint::push_signed(out, window[1] - window[0]);
            length
        } else {
            write_irregular(&window[..start], stored, out);
            start
        };
        values = &values[length..];
    }
}

/// Where the first long run with a constant step starts and how long it is, else the window's end.
fn first_progression(window: &[i64]) -> (usize, usize) {
    let mut start = 0;
    while let [first, second, ..] = window[start..] {
        let step = second.checked_sub(first);
        let steps = window[start..]
            .windows(2)
            .take_while(|pair| pair[1].checked_sub(pair[0]) == step)
            .count();
        if step.is_some() && steps + 1 >= SHORTEST_PROGRESSION {
            return (start, steps + 1);
        }
        start += steps;
    }
    (window.len(), 0)
}

/// As deltas if the values rise and that is shorter, else each by itself.
fn write_irregular(values: &[i64], stored: impl Fn(i64) -> u64, out: &mut Vec<u8>) {
    let code = width_code(values.iter().map(|value| stored(*value)));
    let span = values[values.len() - 1].checked_sub(values[0]);
    if values.len() > 8 && values[0] < values[1] && span.is_some() && values.is_sorted() {
        let deltas = || {
            values[1..]
                .windows(2)
                .map(|pair| (pair[1] - pair[0]) as u64)
        };
        // In a run of deltas, code 0 means a constant step.
        let delta_code = width_code(deltas()).max(1);
        if delta_code < code {
            push_header(3, delta_code, values.len(), out);
            varint::push_unsigned(out, stored(values[0]));
            varint::push_signed(out, values[1] - values[0]);
            return pack(deltas(), delta_code, out);
        }
    }
    push_header(1, code, values.len(), out);
    pack(values.iter().map(|value| stored(*value)), code, out);
}

fn width_code(numbers: impl Iterator<Item = u64>) -> usize {
    let bits = 64 - numbers.fold(0, |all, number| all | number).leading_zeros();
    WIDTHS.partition_point(|width| u32::from(*width) < bits)
}

fn push_header(encoding: usize, width_code: usize, count: usize, out: &mut Vec<u8>) {
    out.extend(((encoding << 14 | width_code << 9 | (count - 1)) as u16).to_be_bytes());
}

fn pack(numbers: impl Iterator<Item = u64>, width_code: usize, out: &mut Vec<u8>) {
    let width = u32::from(WIDTHS[width_code]);
    let (mut pending, mut bits) = (0u128, 0);
    for number in numbers {
        pending = pending << width | u128::from(number);
        bits += width;
        if bits >= 64 {
            bits -= 64;
            out.extend_from_slice(&((pending >> bits) as u64).to_be_bytes());
        }
    }
    let last = (pending as u64).unbounded_shl(64 - bits).to_be_bytes();
    out.extend_from_slice(&last[..bits.div_ceil(8) as usize]);
}
