//! A TCP relay that counts what passes, and can slow it down or cut it.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The name by which the private cluster's pods reach the host's relays.
pub const RELAY_HOST: &str = "relay.storage.svc";
const BUFFER: usize = 64 * 1024;
/// A throttled relay moves a twentieth of a second's worth at a time, so a new limit acts at once.
const SLICES_PER_SECOND: usize = 20;

/// Bytes on the wire so far, headers included.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Traffic {
    pub downloaded: u64,
    pub uploaded: u64,
}

/// Dropping it closes its port and its connections.
pub struct Relay {
    address: SocketAddr,
    link: Arc<Link>,
}

#[derive(Default)]
struct Link(Mutex<State>);

#[derive(Default)]
struct State {
    traffic: Traffic,
    requests: u64,
    bytes_per_second: Option<usize>,
    busy_until: Option<Instant>,
    latency: Duration,
    cut: bool,
    dropped: bool,
    /// Both sockets of each open connection, by the client's address.
    connections: HashMap<SocketAddr, [TcpStream; 2]>,
}

impl Relay {
    pub fn start(listen: SocketAddr, server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(listen).with_context(|| format!("binding {listen}"))?;
        let relay = Self { address: listener.local_addr()?, link: Arc::default() };
        let link = relay.link.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if link.state().dropped {
                    break;
                }
                let link = link.clone();
                // A failed connection is closed, which is how its client learns of it.
                thread::spawn(move || link.serve(&client, server));
            }
        });
        Ok(relay)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL by which pods of the private cluster reach this relay.
    pub fn endpoint(&self) -> String {
        format!("http://{RELAY_HOST}:{}", self.address.port())
    }

    pub fn traffic(&self) -> Traffic {
        self.link.state().traffic
    }

    /// How often a client has begun to send, on a new connection or after a reply. In HTTP/1.1 that is each request.
    pub fn requests(&self) -> u64 {
        self.link.state().requests
    }

    /// The traffic, once nothing has passed for `pause`.
    pub fn await_quiet(&self, pause: Duration) -> Traffic {
        loop {
            let before = self.traffic();
            thread::sleep(pause);
            if self.traffic() == before {
                return before;
            }
        }
    }

    /// Limits all connections and both directions together. `None` lifts the limit.
    pub fn throttle(&self, bytes_per_second: Option<usize>) {
        let mut state = self.link.state();
        state.bytes_per_second = bytes_per_second.map(|rate| rate.max(1));
        state.busy_until = None;
    }

    /// Holds back the start of each [request](Self::requests), so that it takes this much longer.
    pub fn delay(&self, latency: Duration) {
        self.link.state().latency = latency;
    }

    /// Closes every connection, and each new one until [`restore`](Self::restore).
    pub fn cut(&self) {
        let mut state = self.link.state();
        state.cut = true;
        for socket in state.connections.values().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn restore(&self) {
        self.link.state().cut = false;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.link.state().dropped = true;
        // Wakes the thread that waits for connections.
        let _ = TcpStream::connect(self.address);
    }
}

impl Link {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, client: &TcpStream, server: SocketAddr) -> io::Result<()> {
        let peer = client.peer_addr()?;
        let server = TcpStream::connect(server)?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        {
            let mut state = self.state();
            if state.cut {
                return Ok(());
            }
            let sockets = [client.try_clone()?, server.try_clone()?];
            state.connections.insert(peer, sockets);
        }
        let in_request = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| self.forward(client, &server, Direction::Up, &in_request));
            self.forward(&server, client, Direction::Down, &in_request);
        });
        self.state().connections.remove(&peer);
        Ok(())
    }

    fn forward(&self, from: &TcpStream, to: &TcpStream, direction: Direction, in_request: &AtomicBool) {
        if self.copy(from, to, direction, in_request).is_ok() {
            let _ = to.shutdown(Shutdown::Write);
        } else {
            let _ = from.shutdown(Shutdown::Both);
            let _ = to.shutdown(Shutdown::Both);
        }
    }

    fn copy(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        direction: Direction,
        in_request: &AtomicBool,
    ) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER];
        loop {
            let received = from.read(&mut buffer)?;
            if received == 0 {
                return Ok(());
            }
            let is_up = direction == Direction::Up;
            if !in_request.swap(is_up, Ordering::SeqCst) && is_up {
                let latency = self.state().begin_request();
                thread::sleep(latency);
            }
            let mut rest = &buffer[..received];
            while !rest.is_empty() {
                let (len, delay) = self.state().reserve(rest.len());
                thread::sleep(delay);
                // Counted first, so that whoever has the bytes also finds them in the count.
                self.state().count(direction, len as u64);
                to.write_all(&rest[..len])?;
                rest = &rest[len..];
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Up,
    Down,
}

impl State {
    /// Returns its delay.
    fn begin_request(&mut self) -> Duration {
        self.requests += 1;
        self.latency
    }

    fn count(&mut self, direction: Direction, bytes: u64) {
        match direction {
            Direction::Up => self.traffic.uploaded += bytes,
            Direction::Down => self.traffic.downloaded += bytes,
        }
    }

    /// How many of `wanted` bytes may go next, and after what delay.
    fn reserve(&mut self, wanted: usize) -> (usize, Duration) {
        let Some(rate) = self.bytes_per_second else {
            return (wanted, Duration::ZERO);
        };
        let len = wanted.min(rate.div_ceil(SLICES_PER_SECOND));
        let now = Instant::now();
        let start = self.busy_until.map_or(now, |busy| busy.max(now));
        self.busy_until = Some(start + Duration::from_secs_f64(len as f64 / rate as f64));
        (len, start - now)
    }
}
