//! `Double.toString` and `Float.toString` as Java had them up to release 18.
//!
//! Those do not always give the shortest digits: 2e23 is `1.9999999999999998E23`. Row keys must
//! match those that Hive wrote, so this follows the same method, Steele and White's, down to the
//! width of the integers that it works in.

use std::ops::{Add, Div, Mul, Rem, Shl};

use num_bigint::BigUint;

/// Where the leading one of [`Binary::fraction`] is.
const POINT: i32 = 52;

pub fn write_f64(out: &mut Vec<u8>, value: f64) {
    // Java's digits are the shortest ones here, and there is a much faster way to those.
    if (0.01..1e7).contains(&value.abs()) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        write_f64_by_steps(out, value);
    }
}

pub(super) fn write_f64_by_steps(out: &mut Vec<u8>, value: f64) {
    write(out, value, || {
        Binary::new(value.abs().to_bits(), f64::MANTISSA_DIGITS, 1023)
    });
}

pub fn write_f32(out: &mut Vec<u8>, value: f32) {
    write(out, value.into(), || {
        Binary::new(value.abs().to_bits().into(), f32::MANTISSA_DIGITS, 127)
    });
}

fn write(out: &mut Vec<u8>, value: f64, binary: impl FnOnce() -> Binary) {
    if value.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if value.is_infinite() {
        out.extend_from_slice(b"Infinity");
    } else if value == 0.0 {
        out.extend_from_slice(b"0.0");
    } else {
        binary().digits().write(out);
    }
}

/// A positive number: `fraction * 2^(exponent - POINT)`.
struct Binary {
    fraction: u64,
    exponent: i32,
    /// How many bits of the fraction the type can hold at this size.
    precision: i32,
}

impl Binary {
    fn new(bits: u64, width: u32, bias: i32) -> Self {
        let hidden = 1 << (width - 1);
        let (fraction, exponent) = match (bits >> (width - 1)) as i32 {
            0 => (bits, 1),
            exponent => (bits & (hidden - 1) | hidden, exponent),
        };
        let precision = fraction.ilog2() as i32 + 1;
        Self {
            fraction: fraction << (POINT + 1 - precision),
            exponent: exponent - bias - (width as i32 - precision),
            precision,
        }
    }

    fn digits(&self) -> Digits {
        let zeros = self.fraction.trailing_zeros() as i32;
        let used = POINT + 1 - zeros;
        let after_point = (used - self.exponent - 1).max(0);
        if after_point == 0 && self.exponent <= 62 {
            return self.whole_digits();
        }
        let mantissa = self.fraction as f64 / (1u64 << POINT) as f64;
        #[expect(
            clippy::approx_constant,
            reason = "the estimate must err as Java's does"
        )]
        let power = ((mantissa - 1.5) * 0.289_529_654
            + 0.176_091_259
            + f64::from(self.exponent) * 0.301_029_995_663_981)
            .floor() as i32;

        // value / 10^power = rest / unit, and `margin` is half the gap to the next value.
        let (rest_fives, unit_fives) = ((-power).max(0) as u32, power.max(0) as u32);
        let top = rest_fives as i32 + after_point + self.exponent;
        let mut twos = [
            top - (used - 1),
            unit_fives as i32 + after_point,
            top - self.precision - i32::from(used == 1),
        ];
        let common = twos[0].min(twos[1]).min(twos[2]);
        twos = twos.map(|count| count - common);
        let ratio = Ratio {
            odd: self.fraction >> zeros,
            fives: [rest_fives, unit_fives, rest_fives],
            twos: twos.map(|count| count as u32),
            power,
        };
        let rest_bits = used + twos[0] + bits_of_fives(rest_fives);
        match rest_bits.max(twos[1] + 1 + bits_of_fives(unit_fives + 1)) {
            ..32 => ratio.digits_wrapping(|wide| (wide as i32).into()),
            32..64 => ratio.digits_wrapping(|wide| wide),
            64..120 => ratio.digits_exactly::<u128>(),
            _ => ratio.digits_exactly::<BigUint>(),
        }
    }

    /// A whole number keeps all its digits but those far below its precision.
    fn whole_digits(&self) -> Digits {
        let whole = (u128::from(self.fraction) << self.exponent >> POINT) as u64;
        let dropped = (1u64 << (self.exponent - self.precision - 1).max(0)).ilog10();
        let unit = 10u64.pow(dropped);
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format((whole + unit / 2) / unit);
        let mut digits = Digits::new(text.len() as i32 - 1 + dropped as i32);
        for digit in text.trim_end_matches('0').bytes() {
            digits.push(digit - b'0');
        }
        digits
    }
}

