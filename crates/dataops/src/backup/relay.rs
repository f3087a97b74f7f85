//! Streams a backup from the leading master to a DataBackup's pod, through a command in each.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use forebay_backup::{Frame, KEEP_ALIVE, MAX_PAYLOAD};
use forebay_controller::{Error, Result};
use forebay_core::admin::{Admin, MetadataBackup, PodClient, Redactor};
use forebay_core::cache::ResolvedRuntime;
use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::{Api, Client};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::pod::CONTAINER;

/// For a master to count the sources, and for it to make the backup.
const STEP_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// For the pod to verify and store what it was sent.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const MAX_ERROR_BYTES: u64 = 64 << 10;

type Sink<'a> = &'a mut (dyn AsyncWrite + Send + Unpin);

/// A runtime's masters, and how they make a backup.
pub(super) struct Source {
    namespace: String,
    dataset: String,
    masters: Vec<String>,
    admin: Arc<dyn Admin>,
    backup: MetadataBackup,
    mount_paths: Vec<String>,
    skips_count: bool,
    redactor: Redactor,
}

/// The reconciler's state needs this, to tell whether it holds a source.
impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Source {
    /// `None` if the engine makes no backups.
    pub fn of(runtime: &ResolvedRuntime) -> Option<Self> {
        let ResolvedRuntime { layout, binding, .. } = runtime;
        let set = runtime.masters.as_ref()?;
        // A StatefulSet of Forebay's is named as its Service.
        let name = set.service_name.as_ref()?;
        Some(Self {
            namespace: binding.namespace.clone(),
            dataset: binding.name.clone(),
            masters: (0..set.replicas?).map(|index| format!("{name}-{index}")).collect(),
            admin: runtime.admin.clone()?,
            backup: layout.metadata_backup.clone()?,
            mount_paths: layout.mounts.iter().map(|mount| mount.path.clone()).collect(),
            skips_count: layout.skips_count,
            redactor: runtime.redactor.clone(),
        })
    }

    async fn leader(&self, client: &Client) -> Result<PodClient> {
        let mut problems = Vec::new();
        for pod in &self.masters {
            let master = PodClient::new(Arc::new(client.clone()), &self.namespace, pod);
            match self.require_mounts(&master).await {
                Ok(()) => return Ok(master),
                Err(error) => problems.push(error.to_string()),
            }
        }
        Err(failed("no master is ready", problems.join("; ")))
    }

    /// A master that has just restarted is empty, and its backup must not replace a good one.
    async fn require_mounts(&self, master: &PodClient) -> Result<()> {
        let mounted = self.admin.mounts(master).await?;
        match self.mount_paths.iter().find(|path| !mounted.contains_key(*path)) {
            Some(path) => Err(failed(format!("pod {}", master.pod()), format!("{path} is not mounted yet"))),
            None => Ok(()),
        }
    }

    /// Sends all of a backup but its last frame. Returns the sources' bytes and files.
    async fn send_backup(&self, dataset: &str, client: &Client, sink: Sink<'_>) -> Result<Option<[u64; 2]>> {
        require_same_dataset(dataset, &self.dataset)?;
        let master = keep_alive(sink, self.leader(client)).await??;
        let mut totals = None;
        if !self.skips_count {
            // Counting loads the metadata that the master still lacks.
            let counted = keep_alive(sink, self.admin.count(&master.clone().with_deadline(STEP_TIMEOUT))).await??;
            totals = Some([counted.bytes, counted.files]);
        }

        let action = format!("making the backup in pod {}", master.pod());
        let params = AttachParams::default().container(self.backup.container).max_stdout_buf_size(MAX_PAYLOAD);
        let pods = Api::<Pod>::namespaced(client.clone(), &self.namespace);
        let process = pods.exec(master.pod(), self.backup.command.clone(), &params).await;
        let mut process = process.map_err(|error| Error::from_api(&action, &error))?;
        let status = process.take_status();
        let stderr = process.stderr();
        let mut stdout = process.stdout().ok_or_else(|| failed(&action, "it has no output"))?;
        let ((), errors) = tokio::try_join!(send_data(&mut stdout, sink), async { Ok(read_text(stderr).await) })?;
        match OptionFuture::from(status).await.flatten() {
            Some(status) if status.status.as_deref() == Some("Success") => {}
            Some(status) if errors.is_empty() => return Err(failed(action, status.message.unwrap_or_default())),
            Some(_) => return Err(failed(action, errors)),
            None => return Err(failed(action, "the connection was lost")),
        }
        keep_alive(sink, self.require_mounts(&master)).await??;
        Ok(totals)
    }
}

