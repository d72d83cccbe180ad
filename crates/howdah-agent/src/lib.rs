//! An event agent that reads Flume's configuration and speaks its protocols.
//!
//! A [`Source`] puts [`Batch`]es into [`Channel`]s, where they stay until a [`Sink`] acknowledges
//! them. [`Properties`] and a [`Registry`] of component types make a [`Plan`], which an [`Agent`]
//! runs; a [`Daemon`] adds signals, reloading and metrics.
//!
//! ```
//! use howdah_agent::{Context, Flow, Reader, Registry, Sink};
//! use howdah_core::Result;
//!
//! struct Print;
//!
//! impl Sink for Print {
//!     fn process(&mut self, _: &Context, reader: &Reader) -> Result<Flow> {
//!         let Some(taken) = reader.take(100, 1 << 20)? else {
//!             return Ok(Flow::Idle);
//!         };
//!         taken.events().for_each(|event| println!("{:?}", event.body()));
//!         reader.ack(taken.span)?;
//!         Ok(Flow::Busy)
//!     }
//! }
//!
//! let mut registry = Registry::default();
//! registry.sink(&["print"], |_settings| Ok(Box::new(Print)));
//! ```

mod agent;
mod avro;
mod channel;
mod component;
mod config;
mod daemon;
mod event;
mod groups;
mod interceptors;
mod java;
mod letters;
mod metrics;
mod monitor;
mod net;
mod outlet;
mod registry;
mod replay;
pub mod rpc;
mod selector;
mod sinks;
mod sources;
mod template;
mod worker;

pub use agent::{Agent, Environment};
pub use channel::{Channel, Commit, Disk, DiskFile, LocalDisk, Queue, Reader, Span, Taken};
pub use component::{Context, Draft, Flow, Interceptor, Sink, Source, Stop};
pub use config::{Finding, Plan, Properties, Settings, Severity, Variables};
pub use daemon::Daemon;
pub use event::{Batch, BatchBuilder, Event};
pub use howdah_bigquery::{Row, Value};
pub use monitor::{Counter, Log, Monitor, Probe};
pub use outlet::Outlet;
pub use registry::Registry;
pub use replay::Replayed;
pub use sinks::RowFactory;
