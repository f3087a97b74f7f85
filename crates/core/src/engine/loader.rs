//! What an engine is asked about a load, and what it answers.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use forebay_api::load::{BANDWIDTH_LIMIT, DataLoad, MAX_REPLICAS, MAX_TARGETS};
use forebay_controller::{Error, Kind, ObjectId, Result};
use forebay_fs_api::units;
use forebay_loader::{Method, Steps, Target};
use k8s_openapi::api::core::v1::PodSpec;

use crate::runtime_layout::CleanPolicy;
use crate::validate::path::clean_path;
use crate::validate::tiers::Tier;

/// The key in `spec.options` that asks for a copy on every node.
pub const ALL_NODES: &str = "allNodes";
/// The reason of a load that the runtime cannot do, as Fluid has it.
pub const NOT_SUPPORTED: &str = "DataOperationNotSupport";

/// A DataLoad that has passed the checks that hold for every engine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What to load; never empty. They have no steps yet.
    pub targets: Vec<Target>,
    /// Whether to list the sources afresh first.
    pub load_metadata: bool,
    /// Whether each node that can run a FUSE pod is to get a copy. Core sets the targets' replicas to match.
    pub on_all_nodes: bool,
    /// The user's settings for the loader.
    pub options: BTreeMap<String, String>,
    object: ObjectId,
}

impl Request {
    /// Checks the load's own fields, as far as that is possible without a cluster.
    pub fn new(load: &DataLoad) -> Result<Self> {
        let spec = &load.spec;
        let object = ObjectId::from_metadata(Kind::of::<DataLoad>(), &load.metadata);
        let options = spec.options.clone();
        let mut request =
            Self { targets: Vec::new(), load_metadata: spec.load_metadata, on_all_nodes: false, options, object };
        request.on_all_nodes = request.flag(ALL_NODES)?.unwrap_or_default();
        if spec.target.len() > MAX_TARGETS {
            let problem =
                format!("there are {}, and the limit is {MAX_TARGETS}; name their folders", spec.target.len());
            return Err(request.invalid("spec.target", problem));
        }
        for (index, target) in spec.target.iter().enumerate() {
            let path = clean_path(&target.path)
                .map_err(|problem| request.invalid(format!("spec.target[{index}].path"), problem))?;
            let replicas = u32::try_from(target.replicas.unwrap_or(1)).ok().filter(|count| *count <= MAX_REPLICAS);
            let problem = format!("write a number from 1 to {MAX_REPLICAS}");
            let replicas =
                replicas.ok_or_else(|| request.invalid(format!("spec.target[{index}].replicas"), problem))?;
            request.targets.push(Target::new(path, replicas.max(1)));
        }
        if request.targets.is_empty() {
            request.targets.push(Target::new("/", 1));
        }
        Ok(request)
    }

    /// A field of the DataLoad is wrong.
    pub fn invalid(&self, field: impl Display, problem: impl Display) -> Error {
        Error::invalid(&self.object, field, problem)
    }

    /// The runtime cannot do this load. `problem` says what to do instead.
    pub fn unsupported(&self, problem: impl Display) -> Error {
        Error::stalled(NOT_SUPPORTED, format!("{}: {problem}", self.object))
    }

    /// Checks that a node's cache outlasts the load that fills it.
    pub fn require_lasting_cache(&self, tier: Option<&Tier>, policy: CleanPolicy) -> Result<()> {
        if policy != CleanPolicy::OnDemand || tier.is_none_or(|tier| tier.empty_dir.is_none()) {
            return Ok(());
        }
        Err(self.unsupported(
            "the cache would go with the FUSE pod as soon as the load ends; give the runtime a hostPath \
             cache, or another spec.fuse.cleanPolicy than OnDemand",
        ))
    }

    /// Checks that there is a worker for each copy.
    pub fn require_workers(&self, workers: u32) -> Result<()> {
        match self.targets.iter().position(|target| target.replicas > workers) {
            None => Ok(()),
            Some(_) if workers == 0 => {
                Err(self.unsupported("the runtime has no workers to hold a cache; raise their replicas"))
            }
            Some(index) => Err(self.invalid(
                format!("spec.target[{index}].replicas"),
                format!("each copy needs a worker, and the runtime has {workers}; ask for fewer, or add workers"),
            )),
        }
    }

