//! Retrying with exponential backoff.

use std::time::Duration;

use crate::{Kind, Result};

/// How often, and how patiently, to repeat an operation whose error is [`Kind::Retryable`].
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub attempts: u32,
    pub first_pause: Duration,
    pub longest_pause: Duration,
}

impl Default for Retry {
    /// Gives up after about a minute.
    fn default() -> Self {
        Self {
            attempts: 9,
            first_pause: Duration::from_millis(300),
            longest_pause: Duration::from_secs(30),
        }
    }
}

impl Retry {
    /// Retries without pausing, for tests.
    pub fn immediate(attempts: u32) -> Self {
        Self {
            attempts,
            first_pause: Duration::ZERO,
            longest_pause: Duration::ZERO,
        }
    }

    pub fn run<T>(&self, mut operation: impl FnMut() -> Result<T>) -> Result<T> {
        for failures in 1..self.attempts {
            match operation() {
                Err(error) if error.kind() == Kind::Retryable => self.pause(failures),
                outcome => return outcome,
            }
        }
        operation()
    }

    /// Sleeps for as long as is due after that many failures in a row.
    pub fn pause(&self, failures: u32) {
        let doubled = self
            .first_pause
            .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        // Jitter keeps workers that failed together from coming back together.
        std::thread::sleep(
            doubled
                .min(self.longest_pause)
                .mul_f64(0.75 + fastrand::f64() / 4.0),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn calls_until_it_gives_up(error: Error) -> u32 {
        let mut calls = 0;
        let result: Result<()> = Retry::immediate(4).run(|| {
            calls += 1;
            Err(error.clone())
        });
        assert_eq!(result, Err(error));
        calls
    }

    #[test]
    fn repeats_only_what_is_retryable() {
        assert_eq!(calls_until_it_gives_up(Error::retryable("busy")), 4);
        assert_eq!(calls_until_it_gives_up(Error::failed("denied")), 1);
    }
}
