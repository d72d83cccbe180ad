//! Reading whole rows from region after region, through splits and moves.

use howdah_core::{Result, Retry};

use super::{Cluster, Region, region_of};
use crate::{
    TableName,
    rpc::{Service, proto},
};

const MAX_RESPONSE_BYTES: u64 = 2 << 20;

pub(super) struct Scanner {
    cluster: Cluster,
    /// `None` for `hbase:meta`.
    table: Option<TableName>,
    /// Its start follows the rows that were returned, so that it can be opened again at any time.
    scan: proto::Scan,
    retry: Retry,
    regions: Vec<Region>,
    open: Option<Open>,
    /// The first cells of a row that did not fit one response.
    partial: Vec<proto::Cell>,
    done: bool,
}

struct Open {
    region: Region,
    id: u64,
    calls: u64,
}

impl Scanner {
    pub fn new(
        cluster: &Cluster,
        table: Option<&TableName>,
        scan: proto::Scan,
        retry: Retry,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            table: table.cloned(),
            scan: proto::Scan {
                max_bytes: MAX_RESPONSE_BYTES,
                ..scan
            },
            retry,
            regions: Vec::new(),
            open: None,
            partial: Vec::new(),
            done: false,
        }
    }

    /// To be called before the first row is read.
    pub fn restrict(&mut self, start: &[u8], stop: &[u8]) {
        (self.scan.start, self.scan.stop) = (start.to_vec(), stop.to_vec());
        self.done = !stop.is_empty() && stop <= start;
    }

    /// About `wanted` more rows, possibly none; `None` at the end.
    pub fn next_rows(&mut self, wanted: u32) -> Result<Option<Vec<Vec<proto::Cell>>>> {
        if self.done {
            return Ok(None);
        }
        let retry = self.retry;
        let fetch = || {
            self.fetch(wanted).inspect_err(|_| {
                self.regions.clear();
                self.partial.clear();
            })
        };
        retry.run(fetch).map(Some)
    }

    fn fetch(&mut self, wanted: u32) -> Result<Vec<Vec<proto::Cell>>> {
        let open = self.open.take();
        let calls = open.as_ref().map_or(0, |open| open.calls);
        let mut request = proto::ScanRequest {
            rows: wanted,
            scanner: open.as_ref().map(|open| open.id),
            sequence: Some(calls),
            handles_partial_rows: true,
            handles_heartbeats: true,
            ..proto::ScanRequest::default()
        };
        let region = match open {
            Some(open) => open.region,
            None => {
                let region = self.locate()?;
                (request.region, request.scan) =
                    (Some(region.specifier()), Some(self.scan.clone()));
                region
            }
        };
        let response: proto::ScanResponse =
            self.cluster
                .call(region.address()?, Service::Client, "Scan", &request)?;

        let region_ended = response.more_in_region == Some(false) || response.more == Some(false);
        let mut rows = Vec::new();
        for part in response
            .rows
            .into_iter()
            .filter(|part| !part.cells.is_empty())
        {
            // A part that is marked as partial may turn out to have been the row's last.
            if self
                .partial
                .first()
                .is_some_and(|first| first.row != part.cells[0].row)
            {
                rows.push(std::mem::take(&mut self.partial));
            }
            self.partial.extend(part.cells);
            if !part.partial {
                rows.push(std::mem::take(&mut self.partial));
            }
        }
        if region_ended {
            rows.extend(Some(std::mem::take(&mut self.partial)).filter(|row| !row.is_empty()));
            let stop = &self.scan.stop;
            self.done = region.keys.end.is_empty() || !stop.is_empty() && *stop <= region.keys.end;
            (self.scan.start, self.scan.include_start) = (region.keys.end, true);
        } else {
            if let Some(last) = rows.last() {
                (self.scan.start, self.scan.include_start) = (last[0].row.clone(), false);
            }
            self.open = Some(Open {
                region,
                id: response.scanner,
                calls: calls + 1,
            });
        }
        Ok(rows)
    }

    fn locate(&mut self) -> Result<Region> {
        let Some(table) = &self.table else {
            return self.cluster.meta_region();
        };
        if self.regions.is_empty() {
            self.regions = self.cluster.regions(table)?;
        }
        Ok(self.regions[region_of(&self.regions, &self.scan.start)].clone())
    }
}

impl Drop for Scanner {
    /// A server closes a scanner at its region's end, and otherwise only after a minute.
    fn drop(&mut self) {
        if let Some(open) = &self.open
            && let Ok(address) = open.region.address()
        {
            let request = proto::ScanRequest {
                scanner: Some(open.id),
                close: true,
                ..proto::ScanRequest::default()
            };
            let _ = self
                .cluster
                .call::<proto::Empty>(address, Service::Client, "Scan", &request);
        }
    }
}
