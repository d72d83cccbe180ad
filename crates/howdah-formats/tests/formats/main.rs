#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod avro_schema;
mod damage;
mod independent;
mod memory;
mod merge;
mod orc;
mod read;
mod table;
mod write;
