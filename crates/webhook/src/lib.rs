//! Forebay's pod webhook. It sends pods that ask for it to the nodes that hold their data, or gives them FUSE
//! sidecars, and adds the prefetcher.
//!
//! It keeps no state but its certificate and its secret path. Both are in the cluster, so any number of replicas can serve.

mod certificate;
mod crypto;
mod lookup;
mod pod;
mod review;
mod secret_path;
mod secrets;
mod server;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Container;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// An engine's own edit of its FUSE container, given the path to mount at and whether it keeps its node's cache.
pub type AdaptSidecar = fn(&mut Container, &str, bool);

/// Where the webhook listens, where its certificate is kept, and what it injects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The address to listen on.
    pub address: SocketAddr,
    /// The name of the MutatingWebhookConfiguration, which must exist, and of the Secret, which is made.
    pub name: String,
    /// The Secret's namespace.
    pub namespace: String,
    /// How long a certificate is valid. It is replaced after half of that.
    pub certificate_lifetime: Duration,
    /// Forebay's own image.
    pub image: String,
    /// Each kind of runtime that can serve a Dataset.
    pub runtimes: Vec<(String, AdaptSidecar)>,
}

/// What every request needs.
struct Context {
    client: kube::Client,
    options: Options,
}

impl Options {
    /// The chart's names, certificates that last a year, and no kind of runtime yet.
    pub fn new(address: SocketAddr, namespace: impl Into<String>, image: impl Into<String>) -> Self {
        let certificate_lifetime = Duration::from_secs(365 * 24 * 3600);
        Self {
            address,
            name: "forebay-webhook".into(),
            namespace: namespace.into(),
            certificate_lifetime,
            image: image.into(),
            runtimes: Vec::new(),
        }
    }
}

/// Serves in the background from now on, and returns the address. Later errors are logged and retried.
pub async fn start(client: kube::Client, options: Options) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(options.address).await?;
    let address = listener.local_addr()?;
    let (renewed, tls) = watch::channel(None);
    let (paths, accepted) = watch::channel(Vec::new());
    tokio::spawn(certificate::run(client.clone(), options.clone(), renewed, paths));
    tokio::spawn(server::serve(listener, tls, accepted, Arc::new(Context { client, options })));
    Ok(address)
}

fn api_error_message(action: impl std::fmt::Display, error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{action}: {}", status.message),
        other => format!("{action}: {other}"),
    }
}
