//! What an engine's crate tells the program that runs it. One [`Entry`] gives an engine its CRDs and every command.

use std::ffi::OsString;
use std::fmt::Debug;
use std::pin::Pin;

use forebay_api::{ManagedResource, definition};
use forebay_controller::{Engine, Operator, Preview, Result};
use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ApiResource;
use serde_json::{Value, json};

use crate::adapter::Cached;
use crate::engine::cache_engine::CacheEngine;
use crate::engine::handle::EngineHandle;
use crate::settings::Settings;

/// A future that need not be `Send`.
pub type Task<T> = Pin<Box<dyn Future<Output = T>>>;
/// Gets the arguments after the program's name, and a future that resolves when it should stop.
pub type PodProgram = fn(Vec<OsString>, Task<()>) -> Task<Result<(), String>>;
/// Edits the FUSE container for use as a sidecar, which shares its network with the user's containers. It also gets the
/// path to mount at, and whether the container keeps the cache directories of its node.
pub type AdaptSidecar = fn(&mut Container, &str, bool);

type Add = Box<dyn Fn(&mut Host) + Send + Sync>;

/// A custom resource.
#[derive(Clone)]
pub struct Crd {
    /// Its names.
    pub resource: ApiResource,
    /// Builds its definition, which is slow enough to be done only when it is needed.
    pub build: fn() -> CustomResourceDefinition,
}

impl Crd {
    /// That of `K`.
    pub fn of<K: CustomResourceExt + ManagedResource>() -> Self {
        Self { resource: K::api_resource(), build: definition::<K> }
    }
}

/// Everything that a program needs to offer an engine.
#[non_exhaustive]
pub struct Entry {
    /// As in `--engines`.
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    /// The resources that it serves.
    pub crds: Vec<Crd>,
    /// The kind that serves a Dataset, for a cache engine.
    pub runtime: Option<ApiResource>,
    /// How `forebay up` writes a pair for it.
    pub starter: Starter,
    /// What its pods run as `forebay NAME ..`.
    pub program: Option<PodProgram>,
    /// What its FUSE container needs as a sidecar, besides the changes that all engines get.
    pub adapt_sidecar: AdaptSidecar,
    /// Whether its runtime also serves `dataset://` references.
    pub serves_references: bool,
    /// Whether it mounts the nodes' disks, for which cache pods must then wait.
    pub mounts_disks: bool,
    /// Added before `adds`, since a later engine is asked first whether it serves an object.
    caches: Vec<Add>,
    adds: Vec<Add>,
}

impl Entry {
    /// An entry with no engine yet.
    pub fn new(name: &'static str, about: &'static str) -> Self {
        Self {
            name,
            about,
            crds: Vec::new(),
            runtime: None,
            starter: Starter::default(),
            program: None,
            adapt_sidecar: |_, _, _| (),
            serves_references: false,
            mounts_disks: false,
            caches: Vec::new(),
            adds: Vec::new(),
        }
    }

    /// A cache engine, with its CRD and its loads. `new_engine` gets Forebay's own image.
    pub fn cache<E>(name: &'static str, about: &'static str, new_engine: fn(&str) -> E) -> Self
    where
        E: CacheEngine<Runtime: CustomResourceExt>,
    {
        let mut entry = Self::new(name, about).with_cache(new_engine);
        entry.starter.confirms_writes = new_engine("").confirms_writes();
        entry.crds.push(Crd::of::<E::Runtime>());
        entry.runtime = Some(ApiResource::erase::<E::Runtime>(&()));
        entry
    }

    /// Adds a cache engine for the same kind, with its loads. It gets the runtimes that it [`CacheEngine::serves`].
    #[must_use]
    pub fn with_cache<E: CacheEngine>(mut self, new_engine: fn(&str) -> E) -> Self {
        self.caches.push(Box::new(move |host| {
            host.add(Cached::new(new_engine(host.image), host.settings.clone()));
            host.cache_engines.push(EngineHandle::new(new_engine(host.image)));
        }));
        self
    }

