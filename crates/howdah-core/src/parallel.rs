//! Running a function over items on a stated number of threads.
//!
//! The threads are the call's own rather than a shared pool's, because most work here also waits
//! on a network, and each caller knows how many requests it wants in flight.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::Result;

/// Applies `work` to every item on up to `width` threads, and returns the results in order.
///
/// With a width of one, or one item, it runs on the calling thread.
pub fn parallel_map<T: Send, R: Send>(
    width: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    let width = width.min(items.len());
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || queue.lock().next();
    let drain = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            results.lock().push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..width {
            // Where the system refuses more threads, those that exist do the work.
            if std::thread::Builder::new()
                .spawn_scoped(scope, drain)
                .is_err()
            {
                break;
            }
        }
        drain();
    });
    let mut results = results.into_inner();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Like [`parallel_map`], but starts no further item after an error, and returns the first error.
pub fn try_parallel_map<T: Send, R: Send>(
    width: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let failed = AtomicBool::new(false);
    let results = parallel_map(width, items, |item| {
        (!failed.load(Ordering::Relaxed))
            .then(|| work(item).inspect_err(|_| failed.store(true, Ordering::Relaxed)))
    });
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn keeps_the_order_of_the_items() {
        assert!(
            parallel_map(4, 0..100, |n| n * 2)
                .into_iter()
                .eq((0..200).step_by(2))
        );
    }

    #[test]
    fn stops_at_an_error() {
        let seen = Mutex::new(Vec::new());
        let result = try_parallel_map(1, 0..10, |n| {
            seen.lock().push(n);
            if n == 2 {
                Err(Error::failed("two"))
            } else {
                Ok(n)
            }
        });
        assert_eq!(result, Err(Error::failed("two")));
        assert_eq!(seen.into_inner(), [0, 1, 2]);
    }
}
