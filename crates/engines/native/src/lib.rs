//! Forebay's native engine on Kubernetes: a ThinRuntime with `profileName: native` runs `forebay-fs` on each node that
//! has readers.
//!
//! ```no_run
//! use forebay_core::cache::{Cached, Settings};
//! use forebay_native::NativeEngine;
//!
//! # async fn run(client: kube::Client) -> Result<(), forebay_core::StartError> {
//! let mut operator = forebay_core::Operator::new(client);
//! operator.add(Cached::new(NativeEngine::new("registry.example/forebay:1"), Settings::default()));
//! operator.run(|| (), std::future::pending()).await
//! # }
//! ```

mod build;
mod engine;
mod report;
mod sidecar;
#[cfg(test)]
mod tests;
mod validate;

pub use engine::NativeEngine;
use forebay_core::catalog::Entry;

/// The ThinRuntime's `profileName`, and the value of the label `forebay.io/engine` on its FUSE pods.
pub const PROFILE: &str = "native";

/// The name that it had when rclone served it. Such a runtime keeps that engine's defaults for network and identity.
const FORMER_PROFILE: &str = "rclone";
/// Each `profileName` that it serves.
pub const PROFILES: [&str; 2] = [PROFILE, FORMER_PROFILE];

/// Adds this engine to the thin engine's entry, as its default profile.
pub fn extend(thin: Entry) -> Entry {
    let mut entry = thin.with_cache(|image| NativeEngine::new(image));
    entry.about = "ThinRuntime, with the built-in profile native";
    entry.adapt_sidecar = sidecar::adapt;
    entry.starter.spec["profileName"] = PROFILE.into();
    entry
}
