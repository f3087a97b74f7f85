//! The addresses of headless Services' pods, from DNS.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

/// How long one answer serves all callers.
const MAX_AGE: Duration = Duration::from_millis(500);

pub struct Peers {
    services: Vec<Service>,
    patience: Duration,
}

struct Service {
    name: String,
    latest: Mutex<Option<(Instant, HashSet<IpAddr>)>>,
}

impl Peers {
    pub fn new(names: Vec<String>, patience: Duration) -> Self {
        let services = names.into_iter().map(|name| Service { name, latest: Mutex::default() }).collect();
        Self { services, patience }
    }

    /// A new pod may call before DNS has its address, so an unknown one is looked for until the patience ends.
    pub async fn admits(&self, address: IpAddr) -> bool {
        let deadline = Instant::now() + self.patience;
        while !self.contains(address).await {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(MAX_AGE).await;
        }
        true
    }

    /// It asks for a name only if those before it lack the address: the name of a Service with no pods does not exist,
    /// and such a look-up goes through the whole search path.
    async fn contains(&self, address: IpAddr) -> bool {
        for service in &self.services {
            if service.contains(address).await {
                return true;
            }
        }
        false
    }
}

impl Service {
    /// While DNS fails nobody is admitted: an old answer may hold an address that another pod has by now.
    async fn contains(&self, address: IpAddr) -> bool {
        let mut latest = self.latest.lock().await;
        if latest.as_ref().is_none_or(|(time, _)| time.elapsed() >= MAX_AGE) {
            let found = tokio::net::lookup_host((self.name.as_str(), 0)).await;
            let found = found.inspect_err(|error| tracing::info!(%error, name = self.name, "found no peers"));
            *latest = Some((Instant::now(), found.into_iter().flatten().map(|peer| peer.ip()).collect()));
        }
        latest.as_ref().is_some_and(|(_, peers)| peers.contains(&address))
    }
}
