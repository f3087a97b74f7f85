//! Uploads what is unsent, to where it was written for, with no pod attached.

use std::time::Duration;

use serde_json::Map;

use crate::{
    cache::{Cache, Recorded},
    error::{Error, Result},
    plan::Plan,
    pod,
    remote::Remote,
    source::Source,
    vfs::{Upload, Vfs},
};

/// The recorded mounts that hold unsent files.
pub(crate) fn backlog(cache: &Cache) -> Result<Vec<Recorded>> {
    let mut backlog = Vec::new();
    for mount in cache.record()?.into_iter().filter(|mount| mount.upload_to.is_some()) {
        if cache.files(&mount.folder).count_unsent()? > 0 {
            backlog.push(mount);
        }
    }
    Ok(backlog)
}

/// One attempt. `Ok` means that nothing is unsent; with nothing to send it needs neither a valid
/// configuration nor a store.
pub(crate) async fn drain(cache: &Cache) -> Result<()> {
    let backlog = backlog(cache)?;
    if backlog.is_empty() {
        return Ok(());
    }
    // Read anew each time, so that a corrected key is picked up.
    let plan = pod::plan().ok();
    let mut cause = None;
    // One at a time, so that a store that is down holds back only its own files.
    for mount in &backlog {
        if let Err(error) = upload(cache, mount, plan.as_ref()).await {
            cause = Some(error);
        }
    }
    let mut left = 0;
    for mount in &self::backlog(cache)? {
        left += cache.files(&mount.folder).count_unsent()?;
    }
    match cause {
        _ if left == 0 => Ok(()),
        Some(cause) => Err(unsent(left, &cause.to_string())),
        None => Err(unsent(left, "rclone did not take them up; see the pod's log")),
    }
}

pub(crate) fn unsent(count: usize, cause: &str) -> Error {
    let files = if count == 1 { "file is" } else { "files are" };
    Error::new(format!("{count} written {files} kept on the node and not uploaded yet: {cause}"))
}

async fn upload(cache: &Cache, mount: &Recorded, plan: Option<&Plan>) -> Result<()> {
    let remote = remote_for(mount, plan)?;
    tracing::info!("uploading unsent files to {}", remote.source.describe());
    let tuning = plan.map(|plan| plan.tuning.clone()).unwrap_or_default();
    let at_once = Map::from_iter([("WriteBack".into(), "250ms".into()), ("Refresh".into(), false.into())]);
    let mut vfs = Vfs::start(cache, &mount.folder, &[remote], &tuning, at_once).await?;
    let outcome = async {
        while !vfs.uploads().await?.iter().all(Upload::has_failed) {
            vfs.pause(Duration::from_millis(200)).await?;
        }
        let failure = vfs.log().failed_upload();
        failure.map_or(Ok(()), |failure| Err(Error::new(failure.message)))
    }
    .await;
    vfs.stop().await;
    outcome
}

/// The Dataset's present options if it still writes to that destination, as they hold the newest
/// keys; else the recorded ones. A mount that is now read-only may have a key that cannot write.
fn remote_for(mount: &Recorded, plan: Option<&Plan>) -> Result<Remote> {
    let mut present: Vec<&Source> = plan.iter().flat_map(|plan| &plan.sources).filter(|it| it.writable).collect();
    present.sort_by_key(|source| source.folder != mount.folder);
    let mut present = present.into_iter().filter_map(|source| Remote::resolve(source).ok());
    if let Some(mut remote) = present.find(|remote| remote.destination() == mount.destination) {
        remote.source.folder = mount.folder.clone();
        return Ok(remote);
    }
    let source = Source::new(mount.index, mount.upload_to.clone().unwrap_or_default(), true)?;
    let cause = match Remote::resolve(&source) {
        Ok(remote) if remote.destination() == mount.destination => return Ok(remote),
        Ok(_) => "its Secret now names another server".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::new(format!(
        "they were written for {}; put that mount back as it was ({cause})",
        source.mount.mount_point
    )))
}
