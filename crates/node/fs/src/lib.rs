//! A caching FUSE file system over object stores.
