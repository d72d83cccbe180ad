//! BigQuery's tables, values and both write transports.
//!
//! A [`Client`] reads a table's [`Schema`], by which a [`Format`] encodes each [`Row`]. The rows
//! then go through [`Client::insert_all`] or a [`WriteStream`]. [`TableSink`] loads Arrow batches.

mod auth;
mod client;
mod copy;
mod failure;
mod grpc;
mod id;
mod rest;
mod rows;
mod schema;

pub use auth::Credentials;
pub use client::{Client, Options};
pub use copy::TableSink;
pub use failure::{Cause, Failure, RowError};
pub use grpc::{Appended, StreamKind, WriteStream};
pub use id::TableId;
pub use rest::Table;
pub use rows::{Format, MAX_ROW_BYTES, Row, Value};
pub use schema::{Column, ColumnType, Mode, Schema};
