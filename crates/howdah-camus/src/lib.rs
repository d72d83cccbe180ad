//! Reconciles Camus folders between clusters.
