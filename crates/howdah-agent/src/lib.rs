//! A Flume-compatible agent.
