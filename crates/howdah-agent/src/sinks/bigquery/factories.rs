//! From an event to a row.

use howdah_bigquery::{Row, Value};
use howdah_core::{Error, Result, ResultExt};

use super::round::ID_HEADER;
use crate::{Event, Registry, Settings};

/// Makes the BigQuery sink's rows. Add one with [`Registry::row_factory`].
pub trait RowFactory: Send + Sync {
    /// Fills an empty row, whose values are then converted to the types of their columns. After an
    /// error the event is a dead letter.
    fn fill<'a>(&'a self, event: Event<'a>, row: &mut Row<'a>) -> Result<()>;
}

const OLD_CLASS: &str = "com.tango.flume.bigquery.sink.InsertRequestRowsBuilderFactory";

pub(super) fn register(registry: &mut Registry) {
    registry.row_factory(&["headers", OLD_CLASS], |settings| {
        Ok(built_in(settings, Body::Unused))
    });
    registry.row_factory(&["json"], |settings| Ok(built_in(settings, Body::Members)));
    registry.row_factory(&["text"], |settings| {
        Ok(built_in(
            settings,
            Body::Column(settings.text_or("bodyColumn", "body")),
        ))
    });
}

/// Builds the factory that a sink's keys name.
pub(super) fn configure(sink: &Settings) -> Box<dyn RowFactory> {
    let (name, own) = (sink.text("rowFactory"), sink.under("rowFactory"));
    if name.is_none() {
        sink.note(
            "rowFactory",
            "is not set, so rows are the headers alone. For the body, set json or text",
        );
    }
    let made = sink
        .registry()
        .row_factories
        .make(name.as_deref().unwrap_or("headers"), &own);
    sink.accept("rowFactory", made)
        .map(|(_, factory)| factory)
        .unwrap_or_else(|| {
            own.ignore_all();
            built_in(&own, Body::Unused)
        })
}

enum Body {
    Unused,
    /// A JSON object, whose members are columns.
    Members,
    Column(String),
}

struct BuiltIn {
    body: Body,
    /// Headers with their columns.
    included: Vec<(String, String)>,
    excluded: Vec<String>,
    /// Whether headers that are in neither list become columns.
    takes_others: bool,
}

fn built_in(settings: &Settings, body: Body) -> Box<dyn RowFactory> {
    let list = |key| -> Vec<String> {
        let text = settings.text(key).unwrap_or_default();
        text.split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect()
    };
    let renaming = |item: &String| match item
        .split_once('=')
        .map(|(from, to)| (from.trim(), to.trim()))
    {
        Some((header, "")) => (header.to_owned(), header.to_owned()),
        Some((header, column)) => (header.to_owned(), column.to_owned()),
        None => (item.clone(), item.clone()),
    };
    let included: Vec<_> = list("includeHeaders").iter().map(renaming).collect();
    let excluded = list("excludeHeaders");
    Box::new(BuiltIn {
        takes_others: !excluded.is_empty() || included.is_empty() && matches!(body, Body::Unused),
        body,
        included,
        excluded,
    })
}

impl RowFactory for BuiltIn {
    fn fill<'a>(&'a self, event: Event<'a>, row: &mut Row<'a>) -> Result<()> {
        for (name, value) in event.headers() {
            if name == ID_HEADER || self.excluded.iter().any(|it| it == name) {
                continue;
            }
            match self.included.iter().rfind(|(header, _)| header == name) {
                Some((_, column)) => row.push_text(column, value),
                None if self.takes_others => row.push_text(name, value),
                None => {}
            }
        }
        match &self.body {
            Body::Unused if row.values.is_empty() => {
                Err(Error::bad_data("the event has no header to make a row of"))
            }
            Body::Unused => Ok(()),
            Body::Members => {
                let text = str::from_utf8(event.body())
                    .map_err(|_| Error::bad_data("the body is not UTF-8"))?;
                row.push_members(text.trim_start_matches('\u{feff}'))
                    .context("the body")
            }
            Body::Column(column) => {
                row.values
                    .push((column.into(), Value::Bytes(event.body().into())));
                Ok(())
            }
        }
    }
}
