//! How the results of `howdah salesforce` read.

use howdah_core::{Error, human_bytes};
use howdah_salesforce::{Mode, ObjectReport, Outcome};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::report::{Report, table};

/// One report, with the table that suits its command.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Summary {
    Changes(howdah_salesforce::Report),
    Compaction(howdah_salesforce::Report),
    Differences(howdah_salesforce::Report),
    Status(howdah_salesforce::Report),
}

type Column = (&'static str, fn(&ObjectReport) -> String);

const ROWS: Column = ("ROWS", |object| match object.files_uncounted {
    0 => object.rows.to_string(),
    _ => "unknown".to_owned(),
});
const INSERTED: Column = ("INSERTED", |object| object.tally.inserted.to_string());
const UPDATED: Column = ("UPDATED", |object| object.tally.updated.to_string());
const DELETED: Column = ("DELETED", |object| object.tally.deleted.to_string());
const SUPERSEDED: Column = ("OLD VERSIONS", |object| object.tally.superseded.to_string());
const FILES: Column = ("FILES", |object| object.files.to_string());
const SIZE: Column = ("SIZE", |object| human_bytes(object.bytes));
const WATERMARK: Column = ("WATERMARK", |object| time(object.watermark));
const LAST_SWEEP: Column = ("LAST SWEEP", |object| time(object.last_sweep));
const MODE: Column = ("MODE", |object| match object.mode {
    Some(Mode::Append) => "append-only".to_owned(),
    _ => "mirror".to_owned(),
});

impl Summary {
    fn parts(&self) -> (&howdah_salesforce::Report, &'static [Column]) {
        match self {
            Self::Changes(report) => (report, &[ROWS, INSERTED, UPDATED, DELETED, WATERMARK]),
            Self::Compaction(report) => (report, &[ROWS, SUPERSEDED, DELETED, FILES, SIZE]),
            Self::Differences(report) => (report, &[ROWS, WATERMARK]),
            Self::Status(report) => (report, &[MODE, ROWS, FILES, SIZE, WATERMARK, LAST_SWEEP]),
        }
    }
}

impl Report for Summary {
    fn text(&self) -> String {
        let (report, columns) = self.parts();
        let mut header = vec!["OBJECT", "RESULT"];
        header.extend(columns.iter().map(|(name, _)| *name));
        let row = |object: &ObjectReport| {
            let mut cells = vec![
                object.object.clone(),
                format!("{:?}", object.outcome).to_lowercase(),
            ];
            if !matches!(object.outcome, Outcome::Failed | Outcome::Skipped) {
                cells.extend(columns.iter().map(|(_, cell)| cell(object)));
            }
            cells
        };
        let mut text = table(&header, report.objects.iter().map(row));
        text.extend(report.objects.iter().flat_map(differences));
        let held: u64 = report.objects.iter().map(|object| object.held_bytes).sum();
        if held > 0 {
            text += &format!(
                "{} of replaced files are held for `howdah runs undo`.\n",
                human_bytes(held)
            );
        }
        text
    }

    fn failure(&self) -> Option<Error> {
        self.parts().0.failure()
    }
}

fn differences(object: &ObjectReport) -> Vec<String> {
    let (name, Some(differences)) = (&object.object, &object.differences) else {
        return Vec::new();
    };
    let rows = differences
        .by_kind()
        .into_iter()
        .filter(|(_, ids)| ids.count > 0)
        .map(|(kind, ids)| {
            let more = if ids.count > ids.sample.len() as u64 {
                " ..."
            } else {
                ""
            };
            format!(
                "{name}: {} {kind}: {}{more}\n",
                ids.count,
                ids.sample.join(" ")
            )
        });
    differences
        .damage
        .iter()
        .map(|line| format!("{name}: {line}\n"))
        .chain(rows)
        .collect()
}

fn time(time: Option<Timestamp>) -> String {
    time.map_or("unknown".to_owned(), |time| format!("{time:.0}"))
}

#[derive(Serialize)]
pub struct Schema(pub Value);

impl Report for Schema {
    fn text(&self) -> String {
        format!("{:#}\n", self.0)
    }
}

#[derive(Serialize)]
pub struct Statements {
    pub statements: Vec<String>,
}

impl Report for Statements {
    fn text(&self) -> String {
        self.statements.join("\n\n") + "\n"
    }
}
