//! Registers the engine with the operator and the command line.

use forebay_core::cache::References;
use forebay_core::catalog::{Crd, Entry};

use crate::api::{ThinRuntime, ThinRuntimeProfile};
use crate::engine::ThinEngine;
use crate::names::ENGINE;
use crate::profile::ProfileEngine;

/// ThinRuntimes, their profiles, and `dataset://` references.
pub fn entry() -> Entry {
    let entry = Entry::cache(ENGINE, "ThinRuntime", |image| ThinEngine::new(image));
    let mut entry = entry.adding(|host| {
        host.add(References::<ThinRuntime>::new(ENGINE, host.settings.clone()));
        host.add(ProfileEngine::default());
    });
    entry.crds.push(Crd::of::<ThinRuntimeProfile>());
    entry.serves_references = true;
    entry.starter.has_workers = false;
    entry.starter.mounts_at_root = true;
    entry.starter.option_names = |_| ["endpoint", "region", "access_key_id", "secret_access_key"].map(String::from);
    entry
}
