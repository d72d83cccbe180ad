//! A Salesforce client that returns Arrow batches.
