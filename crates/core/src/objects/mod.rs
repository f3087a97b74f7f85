//! The Kubernetes objects that several steps work with: how they are watched, found and labelled.

pub(crate) mod metadata_keys;
pub(crate) mod one_off_pods;
pub(crate) mod pod_security;
pub(crate) mod pod_spec;
pub(crate) mod pods;
pub(crate) mod pvc_users;
pub(crate) mod security_context;
pub mod watches;
pub(crate) mod workload;
