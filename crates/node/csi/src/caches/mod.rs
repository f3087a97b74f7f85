//! Keeps the node's other users out of the caches, and removes each cache that no pod will use again.
//!
//! A cache is recorded while its pod is here. Only recorded caches are removed, so this needs neither the namespace
//! nor the operator, and a node that was away catches up.

mod folders;
mod layout;
mod open_folder;
mod provide;
#[cfg(test)]
mod tests;
mod tree;
mod workloads;

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tonic::Status;
use tracing::{info, warn};

use self::{
    layout::{Cache, Kind, has_writes_disabled, is_writable_rclone},
    workloads::{Owner, Workloads},
};
pub use self::{provide::NativeCache, workloads::KubeWorkloads};
use crate::{
    Options,
    changes::next_change,
    checkpoint::{Checkpoint, CheckpointEntry},
    cluster::Cluster,
    host::Host,
    mount::{MOUNTINFO, MountTable, on_own_thread},
    volume::Fuse,
};

/// How long a cache must be orphaned before removal. The operator recreates a deleted workload within this time.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// Only polling notices an edit of a workload that has no pod on this node.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    path: PathBuf,
    cache: Cache,
    owner: Owner,
    /// The UID of the last pod that had it.
    pod: Option<String>,
    /// Whether it may hold the only copy of written data, whatever its files say.
    takes_writes: bool,
    /// See [`folders::disk`].
    disk: Option<PathBuf>,
}

impl CheckpointEntry for Record {
    fn path(&self) -> &Path {
        &self.path
    }
}

/// How far the removal of an orphaned cache has come.
#[derive(Clone, Copy)]
enum Orphan {
    Since(Instant),
    Kept,
}

pub struct Caches {
    host: Arc<Host>,
    workloads: Arc<dyn Workloads>,
    checkpoint: Checkpoint<Record>,
    staged: Checkpoint<Fuse>,
    /// The kubelet's folder for pods.
    pod_folders: PathBuf,
    orphans: HashMap<PathBuf, Orphan>,
}

/// Does nothing if the plugin cannot see the node's files.
pub async fn run(options: &Options, cluster: &dyn Cluster, workloads: KubeWorkloads) -> Infallible {
    let Some(root) = &options.host_root else { return std::future::pending().await };
    let workloads = Arc::new(workloads);
    let (sender, pods) = watch::channel(Vec::new());
    let mut caches = Caches::new(options, Host::new(root.clone()), workloads.clone());
    tokio::select! {
        never = workloads.watch(sender) => never,
        never = caches.run(cluster, pods) => never,
    }
}

impl Caches {
    fn new(options: &Options, host: Host, workloads: Arc<dyn Workloads>) -> Self {
        Self {
            host: Arc::new(host),
            workloads,
            checkpoint: Checkpoint::new(options.checkpoint_dir("caches")),
            staged: Checkpoint::new(options.checkpoint_dir("staged")),
            pod_folders: options.kubelet_root.join("pods"),
            orphans: HashMap::new(),
        }
    }

    async fn run(&mut self, cluster: &dyn Cluster, mut pods: watch::Receiver<Vec<Pod>>) -> Infallible {
        let mut labels = cluster.changes();
        let mut pause = GRACE_PERIOD;
        let mut has_adopted = false;
        // The sender lives as long as this runs.
        let _ = pods.changed().await;
        loop {
            let seen = pods.borrow_and_update().clone();
            let mut outcome = self.reconcile(&seen).await;
            if !has_adopted {
                let adopted = self.adopt(cluster).await;
                has_adopted = adopted.is_ok();
                outcome = outcome.and(adopted);
            }
            outcome.unwrap_or_else(|status| warn!("cannot look after the node's caches: {}", status.message()));
            if self.orphans.values().any(|orphan| matches!(orphan, Orphan::Since(at) if at.elapsed() < GRACE_PERIOD)) {
                pause = GRACE_PERIOD;
            }
            pause = tokio::select! {
                Ok(()) = pods.changed() => GRACE_PERIOD,
                () = next_change(&mut labels) => GRACE_PERIOD,
                () = sleep(pause) => MAX_POLL_INTERVAL.min(pause * 2),
            };
        }
    }

