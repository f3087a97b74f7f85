//! `forebay peer-proxy`: the sidecar that lets only a runtime's own pods reach its servers.
//!
//! The servers listen on 127.0.0.1, and the proxy on the same ports of the pod's address. It listens on a port only
//! while the server does, so probes and clients see a server that is down as a refused connection.

mod peers;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr};
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::{join_all, try_join_all};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use self::peers::Peers;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a caller is held for its address to appear. Cluster DNS caches an answer for 30 seconds.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(45);
const BUFFER_BYTES: usize = 128 << 10;
const MAX_REQUEST_BYTES: u64 = 8 << 10;

#[derive(clap::Args)]
pub struct Options {
    /// The pod's address
    #[arg(long, env = "POD_IP")]
    address: IpAddr,
    /// A DNS name that has the addresses of pods to admit
    #[arg(long, value_name = "NAME", required = true)]
    peers: Vec<String>,
    /// A port, and optionally the one HTTP path on it that anybody may get
    #[arg(value_name = "PORT[/PATH]", required = true)]
    ports: Vec<Port>,
}

#[derive(Clone)]
struct Port {
    number: u16,
    public_path: Option<String>,
}

impl FromStr for Port {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, path) = text.split_once('/').map_or((text, None), |(number, path)| (number, Some(path)));
        Ok(Self { number: number.parse()?, public_path: path.map(|path| format!("/{path}")) })
    }
}

/// After `shutdown` it serves on until the servers have stopped, so that they can finish their calls.
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    let peers = Arc::new(Peers::new(options.peers, ADMISSION_TIMEOUT));
    let stopped = async {
        shutdown.await;
        while join_all(options.ports.iter().map(Port::is_up)).await.contains(&true) {
            sleep(POLL_INTERVAL).await;
        }
    };
    tokio::select! {
        served = try_join_all(options.ports.iter().map(|port| port.serve(options.address, &peers))) => served.map(drop),
        () = stopped => Ok(()),
    }
}

impl Port {
    async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).await
    }

    async fn is_up(&self) -> bool {
        self.connect().await.is_ok()
    }

    async fn serve(&self, address: IpAddr, peers: &Arc<Peers>) -> anyhow::Result<()> {
        let number = self.number;
        loop {
            while !self.is_up().await {
                sleep(POLL_INTERVAL).await;
            }
            let listener = TcpListener::bind((address, number)).await.with_context(|| {
                format!("port {number} cannot be protected, since the server must listen on 127.0.0.1 alone")
            })?;
            loop {
                let Ok((caller, _)) = listener.accept().await else {
                    sleep(POLL_INTERVAL).await;
                    continue;
                };
                if !self.is_up().await {
                    break;
                }
                tokio::spawn(self.clone().relay(caller, peers.clone()));
            }
        }
    }

    async fn relay(self, mut caller: TcpStream, peers: Arc<Peers>) -> io::Result<()> {
        // A probe sends nothing.
        let mut start = [0; 256];
        let length = timeout(ADMISSION_TIMEOUT, caller.peek(&mut start)).await??;
        if length == 0 {
            return Ok(());
        }
        if let Some(path) = self.public_path.as_deref().filter(|path| asks_for(&start[..length], path)) {
            return timeout(ADMISSION_TIMEOUT, self.answer(caller, path)).await?;
        }
        let address = caller.peer_addr()?.ip();
        if address != caller.local_addr()?.ip() && !peers.admits(address).await {
            tracing::warn!(%address, port = self.number, "refused a caller that is no pod of this Dataset");
            return Ok(());
        }
        let mut server = self.connect().await?;
        caller.set_nodelay(true)?;
        server.set_nodelay(true)?;
        io::copy_bidirectional_with_sizes(&mut caller, &mut server, BUFFER_BYTES, BUFFER_BYTES).await.map(drop)
    }

    /// The server gets a request of the proxy's own, and no byte of the caller's.
    async fn answer(&self, mut caller: TcpStream, path: &str) -> io::Result<()> {
        let mut headers = BufReader::new((&mut caller).take(MAX_REQUEST_BYTES)).lines();
        while headers.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let mut server = self.connect().await?;
        server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        io::copy(&mut server, &mut caller).await.map(drop)
    }
}

fn asks_for(request: &[u8], path: &str) -> bool {
    let rest = request.strip_prefix(format!("GET {}", path.trim_end_matches('/')).as_bytes());
    rest.is_some_and(|rest| rest.starts_with(b" ") || rest.starts_with(b"/ "))
}
