//! Sending one table's rows, with several requests in flight.

use howdah_bigquery::{Appended, Cause, Failure, RowError, StreamKind, WriteStream};
use howdah_core::{Error, Result, parallel_map};

use super::{
    destination::Destination,
    encode::{Encoded, Rows},
    intent::Intent,
    round::{Fate, Item, Work},
};
use crate::Commit;

/// What a row costs in a request besides its own bytes.
const ROW_OVERHEAD: usize = 5;

impl Destination {
    pub fn insert_all(
        &mut self,
        work: &Work<'_>,
        rows: &Rows,
        items: &mut [Item<'_>],
    ) -> Result<()> {
        let (mut unsent, mut failure) = (rows.rows.clone(), None);
        while !unsent.is_empty() {
            let requests = self.split(work, &unsent);
            let send = |request| {
                work.config
                    .client
                    .insert_all(&self.id, &rows.bytes_of(request))
            };
            let answers = parallel_map(work.config.max_in_flight, requests.iter().copied(), send);
            let mut again = Vec::new();
            for (request, answer) in requests.into_iter().zip(answers) {
                match answer {
                    Ok(errors) => {
                        request
                            .iter()
                            .for_each(|row| items[row.item].fate = Fate::Stored);
                        for RowError {
                            index,
                            reason,
                            is_invalid,
                        } in errors
                        {
                            if !is_invalid {
                                failure = Some(Error::retryable(&reason));
                            }
                            items[request[index].item].fate = if is_invalid {
                                Fate::Dead(reason)
                            } else {
                                Fate::Open
                            };
                        }
                    }
                    Err(refusal) if refusal.cause == Cause::TooLarge => {
                        self.shrink(request, &refusal, items);
                        again.extend(
                            request
                                .iter()
                                .filter(|row| items[row.item].fate == Fate::Open)
                                .cloned(),
                        );
                    }
                    Err(refusal) => failure = Some(refusal.error),
                }
            }
            unsent = again;
        }
        failure.map_or(Ok(()), Err)
    }

    /// After an error, what may or may not have been stored is in [`doubt`](Self::doubt).
    pub fn append(&mut self, work: &Work<'_>, rows: &Rows, items: &mut [Item<'_>]) -> Result<()> {
        if rows.rows.is_empty() {
            return Ok(());
        }
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let made = work
                    .config
                    .client
                    .create_stream(&self.id, StreamKind::Committed);
                let counter = if made.is_ok() {
                    "ConnectionCreatedCount"
                } else {
                    "ConnectionFailedCount"
                };
                work.context.counter(counter).add(1);
                made?
            }
        };
        let offset = stream.stored();
        let having = |items: &[Item<'_>], wanted: fn(&Fate) -> bool| -> Vec<Encoded> {
            rows.rows
                .iter()
                .filter(|row| wanted(&items[row.item].fate))
                .cloned()
                .collect()
        };
        loop {
            let unsent = having(items, |fate| *fate == Fate::Open);
            if unsent.is_empty() {
                self.stream = Some(stream);
                return Ok(());
            }
            // Stored events are acknowledged when the round ends, so they stay in the intent.
            let planned = having(items, |fate| !matches!(fate, Fate::Dead(_)));
            let intent = Intent::new(
                stream.name(),
                offset,
                planned.iter().map(|row| items[row.item].place()),
            );
            self.has_saved_intent = true;
            work.reader.commit(Commit {
                pins: work.spans.clone(),
                state: vec![(self.id.to_string(), Some(intent.to_text()))],
                ..Commit::default()
            })?;
            if let Err(error) = self.pipeline(work, &mut stream, rows, &unsent, items) {
                let unanswered = having(items, |fate| *fate == Fate::Open);
                unanswered
                    .iter()
                    .for_each(|row| items[row.item].fate = Fate::Doubtful);
                let events = unanswered.iter().map(|row| items[row.item].place());
                self.doubt = Some(Intent::new(stream.name(), stream.stored(), events));
                return Err(error);
            }
        }
    }

    /// Sends the rows once. If it succeeds, those that are still open are known not to be stored.
    fn pipeline(
        &mut self,
        work: &Work<'_>,
        stream: &mut WriteStream,
        rows: &Rows,
        unsent: &[Encoded],
        items: &mut [Item<'_>],
    ) -> Result<()> {
        let requests = self.split(work, unsent);
        // Behind a request that fails, each one has an offset past the stream's end.
        let (mut sent, mut has_gap) = (0, false);
        for (answered, request) in requests.iter().enumerate() {
            while !has_gap && sent < requests.len().min(answered + work.config.max_in_flight) {
                stream.send(&rows.schema, &rows.bytes_of(requests[sent]))?;
                sent += 1;
            }
            if answered == sent {
                break;
            }
            match stream.receive()? {
                Appended::Stored if !has_gap => {
                    request
                        .iter()
                        .for_each(|row| items[row.item].fate = Fate::Stored);
                    continue;
                }
                Appended::BadRows(errors) if errors.iter().all(|it| it.index < request.len()) => {
                    for RowError { index, reason, .. } in errors {
                        items[request[index].item].fate = Fate::Dead(reason);
                    }
                }
                Appended::Refused(refusal) if refusal.cause == Cause::TooLarge => {
                    self.shrink(request, &refusal, items)
                }
                Appended::Refused(_) if has_gap => {}
                Appended::Refused(refusal) => return Err(refusal.error),
                _ => {
                    return Err(Error::retryable(
                        "BigQuery's answer does not fit the request",
                    ));
                }
            }
            has_gap = true;
        }
        Ok(())
    }

    /// Requests of at least one row, within the limits of rows and bytes.
    fn split<'r>(&self, work: &Work<'_>, mut rows: &'r [Encoded]) -> Vec<&'r [Encoded]> {
        let (most, mut requests) = (
            self.request_bytes.min(work.config.request_bytes),
            Vec::new(),
        );
        while !rows.is_empty() {
            let sizes = rows
                .iter()
                .take(work.config.batch_size)
                .scan(0, |total, row| {
                    *total += row.range.len() + ROW_OVERHEAD;
                    Some(*total)
                });
            let count = sizes.take_while(|total| *total <= most).count();
            requests.extend(rows.split_off(..count.max(1)));
        }
        requests
    }

    fn shrink(&mut self, request: &[Encoded], refusal: &Failure, items: &mut [Item<'_>]) {
        match request {
            [only] => items[only.item].fate = Fate::Dead(refusal.error.to_string()),
            _ => {
                let bytes: usize = request
                    .iter()
                    .map(|row| row.range.len() + ROW_OVERHEAD)
                    .sum();
                self.request_bytes = self.request_bytes.min(bytes / 2);
            }
        }
    }
}
