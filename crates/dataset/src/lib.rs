//! Forebay's controller for Datasets that no runtime serves.
//!
//! A runtime that claims a Dataset writes its status from then on. This engine has the rest: it
//! says that a runtime is missing, creates one for a `dataset://` reference, and releases a Dataset whose
//! runtime vanished without cleaning up.

mod engine;
mod metrics;

pub use engine::DatasetEngine;
use forebay_api::{DataBackup, DataLoad, DataMigrate, DataProcess, Dataset};
use forebay_core::cache::Settings;
use forebay_core::catalog::{Crd, Entry, Target};

/// The CRDs that belong to no engine.
#[doc(hidden)]
pub fn crds() -> [Crd; 5] {
    [
        Crd::of::<Dataset>(),
        Crd::of::<DataLoad>(),
        Crd::of::<DataMigrate>(),
        Crd::of::<DataProcess>(),
        Crd::of::<DataBackup>(),
    ]
}

/// Adds the entries' engines, and all that they share: data operations, and the Datasets that none of them serves.
///
/// `image` is Forebay's own.
pub fn install(mut target: Target, entries: &[&Entry], image: &str, settings: &Settings) {
    let mut datasets = DatasetEngine::new(entries.iter().filter_map(|entry| entry.runtime.clone()).collect());
    if let Some(runtime) =
        entries.iter().filter(|entry| entry.serves_references).find_map(|entry| entry.runtime.clone())
    {
        datasets = datasets.with_references(runtime);
    }
    let added = target.add_entries(entries, image, settings);
    if entries.iter().any(|entry| entry.runtime.is_some()) {
        forebay_dataops::install(&mut target, added.cache_engines, image, &added.settings);
    }
    target.add(datasets);
}
