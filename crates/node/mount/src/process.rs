//! The process itself: its threads, its allocator, its signals and its end.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::logs;

const TERMINATION_LOG: &str = "/dev/termination-log";
/// The kubelet keeps only the end of a longer message, and the cause is at the start.
const MAX_TERMINATION_MESSAGE: usize = 1024;
/// They only move the stores' replies; readers are served by the file system's own threads.
const MOST_WORKERS: usize = 4;
const MOST_BLOCKING_THREADS: usize = 32;
const TRIM_PERIOD: Duration = Duration::from_secs(10);

/// Sets the process up for the data path, and runs `work`.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    allocator::tune();
    // Each open file and each download holds a descriptor, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.clamp(2, MOST_WORKERS))
        .max_blocking_threads(MOST_BLOCKING_THREADS)
        .enable_all()
        .build()
        .context("cannot start threads")?;
    runtime.spawn(async {
        loop {
            tokio::time::sleep(TRIM_PERIOD).await;
            allocator::trim();
        }
    });
    let outcome = runtime.block_on(work);
    // The file system's threads use it until the process ends, and a hung disk must not hold that up.
    std::mem::forget(runtime);
    outcome
}

/// Runs a call that blocks, off the runtime's workers.
pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await?
}

/// SIGTERM, Ctrl-C, and the end of the terminal.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("listening for signals");
        // `nohup` asks to outlive the terminal.
        let hangup = if ignores_hangup() { SignalKind::terminate() } else { SignalKind::hangup() };
        Ok(Self([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?, listen(hangup)?]))
    }

    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 << (libc::SIGHUP - 1) != 0)
}

/// A thread that died would leave its readers waiting forever. Once the process ends, they get an error.
pub fn exit_on_panic(is_container: bool) {
    std::panic::set_hook(Box::new(move |panic| {
        report_fatal_error(&panic.to_string(), is_container);
        std::process::exit(101);
    }));
}

/// Reports the error that ends the process.
pub fn report_fatal_error(message: &str, is_container: bool) {
    logs::error(message);
    let message = &message[..message.floor_char_boundary(MAX_TERMINATION_MESSAGE)];
    crate::serve::report_failure(message);
    // Outside a pod there is no such file, and none should be made. Without it, the kubelet takes the log's end.
    if is_container && Path::new(TERMINATION_LOG).exists() {
        let _ = std::fs::write(TERMINATION_LOG, message);
    }
}

#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "glibc's allocator has no safe wrapper")]
mod allocator {
    /// By default each thread gets an arena that keeps what it frees, so the peaks of all threads add up.
    ///
    /// Blocks of 1 MiB stay below the threshold for `mmap`, which would cost 256 page faults for each.
    pub fn tune() {
        for (name, value) in
            [(libc::M_ARENA_MAX, 2), (libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 16 << 20)]
        {
            // SAFETY: it takes no pointer, and no other thread runs yet.
            unsafe { libc::mallopt(name, value) };
        }
    }

    /// Gives back the free pages in the middle of the heap, which glibc otherwise keeps.
    pub fn trim() {
        // SAFETY: it takes no pointer, and locks each arena.
        unsafe { libc::malloc_trim(0) };
    }
}

#[cfg(not(target_env = "gnu"))]
mod allocator {
    pub fn tune() {}
    pub fn trim() {}
}
