//! The Dataset and the runtime that the flags of `forebay up` stand for.

use anyhow::ensure;
use forebay_api::Dataset;
use forebay_api::names::annotation::ALLOW_UNCONFIRMED_WRITES;
use kube::api::ApiResource;
use serde_json::{Map, Value, json};

use super::engine::Engine;
use super::flags::Flags;
use super::secret::{FromEnvironment, SESSION_TOKEN, TOKEN, USUAL_KEYS};

/// An object to apply, and its kind.
pub type DesiredObject = (ApiResource, Value);

pub struct Pair<'a> {
    pub flags: &'a Flags,
    pub engine: Engine,
    pub secret_from_environment: Option<FromEnvironment>,
}

impl<'a> Pair<'a> {
    /// Refuses flags that do not go together. `current` is the engine of the pair that an earlier `up` made.
    pub fn new(flags: &'a Flags, current: Option<Engine>) -> anyhow::Result<Self> {
        let engine = Engine::choose(flags.engine.as_deref(), current)?;
        let name = engine.name;
        let kind = &engine.kind.kind;
        let of_store = [&flags.secret, &flags.endpoint, &flags.region, &flags.engine, &flags.cache, &flags.cache_path];
        let of_runtime = [flags.workers.is_some(), flags.secret_from_env, !flags.runtime_option.is_empty()];
        ensure!(
            !flags.is_reference() || !(of_store.iter().any(|flag| flag.is_some()) || of_runtime.contains(&true)),
            "a dataset:// reference has its source's store and cache; leave out the flags for them"
        );
        ensure!(engine.starter.has_workers || flags.workers.is_none(), "--workers: a {kind} has none");
        ensure!(
            flags.runtime_option.is_empty() || engine.has_runtime_options(),
            "--runtime-option: the {name} engine has no spec.fuse.options; print the pair with --dry-run, and edit that"
        );
        let [endpoint, region, key_id, _] = (engine.starter.option_names)(flags.scheme());
        for (flag, is_given, option, instead) in [
            ("--endpoint", flags.endpoint.is_some(), endpoint, "--option NAME=VALUE"),
            ("--region", flags.region.is_some(), region, "--option NAME=VALUE"),
            (
                "--secret",
                flags.secret.is_some() && flags.secret_option.is_empty(),
                key_id,
                "--secret-option OPTION=KEY",
            ),
        ] {
            ensure!(
                !is_given || !option.is_empty() || flags.is_hub(),
                "{flag}: the {name} engine has no such option for {}://; name its own options with {instead}",
                flags.scheme()
            );
        }
        if flags.is_hub() {
            ensure!(!flags.writable, "--writable: an hf:// source is read-only");
            ensure!(engine.is_native(), "only the native engine reads hf://; leave out --engine, or use a new name");
            ensure!(
                flags.secret_keys.is_none(),
                "--secret-keys: hf:// takes one token; pass --secret-option token=KEY"
            );
        }
        ensure!(
            !flags.secret_from_env || engine.is_native(),
            "--secret-from-env is for the native engine; make a Secret, and pass --secret"
        );
        let secret = flags
            .secret_from_env
            .then(|| FromEnvironment::new(&flags.name, flags.scheme(), |name| std::env::var(name)));
        Ok(Self { flags, engine, secret_from_environment: secret.transpose()? })
    }

