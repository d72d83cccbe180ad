//! The kinds of task, and the choice between REST and Bulk.

use super::{Reader, Step, Transport, bulk, download::BulkPage, narrow, rest};
use crate::{ApiResult, ApiVersion, Filter, decode::Table};

/// A query is halved this often at most, which makes 256 parts.
const MOST_HALVINGS: u32 = 8;

pub(super) enum Task {
    Query(Query),
    BulkPage(Box<BulkPage>),
    RestPage(rest::NextPage),
    Records(rest::Records),
}

impl Task {
    pub fn is_open(&self) -> bool {
        match self {
            Self::Query(_) | Self::RestPage(_) => false,
            Self::BulkPage(page) => page.is_open(),
            Self::Records(_) => true,
        }
    }

    pub fn advance(self, reader: &Reader, table: &mut Table) -> ApiResult<Step> {
        match self {
            Self::Query(query) => query.start(reader),
            Self::BulkPage(page) => page.advance(reader, table),
            Self::RestPage(page) => page.fetch(reader),
            Self::Records(records) => records.next_block(reader),
        }
    }
}

/// A query that has not been sent yet.
pub(super) struct Query {
    filter: Filter,
    transport: Transport,
    halvings: u32,
}

impl Query {
    pub fn new(reader: &Reader, filter: Filter, wish: Transport) -> Self {
        let suits_bulk = reader.layout.suits_bulk()
            && filter.ids.is_none()
            && reader.client.api_version() >= ApiVersion::FIRST_BULK_QUERY;
        Self {
            filter,
            transport: if suits_bulk { wish } else { Transport::Rest },
            halvings: 0,
        }
    }

    pub fn start(mut self, reader: &Reader) -> ApiResult<Step> {
        match self.send(reader) {
            Err(error) if error.is_too_large() && self.halvings < MOST_HALVINGS => {
                let halves = narrow::halve(reader, &self.filter)?.ok_or(error)?;
                let query = |filter| Self {
                    filter,
                    transport: self.transport,
                    halvings: self.halvings + 1,
                };
                Ok(Step {
                    next: halves.map(query).map(Task::Query).into(),
                    ..Step::default()
                })
            }
            outcome => outcome,
        }
    }

    /// Leaves in `transport` the API that was tried last, for any halves to start with.
    fn send(&mut self, reader: &Reader) -> ApiResult<Step> {
        if self.transport == Transport::Auto {
            // Asking for the rows at once, rather than counting first, makes a small read one call.
            let threshold = reader.client.config().bulk_threshold;
            match rest::start_if_at_most(reader, &self.filter, threshold) {
                Ok(Some(step)) => return Ok(step),
                // Bulk gives a query far more time than REST does.
                Err(error) if !error.is_too_large() => return Err(error),
                _ => self.transport = Transport::Bulk,
            }
        }
        if self.transport == Transport::Bulk {
            match bulk::run_job(reader, &self.filter) {
                Err(error) if bulk::is_refusal(&error) => self.transport = Transport::Rest,
                outcome => return outcome,
            }
        }
        rest::start(reader, &self.filter)
    }
}
