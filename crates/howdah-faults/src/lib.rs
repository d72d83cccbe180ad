//! In-memory stores that crash, lose power and pause on demand, for tests.