    /// The option's value, if it is set.
    pub fn flag(&self, option: &str) -> Result<Option<bool>> {
        self.parse(option, "true or false", |text| text.parse().ok())
    }

    /// The option's value, if it is set.
    pub fn threads(&self, option: &str) -> Result<Option<usize>> {
        self.parse(option, "a number from 1 to 256", |text| text.parse().ok().filter(|count| (1..=256).contains(count)))
    }

    /// The bytes a second that each loader may download, if there is a limit.
    pub fn bandwidth_limit(&self) -> Result<Option<u64>> {
        let limit = self.options.get(BANDWIDTH_LIMIT).map_or(Ok(None), |text| units::rate(text));
        limit.map_err(|fix| self.invalid(format!("spec.options.{BANDWIDTH_LIMIT}"), fix))
    }

    /// Refuses a load whose bandwidth limit `loader` would ignore.
    #[doc(hidden)]
    pub fn require_limit(&self, loader: &Loader) -> Result<()> {
        if self.bandwidth_limit()?.is_none() || loader.options.contains(&BANDWIDTH_LIMIT) {
            return Ok(());
        }
        Err(self.unsupported(format!(
            "spec.options.{BANDWIDTH_LIMIT}: this engine cannot limit a load; remove the option, \
             or use a ThinRuntime with profileName: native"
        )))
    }

    fn parse<T>(&self, option: &str, form: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let invalid = || self.invalid(format!("spec.options.{option}"), format!("write {form}"));
        self.options.get(option).map(|text| parse(text).ok_or_else(invalid)).transpose()
    }
}

/// How an engine does a load.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loader {
    /// By reading, or by commands.
    pub method: Method,
    /// With commands: those of each of the request's targets, in order.
    pub steps: Vec<Steps>,
    /// The bytes that the cache holds: one node's if `on_each_node`, else all workers'.
    pub capacity: u64,
    /// Whether each node has its own cache. Each replica is then a pod on a node of its own, with the
    /// Dataset's volume at `/data`. Otherwise there is one pod, with no volume.
    pub on_each_node: bool,
    /// With `on_each_node`: the node's folder with the FUSE pod's mount, if commands need to write to that. It is
    /// at the same path in the pod.
    pub mount_dir: Option<String>,
    /// Commands run in the image of its first container. Core keeps that container's variables and its
    /// files from ConfigMaps and Secrets, and the pod's pull secrets and service account. All else is dropped.
    pub pod: PodSpec,
    /// Whether that container's own command and arguments do the whole load. Only its exit code then tells the outcome,
    /// and `method`, `steps` and `capacity` are not used.
    pub has_own_command: bool,
    /// Whether the pod needs the runtime's service account, because its commands call the store.
    pub uses_service_account: bool,
    /// The options that the engine acts on. Core names the others.
    pub options: &'static [&'static str],
    /// Other fields that are set and have no effect, each like `spec.loadMetadata`.
    pub ignored: Vec<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_bandwidth_limit_is_kept_or_the_load_is_refused() {
        let outcome = |limit: &str, options| {
            let spec = json!({"dataset": {"name": "pics"}, "options": {BANDWIDTH_LIMIT: limit}});
            let request = Request::new(&DataLoad::new("warm", from_value(spec).unwrap())).unwrap();
            request.require_limit(&Loader { options, ..Loader::default() }).map_err(|error| error.to_string())
        };
        assert_eq!([outcome("50Mi", &[BANDWIDTH_LIMIT]), outcome("off", &[])], [Ok(()), Ok(())]);
        assert!(outcome("50Mi", &[]).unwrap_err().contains("this engine cannot limit a load"));
        assert!(outcome("fast", &[BANDWIDTH_LIMIT]).unwrap_err().contains("spec.options.bandwidthLimit: write"));
    }
}
