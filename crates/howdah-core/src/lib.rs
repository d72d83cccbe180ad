//! Errors, secrets, retries, the memory budget and progress.
