//! Forebay's CSI node plugin.

mod options;

pub use options::Options;

/// Why the plugin could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A socket could not be opened.
    #[error("cannot listen on {path}: {source}")]
    Listen {
        /// The socket.
        path: std::path::PathBuf,
        /// The cause.
        source: std::io::Error,
    },
}

/// Serves the kubelet until `shutdown` completes.
pub async fn run(
    _client: kube::Client,
    options: Options,
    shutdown: impl Future<Output = ()> + Send,
) -> Result<(), Error> {
    let path = options.csi_socket();
    let _listener =
        tokio::net::UnixListener::bind(&path).map_err(|source| Error::Listen { path, source })?;
    shutdown.await;
    Ok(())
}
