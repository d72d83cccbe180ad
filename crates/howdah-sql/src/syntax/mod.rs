//! HiveQL's syntax, as far as howdah runs it.
//!
//! A general SQL parser would accept clauses that nothing here gives a meaning to, and it reads
//! Hive's strings, number suffixes and operator precedence differently.

pub mod ast;
mod ddl;
mod expr;
mod lexer;
mod parser;
mod query;
mod script;
mod statement;

pub use ddl::storage_named;
pub use parser::{Parser, unsupported};
pub use script::split_statements;
pub use statement::parse_statement;