fn bits_of_fives(count: u32) -> i32 {
    match count {
        0 => 0,
        1..27 => 5u64.pow(count).ilog2() as i32 + 1,
        _ => count as i32 * 3,
    }
}

/// The rest, the unit and the margin, as powers of five and two. The rest has `odd` as a factor.
struct Ratio {
    odd: u64,
    fives: [u32; 3],
    twos: [u32; 3],
    power: i32,
}

/// One digit, and whether the digits so far, or those rounded up, already identify the value.
struct Step {
    digit: u8,
    low: bool,
    high: bool,
    past_half: std::cmp::Ordering,
}

impl Ratio {
    fn digits_wrapping(&self, wrap: impl Fn(i64) -> i64) -> Digits {
        let [scale, unit, mut margin] = [0, 1, 2].map(|i| 5i64.pow(self.fives[i]) << self.twos[i]);
        let mut rest = self.odd as i64 * scale;
        Digits::collect(self.power, |first| {
            let digit = (rest / unit) as u8;
            rest = rest % unit * 10;
            margin = wrap(margin.wrapping_mul(10));
            let overflowed = !first && margin <= 0;
            Step {
                digit,
                low: overflowed || rest < margin,
                high: overflowed || wrap(rest.wrapping_add(margin)) > unit * 10,
                past_half: wrap((rest << 1).wrapping_sub(unit * 10)).cmp(&0),
            }
        })
    }

    fn digits_exactly<N>(&self) -> Digits
    where
        N: Ord + From<u64> + TryInto<u8> + Shl<u32, Output = N>,
        for<'a> &'a N: Add<Output = N> + Mul<Output = N> + Div<Output = N> + Rem<Output = N>,
    {
        let [scale, unit, mut margin] = [0, 1, 2].map(|i| {
            let fives = (0..self.fives[i]).fold(N::from(1), |n, _| &n * &N::from(5));
            fives << self.twos[i]
        });
        let ten = N::from(10);
        let (mut rest, ten_units) = (&N::from(self.odd) * &scale, &unit * &ten);
        Digits::collect(self.power, |_| {
            let digit = (&rest / &unit).try_into().unwrap_or(0);
            rest = &(&rest % &unit) * &ten;
            margin = &margin * &ten;
            Step {
                digit,
                low: rest < margin,
                high: &rest + &margin >= ten_units,
                past_half: (&rest + &rest).cmp(&ten_units),
            }
        })
    }
}

/// `d.ddd * 10^power`.
struct Digits {
    text: [u8; 24],
    count: usize,
    power: i32,
}

impl Digits {
    fn new(power: i32) -> Self {
        Self {
            text: [b'0'; 24],
            count: 0,
            power,
        }
    }

    fn push(&mut self, digit: u8) {
        self.text[self.count] = b'0' + digit;
        self.count += 1;
    }

    fn collect(power: i32, mut next: impl FnMut(bool) -> Step) -> Self {
        let mut digits = Self::new(power);
        let mut step = next(true);
        if step.digit == 0 && !step.high {
            digits.power -= 1;
        } else {
            digits.push(step.digit);
        }
        let mut needs_second = !(-3..8).contains(&digits.power);
        while std::mem::take(&mut needs_second) || !(step.low || step.high) {
            step = next(false);
            digits.push(step.digit);
        }
        let nearer_above = step.past_half.then((step.digit % 2).cmp(&0)).is_gt();
        if step.high && (!step.low || nearer_above) {
            digits.round_up();
        }
        digits
    }

    fn round_up(&mut self) {
        for digit in self.text[..self.count].iter_mut().rev() {
            if *digit != b'9' {
                *digit += 1;
                return;
            }
            *digit = b'0';
        }
        self.text[0] = b'1';
        self.power += 1;
    }

    fn write(&self, out: &mut Vec<u8>) {
        if (-3..0).contains(&self.power) {
            out.extend_from_slice(&b"0.00"[..(1 - self.power) as usize]);
            return out.extend_from_slice(&self.text[..self.count]);
        }
        let plain = (0..7).contains(&self.power);
        let whole = if plain { self.power as usize + 1 } else { 1 };
        out.extend_from_slice(&self.text[..whole]);
        out.push(b'.');
        out.extend_from_slice(&self.text[whole..self.count.max(whole + 1)]);
        if !plain {
            out.push(b'E');
            out.extend_from_slice(itoa::Buffer::new().format(self.power).as_bytes());
        }
    }
}
