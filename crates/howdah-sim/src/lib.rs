//! A strict stand-in for Salesforce, for tests, benchmarks and the tour.
