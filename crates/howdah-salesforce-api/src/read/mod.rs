//! Reading an object's rows.
//!
//! A read is a queue of tasks: queries to start, pages to fetch, and open results to take the next
//! block from. Every [`Split`] takes a task, advances it by one step, puts back what remains, and
//! only then decodes the block that it got. So downloads run in parallel where there are several,
//! and decoding does even where there is one.

mod blob;
mod bulk;
mod download;
mod narrow;
mod plan;
mod queue;
mod rest;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::Error;
use plan::{Query, Task};
use queue::Queue;

use crate::{
    ApiError, ApiResult, Cause, Client, Filter, ObjectInfo, Scope,
    decode::{Layout, Table, json},
};

/// What one running split holds at most, plus three times the largest row if that passes 1 MB.
pub const SPLIT_MEMORY: u64 = 16 << 20;
/// Keeps every offset within a block, base64 included, below 2 GiB.
const LARGEST_ROW_LIMIT: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// REST for few rows, Bulk for many.
    Auto,
    Rest,
    /// Bulk, unless it refuses the object or its fields.
    Bulk,
}

#[derive(Clone, Debug)]
pub struct ReadRequest {
    pub object: ObjectInfo,
    /// The batches' schema. Its columns are matched to fields by name, in any letter case.
    pub schema: SchemaRef,
    pub filter: Filter,
    pub scope: Scope,
    pub transport: Transport,
    /// A larger row, blobs included, is an error. At most 1 GiB.
    pub max_row_bytes: usize,
}

impl ReadRequest {
    /// A request for every live row.
    pub fn new(object: &ObjectInfo, schema: SchemaRef) -> Self {
        Self {
            object: object.clone(),
            schema,
            filter: Filter::default(),
            scope: Scope::Live,
            transport: Transport::Auto,
            max_row_bytes: 64 << 20,
        }
    }
}

/// What all the tasks of one read share.
struct Reader {
    client: Client,
    object: ObjectInfo,
    layout: Layout,
    scope: Scope,
    max_row_bytes: usize,
}

/// What a step leaves to be decoded.
enum Block {
    /// The split's table holds the rows; this is each selected field's column.
    Csv(Arc<[usize]>),
    /// A JSON array of records.
    Json(Vec<u8>),
}

/// The outcome of advancing a task.
#[derive(Default)]
struct Step {
    block: Option<Block>,
    next: Vec<Task>,
    /// The server's count, from the step that starts a query.
    announced: Option<u64>,
}

impl Client {
    /// Starts a read. A small one costs one call; for a large one this waits for the Bulk job.
    pub fn read(&self, request: ReadRequest) -> ApiResult<Read> {
        let name = request.object.name.clone();
        Read::start(self, request).map_err(|error| error.context(name))
    }

    /// The number of rows that match, in one call for every 2,000 listed Ids.
    pub fn count(&self, object: &ObjectInfo, filter: &Filter, scope: Scope) -> ApiResult<u64> {
        let filters = filter.clone().into_queries();
        let counts = filters
            .iter()
            .map(|part| rest::count(self, &object.name, part, scope));
        counts
            .sum::<ApiResult<u64>>()
            .map_err(|error| error.context(&object.name))
    }
}

/// A read that Salesforce has accepted.
pub struct Read {
    reader: Reader,
    tasks: Vec<Task>,
    expected_rows: Option<u64>,
}

impl Read {
    fn start(client: &Client, request: ReadRequest) -> ApiResult<Self> {
        if !request.object.queryable {
            let error = Error::usage("Salesforce does not let this object be queried");
            return Err(ApiError::new(
                Cause::NotReadable,
                error.remedy("Leave it out"),
            ));
        }
        let reader = Reader {
            client: client.clone(),
            layout: Layout::new(&request.object, request.schema)?,
            object: request.object,
            scope: request.scope,
            max_row_bytes: request.max_row_bytes.min(LARGEST_ROW_LIMIT),
        };
        let filters = request.filter.into_queries().into_iter();
        let mut queries: Vec<Query> = filters
            .map(|filter| Query::new(&reader, filter, request.transport))
            .collect();
        let (tasks, expected_rows) = match queries.len() {
            0 => (Vec::new(), Some(0)),
            1 => {
                let step = queries.remove(0).start(&reader)?;
                (step.next, step.announced)
            }
            many => {
                client.afford(many as u64)?;
                (queries.into_iter().map(Task::Query).collect(), None)
            }
        };
        Ok(Self {
            reader,
            tasks,
            expected_rows,
        })
    }

    /// The server's count, where one query covers the read.
    pub fn expected_rows(&self) -> Option<u64> {
        self.expected_rows
    }

    pub fn uses_bulk(&self) -> bool {
        self.tasks
            .iter()
            .any(|task| matches!(task, Task::BulkPage(_)))
    }

    /// Whether rows hold base64 values, the only ones that come near the limit on a row's size.
    pub fn has_blobs(&self) -> bool {
        self.reader.layout.blob_fields() > 0
    }

    /// From one to `width` splits, which share the work block by block.
    ///
    /// Any one of them, run alone, delivers every row. The read is complete, and its counts are
    /// checked, once all have ended without an error.
    pub fn splits(self, width: usize) -> Vec<Split> {
        // Each blob takes a call of its own, so a few rows are already worth sharing.
        let rows_per_split = if self.has_blobs() {
            16
        } else {
            rest::PAGE_ROWS
        };
        let worthwhile = match self.expected_rows {
            Some(rows) if !self.uses_bulk() => rows.div_ceil(rows_per_split) as usize,
            _ => width,
        };
        let shared = Arc::new((self.reader, Queue::new(self.tasks)));
        let split = |_| Split {
            shared: shared.clone(),
            table: Table::default(),
            ended: false,
        };
        (0..width.min(worthwhile).max(1)).map(split).collect()
    }
}

/// One thread's share of a read: batches that are never empty, in no particular order.
pub struct Split {
    shared: Arc<(Reader, Queue)>,
    table: Table,
    ended: bool,
}

impl Split {
    fn next_batch(&mut self) -> ApiResult<Option<RecordBatch>> {
        let (reader, queue) = &*self.shared;
        let table = &mut self.table;
        while let Some((task, turn)) = queue.take()? {
            let advanced = task.advance(reader, table);
            let block =
                turn.finish(advanced.map_err(|error| error.context(&reader.object.name)))?;
            let Some(block) = block else { continue };
            let batch = reader
                .decode(block, table)
                .map_err(|error| queue.fail(error.context(&reader.object.name)))?;
            table.release_excess();
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

impl Iterator for Split {
    type Item = ApiResult<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let item = self.next_batch().transpose();
        self.ended = !matches!(item, Some(Ok(_)));
        item
    }
}

impl Reader {
    fn soql(&self, filter: &Filter) -> ApiResult<String> {
        Ok(filter.query(&self.layout.selection(), &self.object.name)?)
    }

    fn decode(&self, block: Block, table: &mut Table) -> ApiResult<RecordBatch> {
        match block {
            Block::Csv(order) => self.layout.batch(table, &order),
            Block::Json(records) => {
                let fetch = |blob: json::Blob, cell: &mut Vec<u8>| blob::fetch(self, &blob, cell);
                json::transcribe(&records, &self.layout, self.max_row_bytes, table, fetch)?;
                drop(records);
                let order: Vec<usize> = (0..self.layout.selected.len()).collect();
                self.layout.batch(table, &order)
            }
        }
    }
}
