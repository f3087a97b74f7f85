//! Tests of the `forebay` program on a real API server, under the RBAC of `deploy/`.
//!
//! There are no kubelets: where a test needs a pod or a workload's status, it writes them.

// Outside `#[test]` functions too, a failed expectation should stop the test.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backup;
mod binding;
mod cli;
mod control_plane;
mod credentials;
mod data_migrate;
mod data_process;
mod deletion;
mod edits;
mod faults;
mod foreign;
mod health;
mod host_access;
mod install;
mod invalid_input;
mod load;
mod migration;
mod moving_from_fluid;
mod names;
mod node_removal;
mod operations;
mod platforms;
mod process;
mod process_access;
mod sharing;
mod should_setup;
mod tenants;
mod validation;
mod webhook;
