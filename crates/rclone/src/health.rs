//! The launcher's word to the readiness probe, which is another process.

use std::{fs, io};

use crate::{
    error::{Doing, Error, Result},
    mounts, pod,
};

/// Empty when all is well, else the problem.
const FILE: &str = "health";

pub(crate) fn set(problem: Option<&str>) {
    let (path, draft) = (pod::scratch(FILE), pod::scratch("health.new"));
    let problem = problem.unwrap_or_default();
    if fs::read_to_string(&path).is_ok_and(|known| known == problem) {
        return;
    }
    if let Err(cause) = fs::write(&draft, problem).and_then(|()| fs::rename(&draft, &path)) {
        tracing::warn!(%cause, "cannot write {}", path.display());
    }
}

pub(crate) fn get() -> Result<()> {
    let path = pod::scratch(FILE);
    match fs::read_to_string(&path) {
        Ok(problem) if problem.is_empty() => mounts::verify(&pod::mount_point()?, &[]),
        Ok(problem) => Err(Error::new(problem)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(Error::new("not mounted yet")),
        Err(cause) => Err(cause).doing("read", &path),
    }
}
