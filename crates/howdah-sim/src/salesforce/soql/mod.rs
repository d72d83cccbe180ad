//! The part of SOQL that a reader of whole objects needs.

mod filter;
mod hits;
mod lexer;
mod parser;

pub use hits::Hits;
pub use parser::{Aggregate, Query, Selection, object_of};
