//! Which table an event goes to.

use howdah_bigquery::TableId;
use howdah_core::{Error, Result};

use crate::{BatchBuilder, Context, Event, Settings, template::Template};

const KEYS: [&str; 3] = ["projectId", "datasetId", "tableId"];

pub(super) struct Route {
    templates: Vec<Template>,
    fixed: Option<TableId>,
    /// Those that the templates use.
    headers: Vec<String>,
    reads_timestamp: bool,
}

impl Route {
    pub fn read(settings: &Settings) -> Self {
        let (mut templates, mut samples) = (Vec::new(), ["p", "d", "t"].map(str::to_owned));
        for (index, key) in KEYS.into_iter().enumerate() {
            let text = settings.required(key);
            let Some(template) = settings.accept(key, Template::parse(&text, settings)) else {
                continue;
            };
            let mut ids = samples.clone();
            ids[index] = sample(&template);
            if !text.is_empty()
                && settings
                    .accept(key, TableId::new(&ids[0], &ids[1], &ids[2]))
                    .is_some()
            {
                samples = ids;
            }
            templates.push(template);
        }
        let is_fixed = templates.iter().all(Template::is_constant);
        Self {
            fixed: TableId::new(&samples[0], &samples[1], &samples[2])
                .ok()
                .filter(|_| is_fixed),
            headers: templates
                .iter()
                .flat_map(Template::headers)
                .map(str::to_owned)
                .collect(),
            reads_timestamp: templates.iter().any(Template::reads_timestamp),
            templates,
        }
    }

    /// The table, if it is the same for every event.
    pub fn fixed(&self) -> Option<&TableId> {
        self.fixed.as_ref()
    }

    pub fn uses_header(&self, name: &str) -> bool {
        self.headers.iter().any(|header| header == name)
    }

    /// Whether a time escape reads this header, which an event may lack.
    pub fn takes_time_from(&self, name: &str) -> bool {
        self.reads_timestamp && name == "timestamp"
    }

    /// Sets `key` to the event's ids, each ended by a NUL, for [`Self::table`].
    pub fn key(&self, event: Event<'_>, key: &mut String, context: &Context) -> Result<()> {
        // `events_%{kind}` would still be a valid id, though not one that anybody meant.
        if let Some(name) =
            (self.headers.iter()).find(|name| event.header(name).is_none_or(str::is_empty))
        {
            return Err(Error::bad_data(format!(
                "the event has no `{name}` header to name its table"
            )));
        }
        key.clear();
        for template in &self.templates {
            if !template.expand(event, key) {
                let message =
                    "an event has no `timestamp` header, so the present time names its table";
                context.complain("EventWithoutTimestampCount", message);
            }
            key.push('\0');
        }
        Ok(())
    }

    pub fn table(key: &str) -> Result<TableId> {
        match key.split('\0').collect::<Vec<_>>()[..] {
            [project, dataset, table, ""] => TableId::new(project, dataset, table),
            _ => Err(Error::bad_data("a header that names the table holds a NUL")),
        }
    }
}

/// The text for headers that suit any id, so that whatever is wrong with it is the template's fault.
fn sample(template: &Template) -> String {
    let (mut batch, mut text) = (BatchBuilder::default(), String::new());
    batch.push(template.headers().map(|name| (name, "1")), "");
    for event in batch.finish().iter() {
        template.expand(event, &mut text);
    }
    text
}
