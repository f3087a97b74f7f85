//! Detects GKE and OpenShift, which need more before they admit an engine's pods.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use forebay_controller::{Error, Result};
use k8s_openapi::api::core::v1::PodSpec;
use kube::Client;
use tokio::sync::watch;

use crate::objects::pod_security;

/// The pods' service account on OpenShift. The chart's admission policy keeps other pods from using it.
pub(crate) const ENGINE_ACCOUNT: &str = "forebay-engine";
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(10);
const DISCOVERY_RETRY: Duration = Duration::from_secs(1);

/// Which distribution of Kubernetes the cluster runs. The default is one that needs nothing.
#[derive(Clone, Debug, Default)]
pub struct Platform(Option<watch::Receiver<Option<Needs>>>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// GKE admits a `system-node-critical` pod only in a namespace with a quota for that class.
    pub quota: bool,
    /// OpenShift admits a pod only under a security context constraint that its account or its creator may use.
    pub scc: bool,
}

impl Platform {
    /// Detects it from the cluster's API groups, in the background. Runtimes wait for the answer.
    pub fn detect(client: Client) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            while !sender.is_closed() {
                if let Ok(Ok(list)) = tokio::time::timeout(DISCOVERY_TIMEOUT, client.list_api_groups()).await {
                    let names = || list.groups.iter().map(|group| group.name.as_str());
                    let quota = names().any(|name| name.ends_with(".gke.io"));
                    let scc = names().any(|name| name == "security.openshift.io");
                    sender.send_replace(Some(Needs { quota, scc }));
                    return;
                }
                tokio::time::sleep(DISCOVERY_RETRY).await;
            }
        });
        Self(Some(receiver))
    }

    #[crate::boxed]
    pub(crate) async fn needs(&self) -> Result<Needs> {
        let Some(mut receiver) = self.0.clone() else { return Ok(Needs::default()) };
        let answer = tokio::time::timeout(DISCOVERY_TIMEOUT, receiver.wait_for(Option::is_some)).await;
        let needs = answer.ok().and_then(|needs| *needs.ok()?);
        needs.ok_or_else(|| Error::transient("DiscoveryFailed", "the API server does not list its API groups"))
    }

    /// On OpenShift, gives a restricted pod with these `annotations` the user that its namespace assigns. It then needs
    /// no account of Forebay's.
    #[doc(hidden)]
    #[crate::boxed]
    pub async fn assign_user(&self, pod: &mut PodSpec, annotations: &mut BTreeMap<String, String>) -> Result<()> {
        if pod_security::is_restricted(pod) && self.needs().await?.scc {
            pod_security::take_assigned_user(pod, annotations);
        }
        Ok(())
    }

    /// The account of a DataLoad's pods, if the engine names none.
    #[doc(hidden)]
    pub async fn loader_account(&self) -> Result<Option<String>> {
        Ok(self.needs().await?.scc.then(|| ENGINE_ACCOUNT.into()))
    }
}
