//! The node's own files, which the plugin sees beneath one folder.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use rustix::{
    fs::{Mode, OFlags, StatVfsMountFlags, statvfs},
    io::Errno,
    mount::mount_bind_recursive,
};

const PRIVATE: u32 = 0o700;

pub struct Host {
    root: PathBuf,
    /// A second bind at one path would propagate to the node.
    attaching: Mutex<()>,
}

impl Host {
    pub fn new(root: PathBuf) -> Self {
        Self { root, attaching: Mutex::default() }
    }

    /// The plugin's path for the node's `path`. Links are followed as on the node, and the end need not exist.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.root.join(forebay_rootfs::resolve(&self.root, path)?))
    }

    /// Makes the node's `folder` if it is missing, and returns the plugin's path for it.
    pub fn create(&self, folder: &Path) -> io::Result<PathBuf> {
        let on_node = self.locate(folder)?;
        if !on_node.is_dir() && self.is_read_only(&on_node) {
            return Err(Errno::ROFS.into());
        }
        fs::create_dir_all(&on_node)?;
        Ok(on_node)
    }

    /// Makes the node's `folder` if it is missing, and shows it to the plugin at the path that it has on the node.
    pub fn attach(&self, folder: &Path) -> io::Result<()> {
        let _attaching = self.attaching.lock().unwrap_or_else(PoisonError::into_inner);
        let on_node = self.create(folder)?;
        let identity = |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino()));
        if identity(folder).ok() == Some(identity(&on_node)?) {
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        Ok(mount_bind_recursive(on_node, folder)?)
    }

    /// Checks through PID 1, since the container runtime makes the plugin's own view writable.
    fn is_read_only(&self, located: &Path) -> bool {
        let mut folders = located.ancestors().filter_map(|folder| folder.strip_prefix(&self.root).ok());
        let nearest = folders.find_map(|folder| statvfs(self.root.join("proc/1/root").join(folder)).ok());
        nearest.is_some_and(|found| found.f_flag.contains(StatVfsMountFlags::RDONLY))
    }
}

/// Opens a folder, and refuses a link in its place.
pub fn open_folder(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Sets the folder's mode to 0700.
pub fn make_private(folder: &File) -> io::Result<()> {
    if folder.metadata()?.mode() & 0o077 == 0 {
        return Ok(());
    }
    folder.set_permissions(Permissions::from_mode(PRIVATE))
}

/// [`make_private`], for a folder that may be missing.
pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(path)?;
    make_private(&open_folder(path)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_the_nodes_root() {
        let root = tempfile::tempdir().unwrap();
        let host = Host::new(root.path().into());
        for (link, target) in [("mnt", "/var/mnt"), ("up", "../../srv"), ("loop", "/loop")] {
            symlink(target, root.path().join(link)).unwrap();
        }
        assert_eq!(host.locate(Path::new("/mnt/a")).unwrap(), root.path().join("var/mnt/a"));
        assert_eq!(host.locate(Path::new("/up/a")).unwrap(), root.path().join("srv/a"));
        assert!(host.locate(Path::new("/loop/a")).is_err());
    }
}
