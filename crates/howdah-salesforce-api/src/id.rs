//! Record Ids: 15 base-62 digits, and three more that spell out which of them are capitals.

/// In the order in which Salesforce sorts them.
const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const SHORT: usize = 15;

/// The 18-character form of a 15-character Id. Any other text comes back as it is.
pub(crate) fn long_form(id: &str) -> String {
    const SUFFIX: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ012345";
    let mut long = id.to_owned();
    if id.len() == SHORT {
        long.extend(id.as_bytes().chunks(5).map(|group| {
            let capitals = group.iter().rev().fold(0, |bits, digit| {
                bits << 1 | usize::from(digit.is_ascii_uppercase())
            });
            char::from(SUFFIX[capitals])
        }));
    }
    long
}

/// An Id above `low` and no higher than `high`, halfway between them.
pub(crate) fn midpoint(low: &str, high: &str) -> Option<String> {
    let (low, high) = (number(low)?, number(high)?);
    let mut middle = (low < high).then(|| (low + high).div_ceil(2))?;
    let mut digits = [0; SHORT];
    for digit in digits.iter_mut().rev() {
        *digit = DIGITS[(middle % 62) as usize];
        middle /= 62;
    }
    Some(long_form(str::from_utf8(&digits).ok()?))
}

fn number(id: &str) -> Option<u128> {
    id.as_bytes().get(..SHORT)?.iter().try_fold(0, |sum, byte| {
        Some(sum * 62 + DIGITS.iter().position(|digit| digit == byte)? as u128)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_the_suffix_that_salesforce_adds() {
        assert_eq!(long_form("001A0000006Vm9r"), "001A0000006Vm9rIAC");
        assert_eq!(long_form("001A0000006Vm9rIAC"), "001A0000006Vm9rIAC");
    }

    #[test]
    fn finds_a_midpoint_only_between_different_ids() {
        let between = |low, high| midpoint(low, high).map(|id| id[..15].to_owned());
        assert_eq!(
            between("001000000000000", "001000000000010").as_deref(),
            Some("00100000000000V")
        );
        assert_eq!(
            between("001000000000000", "001000000000001").as_deref(),
            Some("001000000000001")
        );
        assert_eq!(between("001000000000001", "001000000000001"), None);
        assert_eq!(between("short", "001000000000001"), None);
    }
}
