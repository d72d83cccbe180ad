//! The contents of base64 fields, each of which takes a call of its own.

use std::io::{self, Read};

use base64::{prelude::BASE64_STANDARD, write::EncoderWriter};

use super::{Reader, rest};
use crate::{
    ApiResult, Filter, Scope,
    client::Call,
    decode::json::{Blob, Fetched},
    error::retrying,
    http::cut,
};

/// Appends the blob to `cell`, in base64.
pub(super) fn fetch(reader: &Reader, blob: &Blob, cell: &mut Vec<u8>) -> ApiResult<Fetched> {
    let client = &reader.client;
    let call = Call::get(blob.link).accepting("*/*");
    let start = cell.len();
    let outcome = retrying(client.retry(), || {
        cell.truncate(start);
        let mut body = client.send(&call)?.body.take(blob.room as u64 + 1);
        let mut encoder = EncoderWriter::new(&mut *cell, &BASE64_STANDARD);
        let size = io::copy(&mut body, &mut encoder).map_err(cut)?;
        encoder.finish().map_err(cut)?;
        Ok(size)
    });
    match outcome {
        Ok(size) if size > blob.room as u64 => Ok(Fetched::TooLarge),
        Ok(_) => Ok(Fetched::Appended),
        Err(error)
            if error.has_code(&["NOT_FOUND", "ENTITY_IS_DELETED"]) && is_deleted(reader, blob)? =>
        {
            // Salesforce lists the rows in the recycle bin, but does not serve their blobs.
            Ok(match reader.scope {
                Scope::All => Fetched::Appended,
                Scope::Live => Fetched::RecordGone,
            })
        }
        Err(error) => Err(error.context(format_args!("the contents of record {}", blob.record_id))),
    }
}

fn is_deleted(reader: &Reader, blob: &Blob) -> ApiResult<bool> {
    let only_it = Filter::default().with_ids(&[blob.record_id.to_owned()]);
    Ok(blob.record_is_deleted
        || rest::count(&reader.client, &reader.object.name, &only_it, Scope::Live)? == 0)
}
