//! Mirrors Salesforce objects into Avro or Parquet datasets.
