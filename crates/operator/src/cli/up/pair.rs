//! The Dataset and the runtime that the flags of `forebay up` stand for.

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use clap::value_parser;
use forebay_api::{Dataset, quantity};
use forebay_core::cache::clean_path;
use forebay_core::catalog::Starter;
use kube::api::ApiResource;
use serde_json::{Map, Value, json};

use crate::cli::object_name;
use crate::engines;

#[derive(clap::Args)]
pub struct Pair {
    /// The name of the Dataset, and of the claim that pods use
    #[arg(value_parser = object_name)]
    pub name: String,

    /// Where the data is, such as s3://bucket/path, or dataset://NAMESPACE/NAME for another Dataset's
    #[arg(value_parser = address)]
    pub source: String,

    /// The cache engine [default: the first]
    #[arg(long)]
    #[arg(value_parser = PossibleValuesParser::new(engines::caches().map(|(it, _)| it.name)))]
    engine: Option<String>,

    /// The cache on each node [default: 10Gi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    cache: Option<String>,

    /// The folder on each node that holds the cache [default: /var/lib/forebay/cache]
    #[arg(long, value_name = "DIR", value_parser = clean_path)]
    cache_path: Option<String>,

    /// How many nodes hold the cache, for an engine that has workers [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    workers: Option<u16>,

    /// The store's address, unless it is the cloud's own
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,

    /// The store's region
    #[arg(long)]
    region: Option<String>,

    /// The Secret that holds the store's keys
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub secret: Option<String>,

    /// Which keys of the Secret hold the key's id and its secret
    #[arg(long, value_name = "ID,SECRET", default_value = "access-key,secret-key", requires = "secret", value_parser = two)]
    secret_keys: [String; 2],

    /// A mount option whose value is under KEY in the Secret, in place of --secret-keys. May be repeated
    #[arg(long, value_name = "OPTION=KEY", requires = "secret", conflicts_with = "secret_keys", value_parser = setting)]
    secret_option: Vec<(String, String)>,

    /// A mount option of the engine. May be repeated
    #[arg(long, value_name = "OPTION=VALUE", value_parser = setting)]
    option: Vec<(String, String)>,

    /// Let pods write
    #[arg(long)]
    pub writable: bool,
}

/// An object to apply, and its kind.
pub type Wanted = (ApiResource, Value);

impl Pair {
    /// A reference shares its source's cache, so the operator makes its runtime.
    pub fn is_reference(&self) -> bool {
        self.source.starts_with("dataset://")
    }

    /// The Dataset comes first.
    pub fn objects(&self, namespace: Option<&str>) -> anyhow::Result<Vec<Wanted>> {
        let (cache, kind) = self.cache()?;
        ensure!(cache.has_workers || self.workers.is_none(), "--workers: a {} has none", kind.kind);
        let of_store = [&self.secret, &self.endpoint, &self.region, &self.engine, &self.cache, &self.cache_path];
        let has_store = of_store.iter().any(|it| it.is_some()) || self.workers.is_some();
        ensure!(
            !self.is_reference() || !has_store,
            "a dataset:// reference has its source's store and cache; leave out the flags for them"
        );
        let mut dataset = json!({"mounts": [self.mount(cache)]});
        if self.writable {
            dataset["accessModes"] = json!(["ReadWriteMany"]);
        }
        let mut runtime = cache.spec.clone();
        let path = self.cache_path.as_deref().unwrap_or("/var/lib/forebay/cache");
        let level = json!({"mediumtype": "SSD", "path": path, "quota": self.cache.as_deref().unwrap_or("10Gi")});
        runtime["tieredstore"] = json!({"levels": [level]});
        if cache.has_workers {
            runtime["replicas"] = self.workers.unwrap_or(1).into();
        }
        let mut metadata = json!({"name": self.name});
        if let Some(namespace) = namespace {
            metadata["namespace"] = namespace.into();
        }
        let specs = [(ApiResource::erase::<Dataset>(&()), dataset), (kind.clone(), runtime)];
        let wanted = specs.into_iter().take(if self.is_reference() { 1 } else { 2 }).map(|(it, spec)| {
            let object = json!({"apiVersion": it.api_version, "kind": it.kind, "metadata": metadata, "spec": spec});
            (it, object)
        });
        Ok(wanted.collect())
    }

    /// Tells where the files are, for a volume that is mounted at `/data`.
    pub fn place(&self) -> String {
        match self.cache().map(|(it, _)| it) {
            _ if self.is_reference() => "/data then shows what the source's claim has at that path.".into(),
            Ok(it) if it.mounts_at_root => format!("The files are then in /data. {}", it.caveat).trim_end().into(),
            _ => format!("The files are then in /data/{}.", self.name),
        }
    }

    /// The keys that the Secret must have.
    pub fn keys(&self) -> Vec<String> {
        let mount = self.cache().map(|(it, _)| self.mount(it)).unwrap_or_default();
        let options = mount["encryptOptions"].as_array().into_iter().flatten();
        options.filter_map(|it| it["valueFrom"]["secretKeyRef"]["key"].as_str().map(String::from)).collect()
    }

    /// Whether nothing runs until there is a reader.
    pub fn is_fuse_only(&self) -> bool {
        !self.is_reference() && self.cache().is_ok_and(|(it, _)| !it.has_workers)
    }

    fn cache(&self) -> anyhow::Result<(&'static Starter, &'static ApiResource)> {
        let mut chosen = engines::caches().filter(|(it, _)| self.engine.as_ref().is_none_or(|name| name == it.name));
        let (entry, kind) = chosen.next().context("this build has no cache engine")?;
        Ok((&entry.starter, kind))
    }

    fn mount(&self, cache: &Starter) -> Value {
        let scheme = self.source.split("://").next().unwrap_or_default();
        let [endpoint, region, keys @ ..] = (cache.option_names)(scheme);
        let mut options = Map::new();
        options.extend(self.endpoint.as_deref().map(|it| (endpoint, it.into())));
        options.extend(self.region.as_deref().map(|it| (region, it.into())));
        options.extend(self.option.iter().map(|(name, value)| (name.clone(), value.as_str().into())));

        let mut mount = json!({"name": self.name, "mountPoint": self.source});
        if cache.mounts_at_root && !self.is_reference() {
            mount["path"] = "/".into();
        }
        if !options.is_empty() {
            mount["options"] = options.into();
        }
        if let Some(secret) = &self.secret {
            let usual: Vec<_> = keys.into_iter().zip(self.secret_keys.clone()).collect();
            let hidden = if self.secret_option.is_empty() { &usual } else { &self.secret_option }.iter();
            let option = |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
            mount["encryptOptions"] = hidden.map(|(name, key)| option(name, key)).collect();
        }
        (cache.finish_mount)(&mut mount);
        mount
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_address = text.split_once("://").is_some_and(|(scheme, rest)| !scheme.is_empty() && !rest.is_empty());
    is_address.then(|| text.into()).ok_or("write an address such as s3://bucket/path")
}

fn size(text: &str) -> Result<String, quantity::InvalidQuantity> {
    quantity::bytes(text).map(|_| text.into())
}

fn two(text: &str) -> Result<[String; 2], &'static str> {
    match text.split(',').collect::<Vec<_>>()[..] {
        [id, secret] if !id.is_empty() && !secret.is_empty() => Ok([id.into(), secret.into()]),
        _ => Err("write two keys, such as AWS_ACCESS_KEY_ID,AWS_SECRET_ACCESS_KEY"),
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("write a name, '=' and a value")
}
