//! The jobs against the Salesforce stand-in and in-memory stores.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod adoption;
mod changes;
mod corpus;
mod crashes;
mod drift;
mod files;
mod lab;
mod model;
mod old_faults;
mod safety;
mod table;
