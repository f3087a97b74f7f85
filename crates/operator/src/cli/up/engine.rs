//! Which engine a pair gets.

use anyhow::Context;
use forebay_core::catalog::Starter;
use futures::future::join_all;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::apply::is_ours;
use crate::cli::{Cluster, Failure};
use crate::engines;

pub const NATIVE: &str = "native";
pub const RCLONE: &str = "rclone";
/// The engine of which those two are the built-in profiles.
const THIN: &str = "thin";

pub struct Engine {
    /// As `--engine` takes it.
    pub name: &'static str,
    pub kind: &'static ApiResource,
    pub starter: Starter,
}

impl Engine {
    /// The values of `--engine`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        engines::caches().flat_map(|(entry, _)| match entry.name {
            THIN => vec![NATIVE, RCLONE, THIN],
            other => vec![other],
        })
    }

    /// `current` is the engine of the pair that an earlier `up` made.
    pub fn choose(asked: Option<&str>, current: Option<&str>, is_writable: bool) -> anyhow::Result<Self> {
        let wanted = asked.or(current);
        let of_entry = wanted.map(|name| if [NATIVE, RCLONE].contains(&name) { THIN } else { name });
        let mut fitting = engines::caches().filter(|(entry, _)| of_entry.is_none_or(|name| name == entry.name));
        let (entry, kind) = fitting.next().context("this build has no cache engine")?;
        let mut engine = Self { name: entry.name, kind, starter: entry.starter.clone() };
        if entry.name == THIN {
            engine.name = match (asked, current) {
                (Some(NATIVE), _) => NATIVE,
                (Some(RCLONE), _) | (_, Some(RCLONE)) => RCLONE,
                _ if is_writable => RCLONE,
                _ => NATIVE,
            };
            engine.starter.spec["profileName"] = engine.name.into();
        }
        Ok(engine)
    }

    /// The engine of the runtime of this name, if an earlier `up` made one.
    pub async fn current(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<&'static str>, Failure> {
        let reads = engines::caches().map(async |(entry, kind)| {
            let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, kind);
            (entry.name, cluster.ask(format!("read {} {namespace}/{name}", kind.kind), api.get(name)).await)
        });
        for (engine, read) in join_all(reads).await {
            match read {
                Ok(runtime) if is_ours(runtime.managed_fields()) => {
                    let profile = [NATIVE, RCLONE].into_iter().find(|it| runtime.data["spec"]["profileName"] == *it);
                    return Ok(profile.or(Some(engine)));
                }
                // A user may have rights to one kind alone.
                Err(failure) if !failure.is_not_found() && !failure.is_forbidden() => return Err(failure),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Whether its runtime has `spec.fuse.options`.
    pub fn has_runtime_options(&self) -> bool {
        const FIELD: &str = "/schema/openAPIV3Schema/properties/spec/properties/fuse/properties/options";
        let crds = engines::crds().into_iter().filter(|crd| crd.spec.names.kind == self.kind.kind);
        crds.flat_map(|crd| crd.spec.versions).any(|version| json!(version).pointer(FIELD).is_some())
    }
}

#[cfg(all(test, feature = "thin", feature = "alluxio"))]
mod tests {
    use super::*;

    #[test]
    fn the_flag_wins_then_the_existing_pair_then_the_need_to_write() {
        for (asked, current, is_writable, expected) in [
            (None, None, false, NATIVE),
            (None, None, true, RCLONE),
            (None, Some(RCLONE), false, RCLONE),
            (None, Some("alluxio"), false, "alluxio"),
            (Some(NATIVE), Some(RCLONE), true, NATIVE),
            (Some(RCLONE), Some(NATIVE), false, RCLONE),
            (Some(THIN), Some(RCLONE), false, RCLONE),
            (Some(THIN), Some("alluxio"), false, NATIVE),
        ] {
            let engine = Engine::choose(asked, current, is_writable).unwrap();
            assert_eq!(engine.name, expected, "{asked:?} over {current:?}");
            assert!(engine.name == "alluxio" || engine.starter.spec["profileName"] == expected);
        }
    }
}
