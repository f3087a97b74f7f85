//! The engines of this build, and their CRDs.

use std::sync::{LazyLock, OnceLock};

use forebay_core::catalog::{Crd, Entry};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::ApiResource;

// Global, because clap lists the engines in the help, where no argument can reach.
static ENGINES: OnceLock<&[Entry]> = OnceLock::new();

/// Call it before the arguments are parsed. The first engine is the default of `forebay up`.
pub fn register(engines: &'static [Entry]) {
    ENGINES.get_or_init(|| engines);
}

pub(crate) fn all() -> &'static [Entry] {
    ENGINES.get().copied().unwrap_or_default()
}

/// The engines that serve Datasets, each with its kind of runtime.
pub(crate) fn caches() -> impl Iterator<Item = (&'static Entry, &'static ApiResource)> {
    all().iter().filter_map(|entry| Some((entry, entry.runtime.as_ref()?)))
}

/// With the label that tells each from Fluid's or scylla-operator's of the same name.
pub fn crds() -> Vec<CustomResourceDefinition> {
    static DEFINED: LazyLock<Vec<CustomResourceDefinition>> =
        LazyLock::new(|| sources().map(|(_, crd)| (crd.build)()).collect());
    let mut crds = DEFINED.clone();
    crds.iter_mut().for_each(|crd| drop(crd.labels_mut().insert("app.kubernetes.io/name".into(), "forebay".into())));
    crds
}

/// In the order of [`crds`], each with the name of its engine if it has one.
pub(crate) fn sources() -> impl Iterator<Item = (Option<&'static str>, Crd)> {
    let of_engines = all().iter().flat_map(|entry| entry.crds.iter().map(|crd| (Some(entry.name), crd.clone())));
    forebay_dataset::crds().into_iter().map(|crd| (None, crd)).chain(of_engines)
}
