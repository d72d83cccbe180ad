//! HiveQL on DataFusion.