/// Sends `pod` a backup of `dataset`, or the reason why there is none. It fails only if the pod cannot be reached.
pub(super) async fn run(source: Arc<Source>, client: Client, pod: String, dataset: String) -> Result<()> {
    let action = format!("Sending the backup to pod {pod}");
    let params = AttachParams::default().container(CONTAINER).stdin(true).stdout(false).max_stdin_buf_size(MAX_PAYLOAD);
    let pods = Api::<Pod>::namespaced(client.clone(), &source.namespace);
    let feed = pods.exec(&pod, ["forebay", "backup", "feed"].map(String::from).to_vec(), &params).await;
    let mut feed = feed.map_err(|error| Error::from_api(&action, &error))?;
    let mut stdin = feed.stdin().ok_or_else(|| failed(&action, "it has no input"))?;
    let last = match source.send_backup(&dataset, &client, &mut stdin).await {
        Ok(totals) => Frame::Commit(totals),
        // The pod puts the reason in its status.
        Err(error) => Frame::Abort(source.redactor.clean(&error.to_string()).await),
    };
    send(&mut stdin, last).await?;
    // Closing the connection sooner could lose the last frames.
    let ended = timeout(COMMIT_TIMEOUT, read_text(feed.stderr())).await;
    ended.map(drop).map_err(|_| failed(action, "the pod does not finish writing"))
}

/// A Cron run outlives an edit, and its pod would store the new Dataset's metadata under the earlier one's name.
fn require_same_dataset(of_run: &str, of_spec: &str) -> Result<()> {
    if of_run == of_spec {
        return Ok(());
    }
    Err(failed(
        "spec.dataset",
        format!("it has changed since this run for {of_run} began; the next run saves {of_spec}"),
    ))
}

async fn send_data(output: &mut (dyn AsyncRead + Send + Unpin), sink: Sink<'_>) -> Result<()> {
    let mut buffer = vec![0; MAX_PAYLOAD];
    loop {
        let read = keep_alive(sink, timeout(STEP_TIMEOUT, output.read(&mut buffer))).await?;
        match read.unwrap_or_else(|late| Err(late.into())).map_err(|error| failed("reading the backup", error))? {
            0 => return Ok(()),
            length => send(sink, Frame::Data(buffer[..length].to_vec())).await?,
        }
    }
}

/// Awaits `work`, while showing the pod that the operator is still there.
async fn keep_alive<T>(sink: Sink<'_>, work: impl Future<Output = T>) -> Result<T> {
    let mut work = pin!(work);
    loop {
        match timeout(KEEP_ALIVE, &mut work).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) => send(sink, Frame::Data(Vec::new())).await?,
        }
    }
}

async fn send(sink: Sink<'_>, frame: Frame) -> Result<()> {
    let sent = timeout(COMMIT_TIMEOUT, sink.write_all(&frame.encode())).await;
    sent.unwrap_or_else(|late| Err(late.into())).map_err(|error| failed("The connection to its pod was lost", error))
}

/// Reads to the end, and keeps the start.
async fn read_text(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        let _ = (&mut stream).take(MAX_ERROR_BYTES).read_to_end(&mut bytes).await;
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&bytes).trim().into()
}

fn failed(action: impl Display, cause: impl Display) -> Error {
    Error::transient(forebay_backup::FAILED, format!("{action}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_gets_only_the_metadata_of_its_own_dataset() {
        assert_eq!(require_same_dataset("a", "a"), Ok(()));
        assert!(require_same_dataset("a", "b").unwrap_err().to_string().starts_with("spec.dataset: it has changed"));
    }

    #[tokio::test]
    async fn a_large_backup_arrives_whole_in_frames_that_the_pod_accepts() {
        let backup: Vec<u8> = (0..=250).cycle().take(2 * MAX_PAYLOAD + 7).collect();
        let mut wire: Vec<u8> = Vec::new();
        send_data(&mut &backup[..], &mut wire).await.unwrap();
        let mut wire = &wire[..];
        let mut received = Vec::new();
        while let Ok(Frame::Data(bytes)) = Frame::read(&mut wire) {
            received.extend(bytes);
        }
        assert!(received == backup && wire.is_empty());
    }
}
