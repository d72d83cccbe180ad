//! The HFile format, version 3.
