//! The mounts and descriptors that a hand-over could leak.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forebay_testkit::{Node, mounts};
use serde_json::Value;

use super::site::{Site, uid};

/// Connections to the store and open cache files come and go.
const ENGINE_SLACK: usize = 24;
/// A probe or a request may be under way.
const SLACK: usize = 2;

/// Each count, with how far it may exceed that of the first round.
#[derive(Debug)]
pub struct Usage(BTreeMap<String, (usize, usize)>);

impl Usage {
    /// `pod_uids` are those of all FUSE pods so far. Other tests' mounts and descriptors are left out.
    pub fn measure(site: &Site, fuse_pods: &[Value], plugin: u32, pod_uids: &BTreeSet<String>) -> Result<Self> {
        let node = &site.scene.node;
        let names = pod_uids.iter().map(String::as_str).chain([site.job_uid.as_str(), site.scene.bucket.name()]);
        let is_own = |path: &PathBuf| names.clone().any(|name| path.to_string_lossy().contains(name));
        let mut counts = BTreeMap::new();
        let job = find_process(node, &site.job_uid, "--exact")?;
        for (name, id) in [("the node", 1), ("the plugin", plugin), ("the job", job)] {
            let mut table = mounts::read(&node.path(format!("/proc/{id}/mountinfo")))?;
            table.retain(|mount| id == job || is_own(&mount.point));
            counts.insert(format!("the mounts of {name}"), (table.len(), 0));
        }
        let mut states = BTreeSet::new();
        for pod in fuse_pods {
            let dataset = &pod["metadata"]["labels"]["release"];
            let supervisor = descriptors(node, find_process(node, &uid(pod), "serve")?)?;
            let engine = descriptors(node, find_process(node, &uid(pod), "engine")?)?;
            counts.insert(format!("the descriptors of the supervisor of {dataset}"), (supervisor.len(), SLACK));
            counts.insert(format!("the descriptors of the engine of {dataset}"), (engine.len(), ENGINE_SLACK));
            states.extend(supervisor.into_iter().filter(|(target, _)| target.starts_with("/memfd:")));
        }
        let held = descriptors(node, plugin)?;
        let sessions = held.iter().filter(|descriptor| states.contains(descriptor)).count();
        ensure!(sessions >= fuse_pods.len(), "the plugin holds {sessions} of the sessions' states");
        counts.insert("the sessions' states in the plugin".into(), (sessions, 0));
        let in_caches = held.iter().filter(|(target, _)| is_own(&target.into())).count();
        counts.insert("the files that the plugin holds for these pods".into(), (in_caches, 0));
        Ok(Self(counts))
    }

    pub fn ensure_no_more_than(&self, first: &Self) -> Result<()> {
        for ((name, (count, slack)), (before, _)) in self.0.iter().zip(first.0.values()) {
            ensure!(*count <= before + slack, "{name} have grown from {before} to {count}");
        }
        Ok(())
    }
}

/// The id on the node of the pod's process that has this first argument.
pub fn find_process(node: &Node, pod_uid: &str, argument: &str) -> Result<u32> {
    let processes = node.pod_processes(pod_uid)?;
    let process = processes.iter().find(|process| process.args.get(1).is_some_and(|first| first == argument));
    Ok(process.with_context(|| format!("none of {processes:?} runs `{argument}`"))?.id)
}

/// What each descriptor is, and its inode if it is a memfd.
fn descriptors(node: &Node, process: u32) -> Result<Vec<(String, Option<u64>)>> {
    let describe = |path: PathBuf| {
        let target = fs::read_link(&path).ok()?.to_string_lossy().into_owned();
        let inode = target.starts_with("/memfd:").then(|| fs::metadata(&path).ok()).flatten().map(|file| file.ino());
        Some((target, inode))
    };
    let entries = fs::read_dir(node.path(format!("/proc/{process}/fd")))?;
    Ok(entries.flatten().filter_map(|entry| describe(entry.path())).collect())
}
