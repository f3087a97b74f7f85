//! Makes a native cache ready for a pod that is not root.
//!
//! The pod sees the runtime's folder, which stays root's, and owns only the engine's folder in it. So it can leave
//! nothing on the way to that folder, or beside it, for the plugin or the kubelet to follow.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tonic::Status;

use super::{
    Record, all_mounts, folders,
    layout::{Cache, Kind},
    open_folder::Folder,
    tree,
    workloads::Owner,
};
use crate::{
    Options,
    checkpoint::Checkpoint,
    host::{Host, make_private},
    mount::{Source, on_own_thread},
};

/// The folders that a pod owns. The native engine uploads what an rclone pod left unsent.
const OWNED: [Kind; 2] = [Kind::Native, Kind::Rclone];
const OTHERS_MAY_READ: u32 = 0o005;

/// A runtime's native cache under one root.
#[derive(Clone)]
pub struct NativeCache {
    host_root: PathBuf,
    records: PathBuf,
    cache: Cache,
}

impl NativeCache {
    /// The namespace and the name must each be one component of a path.
    pub fn new(options: &Options, root: &str, namespace: &str, name: &str) -> Result<Self, Status> {
        let Some(host_root) = options.host_root.clone() else {
            return Err(Status::failed_precondition(
                "the CSI plugin cannot see the node's files; give it --host-root, or keep the cache in an emptyDir",
            ));
        };
        let base = Path::new(root);
        // Links are followed in a root, and a pod could leave one in its own folder.
        if !base.is_absolute() || base.iter().any(|part| part == ".." || OWNED.iter().any(|kind| kind.folder() == part))
        {
            return Err(Status::permission_denied(format!(
                "cache path {root} is not allowed: it must be absolute, and outside other caches; \
                 change the runtime's spec.tieredstore"
            )));
        }
        let cache = Cache { base: base.into(), namespace: namespace.into(), runtime: name.into(), kind: Kind::Native };
        Ok(Self { host_root, records: options.checkpoint_dir("caches"), cache })
    }

    /// Whether a FUSE pod has had it on this node, under this release or an earlier one.
    pub fn is_recorded(&self) -> bool {
        self.checkpoint().get(&self.cache.path()).is_some()
    }

    /// The plugin's path for the runtime's folder.
    pub fn locate(&self) -> Result<PathBuf, Status> {
        let base = self.host().locate(&self.cache.base).map_err(|error| self.unusable(&error))?;
        Ok(base.join(&self.cache.namespace).join(&self.cache.runtime))
    }

    /// Creates the folders and gives the engine's to `user`. With a FUSE pod's UID and the name of its DaemonSet, it
    /// records the cache, so that it is removed after them.
    pub async fn provide(&self, user: u32, fuse_pod: Option<(String, String)>) -> Result<Source, Status> {
        let own = self.clone();
        let provided = on_own_thread(move || {
            let host = own.host();
            let cache = &own.cache;
            let base = host.create(&cache.base).map_err(|error| own.unusable(&error))?;
            if let Some((pod, daemon_set)) = fuse_pod {
                let disk = all_mounts().and_then(|mounts| folders::disk(&host, cache, &mounts));
                own.checkpoint().record(&Record {
                    path: cache.path(),
                    cache: cache.clone(),
                    owner: Owner::DaemonSet(daemon_set),
                    pod: Some(pod),
                    takes_writes: false,
                    disk: disk.map_err(|error| own.unusable(&error))?,
                })?;
            }
            prepare(&host, cache, user).map_err(|error| own.unusable(&error))?;
            Ok(Source { non_recursive: true, ..Source::whole(&base, &own.locate()?, None) })
        });
        provided.await.map_err(|error| self.unusable(&error))?
    }

    fn host(&self) -> Host {
        Host::new(self.host_root.clone())
    }

    fn checkpoint(&self) -> Checkpoint<Record> {
        Checkpoint::new(self.records.clone())
    }

    fn unusable(&self, error: &io::Error) -> Status {
        let cause = match error.kind() {
            io::ErrorKind::NotADirectory => "a file or a symbolic link is in the place of one of its folders".into(),
            _ => error.to_string(),
        };
        Status::failed_precondition(format!(
            "cannot use {} as a cache: {cause}; repair it on the node, or change the runtime's spec.tieredstore",
            self.cache.path().display()
        ))
    }
}

fn prepare(host: &Host, cache: &Cache, user: u32) -> io::Result<()> {
    let base = Folder::base(host, &cache.base)?.ok_or(io::ErrorKind::NotFound)?;
    let runtime = base.create(&cache.namespace)?.create(&cache.runtime)?;
    make_private(&runtime.create(Kind::Native.folder())?.0)?;
    folders::protect(host, cache, false)?;
    if runtime.0.metadata()?.mode() & OTHERS_MAY_READ != OTHERS_MAY_READ {
        if !runtime.holds_only_caches()? {
            return Err(io::Error::other("the folder above it is private, and holds files that are not Forebay's"));
        }
        runtime.0.set_permissions(Permissions::from_mode(0o755))?;
    }
    // A pod can only empty it. This fails while it holds anything.
    let _ = fs::remove_dir(runtime.path().join(Kind::Rclone.folder()));
    for kind in OWNED {
        runtime.open(kind.folder())?.map_or(Ok(()), |own| tree::set_owner(&own, user))?;
    }
    Ok(())
}
