//! From a Flume properties file to a checked plan.

mod findings;
mod plan;
mod properties;
mod settings;
mod unused;
mod variables;

pub use findings::{Finding, Severity};
pub use plan::Plan;
pub(crate) use plan::{GroupPlan, SinkPlan, SourcePlan};
pub use properties::Properties;
pub use settings::Settings;
pub use variables::Variables;
