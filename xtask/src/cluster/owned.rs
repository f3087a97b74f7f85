//! Starting a cluster, and ending it or leaving it up.

use std::path::Path;
use std::process::{self, Child};

use anyhow::Result;

use super::folder::{Folder, Marker};
use super::keeper;
use super::session::Session;
use crate::tools::{self, Tools};
use crate::{cargo, progress};

/// A cluster that ends when this is dropped, or when this program ends in any way.
pub struct Owned {
    // Dropped first, so that this thread has left the network when the cluster ends.
    session: Session,
    keeper: Keeper,
}

struct Keeper {
    folder: Folder,
    process: Child,
}

impl Owned {
    /// Starts a cluster, installs Forebay, and does `work` in it. With `keep`, the cluster is
    /// named after the `purpose` and stays up unless the user interrupts.
    pub fn with_forebay<T>(purpose: &str, keep: bool, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        progress::catch_interrupts()?;
        Self::with_program(&cargo::build_forebay()?, purpose, keep, work)
    }

    /// The same with a build of the caller's choice.
    pub fn with_program<T>(
        binary: &Path,
        purpose: &str,
        keep: bool,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        let tools = tools::install()?;
        Self::with_empty(purpose, keep, |session| {
            session.deploy(&tools, binary)?;
            work(session)
        })
    }

    /// The same with nothing installed.
    pub fn with_empty<T>(purpose: &str, keep: bool, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let tools = tools::install()?;
        let name = if keep { purpose.into() } else { format!("{purpose}-{}", process::id()) };
        let owned = Self::start(&tools, &name)?;
        let session = &owned.session;
        let result = work(session);
        if result.is_err() {
            session.print_diagnosis();
        }
        if keep && !progress::is_interrupted() {
            owned.keep()?;
        }
        result
    }

    pub fn start(tools: &Tools, name: &str) -> Result<Self> {
        progress::step("Starting a private cluster: a control plane, two nodes, DNS and S3")?;
        let (folder, lock) = Folder::create(tools, name)?;
        let keeper = Keeper { process: keeper::spawn(tools, &folder, lock)?, folder: folder.clone() };
        let enter = || Session::enter(folder.clone());
        let ready = progress::wait_while(|| folder.ensure_running(), "the cluster", enter)
            .and_then(|session| session.wait_until_ready(tools).map(|()| session));
        if ready.is_err() && !progress::is_interrupted() {
            folder.print_logs(15);
        }
        Ok(Self { session: ready?, keeper })
    }

    /// Leaves the cluster running, and tells the user how to use it and how to end it.
    pub fn keep(self) -> Result<()> {
        let folder = &self.keeper.folder;
        folder.mark(Marker::Keep)?;
        let name = folder.name();
        println!("Cluster {name} is running. Its logs are in {}", folder.path().display());
        println!("  Use it:  cargo xtask cluster exec --name {name} -- kubectl get pods -A");
        println!("  End it:  cargo xtask cluster down --name {name}");
        Ok(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if self.folder.has(Marker::Keep) {
            return;
        }
        progress::note("Removing the cluster");
        if let Err(error) = self.folder.take_down() {
            progress::note(&format!("The cluster was not removed: {error:#}"));
        }
        let _ = self.process.try_wait();
    }
}
