//! What the org has: versions, limits and objects.

use serde_json::{Value as Json, json};

use super::Exchange;
use crate::http::Reply;
use crate::salesforce::describe;
use crate::salesforce::refusal::Answer;

impl Exchange<'_> {
    pub(super) fn versions(&self) -> Reply {
        let settings = &self.org.settings;
        let versions = (settings.min_version..=settings.max_version).map(|version| {
            // Three releases a year, and 20.0 was Winter '11.
            let season = ["Spring", "Summer", "Winter"][version as usize % 3];
            json!({
                "label": format!("{season} '{}", (version + 13) / 3),
                "url": format!("/services/data/v{version}.0"),
                "version": format!("{version}.0"),
            })
        });
        Reply::json(200, versions.collect::<Json>())
    }

    pub(super) fn limits(&self) -> Reply {
        let limit = |used, max: u64| json!({"Max": max, "Remaining": max.saturating_sub(used)});
        let settings = &self.org.settings;
        let limits = json!({
            "DailyApiRequests": limit(settings.api_used, settings.api_max),
            "DailyBulkV2QueryJobs": limit(settings.bulk_jobs_used, settings.bulk_jobs_max),
            "DailyBulkV2QueryFileStorageMB": limit(0, 976_562),
        });
        Reply::json(200, limits)
    }

    pub(super) fn describe_global(&self) -> Reply {
        let tables = self.org.tables();
        let objects: Json = tables
            .map(|table| describe::summary(table, self.version()))
            .collect();
        let body = json!({"encoding": "UTF-8", "maxBatchSize": 200, "sobjects": objects});
        Reply::json(200, body)
    }

    pub(super) fn describe(&self) -> Answer {
        let body = describe::full(self.table()?, self.version());
        Ok(Reply::json(200, body))
    }
}
