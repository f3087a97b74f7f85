//! How data operations reach a Dataset's files.

/// What an engine tells operations that read or write a Dataset's files. The default is reading through its PVC.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DataAccess {
    /// One for each of [`crate::cache::Binding::sources`], in order. Empty if no operation may write.
    ///
    /// An engine that lists them must keep a file once `fsync` has returned, and must support `rename`.
    pub mounts: Vec<MountAccess>,
    /// The user and group to act as, if the file system enforces permissions.
    pub user: Option<(u32, u32)>,
    /// Whether direct access skips the verification of TLS certificates.
    pub trusts_any_certificate: bool,
}

/// How one mount can be reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MountAccess {
    /// Where it appears in the PVC.
    pub path: String,
    /// Whether it takes writes.
    pub is_writable: bool,
    /// Whether an operation may bypass the cache and use the mount's bucket. That needs each file to be one object,
    /// readers to see other writers' objects at once, and no identity, network or file but the mount's own options.
    pub is_direct: bool,
}

impl MountAccess {
    /// A mount that is reached through the PVC.
    pub fn new(path: impl Into<String>, is_writable: bool) -> Self {
        Self { path: path.into(), is_writable, is_direct: false }
    }
}