    /// The Dataset comes first.
    pub fn objects(&self, namespace: Option<&str>) -> Vec<DesiredObject> {
        let Self { flags, engine, .. } = self;
        let mut dataset = json!({"mounts": [self.mount()]});
        if flags.writable {
            dataset["accessModes"] = json!(["ReadWriteMany"]);
        }
        let mut runtime = engine.starter.spec.clone();
        let path = flags.cache_path.as_deref().unwrap_or("/var/lib/forebay/cache");
        let level = json!({"mediumtype": "SSD", "path": path, "quota": flags.cache.as_deref().unwrap_or("10Gi")});
        runtime["tieredstore"] = json!({"levels": [level]});
        if engine.starter.has_workers {
            runtime["replicas"] = flags.workers.unwrap_or(1).into();
        }
        for (name, value) in &flags.runtime_option {
            runtime["fuse"]["options"][name] = value.as_str().into();
        }
        let mut metadata = json!({"name": flags.name});
        if let Some(namespace) = namespace {
            metadata["namespace"] = namespace.into();
        }
        let specs = [(ApiResource::erase::<Dataset>(&()), dataset), (engine.kind.clone(), runtime)];
        let desired = specs.into_iter().take(if flags.is_reference() { 1 } else { 2 }).map(|(resource, spec)| {
            let object =
                json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec});
            (resource, object)
        });
        desired.collect()
    }

    /// Tells where the files are, for a volume that is mounted at `/data`.
    pub fn place(&self) -> String {
        let mut text = self.folder();
        if self.flags.writable && !self.flags.is_reference() && !self.engine.starter.confirms_writes {
            text += &format!(
                " The {} engine can lose a file after close has succeeded, so pods can write only while the Dataset \
                 has the annotation {ALLOW_UNCONFIRMED_WRITES}=true.",
                self.engine.name
            );
        }
        text
    }

    fn folder(&self) -> String {
        match &self.engine.starter {
            _ if self.flags.is_reference() => "/data then shows what the source's PVC has at that path.".into(),
            starter if starter.mounts_at_root => {
                format!("The files are then in /data. {}", starter.caveat).trim_end().into()
            }
            _ => format!("The files are then in /data/{}.", self.flags.name),
        }
    }

    /// The keys that the Secret must have.
    pub fn keys(&self) -> Vec<String> {
        let mount = self.mount();
        let options = mount["encryptOptions"].as_array().into_iter().flatten();
        options.filter_map(|option| option["valueFrom"]["secretKeyRef"]["key"].as_str().map(String::from)).collect()
    }

    /// How to name other keys than [`Self::keys`].
    pub fn flag_for_keys(&self) -> &'static str {
        match self.flags {
            flags if !flags.secret_option.is_empty() => "--secret-option OPTION=KEY",
            flags if flags.is_hub() => "--secret-option token=KEY",
            _ => "--secret-keys ID,SECRET",
        }
    }

    fn mount(&self) -> Value {
        let flags = self.flags;
        let starter = &self.engine.starter;
        let [endpoint, region, key_options @ ..] = (starter.option_names)(flags.scheme());
        let mut options = Map::new();
        options.extend(flags.endpoint.as_deref().map(|value| (endpoint, value.into())));
        options.extend(flags.region.as_deref().map(|value| (region, value.into())));
        options.extend(flags.option.iter().map(|(name, value)| (name.clone(), value.as_str().into())));

        let mut mount = json!({"name": flags.name, "mountPoint": flags.source});
        if starter.mounts_at_root && !flags.is_reference() {
            mount["path"] = "/".into();
        }
        if !options.is_empty() {
            mount["options"] = options.into();
        }
        if let Some(secret) = flags.secret.as_ref().or(self.secret_from_environment.as_ref().map(|secret| &secret.name))
        {
            let option =
                |(name, key)| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
            mount["encryptOptions"] = self.secret_options(key_options).into_iter().map(option).collect();
        }
        (starter.finish_mount)(&mut mount);
        mount
    }

    /// Each option that comes from the Secret, with its key there.
    fn secret_options(&self, key_options: [String; 2]) -> Vec<(String, String)> {
        if !self.flags.secret_option.is_empty() {
            return self.flags.secret_option.clone();
        }
        if self.flags.is_hub() {
            return vec![(TOKEN.into(), TOKEN.into())];
        }
        let keys = self.flags.secret_keys.clone().unwrap_or(USUAL_KEYS.map(String::from));
        let has_session = self.secret_from_environment.as_ref().is_some_and(|secret| secret.has(SESSION_TOKEN));
        let session = has_session.then(|| ("session_token".into(), SESSION_TOKEN.into()));
        key_options.into_iter().zip(keys).chain(session).collect()
    }
}
