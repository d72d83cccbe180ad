//! Streaming one page of a Bulk job's results, and resuming it when the connection breaks.
//!
//! Salesforce ignores `Range`, but sends the same bytes every time. So a broken download starts
//! again and skips what was handed out, and a hash proves that it skipped the very same bytes.

use std::{collections::HashSet, io::Read, sync::Arc};

use howdah_core::Error;
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Block, Reader, Step, plan::Task};
use crate::{
    ApiError, ApiResult,
    client::Call,
    decode::{
        BLOCK_BYTES, Table,
        csv::{CsvCutter, fill, take_header},
    },
    error::retrying,
};

/// What the pages of one job share.
struct Job {
    id: String,
    rows: Option<u64>,
    /// The results' path, if each page names the next; `None` if all were listed.
    chained_from: Option<String>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    unfinished_pages: usize,
    rows: u64,
    locators: HashSet<String>,
}

pub(super) struct BulkPage {
    job: Arc<Job>,
    link: String,
    stream: Option<Stream>,
    /// Whether it has been opened before, and so has named its successor.
    started: bool,
    delivered: Delivered,
}

struct Stream {
    body: Box<dyn Read + Send>,
    cutter: CsvCutter,
    announced_rows: Option<u64>,
    locator: Option<String>,
}

/// What has been handed out, the header included.
#[derive(Default)]
struct Delivered {
    bytes: u64,
    hash: Xxh3Default,
    rows: u64,
    order: Option<Arc<[usize]>>,
}

impl BulkPage {
    /// A task for each of `links`, or for the first page if there is no list.
    pub fn all_of(
        id: String,
        path: &str,
        rows: Option<u64>,
        links: Option<Vec<String>>,
    ) -> Vec<Task> {
        let results = format!("{path}/results");
        let job = Arc::new(Job {
            id,
            rows,
            chained_from: links.is_none().then(|| results.clone()),
            tally: Mutex::default(),
        });
        let links = links.unwrap_or(vec![results]).into_iter();
        links.map(|link| Self::task(&job, link)).collect()
    }

    fn task(job: &Arc<Job>, link: String) -> Task {
        job.tally.lock().unfinished_pages += 1;
        Task::BulkPage(Box::new(Self {
            job: job.clone(),
            link,
            stream: None,
            started: false,
            delivered: Delivered::default(),
        }))
    }

    pub fn is_open(&self) -> bool {
        self.started
    }

    pub fn advance(self: Box<Self>, reader: &Reader, table: &mut Table) -> ApiResult<Step> {
        let job = self.job.clone();
        let step = if self.started {
            self.next_block(reader, table)
        } else {
            self.start(reader)
        };
        step.map_err(|error| error.context(format_args!("Bulk job {}", job.id)))
    }

    /// Reads the headers only, so that another split can start on the next page at once.
    fn start(mut self: Box<Self>, reader: &Reader) -> ApiResult<Step> {
        let stream = retrying(reader.client.retry(), || self.connect(reader))?;
        let successor = self.successor(stream.locator.as_deref())?;
        (self.stream, self.started) = (Some(stream), true);
        Ok(Step {
            next: [Task::BulkPage(self)]
                .into_iter()
                .chain(successor)
                .collect(),
            ..Step::default()
        })
    }

    fn successor(&self, locator: Option<&str>) -> ApiResult<Option<Task>> {
        let (results, locator) = match (&self.job.chained_from, locator) {
            (None, _) | (_, Some("null" | "")) => return Ok(None),
            (Some(_), None) if self.job.rows.is_some() => return Ok(None),
            (Some(_), None) => {
                return Err(Error::failed("nothing tells whether the results are whole").into());
            }
            (Some(results), Some(locator)) => (results, locator),
        };
        if !self.job.tally.lock().locators.insert(locator.to_owned()) {
            return Err(Error::retryable("its result pages lead in a circle").into());
        }
        let locator: String = form_urlencoded::byte_serialize(locator.as_bytes()).collect();
        Ok(Some(Self::task(
            &self.job,
            format!("{results}?locator={locator}"),
        )))
    }

    /// Opens the page at the first byte that has not been handed out.
    fn connect(&self, reader: &Reader) -> ApiResult<Stream> {
        let mut reply = reader
            .client
            .send(&Call::get(&self.link).accepting("text/csv"))?;
        let mut hash = Xxh3Default::new();
        let mut skipped = (&mut reply.body).take(self.delivered.bytes);
        let mut buffer = vec![0; self.delivered.bytes.min(BLOCK_BYTES as u64) as usize];
        while let count @ 1.. = fill(&mut skipped, &mut buffer)? {
            hash.update(&buffer[..count]);
        }
        if hash.digest() != self.delivered.hash.digest() {
            let message = "a result page differs from its first download, so it cannot be resumed";
            return Err(Error::retryable(message).into());
        }
        Ok(Stream {
            announced_rows: reply
                .header("sforce-numberofrecords")
                .and_then(|rows| rows.parse().ok()),
            locator: reply.header("sforce-locator").map(str::to_owned),
            cutter: CsvCutter::new(BLOCK_BYTES, reader.max_row_bytes),
            body: reply.body,
        })
    }

    fn next_block(mut self: Box<Self>, reader: &Reader, table: &mut Table) -> ApiResult<Step> {
        // Each block has its own attempts, so a long download may break many times.
        let is_last = retrying(reader.client.retry(), || self.read_block(reader, table))?;
        let block = self.delivered.order.clone().filter(|_| table.rows() > 0);
        let mut step = Step {
            block: block.map(Block::Csv),
            ..Step::default()
        };
        if is_last {
            self.job.finish_page(self.delivered.rows)?;
        } else {
            step.next.push(Task::BulkPage(self));
        }
        Ok(step)
    }

    /// On failure the stream is gone, and nothing counts as delivered.
    fn read_block(&mut self, reader: &Reader, table: &mut Table) -> ApiResult<bool> {
        let mut stream = self
            .stream
            .take()
            .map_or_else(|| self.connect(reader), Ok)?;
        let is_last = stream.cutter.next_block(&mut stream.body, table)?;
        let order = match &self.delivered.order {
            None if table.rows() > 0 => Some(take_header(table, &reader.layout)?),
            known => known.clone(),
        };
        let rows = self.delivered.rows + table.rows() as u64;
        if let Some(announced) = stream.announced_rows
            && (rows > announced || is_last && rows < announced)
        {
            return Err(miscount("a result page", rows, announced));
        }
        let delivered = &mut self.delivered;
        delivered.bytes += table.text().len() as u64;
        delivered.hash.update(table.text());
        (delivered.rows, delivered.order) = (rows, order);
        self.stream = Some(stream);
        Ok(is_last)
    }
}

impl Job {
    fn finish_page(&self, rows: u64) -> ApiResult<()> {
        let mut tally = self.tally.lock();
        tally.rows += rows;
        tally.unfinished_pages -= 1;
        match self.rows {
            Some(announced) if tally.unfinished_pages == 0 && tally.rows != announced => {
                Err(miscount("the result", tally.rows, announced))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn miscount(what: &str, received: u64, announced: u64) -> ApiError {
    let message = format!("{what} held {received} rows, but Salesforce counted {announced}");
    Error::retryable(message).remedy("Run again").into()
}
