//! The node's files, which a pod sees under a folder of its own.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::facts::Observed;

#[derive(Clone, Debug)]
pub(crate) struct Root(pub PathBuf);

impl Root {
    /// Where this process finds a path of the node that has no links in it.
    pub fn join(&self, resolved: &str) -> PathBuf {
        self.0.join(resolved.trim_start_matches('/'))
    }

    /// [`Self::join`], for a path that may have links in it.
    pub fn locate(&self, path: &str) -> Observed<PathBuf> {
        self.resolve(path).map(|resolved| self.join(&resolved))
    }

    /// The node's name for a path of this process.
    pub fn strip(&self, path: &str) -> Option<String> {
        Some(format!("/{}", Path::new(path).strip_prefix(&self.0).ok()?.to_str()?))
    }

    /// Follows links as the node would: an absolute one starts at the node's root. The end need not exist.
    pub fn resolve(&self, path: &str) -> Observed<String> {
        let resolved = forebay_rootfs::resolve(&self.0, Path::new(path)).map_err(|error| {
            if forebay_rootfs::is_loop(&error) {
                format!("{path} has a loop of links")
            } else {
                format!("{path}: {error}")
            }
        })?;
        let text = resolved.to_str().filter(|text| !text.contains(char::is_control));
        text.map(|text| format!("/{text}")).ok_or_else(|| format!("{path} leads to a name that is not plain text"))
    }
}

/// `None` if there is no such file.
pub(super) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The names in a folder, sorted. A missing folder has none.
pub(super) fn names_in(folder: &Path) -> Observed<Vec<String>> {
    let entries = optional(fs::read_dir(folder))
        .and_then(|entries| entries.into_iter().flatten().collect::<io::Result<Vec<_>>>());
    let entries = entries.map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut names: Vec<String> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    Ok(names)
}

/// Leaves the old file or the new one, even after a loss of power. The caller holds the node's lock.
pub(super) fn replace(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let draft = folder.join(".forebay-draft");
    let mut file = File::create(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, folder.join(name))?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_resolve_inside_the_nodes_root() {
        let folder = tempfile::tempdir().unwrap();
        for (link, target) in [("srv", "var/srv"), ("data", "/srv/../lib"), ("out", "../../../etc"), ("me", "me")] {
            symlink(target, folder.path().join(link)).unwrap();
        }
        let root = Root(folder.path().into());
        assert_eq!(root.resolve("/srv/hot-cache").unwrap(), "/var/srv/hot-cache");
        assert_eq!(root.resolve("/data/a").unwrap(), "/var/lib/a");
        assert_eq!(root.locate("/out/a").unwrap(), folder.path().join("etc/a"));
        assert_eq!(root.resolve("/me/a").unwrap_err(), "/me/a has a loop of links");
    }

    #[test]
    fn only_paths_under_the_root_are_the_nodes() {
        let root = Root("/host".into());
        assert_eq!(
            ["/host", "/host/a", "/hostile"].map(|path| root.strip(path)),
            [Some("/".into()), Some("/a".into()), None]
        );
    }
}
