//! Runs commands in one pod and sends it HTTP requests, each with a deadline.

use std::sync::Arc;
use std::time::Duration;

use forebay_controller::{Error, Result};

use super::errors::engine_error;
use super::mount::EngineMount;
use super::transport::{Output, Transport};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// The kubelet syncs a pod's volumes about once a minute, unless the pod changes.
const SECRET_CHECKS: u32 = 75;
const SECRET_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// A client of one of an engine's pods.
#[derive(Clone)]
pub struct PodClient {
    transport: Arc<dyn Transport>,
    namespace: String,
    pod: String,
    deadline: Duration,
}

impl PodClient {
    /// A pod whose calls get a minute each.
    pub fn new(transport: Arc<dyn Transport>, namespace: impl Into<String>, pod: impl Into<String>) -> Self {
        Self { transport, namespace: namespace.into(), pod: pod.into(), deadline: DEFAULT_DEADLINE }
    }

    /// The same pod, with this long for each call.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// The pod's name.
    pub fn pod(&self) -> &str {
        &self.pod
    }

    /// Runs a command. One that fails is no error here.
    pub async fn exec(&self, container: &str, command: &[&str]) -> Result<Output> {
        let args = command.iter().map(|word| (*word).into()).collect();
        self.with_timeout(&command_name(command), self.transport.exec(&self.namespace, &self.pod, container, args))
            .await
    }

    /// Runs a command that must succeed, and returns its standard output.
    #[crate::boxed]
    pub async fn run(&self, container: &str, command: &[&str]) -> Result<String> {
        let output = self.exec(container, command).await?;
        if output.success { Ok(output.stdout) } else { Err(self.failed(command, &output)) }
    }

    /// The error for a command that failed.
    pub fn failed(&self, command: &[&str], output: &Output) -> Error {
        let text = format!("{}\n{}", output.stdout.trim(), output.stderr.trim());
        engine_error(format!("`{}` failed in pod {}: {}", command_name(command), self.pod, text.trim()))
    }

    /// The body of an HTTP GET. `path` starts with a slash.
    pub async fn get(&self, port: u16, path: &str) -> Result<String> {
        self.with_timeout(&format!("GET {path}"), self.transport.get(&self.namespace, &self.pod, port, path)).await
    }

    /// Waits until the files of `mount`'s Secrets have their present values. The container needs `sha256sum`.
    #[crate::boxed]
    pub async fn await_secrets(&self, container: &str, mount: &EngineMount) -> Result<()> {
        if mount.secrets.is_empty() {
            return Ok(());
        }
        let command: Vec<&str> = ["sha256sum"].into_iter().chain(mount.secrets.keys().map(String::as_str)).collect();
        for _ in 0..SECRET_CHECKS {
            let mut output = self.exec(container, &command).await?;
            let sums = std::mem::take(&mut output.stdout);
            // A key that was just added has no file yet.
            if !output.success && !output.stderr.contains("No such file") {
                return Err(self.failed(&command, &output));
            }
            if sums
                .lines()
                .filter_map(|line| line.split(' ').next())
                .eq(mount.secrets.values().map(|fingerprint| &fingerprint.sha256))
            {
                return Ok(());
            }
            tokio::time::sleep(SECRET_CHECK_INTERVAL).await;
        }
        Err(engine_error(format!("the kubelet has not given pod {} the present values of its Secrets", self.pod())))
    }

    async fn with_timeout<T>(&self, call: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| engine_error(format!("`{call}` got no answer from pod {} in {:?}", self.pod, self.deadline));
        tokio::time::timeout(self.deadline, work).await.map_err(late)?
    }
}

/// The program and its verbs, without the arguments that follow.
fn command_name(command: &[&str]) -> String {
    let is_word = |word: &&&str| word.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    let verbs = command.iter().skip(1).take(3).take_while(is_word);
    command.iter().take(1).chain(verbs).copied().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::*;

    struct Hung;

    #[async_trait]
    impl Transport for Hung {
        async fn exec(&self, _: &str, _: &str, _: &str, _: Vec<String>) -> Result<Output> {
            std::future::pending().await
        }

        async fn get(&self, _: &str, _: &str, _: u16, _: &str) -> Result<String> {
            std::future::pending().await
        }
    }

    #[tokio::test]
    async fn a_call_that_hangs_ends_at_its_deadline() {
        let master = PodClient::new(Arc::new(Hung), "lab", "m-0").with_deadline(Duration::from_millis(1));
        let error = master.run("main", &["engine", "-mount", "/a", "s3://b"]).await.unwrap_err();
        assert_eq!(error.to_string(), "`engine -mount` got no answer from pod m-0 in 1ms");
        assert!(master.get(80, "/").await.is_err());
    }
}
