//! Hive's catalogue, tables and value rules.
