//! Shares splits out among writers.

use howdah_job::Split;

/// Runs of neighbouring splits, of even size and at most about `part_bytes`. Their number is a
/// multiple of `slots`, unless that would make them tiny.
pub fn share_out(
    splits: Vec<Box<dyn Split>>,
    part_bytes: u64,
    slots: usize,
) -> Vec<Vec<Box<dyn Split>>> {
    let Some(total) = splits
        .iter()
        .map(|split| split.bytes())
        .sum::<Option<u64>>()
    else {
        return splits.into_iter().map(|split| vec![split]).collect();
    };
    let busy = total
        .div_ceil(part_bytes.max(1))
        .next_multiple_of(slots.max(1) as u64);
    let count = busy.min(total / (part_bytes / 16).max(1)).max(1);
    let (mut parts, mut before, mut last) = (Vec::<Vec<_>>::new(), 0, None);
    for split in splits {
        let bytes = split.bytes().unwrap_or(0);
        let part =
            (u128::from(before + bytes / 2) * u128::from(count) / u128::from(total + 1)) as u64;
        before += bytes;
        match parts.last_mut() {
            Some(run) if last == Some(part) => run.push(split),
            _ => parts.push(vec![split]),
        }
        last = Some(part);
    }
    parts
}
