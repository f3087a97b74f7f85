//! TLS in front of a plain server, under a certificate authority that nobody else trusts.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::client::runtime;
use crate::pki::Authority;
use crate::relay::RELAY_HOST;

/// Dropping it closes its port.
pub struct TlsRelay {
    address: SocketAddr,
    ca: String,
    task: JoinHandle<io::Result<()>>,
}

impl TlsRelay {
    pub fn start(listen: SocketAddr, server: SocketAddr) -> Result<Self> {
        let authority = Authority::new()?;
        let identity = authority.issue(&[RELAY_HOST, &listen.ip().to_string()])?;
        #[expect(deprecated, reason = "kube uses ring too, and aws-lc would take long to compile")]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?],
                PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?,
            )?;
        let listener = TcpListener::bind(listen)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address: listener.local_addr()?,
            ca: authority.certificate(),
            task: runtime()?.spawn(accept(listener, Arc::new(config).into(), server)),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL by which pods of the private cluster reach this relay.
    pub fn endpoint(&self) -> String {
        format!("https://{RELAY_HOST}:{}", self.address.port())
    }

    /// The certificate that a client must trust, in PEM.
    pub fn ca(&self) -> &str {
        &self.ca
    }
}

impl Drop for TlsRelay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, server: SocketAddr) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (client, _) = listener.accept().await?;
        let handshake = tls.accept(client);
        tokio::spawn(async move {
            let mut client = handshake.await?;
            let mut server = TcpStream::connect(server).await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
