//! The lifecycle that all kinds of data operation share.

pub(crate) mod affinity;
mod cron;
mod dataset;
mod engine;
pub(crate) mod job;
mod kind;
pub(crate) mod messages;
mod model;
mod names;
mod once;
mod operation;
mod progress;
pub(crate) mod reports;
pub(crate) mod reserved;
mod run;
mod run_after;
mod scope;
pub(crate) mod status;
pub(crate) mod step;
mod ttl;

pub(crate) use dataset::stopped;
pub(crate) use engine::OperationEngine;
pub(crate) use kind::DataOperation;
pub(crate) use names::{Names, Workload};
pub(crate) use operation::{Operation, Words};
pub(crate) use run::Run;
pub(crate) use scope::{Lifecycle, Scope};
