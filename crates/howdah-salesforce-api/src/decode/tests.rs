//! The decoder against an independent CSV writer.
