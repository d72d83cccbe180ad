//! Record Ids: a 3-character prefix, a 3-character pod, 9 base-62 digits, and 3 characters that
//! record the letter case of those 15. Byte order is Salesforce's order.

const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CASE_MARKS: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ012345";
const POD: &str = "5g0";

pub fn make(prefix: &str, number: u64) -> String {
    let mut id = String::with_capacity(18);
    id.push_str(prefix);
    id.push_str(POD);
    push_digits(&mut id, number, 9);
    with_case_marks(id)
}

/// The key prefix of the org's `position`th object.
pub fn custom_prefix(position: u64) -> String {
    let mut prefix = String::from("a");
    push_digits(&mut prefix, position, 2);
    prefix
}

/// The number that `make` was given.
pub fn number(id: &str) -> Option<u64> {
    id.get(6..15)?.bytes().try_fold(0, |sum, byte| {
        Some(sum * 62 + DIGITS.iter().position(|&digit| digit == byte)? as u64)
    })
}

/// The 18-character form of a well-formed Id of either length.
pub fn parse(text: &str) -> Option<String> {
    let well_formed =
        matches!(text.len(), 15 | 18) && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    well_formed.then(|| with_case_marks(text[..15].to_owned()))
}

fn push_digits(out: &mut String, number: u64, width: u32) {
    for place in (0..width).rev() {
        out.push(DIGITS[(number / 62_u64.pow(place) % 62) as usize].into());
    }
}

fn with_case_marks(mut id: String) -> String {
    for start in [0, 5, 10] {
        let group = id.bytes().skip(start).take(5).enumerate();
        let bits: usize = group
            .map(|(bit, byte)| usize::from(byte.is_ascii_uppercase()) << bit)
            .sum();
        id.push(CASE_MARKS[bits].into());
    }
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_marks_match_ids_that_salesforce_issued() {
        for issued in ["750ak000009AVi5AAG", "006A000000LZhwNIAT"] {
            assert_eq!(parse(&issued[..15]).unwrap(), issued);
        }
    }

    #[test]
    fn ids_sort_as_their_numbers() {
        let ids: Vec<_> = (0..4000).map(|n| make("001", n)).collect();
        assert!(ids.is_sorted());
        assert_eq!(number(&ids[3999]), Some(3999));
    }
}