    /// Takes over the caches of the FUSE pods that had ended before any record was kept.
    async fn adopt(&self, cluster: &dyn Cluster) -> Result<(), Status> {
        for fuse in self.staged.all()? {
            let Some(set) = cluster.daemon_set(&fuse).await? else { continue };
            let owner = Owner::DaemonSet(set.name_any());
            let template = set.spec.unwrap_or_default().template;
            let metadata = template.metadata.unwrap_or_default();
            for cache in Cache::of_host_paths(&fuse.namespace, &metadata, template.spec.as_ref()) {
                if self.checkpoint.get(&cache.path()).is_none() {
                    self.record(&cache, &owner, &metadata).await?;
                    self.on_node("protect", &cache, |host, cache| folders::protect(host, cache, false)).await?;
                }
            }
        }
        let host = self.host.clone();
        let protected = on_own_thread(move || folders::protect_defaults(&host)).await.flatten();
        protected.map_err(|error| Status::internal(format!("cannot protect the default cache folders: {error}")))
    }

    /// `pods` may be out of date. One cache that fails blocks no other.
    async fn reconcile(&mut self, pods: &[Pod]) -> Result<(), Status> {
        let mut outcome = Ok(());
        for pod in pods {
            for cache in Cache::of_host_paths(&pod.namespace().unwrap_or_default(), &pod.metadata, pod.spec.as_ref()) {
                let protected = self.on_node("protect", &cache, |host, cache| folders::protect(host, cache, true));
                outcome = outcome.and(protected.await);
                if let Some(owner) = Owner::of(pod) {
                    outcome = outcome.and(self.record(&cache, &owner, &pod.metadata).await);
                }
            }
        }
        for record in self.checkpoint.all()? {
            outcome = outcome.and(self.remove_if_orphaned(&record, pods).await);
        }
        outcome
    }

    async fn record(&self, cache: &Cache, owner: &Owner, pod: &ObjectMeta) -> Result<(), Status> {
        let earlier = self.checkpoint.get(&cache.path());
        let takes_writes = match earlier {
            Some(earlier) if earlier.pod == pod.uid => earlier.takes_writes,
            _ if cache.kind.hides_writes() => {
                self.may_hold_writes(cache, pod, earlier.map(|earlier| earlier.takes_writes)).await?
            }
            _ => cache.kind == Kind::Rclone && is_writable_rclone(pod),
        };
        let disk = self.on_node("examine", cache, |host, cache| folders::disk(host, cache, &all_mounts()?)).await?;
        let path = cache.path();
        let cache = cache.clone();
        let owner = owner.clone();
        let pod = pod.uid.clone();
        self.checkpoint.record(&Record { path, cache, owner, pod, takes_writes, disk })
    }

    /// For an engine whose files do not show written data. `earlier` is the answer for the cache's previous pod.
    async fn may_hold_writes(&self, cache: &Cache, pod: &ObjectMeta, earlier: Option<bool>) -> Result<bool, Status> {
        match self.workloads.is_writable(&cache.namespace, &cache.runtime).await? {
            Some(true) if has_writes_disabled(pod) && earlier != Some(true) => {
                // An older FUSE pod can still write through a new worker.
                let fuse_pods = self.workloads.fuse_pods(&cache.namespace, &cache.runtime).await?;
                Ok(!fuse_pods.iter().all(has_writes_disabled))
            }
            writable => Ok(writable.or(earlier).unwrap_or(true)),
        }
    }

    async fn remove_if_orphaned(&mut self, record: &Record, pods: &[Pod]) -> Result<(), Status> {
        let Record { path, cache, .. } = record;
        // Finishes a removal that a restart interrupted.
        self.on_node("remove", cache, folders::empty_trash).await?;
        if !self.is_orphaned(record, pods).await? {
            self.orphans.remove(path);
            return Ok(());
        }
        let orphan = *self.orphans.entry(path.clone()).or_insert(Orphan::Since(Instant::now()));
        if matches!(orphan, Orphan::Since(at) if at.elapsed() < GRACE_PERIOD) {
            return Ok(());
        }
        if let Some(reason) = self.reason_to_keep(record).await? {
            if !matches!(self.orphans.insert(path.clone(), Orphan::Kept), Some(Orphan::Kept)) {
                warn!(path = %path.display(), "an orphaned cache stays, since {reason}");
            }
            return Ok(());
        }
        let live_pods = self.workloads.pods().await?;
        if is_filled_by(&live_pods, cache) {
            return Ok(());
        }
        if self.has_another_name(cache, &live_pods).await? {
            self.orphans.remove(path);
            return self.checkpoint.forget(path);
        }
        if self.on_node("examine", cache, |host, cache| host.locate(&cache.path())?.try_exists()).await? {
            let was_there = self.on_node("remove", cache, folders::discard).await?;
            self.on_node("remove", cache, folders::empty_trash).await?;
            if was_there {
                info!(path = %path.display(), "removed an orphaned cache");
            }
        }
        // A pod whose volume is removed, such as Alluxio's FUSE pod, would never see a later worker's files.
        if is_mounted_by(pods, cache) || is_mounted_by(&self.workloads.pods().await?, cache) {
            return Ok(());
        }
        self.on_node("remove", cache, folders::remove_empty).await?;
        self.orphans.remove(path);
        self.checkpoint.forget(path)
    }

