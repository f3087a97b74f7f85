//! What the program needs to know of an engine.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Context;
use clap::builder::PossibleValue;
use forebay_core::cache::Settings;
use forebay_core::cache::load::LoadEngine;
use forebay_core::{Engine, Operator, Preview};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::ApiResource;
use serde_json::Value;

use super::{ALL, SHARED};

pub type Crd = fn() -> CustomResourceDefinition;

pub struct Entry {
    /// As in `--engines`.
    pub name: &'static str,
    pub about: &'static str,
    pub crds: &'static [Crd],
    /// Gets Forebay's own image.
    pub add: fn(&mut Host, &str, &Settings),
    /// Set if it serves Datasets.
    pub cache: Option<Cache>,
}

pub struct Cache {
    pub runtime: fn() -> ApiResource,
    /// The spec to which `forebay up` adds the cache and the workers.
    pub spec: fn() -> Value,
    pub has_workers: bool,
    /// Gets Forebay's own image.
    pub add_loads: fn(&mut LoadEngine, &str),
    /// Gets the scheme of the source's address.
    pub spelling: fn(&str) -> Spelling,
}

/// An engine's names for the mount options that `forebay up` has flags for.
pub struct Spelling {
    pub endpoint: String,
    pub region: String,
    /// The key's id and its secret.
    pub keys: [String; 2],
    /// Options that a store with its own endpoint needs.
    pub with_endpoint: &'static [(&'static str, &'static str)],
}

impl Spelling {
    pub fn new(prefix: &str, names: [&str; 4]) -> Self {
        let [endpoint, region, id, secret] = names.map(|it| format!("{prefix}{it}"));
        Self { endpoint, region, keys: [id, secret], with_endpoint: &[] }
    }

    pub fn hadoop(scheme: &str) -> Self {
        Self::new(&format!("fs.{scheme}."), ["endpoint", "region", "accessKeyId", "accessKeySecret"])
    }
}

/// What engines are added to.
pub enum Host<'a> {
    Operator(&'a mut Operator),
    Preview(&'a mut Preview),
}

impl Host<'_> {
    pub fn add<E: Engine>(&mut self, engine: E) {
        match self {
            Self::Operator(operator) => operator.add(engine),
            Self::Preview(preview) => preview.add(engine),
        }
    }
}

/// An entry, as the value of a flag.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EngineName {
    name: &'static str,
    about: &'static str,
}

impl Entry {
    pub fn id(&self) -> EngineName {
        EngineName { name: self.name, about: self.about }
    }
}

impl fmt::Debug for EngineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl clap::ValueEnum for EngineName {
    fn value_variants<'a>() -> &'a [Self] {
        static NAMES: LazyLock<Vec<EngineName>> = LazyLock::new(|| ALL.iter().map(Entry::id).collect());
        &NAMES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}

/// The engines that serve Datasets, with their names.
pub fn caches() -> impl Iterator<Item = (&'static str, &'static Cache)> {
    ALL.iter().filter_map(|it| Some((it.name, it.cache.as_ref()?)))
}

/// With the label that tells each from Fluid's or scylla-operator's of the same name.
pub fn crds() -> Vec<CustomResourceDefinition> {
    static DEFINED: LazyLock<Vec<CustomResourceDefinition>> =
        LazyLock::new(|| sources().map(|(_, crd)| crd()).collect());
    let mut crds = DEFINED.clone();
    crds.iter_mut().for_each(|it| drop(it.labels_mut().insert("app.kubernetes.io/name".into(), "forebay".into())));
    crds
}

/// In the order of [`crds`], each with the name of its engine if it has one.
pub fn sources() -> impl Iterator<Item = (Option<&'static str>, &'static Crd)> {
    let of_engines = ALL.iter().flat_map(|entry| entry.crds.iter().map(|crd| (Some(entry.name), crd)));
    SHARED.iter().map(|crd| (None, crd)).chain(of_engines)
}

pub fn write_crds(folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    for crd in crds() {
        let file = folder.join(format!("{}.yaml", crd.name_any()));
        let text = format!("# Written by `cargo xtask codegen`.\n{}", serde_saphyr::to_string(&crd)?);
        std::fs::write(&file, text).with_context(|| format!("writing {}", file.display()))?;
    }
    Ok(())
}
