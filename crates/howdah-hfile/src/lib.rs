//! HFile version 3, the format of HBase's store files. The crate does no I/O of its own: a
//! [`Writer`] takes any `Write`, and a [`Reader`] any [`Source`].
//!
//! ```text
//! data blocks, with leaf index blocks and Bloom chunks between them
//! intermediate index blocks
//! root index | meta index | file info | Bloom index        read when the file is opened
//! trailer, 4096 bytes
//! ```
//!
//! Integers are big-endian. A block holds at most 1 GiB, and so does a cell.

mod block;
mod bloom;
mod cell;
mod cell_snappy;
mod codec;
mod decode;
mod encode;
mod index;
mod reader;
mod settings;
mod trailer;
mod verify;
mod wire;
mod writer;

pub use cell::{Cell, CellKind, Entry, Key, MAX_ROW_LENGTH, Printable};
pub use encode::shared_length;
pub use reader::{Reader, Source, Summary};
pub use settings::{Bloom, Compression, Encoding, Settings};
pub use verify::Verified;
pub use wire::{Input, write_leb128, write_vlong};
pub use writer::{Writer, Written};
