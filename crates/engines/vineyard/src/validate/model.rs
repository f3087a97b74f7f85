//! A VineyardRuntime, validated.

use std::path::Path;

use forebay_core::cache::{Binding, CleanPolicy, require_replicas, require_volumes, wants_host_pid};
use forebay_core::{Error, Result};

use super::options::{self, OF_FUSE, OF_WORKER};
use super::ports::{self, CLIENT, LOCAL_RPC, METRICS, Port, RPC};
use super::tiers::Tiers;
use crate::api::{VineyardRuntime, VineyardRuntimeSpec};
use crate::names::{LOCAL_SOCKET, NODE_DIR, Role, SOCKET_DIR, SPILL_DIR, VOLUME_DIR, WORKER_SOCKET};
use crate::plan::Store;

/// etcd's own advice. It also bounds the masters' Services.
const MAX_MASTERS: i32 = 7;
/// A worker needs a node to itself, and Kubernetes supports no more nodes.
const MAX_WORKERS: i32 = 5000;

/// The validated input from which the objects are built.
pub struct Model {
    pub(crate) object: String,
    pub(crate) spec: VineyardRuntimeSpec,
    /// `None` with an etcd of the user's.
    pub(crate) masters: Option<i32>,
    pub(crate) workers: i32,
    pub(crate) tiers: Tiers,
    pub(crate) worker_store: Store,
    /// The vineyardd in each FUSE pod.
    pub(crate) local_store: Option<Store>,
    pub(crate) clean_policy: CleanPolicy,
    pub(crate) host_pid: bool,
}

impl Model {
    pub(crate) fn resolve(runtime: &VineyardRuntime, binding: &Binding) -> Result<Self> {
        let object = binding.runtime::<VineyardRuntime>();
        let spec = &runtime.spec;
        ports::check(&object, spec, binding)?;
        for role in Role::ALL {
            require_volumes(&object, role.name(), &spec.settings(role).volume_mounts, &spec.volumes)?;
        }
        let tiers = Tiers::resolve(&object, spec.tieredstore.as_ref())?;
        let (etcd, prefix) = etcd(&object, spec, binding)?;
        let with_options = |mut store: Store, role: Role, known: &[(&'static str, &str)]| -> Result<Store> {
            options::apply(&mut store, &spec.settings(role).options, known).map_err(|(option, problem)| {
                Error::invalid(&object, format!("spec.{}.options[{option}]", role.name()), problem)
            })?;
            Ok(store)
        };

        let worker_store = Store {
            socket: Path::new(NODE_DIR).join(SOCKET_DIR).join(WORKER_SOCKET),
            etcd,
            prefix,
            size: tiers.memory.bytes(),
            spill_dir: tiers.spill.as_ref().map(|_| SPILL_DIR.into()),
            metrics_port: (!spec.disable_prometheus).then(|| METRICS.number(spec, binding)),
            flags: [default_flags(RPC, spec, binding), tiers.spill_flags()].concat(),
        };
        let worker_store = with_options(worker_store, Role::Worker, &OF_WORKER)?;
        let local_store = Store {
            socket: Path::new(VOLUME_DIR).join(LOCAL_SOCKET),
            etcd: worker_store.etcd.clone(),
            prefix: worker_store.prefix.clone(),
            flags: default_flags(LOCAL_RPC, spec, binding),
            ..Store::default()
        };
        let local_store = with_options(local_store, Role::Fuse, &OF_FUSE.map(|name| (name, name)))?;
        Ok(Self {
            masters: masters(&object, spec)?,
            workers: workers(&object, spec)?,
            clean_policy: CleanPolicy::parse(&object, spec.fuse.as_ref().map_or("", |fuse| &fuse.clean_policy))?,
            host_pid: wants_host_pid(&runtime.metadata),
            local_store: Some(local_store).filter(|store| store.size > 0),
            spec: spec.clone(),
            object,
            tiers,
            worker_store,
        })
    }
}

/// Memory that is not reserved at the start is charged to the client that first writes to it.
fn default_flags(rpc: Port, spec: &VineyardRuntimeSpec, binding: &Binding) -> Vec<String> {
    let port = format!("--rpc_socket_port={}", rpc.number(spec, binding));
    vec![port, "--reserve_memory=true".into(), "--meta_timeout=120".into()]
}

/// Its address, and the default prefix of the keys. Under one prefix, two runtimes would become one cluster.
fn etcd(object: &str, spec: &VineyardRuntimeSpec, binding: &Binding) -> Result<(String, String)> {
    let Binding { namespace, name, .. } = binding;
    let Some(endpoint) = spec.external_etcd() else {
        return Ok((format!("{name}-master.{namespace}.svc:{}", CLIENT.number(spec, binding)), "/vineyard".into()));
    };
    if !endpoint.encrypt_options.is_empty() {
        let problem = "vineyardd cannot log in to etcd; remove it, and limit who reaches that etcd by a NetworkPolicy";
        return Err(Error::invalid(object, "spec.master.endpoint.encryptOptions", problem));
    }
    let address = options::etcd_address(&endpoint.uri)
        .map_err(|problem| Error::invalid(object, "spec.master.endpoint.uri", problem))?;
    Ok((address, format!("/vineyard/{namespace}/{name}")))
}

fn masters(object: &str, spec: &VineyardRuntimeSpec) -> Result<Option<i32>> {
    match spec.settings(Role::Master).replicas.unwrap_or(1) {
        _ if spec.external_etcd().is_some() => Ok(None),
        replicas @ 1..=MAX_MASTERS => Ok(Some(replicas)),
        _ => Err(Error::invalid(object, "spec.master.replicas", format!("use 1 to {MAX_MASTERS}, such as 3"))),
    }
}

fn workers(object: &str, spec: &VineyardRuntimeSpec) -> Result<i32> {
    let replicas = spec.replicas.or(spec.settings(Role::Worker).replicas).unwrap_or(1);
    require_replicas(object, Some(replicas))?;
    if replicas > MAX_WORKERS {
        let problem = format!("each worker needs a node of its own; use at most {MAX_WORKERS}");
        return Err(Error::invalid(object, "spec.replicas", problem));
    }
    Ok(replicas)
}