    /// Adds more engines when this entry is chosen.
    #[must_use]
    pub fn adding(mut self, add: impl Fn(&mut Host) + Send + Sync + 'static) -> Self {
        self.adds.push(Box::new(add));
        self
    }
}

/// What engines are added to.
#[non_exhaustive]
pub enum Target<'a> {
    /// To run them.
    Operator(&'a mut Operator),
    /// To see what they would create.
    Preview(&'a mut Preview),
}

impl Target<'_> {
    /// See [`Operator::add`].
    pub fn add<E: Engine>(&mut self, engine: E) {
        match self {
            Self::Operator(operator) => operator.add(engine),
            Self::Preview(preview) => preview.add(engine),
        }
    }

    /// Adds the entries' engines. `image` is Forebay's own.
    pub fn add_entries(&mut self, entries: &[&Entry], image: &str, settings: &Settings) -> Added {
        let mut settings = settings.clone();
        settings.disk_gate_image = entries.iter().any(|entry| entry.mounts_disks).then(|| image.into());
        settings.peer_proxy_image = Some(image.into());
        let mut host = Host { target: self.reborrow(), image, settings, cache_engines: Vec::new() };
        entries.iter().flat_map(|entry| entry.caches.iter().chain(&entry.adds)).for_each(|add| add(&mut host));
        Added { settings: host.settings, cache_engines: host.cache_engines }
    }

    fn reborrow(&mut self) -> Target<'_> {
        match self {
            Self::Operator(operator) => Target::Operator(operator),
            Self::Preview(preview) => Target::Preview(preview),
        }
    }
}

/// What data operations need to know about the entries that were added.
#[non_exhaustive]
pub struct Added {
    /// The settings that the engines got.
    pub settings: Settings,
    /// The cache engines, in the order in which they were added.
    pub cache_engines: Vec<EngineHandle>,
}

/// What an entry adds its engines to.
#[non_exhaustive]
pub struct Host<'a> {
    /// Forebay's own image.
    pub image: &'a str,
    /// The administrator's settings.
    pub settings: Settings,
    target: Target<'a>,
    cache_engines: Vec<EngineHandle>,
}

impl Host<'_> {
    /// See [`Operator::add`].
    pub fn add<E: Engine>(&mut self, engine: E) {
        self.target.add(engine);
    }
}

/// How `forebay up` writes a pair for an engine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Starter {
    /// False if the flags of `forebay up` cannot describe its runtime.
    pub is_supported: bool,
    /// The runtime's spec, to which `tieredstore` and `replicas` are added.
    pub spec: Value,
    /// Whether `spec.replicas` counts.
    pub has_workers: bool,
    /// Whether the one mount is at the volume's root, and not in a folder of its name. A master takes its root from
    /// its settings, so it could neither check nor remount it.
    pub mounts_at_root: bool,
    /// The engine's names of the options for a store's endpoint, region, key id and key, given the address's scheme.
    /// A name is empty if the engine has no such option.
    pub option_names: fn(&str) -> [String; 4],
    /// See [`CacheEngine::confirms_writes`].
    pub confirms_writes: bool,
    /// Makes the last edits to the Dataset's mount.
    pub finish_mount: fn(&mut Value),
    /// What a user should know before the pair is created.
    pub caveat: &'static str,
}

impl Default for Starter {
    fn default() -> Self {
        let option_names = |_: &str| ["endpoint", "region", "access-key", "secret-key"].map(String::from);
        Self {
            is_supported: true,
            spec: json!({}),
            has_workers: true,
            mounts_at_root: false,
            option_names,
            confirms_writes: true,
            finish_mount: |_| (),
            caveat: "",
        }
    }
}

/// [`Starter::option_names`] as Hadoop has them.
pub fn hadoop_names(scheme: &str) -> [String; 4] {
    ["endpoint", "region", "accessKeyId", "accessKeySecret"].map(|option| format!("fs.{scheme}.{option}"))
}
