//! A running rclone with the sources mounted, as one cached file system, on a private folder.

use std::{fs, path::PathBuf, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::{
    cache::Cache,
    daemon::{Api, Daemon},
    error::{Doing, Error, Result},
    log::Log,
    mounts, pod,
    probe::probe,
    remote::Remote,
    rescue::rescue,
    tree,
    tuning::Tuning,
};

const SETTLE_POLLS: u32 = 60;
const SETTLE_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Vfs {
    daemon: Daemon,
}

/// A closed file that waits for its upload, or is in it.
#[derive(Deserialize)]
pub(crate) struct Upload {
    pub id: u64,
    pub name: String,
    /// Seconds until it may start.
    expiry: f64,
    tries: u32,
    uploading: bool,
}

impl Upload {
    /// A try is over, and the file is still here. Each try is itself many requests.
    pub(crate) fn has_failed(&self) -> bool {
        self.tries > self.uploading.into()
    }
}

/// Where rclone mounts. Pods get a bind of it, made when it is complete.
pub(crate) fn stage() -> PathBuf {
    pod::scratch("mount")
}

/// rclone's name for the root of the source that has this place among the mounted ones.
pub(crate) fn store(number: usize, remote: &Remote) -> String {
    let root = &remote.source.origin.location.root;
    // The slash tells rclone that this is a folder, which saves it from asking.
    format!("source{number}:{root}{}", if root.is_empty() { "" } else { "/" })
}

impl Vfs {
    /// Mounts one `folder` of the Dataset; `overrides` are VFS options that win over the tuning.
    /// rclone starts to upload whatever is unsent there, so it must have been written for these
    /// remotes.
    pub(crate) async fn start(
        cache: &Cache,
        folder: &[String],
        remotes: &[Remote],
        tuning: &Tuning,
        overrides: Map<String, Json>,
    ) -> Result<Self> {
        let vfs = Self { daemon: Daemon::start(cache.root(), remotes, tuning).await? };
        match vfs.mount(cache, folder, remotes, tuning, overrides).await {
            Ok(()) => Ok(vfs),
            Err(error) => {
                vfs.stop().await;
                Err(error)
            }
        }
    }

    async fn mount(
        &self,
        cache: &Cache,
        folder: &[String],
        remotes: &[Remote],
        tuning: &Tuning,
        overrides: Map<String, Json>,
    ) -> Result<()> {
        let daemon = &self.daemon;
        let mut leaves = Vec::new();
        for (number, remote) in remotes.iter().enumerate() {
            probe(&daemon.api, remote).await?;
            let backend = remote.source.origin.location.store.name();
            create_remote(&daemon.api, &format!("source{number}"), backend, json!(remote.parameters)).await?;
            let store = store(number, remote);
            if remote.source.writable {
                rescue(daemon, &cache.files(&remote.source.folder), &store).await?;
            }
            leaves.push((&remote.source.folder[..], store));
        }
        for combine in tree::combine(&leaves) {
            let parameters = json!({"upstreams": combine.upstreams});
            create_remote(&daemon.api, &combine.name, "combine", parameters).await?;
        }

        let mut vfs_options = tuning.vfs_options();
        vfs_options.insert("CacheMode".into(), "full".into());
        vfs_options.extend(overrides);
        let mut fuse_options = tuning.fuse_options();
        fuse_options.insert("AllowOther".into(), true.into());
        fuse_options.insert("DeviceName".into(), "forebay".into());
        let stage = stage();
        mounts::detach(&stage)?;
        fs::create_dir_all(&stage).doing("create", &stage)?;
        let mount = json!({
            "fs": tree::path(folder),
            "mountPoint": stage,
            "mountType": "mount",
            "vfsOpt": vfs_options,
            "mountOpt": fuse_options,
        });
        let mounted = daemon.call("mount/mount", mount).await;
        mounted.map_err(|error| Error::new(format!("rclone cannot mount: {error}")))?;

        // rclone carries on with no cache if it cannot make one, and unsent files are looked for
        // in one place only.
        let stats = daemon.call("vfs/stats", json!({})).await?;
        let expected = cache.files(folder).data;
        if stats["diskCache"]["path"].as_str().map(PathBuf::from).as_ref() != Some(&expected) {
            return Err(Error::new(format!(
                "rclone cannot keep its cache in {}; see the FUSE pod's log",
                expected.display()
            )));
        }
        Ok(())
    }

    pub(crate) async fn uploads(&self) -> Result<Vec<Upload>> {
        let mut answer = self.daemon.call("vfs/queue", json!({})).await?;
        let queue: Option<Vec<Upload>> = serde_json::from_value(answer["queue"].take())
            .map_err(|cause| Error::new(format!("cannot read rclone's upload queue: {cause}")))?;
        Ok(queue.unwrap_or_default())
    }

    /// Starts the uploads that are only waiting out `vfs-write-back`.
    pub(crate) async fn hurry(&self, uploads: &[Upload]) {
        self.start_now(uploads.iter().filter(|upload| upload.tries == 0)).await;
    }

    /// Cuts the pauses between tries short. They grow to five minutes.
    pub(crate) async fn retry(&self, uploads: &[Upload]) {
        self.start_now(uploads.iter().filter(|upload| upload.has_failed())).await;
    }

    async fn start_now(&self, uploads: impl Iterator<Item = &Upload>) {
        for upload in uploads.filter(|upload| upload.expiry > 0.0) {
            let now = json!({"id": upload.id, "expiry": 0});
            // It fails for an upload that has just finished.
            self.daemon.call("vfs/queue-set-expiry", now).await.ok();
        }
    }

    pub(crate) fn api(&self) -> &Api {
        &self.daemon.api
    }

    pub(crate) fn log(&self) -> &Log {
        &self.daemon.log
    }

    /// Lists a folder again, which also keeps rclone from forgetting its entries.
    pub(crate) async fn relist(&self, folder: &[String]) -> Result<()> {
        let input = if folder.is_empty() { json!({}) } else { json!({"dir": folder.join("/")}) };
        self.daemon.call("vfs/refresh", input).await.map(drop)
    }

    /// Sleeps, but fails as soon as rclone exits.
    pub(crate) async fn pause(&mut self, time: Duration) -> Result<()> {
        self.daemon.pause(time).await
    }

    /// Unmounts, and gives rclone a moment to finish closing files. The kernel tells it of a close
    /// after the program has moved on, and only then does it note which bytes are cached.
    pub(crate) async fn settle(&mut self) -> Result<()> {
        mounts::detach(&stage())?;
        // rclone lists the mount until the last pod has let go and the last request is answered.
        for _ in 0..SETTLE_POLLS {
            let listed = self.daemon.call("mount/listmounts", json!({})).await?;
            if listed["mountPoints"][0].is_null() {
                break;
            }
            self.pause(SETTLE_PAUSE).await?;
        }
        Ok(())
    }

    pub(crate) async fn stop(self) {
        self.daemon.stop().await;
        if let Err(error) = mounts::detach(&stage()) {
            tracing::warn!(%error);
        }
    }
}

pub(crate) async fn create_remote(api: &Api, name: &str, backend: &str, parameters: Json) -> Result<()> {
    let quiet = json!({"nonInteractive": true, "noOutput": true});
    let input = json!({"name": name, "type": backend, "parameters": parameters, "opt": quiet});
    api.call("config/create", input).await.map(drop)
}
