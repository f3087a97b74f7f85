//! Tells whether a Secret's value has changed, and whether a pod has the new one, without holding it.

use std::time::Duration;

use super::{EngineMount, Master, failure};
use crate::Result;
use crate::objects::digest;

/// The kubelet looks at a pod's volumes about once a minute, if nothing prompts it.
const LOOKS: u32 = 75;
const PAUSE: Duration = Duration::from_secs(2);

/// Stands for the value of one key of a Secret.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    /// Never leaves the operator's memory: it would let a reader test guesses.
    sha256: String,
    /// Salted with the Secret's UID, which only those know who may read the Secret.
    pub public: String,
}

impl Fingerprint {
    pub fn new(sha256: &str, uid: &str) -> Self {
        Self { sha256: sha256.into(), public: digest(&format!("{uid}{sha256}")) }
    }

    /// One hash for several. Empty if there are none.
    pub fn revision<'a>(all: impl IntoIterator<Item = &'a Self>) -> String {
        let all: String = all.into_iter().map(|it| it.public.as_str()).collect();
        if all.is_empty() { all } else { digest(&all) }
    }
}

impl std::fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.public)
    }
}

impl Master {
    /// Waits until the files of `mount`'s Secrets have their present values. The container needs `sha256sum`.
    pub async fn await_secrets(&self, container: &str, mount: &EngineMount) -> Result<()> {
        if mount.secrets.is_empty() {
            return Ok(());
        }
        let command: Vec<&str> = ["sha256sum"].into_iter().chain(mount.secrets.keys().map(String::as_str)).collect();
        for _ in 0..LOOKS {
            let mut output = self.exec(container, &command).await?;
            let sums = std::mem::take(&mut output.stdout);
            // A key that was just added has no file yet.
            if !output.success && !output.stderr.contains("No such file") {
                return Err(self.failed(&command, &output));
            }
            if sums.lines().filter_map(|it| it.split(' ').next()).eq(mount.secrets.values().map(|it| &it.sha256)) {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(failure(format!("the kubelet has not given pod {} the present values of its Secrets", self.pod())))
    }
}
