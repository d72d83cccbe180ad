//! Verified copies of files and folders between stores.
