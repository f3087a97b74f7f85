//! Resolves a node's paths from a container that sees the node's root under a directory.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

/// The kernel's own limit.
const MAX_SYMLINKS: usize = 40;

/// Follows the symbolic links in `path` as if `root` were `/`, and returns the result relative to `root`.
///
/// The end of the path need not exist. Too many links give `ELOOP`.
pub fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links = 0;
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { return Ok(resolved) };
        let mut after = components.as_path().to_owned();
        match component {
            Component::RootDir => resolved.clear(),
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => match fs::read_link(root.join(&resolved).join(name)) {
                Ok(_) if links == MAX_SYMLINKS => return Err(Errno::LOOP.into()),
                Ok(target) => {
                    after = target.join(after);
                    links += 1;
                }
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound) => {
                    resolved.push(name)
                }
                Err(error) => return Err(error),
            },
            Component::CurDir | Component::Prefix(_) => {}
        }
        rest = after;
    }
}

/// Whether [`resolve`] failed on a loop of links.
pub fn is_loop(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::LOOP)
}
