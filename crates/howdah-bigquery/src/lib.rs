//! BigQuery's tables, values and both write transports.
