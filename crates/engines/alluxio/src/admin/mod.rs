//! The calls to a running master. Polls use its web port, since each command starts a JVM.

pub(crate) mod backup;
pub(crate) mod output;

use std::collections::BTreeMap;

use async_trait::async_trait;
use forebay_api::names::reason::ENGINE_ERROR;
use forebay_core::admin::{Admin, EngineMount, PodClient, Report, Totals, unreachable, unused_name};
use forebay_core::{Error, Result};

use self::backup::RestoredMounts;
use self::output::Info;
use crate::process::Process;

const CONTAINER: &str = Process::Master.container();
/// This page loads for a missing file, and fails with the store's error if the store cannot be reached.
const BROWSE_PATH: &str = "/api/v1/master/webui_browse?path=";

/// Takes a verb as its name, pairs of an option and a Secret's file, then `--` and the other arguments.
/// A command travels in a URL, so the values are read inside the pod.
const MOUNT_WITH_SECRETS: &str = r#"set -e
options=()
while [ "$1" != -- ]; do
  value=$(cat "$2")
  options+=(--option "$1=$value")
  shift 2
done
exec alluxio fs "$0" "${options[@]}" "${@:2}"
"#;

/// Takes a port, and fails unless the pod serves HTTP on it. A standby accepts connections there, and drops them.
pub(crate) const SERVES_HTTP: &str = r#"set -e
exec 3<>"/dev/tcp/127.0.0.1/$1"
printf 'HEAD / HTTP/1.0\r\n\r\n' >&3
read -r -t 20 line <&3
[[ $line == HTTP/* ]]
"#;

pub(crate) struct AlluxioAdmin {
    pub web_port: u16,
    pub has_standbys: bool,
    pub secret_files: Vec<String>,
    pub buckets: Vec<String>,
    pub ready_workers: usize,
    pub restored: Option<RestoredMounts>,
}

impl AlluxioAdmin {
    async fn info(&self, master: &PodClient) -> Result<Info> {
        Info::parse(&master.get(self.web_port, output::INFO_PATH).await?)
    }

    /// A new master cannot serve a read until a worker has registered with it, so the Dataset must not be bound yet.
    async fn require_workers(&self, master: &PodClient) -> Result<()> {
        let known = self.info(master).await?.workers();
        let ready = self.ready_workers;
        if known >= ready {
            return Ok(());
        }
        Err(Error::transient(ENGINE_ERROR, format!("waiting for workers: {known} of {ready} have found the master")))
    }

    async fn add_mount(&self, master: &PodClient, mount: &EngineMount) -> Result<()> {
        self.require_workers(master).await?;
        if let Some((parent, _)) = mount.path.rsplit_once('/').filter(|(parent, _)| !parent.is_empty()) {
            // It fails if the folder exists. After any other failure the mount fails too.
            master.exec(CONTAINER, &["alluxio", "fs", "mkdir", parent]).await?;
        }
        self.configure(master, "mount", mount, &[&mount.path, &mount.address]).await
    }

    /// Runs `alluxio fs VERB` with the mount's options.
    async fn configure(&self, master: &PodClient, verb: &str, mount: &EngineMount, arguments: &[&str]) -> Result<()> {
        master.await_secrets(CONTAINER, mount).await?;
        let (secret, plain): (Vec<_>, Vec<_>) =
            mount.options.iter().partition(|(_, value)| self.secret_files.contains(value));
        let plain: Vec<String> = plain.iter().map(|(key, value)| format!("{key}={value}")).collect();

        let title = ["alluxio", "fs", verb];
        let mut command = title.to_vec();
        if !secret.is_empty() {
            let pairs = secret.iter().flat_map(|(key, file)| [key.as_str(), file]);
            command = ["bash", "-c", MOUNT_WITH_SECRETS, verb].into_iter().chain(pairs).chain(["--"]).collect();
        }
        command.extend(mount.read_only.then_some("--readonly"));
        command.extend(mount.shared.then_some("--shared"));
        command.extend(plain.iter().flat_map(|option| ["--option", option]));
        command.extend(arguments);

        let mut result = master.exec(CONTAINER, &command).await?;
        result.stdout = output::without_request(&result.stdout);
        if result.success { Ok(()) } else { Err(explain_pod_identity(master.failed(&title, &result))) }
    }
}

#[async_trait]
impl Admin for AlluxioAdmin {
    async fn mounts(&self, master: &PodClient) -> Result<BTreeMap<String, String>> {
        // Only the leader serves its web port. The client would retry a standby until the deadline.
        let port = self.web_port.to_string();
        if self.has_standbys && !master.exec(CONTAINER, &["bash", "-c", SERVES_HTTP, "is-open", &port]).await?.success {
            return Err(Error::transient(
                ENGINE_ERROR,
                format!("no master leads yet; pod {} is a standby", master.pod()),
            ));
        }
        Ok(self.info(master).await?.mounts())
    }

    async fn mount(&self, master: &PodClient, mount: &EngineMount) -> Result<()> {
        // A restored mount may be in the way.
        if let Some(restored) = &self.restored {
            restored.prune(self, master).await?;
        }
        self.add_mount(master, mount).await
    }

    /// Just after a restore, makes the mounts those of the Dataset. One with the same address keeps its metadata.
    async fn prepare(&self, master: &PodClient, is_new: bool) -> Result<()> {
        let Some(restored) = self.restored.as_ref().filter(|_| is_new) else { return Ok(()) };
        let Some(kept) = restored.prune(self, master).await? else { return Ok(()) };
        for mount in &restored.desired {
            if kept.contains(&mount.path) {
                self.renew(master, mount).await?;
            } else {
                self.add_mount(master, mount).await?;
            }
        }
        master.run(CONTAINER, &["rm", "-f", &restored.marker]).await.map(drop)
    }

    /// The mount keeps its files and their cache, and gets a new id, by which workers know to ask for its options.
    async fn renew(&self, master: &PodClient, mount: &EngineMount) -> Result<()> {
        self.configure(master, "updateMount", mount, &[&mount.path]).await
    }

    async fn check_sources(&self, master: &PodClient) -> Result<()> {
        for path in &self.buckets {
            let file = format!("{}/{}", path.trim_end_matches('/'), unused_name());
            // The page decodes its parameter twice.
            let escape = |byte: u8| match byte {
                b'/' | b'.' | b'-' | b'0'..=b'9' | b'a'..=b'z' => char::from(byte).into(),
                _ => format!("%25{byte:02X}"),
            };
            let page = format!("{BROWSE_PATH}{}", file.bytes().map(escape).collect::<String>());
            if let Err(error) = master.get(self.web_port, &page).await {
                let text = error.to_string();
                let cause = text.split_once(&format!("{page}: ")).map_or(&*text, |parts| parts.1);
                return Err(explain_pod_identity(unreachable(path, cause)));
            }
        }
        Ok(())
    }

    async fn unmount(&self, master: &PodClient, path: &str) -> Result<()> {
        master.run(CONTAINER, &["alluxio", "fs", "unmount", path]).await.map(drop)
    }

    async fn report(&self, master: &PodClient) -> Result<Report> {
        Ok(self.info(master).await?.report())
    }

    /// Counting loads the metadata of all sources, too.
    async fn count(&self, master: &PodClient) -> Result<Totals> {
        self.require_workers(master).await?;
        output::totals(&master.run(CONTAINER, &["alluxio", "fs", "count", "/"]).await?)
    }
}

/// The AWS SDK in Alluxio 2.9 takes a container's credentials only from loopback, and names this variable if it refuses.
fn explain_pod_identity(error: Error) -> Error {
    if !error.to_string().contains("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
        return error;
    }
    let problem = "Alluxio cannot use EKS Pod Identity; annotate its service account with eks.amazonaws.com/role-arn \
        (IRSA) instead, or give the mount keys in encryptOptions";
    Error::transient(ENGINE_ERROR, problem)
}

pub(crate) async fn free(master: &PodClient) -> Result<()> {
    master.run(CONTAINER, &["alluxio", "fs", "free", "-f", "/"]).await.map(drop)
}
