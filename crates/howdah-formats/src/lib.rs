//! Avro and Parquet files, and the compression codecs.
