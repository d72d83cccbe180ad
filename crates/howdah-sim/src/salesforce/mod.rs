//! A Salesforce org behind the login, REST and Bulk 2.0 query APIs. See docs/stand-in.md.
//!
//! ```
//! use howdah_sim::salesforce::{Org, Sim};
//!
//! let sim = Sim::start(Org::demo(1))?;
//! let ids = sim.org().generate("Account", 10)?;
//! sim.org().delete("Account", &ids[0])?;
//! assert_eq!(sim.org().rows("Account")?.len(), 9);
//! # Ok::<(), howdah_sim::Error>(())
//! ```

mod api;
mod control;
mod csv;
mod describe;
mod faults;
mod generate;
mod id;
mod org;
mod pages;
mod refusal;
mod schema;
mod settings;
mod sim;
mod soql;
mod table;
mod value;
mod wsdl;

pub use api::{Request, Route};
pub use faults::{Effect, Fault};
pub use org::{DEMO_WSDL, Org, Transaction};
pub use pages::{BENCH_OBJECT, Pages};
pub use schema::{Field, Kind, Object};
pub use settings::{
    CLIENT_ID, CLIENT_SECRET, JWT_PRIVATE_KEY, PASSWORD, REFRESH_TOKEN, ResultPages, Settings,
    USERNAME,
};
pub use sim::Sim;
pub use value::{Row, Value};
