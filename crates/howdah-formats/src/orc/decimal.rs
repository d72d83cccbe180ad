//! ORC's decimals: a varint of any length, and a scale.

use howdah_core::{Error, Result};

use crate::io::truncated;

pub fn wide_varint(input: &mut &[u8]) -> Result<i128> {
    let mut stored = 0u128;
    for shift in (0..128).step_by(7) {
        let byte = *input.split_off_first().ok_or_else(truncated)?;
        stored |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((stored >> 1) as i128 ^ -((stored & 1) as i128));
        }
    }
    Err(Error::bad_data("a decimal has more than 38 digits"))
}

/// Each value is stored with a scale of its own. Hive rounds half away from zero.
pub fn rescale(value: i128, from: i64, to: u8) -> Option<i128> {
    let shift = i64::from(to).checked_sub(from)?;
    if shift == 0 || value == 0 {
        return Some(value);
    }
    match 10i128.checked_pow(u32::try_from(shift.unsigned_abs()).ok()?) {
        Some(factor) if shift > 0 => value.checked_mul(factor),
        Some(factor) => {
            Some(value / factor + i128::from((value % factor).abs() >= factor / 2) * value.signum())
        }
        None => (shift < 0).then_some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::rescale;

    #[test]
    fn a_longer_scale_is_rounded_half_away_from_zero() {
        assert_eq!(
            [1249, 1250, -1250, -1249].map(|value| rescale(value, 3, 1)),
            [12, 13, -13, -12].map(Some)
        );
        assert_eq!(
            [rescale(5, -2, 1), rescale(5, 60, 1), rescale(5, 0, 38)],
            [Some(5000), Some(0), None]
        );
    }
}
