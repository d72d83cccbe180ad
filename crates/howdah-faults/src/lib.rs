//! Stores that crash, lose power and pause on demand, and the proofs that every job runs on them.
//!
//! A test describes a [`Scenario`]; [`prove_crash_safe`] and [`prove_takeover_safe`] then
//! interrupt its job at every storage call. Never linked into the product.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this crate is test code"
)]

mod faulty;
mod memory;
mod proofs;
mod world;

pub use faulty::{Fault, Injector};
pub use memory::{Flavour, MemoryStore};
pub use proofs::{Scenario, prove_crash_safe, prove_recovery_crash_safe, prove_takeover_safe};
pub use world::{World, visible_files};
