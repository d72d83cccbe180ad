//! The `netcat` source: a line is an event.

use std::{
    io::Write,
    net::{SocketAddr, TcpStream},
};

use howdah_core::{Error, Result};

use super::lines::{Charset, Lines, MAX_LINE_BYTES};
use crate::{
    BatchBuilder, Context, Outlet, Settings, Source,
    net::{Endpoint, is_timeout},
};

struct Netcat {
    endpoint: Endpoint,
    /// In characters, with the line feed.
    max_length: usize,
    acknowledges: bool,
    charset: Charset,
    batch_size: usize,
}

pub(super) fn configure(settings: &Settings) -> Box<dyn Source> {
    Box::new(Netcat {
        endpoint: Endpoint::new(
            settings,
            settings.required("bind"),
            vec![Endpoint::port(settings)],
        ),
        max_length: settings.number_in("max-line-length", 512, 1..=8 * MAX_LINE_BYTES),
        acknowledges: settings.flag("ack-every-event", true),
        charset: Charset::configure(settings, "encoding"),
        batch_size: settings.batch_size("batchSize", 1000),
    })
}

impl Source for Netcat {
    fn start(&mut self, _: &Context) -> Result<Vec<SocketAddr>> {
        self.endpoint.bind()
    }

    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()> {
        self.endpoint.serve(context, |socket: &TcpStream, _| {
            self.converse(socket, outlet)
        })
    }
}

impl Netcat {
    fn converse(&self, socket: &TcpStream, outlet: &Outlet) -> Result<()> {
        let (mut lines, mut batch) = (Lines::new(self.max_length * 4), BatchBuilder::default());
        let mut acknowledges = self.acknowledges;
        let mut hand_over = |batch: &mut BatchBuilder| {
            let replies = "OK\n".repeat(batch.len());
            outlet.put_patiently(batch.finish())?;
            // A client that has left without reading its replies may still have lines on the way.
            acknowledges = acknowledges && { socket }.write_all(replies.as_bytes()).is_ok();
            Ok::<_, Error>(())
        };
        loop {
            let filled = lines.fill(socket);
            if filled.as_ref().is_err_and(is_timeout) {
                continue;
            }
            let ended = !matches!(filled, Ok(true));
            while let Some(line) = lines.next(ended) {
                let limit = self.max_length;
                let text = self.charset.to_utf8(line.text);
                if line.is_cut
                    || text.len() >= limit
                        && String::from_utf8_lossy(&text).chars().count() >= limit
                {
                    hand_over(&mut batch)?;
                    let refusal = format!(
                        "FAILED: Event exceeds the maximum length ({limit} chars, including newline)\n"
                    );
                    { socket }.write_all(refusal.as_bytes())?;
                    return Err(Error::bad_data(format!(
                        "a line is over max-line-length of {limit}"
                    )));
                }
                batch.push_body(text);
                if batch.len() == self.batch_size {
                    hand_over(&mut batch)?;
                }
            }
            hand_over(&mut batch)?;
            if ended {
                return Ok(filled.map(drop)?);
            }
        }
    }
}
