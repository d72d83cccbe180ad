//! A bandwidth limit that concurrent copies share.

use std::{
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Paces reads to a number of bytes a second. Clones share the limit.
///
/// It is serialised as its rate alone, so a task in another process has the whole rate to itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Throttle {
    bytes_per_second: NonZero<u64>,
    /// When the bytes that were let through so far are paid for.
    #[serde(skip)]
    paid_until: Arc<Mutex<Option<Instant>>>,
}

impl Throttle {
    /// Idle time earns no more credit than this, which bounds the burst after a pause.
    const MOST_CREDIT: Duration = Duration::from_millis(100);

    pub fn new(bytes_per_second: NonZero<u64>) -> Self {
        Self {
            bytes_per_second,
            paid_until: Arc::default(),
        }
    }

    pub fn bytes_per_second(&self) -> u64 {
        self.bytes_per_second.get()
    }

    /// An equal part of the rate, for each of that many processes.
    #[must_use]
    pub(crate) fn share(&self, processes: usize) -> Self {
        let rate = self.bytes_per_second() / processes.max(1) as u64;
        Self::new(NonZero::new(rate).unwrap_or(NonZero::<u64>::MIN))
    }

    /// Sleeps until `bytes` more are within the limit.
    pub fn pace(&self, bytes: u64) {
        std::thread::sleep(self.delay(bytes, Instant::now()));
    }

    fn delay(&self, bytes: u64, now: Instant) -> Duration {
        let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second() as f64);
        let earliest = now.checked_sub(Self::MOST_CREDIT).unwrap_or(now);
        let mut paid_until = self.paid_until.lock();
        let due = paid_until.map_or(now, |paid| paid.max(earliest)) + cost;
        *paid_until = Some(due);
        due.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_one_rate_and_idle_time_is_not_saved_up() {
        let throttle = Throttle::new(NonZero::new(1000).unwrap());
        let start = Instant::now();
        assert_eq!(throttle.delay(500, start), Duration::from_millis(500));
        assert_eq!(throttle.clone().delay(1500, start), Duration::from_secs(2));
        let later = start + Duration::from_secs(3600);
        assert_eq!(throttle.delay(1000, later), Duration::from_millis(900));
    }
}
