//! How `ready`, `report` and `evict` reach the process that serves: one JSON call over a socket in its pod.
//!
//! Only those who may run a command in that pod can get there, which is why none of this is offered over HTTP.

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use forebay_fs_api::program::RUN_DIR;
use forebay_fs_api::report::{Evicted, Report};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::engine::Engine;
use crate::mount_point::Location;
use crate::process::blocking;

const LONGEST_CALL: u64 = 64 << 10;
const QUICK: Option<Duration> = Some(Duration::from_secs(10));

#[derive(Serialize, Deserialize)]
enum Call {
    Location,
    Report,
    Evict(String),
}

#[derive(clap::Args)]
pub struct Socket {
    /// The folder of the serving process's socket
    #[arg(long, value_name = "DIR", default_value = RUN_DIR)]
    run_dir: PathBuf,
}

impl Socket {
    fn path(&self) -> PathBuf {
        self.run_dir.join("control.sock")
    }

    /// It answers only while an engine serves.
    pub fn location(&self) -> Result<Location> {
        self.call(&Call::Location, QUICK)
    }

    pub fn report(&self) -> Result<Report> {
        self.call(&Call::Report, QUICK)
    }

    /// It takes as long as the cache is large.
    pub fn evict(&self, path: String) -> Result<Evicted> {
        self.call(&Call::Evict(path), None)
    }

    fn call<T: DeserializeOwned>(&self, call: &Call, timeout: Option<Duration>) -> Result<T> {
        let mut stream = std::os::unix::net::UnixStream::connect(self.path())
            .with_context(|| format!("not mounted: nothing answers at {}", self.path().display()))?;
        stream.set_read_timeout(timeout)?;
        stream.write_all(&serde_json::to_vec(call)?)?;
        stream.shutdown(Shutdown::Write)?;
        let answer: Result<T, String> = serde_json::from_reader(std::io::BufReader::new(stream))
            .context("the process that serves the mount did not answer")?;
        answer.map_err(anyhow::Error::msg)
    }

    /// Returns once it listens.
    pub fn serve(&self, engine: Engine, location: Location) -> Result<()> {
        let listener = listen(&self.path()).with_context(|| format!("cannot listen at {}", self.path().display()))?;
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(converse(stream, engine.clone(), location.clone()))),
                    // Descriptors have run out, and some will be closed.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(())
    }
}

fn listen(path: &Path) -> Result<UnixListener> {
    path.parent().map(fs::create_dir_all).transpose()?;
    // The pod's folder outlives a container that was killed.
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        ensure!(std::os::unix::net::UnixStream::connect(path).is_err(), "another process serves there");
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn converse(mut stream: UnixStream, engine: Engine, location: Location) -> Result<()> {
    let mut call = Vec::new();
    (&mut stream).take(LONGEST_CALL).read_to_end(&mut call).await?;
    let answer = answer(&call, engine, location).await.map_err(|error| format!("{error:#}"));
    Ok(stream.write_all(&serde_json::to_vec(&answer)?).await?)
}

async fn answer(call: &[u8], engine: Engine, location: Location) -> Result<Value> {
    Ok(match serde_json::from_slice(call)? {
        Call::Location => to_value(location)?,
        Call::Report => to_value(engine.report())?,
        Call::Evict(path) => to_value(blocking(move || Ok(engine.filesystem.evict(&path)?)).await?)?,
    })
}
