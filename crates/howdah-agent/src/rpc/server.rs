//! The receiving end of one connection.

use std::io::{BufRead, BufReader, ErrorKind};

use bytes::{Buf, Bytes};
use howdah_core::{Error, Result};

use super::{MATCH_BOTH, MATCH_CLIENT, PROTOCOL, PROTOCOL_HASH, STATUS_FAILED, STATUS_OK, frame};
use crate::{
    Batch, Context, Outlet,
    avro::{Decoder, put_bytes, put_long},
    net::{Duplex, RequestLimit, is_timeout},
};

const READ_BYTES: usize = 128 << 10;
const MAX_GUESS: usize = 2 << 20;

enum Call {
    Ping,
    Append(Batch),
    AppendBatch(Batch),
    Unknown,
}

/// Answers calls until the client leaves or the source stops.
pub(crate) fn serve(
    stream: impl Duplex,
    limit: &RequestLimit,
    context: &Context,
    outlet: &Outlet,
) -> Result<()> {
    let counters =
        |kind| ["Received", "Accepted"].map(|it| context.counter(&format!("{kind}{it}Count")));
    let (singles, batches) = (counters("Append"), counters("AppendBatch"));
    let mut stream = BufReader::with_capacity(READ_BYTES, stream);
    let (mut greeted, mut expected) = (false, 0);
    while !context.stop.is_set() {
        match stream.fill_buf() {
            Ok([]) => break,
            Ok(_) => {}
            Err(error) if is_timeout(&error) || error.kind() == ErrorKind::Interrupted => continue,
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) =>
            {
                break;
            }
            Err(error) => return Err(error.into()),
        }
        let mut frame = frame::read(&mut stream, limit, expected)?;
        expected = (frame.payload.len() + frame.payload.len() / 8).min(MAX_GUESS);
        let mut reply = Vec::new();
        let malformed =
            || Error::bad_data("a call is not a well-formed Flume request with UTF-8 headers");
        if !std::mem::replace(&mut greeted, true) {
            shake_hands(&mut frame.payload, &mut reply).ok_or_else(malformed)?;
        }
        let deliver = |batch, [received, accepted]: &[crate::Counter; 2], reply: &mut Vec<u8>| {
            received.add(1);
            let stored = outlet.put(batch).inspect(|()| _ = accepted.add(1));
            reply.extend([0, 0]);
            put_long(reply, stored.map_or(STATUS_FAILED, |()| STATUS_OK));
        };
        match read_call(&mut frame.payload).ok_or_else(malformed)? {
            Call::Ping => {}
            Call::Append(batch) => deliver(batch, &singles, &mut reply),
            Call::AppendBatch(batch) => deliver(batch, &batches, &mut reply),
            Call::Unknown => {
                reply.extend([0, 1, 0]);
                put_bytes(&mut reply, b"the only messages are append and appendBatch");
            }
        }
        frame::write(stream.get_mut(), frame.serial, &[&reply])?;
    }
    Ok(())
}

/// The protocol has never changed, while its hash differs with whatever generated it. So any
/// client's is taken for ours, and no second round is needed.
fn shake_hands(payload: &mut Bytes, reply: &mut Vec<u8>) -> Option<()> {
    let server_hash = read_front(payload, |input| {
        let (_client_hash, _protocol) = (input.fixed(16)?, input.optional(Decoder::bytes)?);
        let server_hash = input.fixed(16)?.to_vec();
        input.optional(|it| it.map(|_| true)).map(|_| server_hash)
    })?;
    if server_hash == *PROTOCOL_HASH {
        put_long(reply, MATCH_BOTH);
        reply.extend([0, 0]);
    } else {
        put_long(reply, MATCH_CLIENT);
        put_long(reply, 1);
        put_bytes(reply, PROTOCOL.as_bytes());
        put_long(reply, 1);
        reply.extend(*PROTOCOL_HASH);
    }
    reply.push(0);
    Some(())
}

fn read_call(payload: &mut Bytes) -> Option<Call> {
    let name = read_front(payload, |input| {
        input.map(|_| true)?;
        input.bytes().map(<[u8]>::to_vec)
    })?;
    let call = match &name[..] {
        b"" => return Some(Call::Ping),
        b"append" => Call::Append(Batch::decode(payload, 1)?),
        b"appendBatch" => {
            let mut blocks = Vec::new();
            while let count @ 1.. = read_front(payload, |input| input.block())? {
                blocks.push(Batch::decode(payload, count)?);
            }
            Call::AppendBatch(Batch::concat(blocks))
        }
        _ => return Some(Call::Unknown),
    };
    payload.is_empty().then_some(call)
}

fn read_front<T>(
    payload: &mut Bytes,
    read: impl FnOnce(&mut Decoder<'_>) -> Option<T>,
) -> Option<T> {
    let mut input = Decoder(payload);
    let value = read(&mut input)?;
    payload.advance(payload.len() - input.0.len());
    Some(value)
}
