//! Verified copies of files and folders between stores.

pub mod copy;
mod throttle;

pub use throttle::Throttle;
