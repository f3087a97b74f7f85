//! DataLoads, for every cache engine.
//!
//! An engine says how it loads in [`super::CacheEngine::loader`]. [`LoadEngine`] does the rest: it
//! waits for the Dataset and the predecessor, runs the Job or CronJob, and reports on it.

mod after;
mod all_nodes;
mod dataset;
mod engine;
mod loader;
mod nearness;
mod objects;
mod pod;
mod pods;
mod run;
mod spread;
mod status;
#[cfg(test)]
mod tests;

pub use all_nodes::ALL_NODES;
pub use engine::LoadEngine;
pub use forebay_loader::{Command, Method, Steps, Target};
pub use loader::{Loader, Request};
pub use status::NODES_LEFT_OUT;

const DATA_LOAD: &str = "DataLoad";
const JOB: &str = "Job";
const CRON_JOB: &str = "CronJob";
