//! The `logger` and `null` sinks.

use howdah_core::Result;

use super::{deliver, describe_headers};
use crate::{Context, Flow, Reader, Settings, Sink};

struct Logger {
    max_bytes: usize,
}

pub(super) fn logger(settings: &Settings) -> Result<Box<dyn Sink>> {
    let max_bytes = settings.number("maxBytesToLog", 16);
    Ok(Box::new(Logger { max_bytes }))
}

impl Sink for Logger {
    fn guarantee(&self, _: bool) -> String {
        format!(
            "to this log only, the first {} bytes of each event",
            self.max_bytes
        )
    }

    fn process(&mut self, context: &Context, reader: &Reader) -> Result<Flow> {
        deliver(context, reader, 100, |taken| {
            for event in taken.events() {
                let shown = &event.body()[..event.body().len().min(self.max_bytes)];
                let hex: String = shown.iter().map(|byte| format!(" {byte:02X}")).collect();
                let printable = |byte: &u8| {
                    if (b' '..=b'~').contains(byte) {
                        char::from(*byte)
                    } else {
                        '.'
                    }
                };
                let text: String = shown.iter().map(printable).collect();
                let headers = describe_headers(event);
                context.log(format_args!(
                    "Event: {{ headers:{headers} body:{hex:<48} {text} }}"
                ));
            }
            Ok(())
        })
    }
}

struct Null {
    batch_size: usize,
}

pub(super) fn null(settings: &Settings) -> Result<Box<dyn Sink>> {
    settings.ignore(&["logEveryNEvents"]);
    let batch_size = settings.batch_size("batchSize", 10_000);
    Ok(Box::new(Null { batch_size }))
}

impl Sink for Null {
    fn guarantee(&self, _: bool) -> String {
        "nothing: it discards every event".to_owned()
    }

    fn process(&mut self, context: &Context, reader: &Reader) -> Result<Flow> {
        deliver(context, reader, self.batch_size, |_| Ok(()))
    }
}
