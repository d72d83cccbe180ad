//! The built-in sinks.

mod avro;
mod bigquery;
mod files;
mod simple;

pub use bigquery::RowFactory;
use howdah_core::Result;

use crate::{Context, Flow, Reader, Registry, Settings, Sink, Taken};

/// A batch ends at this size, however few events it has.
const MAX_BATCH_BYTES: usize = 8 << 20;

pub(crate) fn register(registry: &mut Registry) {
    type Build = fn(&Settings) -> Result<Box<dyn Sink>>;
    let built_in: [(&str, &str, Build); 5] = [
        ("hdfs", "hdfs.HDFSEventSink", files::hdfs),
        ("avro", "AvroSink", avro::configure),
        ("file_roll", "RollingFileSink", files::file_roll),
        ("logger", "LoggerSink", simple::logger),
        ("null", "NullSink", simple::null),
    ];
    for (name, class, build) in built_in {
        registry.sink(&[name, &format!("org.apache.flume.sink.{class}")], build);
    }
    bigquery::register(registry);
}

/// Takes the next batch, and counts it as Flume does.
fn take(context: &Context, reader: &Reader, batch_size: usize) -> Result<Option<Taken>> {
    let taken = reader.take(batch_size, MAX_BATCH_BYTES);
    let taken = taken.inspect_err(|_| _ = context.counter("ChannelReadFail").add(1))?;
    count_batch(context, taken.as_ref().map_or(0, Taken::len), batch_size);
    Ok(taken)
}

fn count_batch(context: &Context, size: usize, batch_size: usize) {
    let counter = match size {
        0 => "BatchEmptyCount",
        size if size < batch_size => "BatchUnderflowCount",
        _ => "BatchCompleteCount",
    };
    context.counter(counter).add(1);
    context.counter("EventDrainAttemptCount").add(size as u64);
}

/// Hands the next batch to `send`, then acknowledges it or gives it back.
fn deliver(
    context: &Context,
    reader: &Reader,
    batch_size: usize,
    send: impl FnOnce(&Taken) -> Result<()>,
) -> Result<Flow> {
    let Some(taken) = take(context, reader, batch_size)? else {
        return Ok(Flow::Idle);
    };
    send(&taken).inspect_err(|_| reader.release(taken.span))?;
    reader.ack(taken.span)?;
    context
        .counter("EventDrainSuccessCount")
        .add(taken.span.len());
    Ok(Flow::Busy)
}

/// Headers as Java prints a map.
fn describe_headers(event: crate::Event<'_>) -> String {
    let pairs: Vec<_> = event
        .headers()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    format!("{{{}}}", pairs.join(", "))
}
