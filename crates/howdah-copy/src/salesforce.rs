//! A Salesforce object's live rows.

use std::{fmt, sync::Arc};

use arrow_schema::SchemaRef;
use howdah_core::{Error, Result};
use howdah_job::{Batches, Comparison, Context, Literal, Operator, Scan, Source, Split};
use howdah_salesforce_api::{
    Client, FieldKind, ObjectInfo, ReadRequest, SPLIT_MEMORY, Term, Types,
};

/// Reads over REST or Bulk, whichever suits the number of rows. They come in no particular order.
pub struct SalesforceSource {
    client: Client,
    object: ObjectInfo,
}

impl SalesforceSource {
    /// Describes the object.
    pub fn open(client: Client, object: &str) -> Result<Self> {
        Ok(Self {
            object: client.describe(object)?,
            client,
        })
    }

    /// Conditions in SOQL that every row meets which passes `comparison`.
    fn terms(&self, comparison: &Comparison) -> Vec<Term> {
        let Some(field) = self
            .object
            .field(&comparison.column)
            .filter(|field| field.filterable)
        else {
            return Vec::new();
        };
        let (name, operator) = (&field.name, comparison.operator);
        let has_floor = !matches!(operator, Operator::Less | Operator::LessOrEqual);
        let has_ceiling = !matches!(operator, Operator::Greater | Operator::GreaterOrEqual);
        let sides = [(has_floor, true), (has_ceiling, false)].into_iter();
        let sides = sides.filter_map(|(applies, is_floor)| applies.then_some(is_floor));
        // SOQL orders text by locale, and converts currencies before it compares them.
        match (field.kind, &comparison.value) {
            (FieldKind::Text, Literal::Text(text)) if operator == Operator::Equal => {
                vec![Term::text_is(name, text)]
            }
            (FieldKind::Boolean, Literal::Boolean(truth)) if operator == Operator::Equal => {
                vec![Term::boolean_is(name, *truth)]
            }
            (FieldKind::Int | FieldKind::Long, Literal::Integer(number)) => sides
                .map(|is_floor| Term::integer_bound(name, is_floor, *number))
                .collect(),
            (FieldKind::Date, Literal::Date(days)) => sides
                .filter_map(|is_floor| Term::date_bound(name, is_floor, *days))
                .collect(),
            (FieldKind::DateTime, Literal::Timestamp(nanos)) => sides
                .filter_map(|is_floor| Term::instant_bound(name, is_floor, *nanos))
                .collect(),
            _ => Vec::new(),
        }
    }
}

impl Source for SalesforceSource {
    fn schema(&self) -> SchemaRef {
        Arc::new(self.object.schema(Types::Logical))
    }

    fn splits(&self, context: &Context, scan: &Scan<'_>) -> Result<Vec<Box<dyn Split>>> {
        // Starting a read may start a Bulk job, which counts against the org's limits.
        if context.dry_run {
            return Ok(Vec::new());
        }
        let schema = self.schema().project(scan.columns).map_err(Error::failed)?;
        let mut request = ReadRequest::new(&self.object, Arc::new(schema));
        let comparisons = scan.filter.iter().flat_map(|filter| filter.comparisons());
        request.filter.terms = comparisons
            .flat_map(|comparison| self.terms(comparison))
            .collect();
        let splits = self
            .client
            .read(request)?
            .splits(context.threads)
            .into_iter();
        Ok(splits.map(|split| Box::new(Download(split)) as _).collect())
    }
}

impl fmt::Display for SalesforceSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "salesforce:{}", self.object.name)
    }
}

struct Download(howdah_salesforce_api::Split);

impl Split for Download {
    fn read(self: Box<Self>, _: &Context) -> Result<Batches> {
        Ok(Box::new(self.0.map(|batch| Ok(batch?))))
    }

    fn memory(&self) -> u64 {
        SPLIT_MEMORY
    }
}
