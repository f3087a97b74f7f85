//! What the native engine's parts and its operator agree on: settings, sources, the store trait and reports.
//!
//! It links no store client and no Kubernetes client, so that both sides can depend on it.

#[cfg(feature = "arguments")]
pub mod arguments;
pub mod config;
pub mod copy;
pub mod load;
#[cfg(feature = "arguments")]
pub mod logs;
pub mod options;
pub mod program;
pub mod report;
pub mod settings;
pub mod source;
pub mod store;
pub mod units;