    async fn is_orphaned(&self, Record { cache, owner, pod, .. }: &Record, pods: &[Pod]) -> Result<bool, Status> {
        // A pod that was deleted by force still runs, until the kubelet removes its folder.
        if is_filled_by(pods, cache) || pod.as_ref().is_some_and(|uid| self.pod_folders.join(uid).exists()) {
            return Ok(false);
        }
        let next = self.workloads.next_pod(&cache.namespace, owner).await?.unwrap_or_default();
        Ok(!Cache::of_pod(&cache.namespace, &next.metadata.unwrap_or_default(), next.spec.as_ref()).contains(cache))
    }

    /// Whether a pod or another record has this cache's folder under a different path.
    async fn has_another_name(&self, cache: &Cache, pods: &[Pod]) -> Result<bool, Status> {
        let recorded = self.checkpoint.all()?.into_iter().map(|record| record.cache);
        let others: Vec<_> = pods.iter().flat_map(caches_of).chain(recorded).filter(|other| other != cache).collect();
        self.on_node("examine", cache, move |host, cache| {
            others.iter().try_fold(false, |found, other| Ok(found || folders::is_same(host, cache, other)?))
        })
        .await
    }

    async fn reason_to_keep(&self, record: &Record) -> Result<Option<&'static str>, Status> {
        let Record { takes_writes, disk, .. } = record.clone();
        self.on_node("examine", &record.cache, move |host, cache| {
            let mounts = all_mounts()?;
            let path = host.locate(&cache.path())?;
            Ok(if disk.is_some_and(|disk| mounts.at(&disk).is_none()) {
                Some("its disk is not mounted")
            } else if mounts.within(&path).next().is_some() {
                Some("something is mounted in it")
            } else if takes_writes && path.try_exists()? || folders::has_unsent_data(host, cache)? {
                Some("it may hold the only copy of written data")
            } else {
                None
            })
        })
        .await
    }

    /// On a thread of its own, since a disk may hang.
    async fn on_node<T: Send + 'static>(
        &self,
        action: &str,
        cache: &Cache,
        work: impl FnOnce(&Host, &Cache) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let host = self.host.clone();
        let own = cache.clone();
        let outcome = on_own_thread(move || work(&host, &own)).await.flatten();
        outcome.map_err(|error| Status::internal(format!("cannot {action} {}: {error}", cache.path().display())))
    }
}

fn caches_of(pod: &Pod) -> Vec<Cache> {
    Cache::of_pod(pod.metadata.namespace.as_deref().unwrap_or_default(), &pod.metadata, pod.spec.as_ref())
}

fn is_filled_by(pods: &[Pod], cache: &Cache) -> bool {
    pods.iter().any(|pod| caches_of(pod).contains(cache))
}

/// Whether a pod's volume is the runtime's folder, or in it.
fn is_mounted_by(pods: &[Pod], cache: &Cache) -> bool {
    let volumes = pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| spec.volumes.iter().flatten());
    let mut paths = volumes.filter_map(|volume| volume.host_path.as_ref());
    paths.any(|source| Path::new(&source.path).starts_with(cache.runtime_folder()))
        || pods
            .iter()
            .flat_map(caches_of)
            .any(|own| own.kind == Kind::Native && own.runtime_folder() == cache.runtime_folder())
}

fn all_mounts() -> io::Result<MountTable> {
    Ok(MountTable::parse(&std::fs::read(MOUNTINFO)?))
}
