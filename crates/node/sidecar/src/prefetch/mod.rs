//! Caches files on the pod's node. The variables, the paths and the status file are those of Fluid's prefetcher.

mod glob;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ArgAction;

use crate::POLL_INTERVAL;

/// Each volume is at `DATA_DIR/NAME`.
pub const DATA_DIR: &str = "/data";
/// The directory of the status file.
pub const STATUS_DIR: &str = "/tmp/fluid-file-prefetcher/status";
/// Absolute patterns, joined by `;`.
pub const FILE_LIST_VARIABLE: &str = "FILE_PREFETCHER_FILE_LIST";
/// `true` if the pod's containers do not wait.
pub const ASYNC_VARIABLE: &str = "FILE_PREFETCHER_ASYNC_PREFETCH";
/// How long they may be kept waiting.
pub const TIMEOUT_VARIABLE: &str = "FILE_PREFETCHER_TIMEOUT_SECONDS";

const STATUS_FILE: &str = "prefetcher.status";
const SUCCESS: &str = "prefetch_result=success";
const FAILURE: &str = "prefetch_result=fail";

/// What to prefetch, and how.
#[derive(clap::Args)]
pub struct Options {
    /// Absolute patterns, joined by semicolons
    #[arg(long, env = FILE_LIST_VARIABLE)]
    files: String,
    /// Run beside the pod's containers: with no time limit, and until stopped
    #[arg(long = "async", env = ASYNC_VARIABLE, action = ArgAction::Set, default_value_t = false)]
    is_async: bool,
    #[command(flatten)]
    timeout: Timeout,
}

/// How long the pod's containers may be kept waiting.
#[derive(clap::Args)]
pub struct Timeout {
    /// Fail after this many seconds
    #[arg(long = "timeout", env = TIMEOUT_VARIABLE)]
    seconds: u32,
}

impl Timeout {
    async fn limit(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let seconds = self.seconds;
        tokio::time::timeout(Duration::from_secs(seconds.into()), work).await.unwrap_or_else(|_| {
            bail!("it took over {seconds} s; raise the annotation file-prefetcher.fluid.io/prefetch-timeout-seconds")
        })
    }
}

pub(crate) async fn run(
    options: Options,
    data_dir: &Path,
    status_dir: &Path,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let Options { files, is_async, timeout } = options;
    let data_dir = data_dir.to_owned();
    let work = async { tokio::task::spawn_blocking(move || prefetch(&files, &data_dir)).await? };
    let mut shutdown = std::pin::pin!(shutdown);
    let outcome = tokio::select! {
        outcome = async { if is_async { work.await } else { timeout.limit(work).await } } => outcome,
        () = &mut shutdown => return if is_async { Ok(()) } else { Err(anyhow!("the prefetch was stopped")) },
    };
    let outcome = outcome.context("the prefetch failed");
    write_status(status_dir, if outcome.is_ok() { SUCCESS } else { FAILURE })?;
    if !is_async {
        return outcome;
    }
    if let Err(error) = &outcome {
        tracing::error!("{error:#}");
    }
    // The kubelet would restart a sidecar that ends. Its exit code does not decide the pod's phase.
    shutdown.await;
    outcome
}

