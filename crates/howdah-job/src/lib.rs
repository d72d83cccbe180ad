//! Jobs as stages of serialisable tasks.
