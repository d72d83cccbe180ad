//! Flume's Avro RPC.
//!
//! A frame is Netty's, not the Avro specification's: a serial number and a count of buffers, then
//! each buffer after its length, all as big-endian 32-bit integers. Joined, the buffers of a call
//! hold a handshake (until one has succeeded), a map of metadata, the message's name and its
//! parameters; those of a reply hold a handshake, metadata, an error flag and the result.

mod client;
mod frame;
pub(crate) mod server;

use std::sync::LazyLock;

pub use client::{Client, ClientOptions};
use md5::{Digest, Md5};

/// The schema of an event.
pub(crate) const EVENT_FIELDS: &str = r#"[{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]"#;

static PROTOCOL: LazyLock<String> = LazyLock::new(|| {
    let status = r#"{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]}"#;
    let event = format!(r#"{{"type":"record","name":"AvroFlumeEvent","fields":{EVENT_FIELDS}}}"#);
    let one = r#"{"request":[{"name":"event","type":"AvroFlumeEvent"}],"response":"Status"}"#;
    let many = r#"{"request":[{"name":"events","type":{"type":"array","items":"AvroFlumeEvent"}}],"response":"Status"}"#;
    format!(
        r#"{{"protocol":"AvroSourceProtocol","namespace":"org.apache.flume.source.avro","types":[{status},{event}],"messages":{{"append":{one},"appendBatch":{many}}}}}"#
    )
});

static PROTOCOL_HASH: LazyLock<[u8; 16]> = LazyLock::new(|| Md5::digest(&*PROTOCOL).into());

/// The symbols of `HandshakeMatch`.
const MATCH_BOTH: i64 = 0;
const MATCH_CLIENT: i64 = 1;

/// The symbols of `Status`.
const STATUS_OK: i64 = 0;
const STATUS_FAILED: i64 = 1;