/// For a prefetcher in the user's own image.
pub(crate) async fn wait(timeout: Timeout, status_dir: &Path, shutdown: impl Future<Output = ()>) -> Result<()> {
    let verdict = async {
        loop {
            match fs::read_to_string(status_dir.join(STATUS_FILE)).unwrap_or_default().trim() {
                SUCCESS => return Ok(()),
                FAILURE => bail!("see the log of container fluid-file-prefetcher"),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    };
    tokio::select! {
        outcome = timeout.limit(verdict) => outcome.context("the prefetch failed"),
        () = shutdown => bail!("the prefetch was stopped"),
    }
}

/// A pattern that matches nothing is a failure, but the others' files are cached first.
fn prefetch(patterns: &str, data_dir: &Path) -> Result<()> {
    let mut by_volume: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    let mut unmatched = Vec::new();
    for pattern in patterns.split(';') {
        let relative = Path::new(pattern).strip_prefix(data_dir).ok().and_then(Path::to_str);
        let relative = relative.with_context(|| format!("{pattern} is not below {}", data_dir.display()))?;
        let (volume, glob) = relative.split_once('/').unwrap_or((relative, ""));
        let root = fs::canonicalize(data_dir.join(volume)).with_context(|| format!("cannot open volume {volume}"))?;
        let files = glob::files(&root, glob)?;
        // A whole volume may be empty, such as one for output. The webhook names each by default.
        if files.is_empty() && glob != "**" {
            unmatched.push(format!("{glob:?} in volume {volume}"));
        }
        by_volume.entry(root).or_default().extend(files);
    }
    for (root, files) in by_volume {
        let in_volume = |file: &PathBuf| {
            let path = file.strip_prefix(&root)?.to_str().with_context(|| format!("{file:?} is not valid UTF-8"))?;
            Ok(format!("/{path}"))
        };
        let paths = files.iter().map(in_volume).collect::<Result<Vec<_>>>()?;
        forebay_loader::load_files(&root, &paths).map_err(|failure| anyhow!(failure.message))?;
        tracing::info!("cached {} files of {}", paths.len(), root.display());
    }
    ensure!(
        unmatched.is_empty(),
        "no file matches {}; correct the annotation file-prefetcher.fluid.io/file-list",
        unmatched.join(", or ")
    );
    Ok(())
}

/// A reader never sees half of it.
fn write_status(dir: &Path, status: &str) -> Result<()> {
    let draft = dir.join(".draft");
    let written = fs::write(&draft, format!("{status}\n")).and_then(|()| fs::rename(&draft, dir.join(STATUS_FILE)));
    written.with_context(|| format!("cannot write the status file in {}", dir.display()))
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    struct Pod(tempfile::TempDir);

    impl Pod {
        fn new() -> Self {
            let dir = tempfile::tempdir().unwrap();
            fs::create_dir(dir.path().join("v")).unwrap();
            fs::write(dir.path().join("v/a.bin"), "a").unwrap();
            Self(dir)
        }

        fn status(&self) -> String {
            fs::read_to_string(self.0.path().join(STATUS_FILE)).unwrap_or_default().trim().into()
        }

        async fn run(&self, globs: &[&str], is_async: bool, shutdown: impl Future<Output = ()>) -> Result<(), String> {
            let dir = self.0.path();
            let files: Vec<String> = globs.iter().map(|glob| format!("{}/v/{glob}", dir.display())).collect();
            let options = Options { files: files.join(";"), is_async, timeout: Timeout { seconds: 600 } };
            run(options, dir, dir, shutdown).await.map_err(|error| format!("{error:#}"))
        }
    }

    #[tokio::test]
    async fn the_exit_code_and_the_status_file_tell_the_outcome() {
        let pod = Pod::new();
        let verdict =
            async || wait(Timeout { seconds: 0 }, pod.0.path(), pending()).await.map_err(|e| format!("{e:#}"));
        assert!(verdict().await.unwrap_err().contains("it took over 0 s"));

        assert_eq!(pod.run(&["*.bin", "**"], false, pending()).await, Ok(()));
        assert_eq!((pod.status(), verdict().await), (SUCCESS.into(), Ok(())));

        let error = pod.run(&["*.bin", "*.txt"], false, pending()).await.unwrap_err();
        assert!(error.contains(r#"no file matches "*.txt" in volume v"#), "{error}");
        assert_eq!(pod.status(), FAILURE);
        assert!(verdict().await.unwrap_err().contains("see the log"));

        fs::remove_file(pod.0.path().join("v/a.bin")).unwrap();
        assert_eq!(pod.run(&["**"], false, pending()).await, Ok(()));
    }

    #[tokio::test]
    async fn beside_the_containers_it_stays_until_it_is_stopped() {
        for (glob, status) in [("*.bin", SUCCESS), ("*.txt", FAILURE)] {
            let pod = Pod::new();
            let mut was_stopped = false;
            let shutdown = async {
                while pod.status().is_empty() {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
                was_stopped = true;
            };
            let outcome = pod.run(&[glob], true, shutdown).await;
            assert_eq!((was_stopped, outcome.is_ok(), pod.status()), (true, status == SUCCESS, status.into()));
        }
    }
}
