//! Reading from Salesforce.

pub mod columns;
mod exclusions;
mod feed;
pub mod sweep;

use std::sync::OnceLock;

use columns::Widened;
pub(crate) use exclusions::{Exclusions, patterns_for};
pub(crate) use feed::{Feed, Stream};
use howdah_salesforce_api::{ApiResult, Cause, Client, FieldKind, ObjectInfo, ObjectSummary, Wsdl};

const MOST_DESCRIBES: u32 = 3;

/// A logged-in org.
pub struct Org {
    pub(crate) client: Client,
    /// If given, it decides which fields a dataset gets.
    pub(crate) wsdl: Option<Wsdl>,
    objects: OnceLock<ApiResult<Vec<ObjectSummary>>>,
}

impl Org {
    pub fn new(client: Client, wsdl: Option<Wsdl>) -> Self {
        Self {
            client,
            wsdl,
            objects: OnceLock::new(),
        }
    }

    /// Runs `attempt` until the columns suit the org's rows: again with a wider type when a value
    /// does not fit, and after a new `describe` when a field has just vanished.
    pub(crate) fn until_settled<T>(
        &self,
        mut object: ObjectInfo,
        mut attempt: impl FnMut(&ObjectInfo, &Widened) -> ApiResult<T>,
    ) -> ApiResult<T> {
        // Lists of Ids, such as EmailMessage.ToIds, can be queried although `describe` omits them.
        let declared = self
            .wsdl
            .as_ref()
            .and_then(|wsdl| wsdl.object(&object.name).ok());
        let lists = declared.iter().flat_map(|declared| &declared.fields);
        let lists = lists
            .filter(|field| field.kind == FieldKind::Json && object.field(&field.name).is_none());
        object.fields.extend(lists.cloned().collect::<Vec<_>>());

        let (mut widened, mut describes) = (Widened::new(), 1);
        loop {
            let failure = match attempt(&object, &widened) {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            match failure.cause.clone() {
                Cause::DoesNotFit { column, wider } if widened.get(&column) != Some(&wider) => {
                    widened.insert(column, wider);
                }
                Cause::UnknownField if describes < MOST_DESCRIBES => {
                    (object, describes) = (self.client.describe(&object.name)?, describes + 1);
                }
                _ => return Err(failure),
            }
        }
    }

    /// Asks once in a run.
    pub(crate) fn objects(&self) -> ApiResult<&[ObjectSummary]> {
        self.objects
            .get_or_init(|| self.client.objects())
            .as_deref()
            .map_err(Clone::clone)
    }
}
