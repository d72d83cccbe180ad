//! Cutting the key space into the ranges that tasks write.

use crate::sort::{KeyRange, Run};

/// Less than this is not worth a file of its own.
const MIN_BYTES: u64 = 8 << 20;
/// Sorted rows are several times smaller than their HFile, and a region is meant to be 10 GiB.
const MAX_BYTES: u64 = 1 << 30;
/// A region with 16 files blocks its writers until it has compacted.
const MAX_FILES_FOR_SPEED: u64 = 12;

/// One range for each region, and several for one that holds more than a thread's share.
/// The largest come first, so that the threads end together.
pub(super) fn plan_ranges(runs: &[Run], splits: &[Vec<u8>], slots: usize) -> Vec<KeyRange> {
    let mut samples: Vec<_> = runs.iter().flat_map(Run::samples).collect();
    samples.sort_unstable();
    cut(&samples, splits, slots)
}

fn cut(mut samples: &[(&[u8], u64)], splits: &[Vec<u8>], threads: usize) -> Vec<KeyRange> {
    let weight = |samples: &[(&[u8], u64)]| samples.iter().map(|(_, bytes)| bytes).sum::<u64>();
    let share = (weight(samples) / threads.max(1) as u64).max(MIN_BYTES);
    let mut ranges = Vec::new();
    let mut start: &[u8] = &[];
    for end in splits.iter().map(Vec::as_slice).chain([&[][..]]) {
        let inside;
        (inside, samples) =
            samples.split_at(samples.partition_point(|(key, _)| end.is_empty() || *key < end));
        let bytes = weight(inside);
        // A region that is barely over a share is left whole.
        let pieces = ((bytes + share * 3 / 4) / share).clamp(1, MAX_FILES_FOR_SPEED);
        let piece_bytes = bytes.div_ceil(pieces.max(bytes.div_ceil(MAX_BYTES)));
        let mut close = |end, filled: u64| {
            let start = std::mem::replace(&mut start, end).to_vec();
            ranges.push((
                filled,
                KeyRange {
                    start,
                    end: end.to_vec(),
                },
            ));
        };
        let mut filled = 0;
        for same_key in inside.chunk_by(|a, b| a.0 == b.0) {
            if filled >= piece_bytes {
                close(same_key[0].0, std::mem::take(&mut filled));
            }
            filled += weight(same_key);
        }
        close(end, filled);
    }
    ranges.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    ranges.into_iter().map(|(_, range)| range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The starts of the ranges, for a megabyte at each of the keys 1 to 200.
    fn starts(splits: &[u8], threads: usize) -> Vec<Vec<u8>> {
        let keys: Vec<_> = (1..=200).map(|key| [key]).collect();
        let samples: Vec<_> = keys.iter().map(|key| (&key[..], 1 << 20)).collect();
        let splits: Vec<_> = splits.iter().map(|&key| vec![key]).collect();
        let ranges = cut(&samples, &splits, threads).into_iter();
        let mut starts: Vec<_> = ranges.map(|range| range.start).collect();
        starts.sort();
        starts
    }

    #[test]
    fn even_regions_get_one_file_each() {
        assert_eq!(starts(&[98], 2), [vec![], vec![98]]);
    }

    #[test]
    fn one_region_or_a_crowded_one_spreads_over_the_threads() {
        assert_eq!(starts(&[], 4), [vec![], vec![51], vec![101], vec![151]]);
        assert_eq!(
            starts(&[3, 250], 2),
            [vec![], vec![3], vec![102], vec![250]]
        );
        assert_eq!(starts(&[], 64).len(), 12);
    }
}
