//! Replaces each Dataset's PVC by a FUSE sidecar. These init containers go first, in this order:
//!
//! | Container | Job |
//! |---|---|
//! | `forebay-prepare-I` | Has the kubelet bind each mount point; see [`volumes`] |
//! | The template's init containers | |
//! | `fluid-fuse-I`, a native sidecar | The FUSE DaemonSet's container |
//! | `forebay-bind-I`, a native sidecar | Holds later containers back until the Dataset is mounted, and binds it for them |

mod template;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::BTreeSet;
use std::path::Path;

use forebay_api::names::{annotation, label, sidecar_label};
use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use self::template::{MOUNT_DIR, PROGRAM_DIR, Sidecar};
use self::volumes::View;
use super::{Admitted, Pvc, Pvcs, SIDECAR, containers, field, helper, items, list, pvc_name};
use crate::AdaptSidecar;

const PLATFORM: &str = "serverless.fluid.io/platform";
const UNPRIVILEGED: &str = "unprivileged.sidecar.fluid.io/inject";
const WAIT_IN_SIDECAR: &str = "fuse.sidecar.poststart.fluid.io/inject";
const WAIT_IN_APP: &str = "app.poststart.fluid.io/inject";

const PREPARE_PREFIX: &str = "forebay-prepare-";
const FUSE_PREFIX: &str = "fluid-fuse-";
const BIND_PREFIX: &str = "forebay-bind-";
/// FUSE containers that mount each other's Datasets would never be complete.
const MAX_SIDECARS: usize = 32;

/// What a Dataset's sidecar is made from.
#[derive(Clone, Debug)]
pub struct Fuse {
    /// The Dataset that the PVC stands for.
    pub dataset: String,
    /// The id of the Dataset that has the runtime, which differs for a reference.
    pub source_id: String,
    pub namespace: String,
    /// The FUSE DaemonSet's pod.
    pub template: PodSpec,
    /// The template's volumes that a user has declared. None of them is a cache.
    pub users_volumes: BTreeSet<String>,
    pub adapt: AdaptSidecar,
    pub mount_path: String,
    pub sub_path: String,
    pub is_read_only: bool,
    /// The account that the runtime names.
    pub service_account: Option<String>,
    /// Whether the runtime's servers admit no caller on the host network.
    pub needs_pod_network: bool,
    /// Whether the runtime asks not to wait for a sidecar's mount.
    pub skips_wait: bool,
    /// Whether it asks that Prometheus scrapes its sidecars.
    pub exposes_metrics: bool,
}

/// Whether the pod has been through this webhook, unlike one that is only labelled as done.
pub fn is_injected(pod: &Value) -> bool {
    containers(pod).any(|container| has_prefix(container, PREPARE_PREFIX))
}

/// It is idempotent, and also serves containers and PVCs that another webhook has added since.
pub fn inject(pod: &mut Value, pvcs: &Pvcs, image: &str, admitted: &mut Admitted) -> Result<(), String> {
    let earlier = pod["metadata"]["annotations"][annotation::DATASETS_IN_USE].as_str().filter(|_| is_injected(pod));
    let mut datasets: BTreeSet<String> =
        earlier.into_iter().flat_map(|names| names.split(',')).map(Into::into).collect();
    // A FUSE container can mount another Dataset, whose sidecar then goes before it.
    while let Some((pvc, fuse)) = next(pod, pvcs)? {
        check(pod, fuse)?;
        add(pod, pvc, fuse, image, admitted)?;
        datasets.insert(fuse.dataset.clone());
    }
    if datasets.is_empty() {
        return Ok(());
    }
    volumes::redirect_mounts(pod, &mut admitted.warnings);
    *field(pod, &["metadata", "labels", label::SIDECARS_INJECTED])? = "true".into();
    *field(pod, &["metadata", "labels", "fluid.io/managed-by"])? = "fluid".into();
    *field(pod, &["metadata", "annotations", annotation::DATASETS_IN_USE])? = Vec::from_iter(datasets).join(",").into();
    Ok(())
}

/// The first PVC that needs a sidecar. The kubelet ignores a volume that no container mounts.
fn next<'a>(pod: &Value, pvcs: &'a Pvcs) -> Result<Option<(&'a str, &'a Fuse)>, String> {
    for (name, pvc) in pvcs {
        let mut volumes = items(&pod["spec"]["volumes"]).filter(|volume| pvc_name(volume) == Some(name));
        if !volumes.any(|volume| volumes::mounts(pod).any(|mount| mount["name"] == volume["name"])) {
            continue;
        }
        return match pvc {
            Pvc::Other => continue,
            Pvc::Sidecar(fuse) => Ok(Some((name, fuse))),
            Pvc::Refused(reason) => Err(reason.clone()),
            Pvc::Unbound(cause) => Err(format!(
                "{cause}, so the pod can get no sidecar; wait with `kubectl wait --for=condition=Ready dataset/{name}`, \
                and create the pod again"
            )),
            Pvc::Missing | Pvc::Dataset(_) => Err(format!(
                "claim {name} does not exist, so Forebay cannot tell whether it needs a sidecar; create the claim, or \
                its Dataset, before the pod"
            )),
        };
    }
    Ok(None)
}

fn check(pod: &Value, fuse: &Fuse) -> Result<(), String> {
    let Fuse { dataset, .. } = fuse;
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let platform = metadata["annotations"][PLATFORM].as_str().filter(|name| !name.is_empty()).unwrap_or("default");
    if platform == "unprivileged" || metadata["labels"][UNPRIVILEGED] == "true" || spec["hostUsers"] == false {
        return Err(format!(
            "a FUSE sidecar must be privileged on its node to mount, which {UNPRIVILEGED}, {PLATFORM}=unprivileged and \
            hostUsers: false rule out. For a pod with no privilege, remove the label {SIDECAR}, and it mounts Dataset \
            {dataset} through the CSI plugin"
        ));
    }
    if platform != "default" {
        return Err(format!("annotation {PLATFORM}: {platform:?} is unknown; use default"));
    }
    // The webhook sets no account: the pod's own containers would get its rights too.
    let own_account = spec["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default");
    if let Some(account) = fuse.service_account.as_ref().filter(|account| *account != own_account) {
        return Err(format!(
            "Dataset {dataset} is read as the service account {account}, and a sidecar has its pod's; set the pod's \
            spec.serviceAccountName to {account}"
        ));
    }
    if fuse.needs_pod_network && spec["hostNetwork"] == true {
        return Err(format!(
            "the servers of Dataset {dataset} admit no caller on the host network; remove the pod's spec.hostNetwork, \
            or put the runtime's FUSE pods on the host network"
        ));
    }
    Ok(())
}

fn add(pod: &mut Value, pvc: &str, fuse: &Fuse, image: &str, admitted: &mut Admitted) -> Result<(), String> {
    let is_free = |index: &usize| {
        let names = [PREPARE_PREFIX, FUSE_PREFIX, BIND_PREFIX].map(|prefix| format!("{prefix}{index}"));
        containers(pod).all(|container| names.iter().all(|name| container["name"] != *name))
    };
    let index = (0..MAX_SIDECARS).find(is_free).ok_or_else(|| {
        format!("the pod needs over {MAX_SIDECARS} sidecars; check that no runtimes mount each other's Datasets")
    })?;
    let name = format!("{FUSE_PREFIX}{index}");
    let sidecar = Sidecar::new(pod, fuse, &name, index, &mut admitted.warnings)?;
    let views = volumes::replace(pod, pvc, fuse.is_read_only);
    let mount_point = Path::new(&fuse.mount_path).file_name().unwrap_or_default().to_string_lossy();
    let prepare = prepare_container(pod, index, image, &sidecar, &mount_point, &views);
    let mut bind = bind_container(pod, index, image, fuse, &sidecar, &mount_point, &views);

    let labels = &pod["metadata"]["labels"];
    let skips_wait = (fuse.skips_wait || labels[WAIT_IN_SIDECAR] == "false") && labels[WAIT_IN_APP] != "true";
    let usage = volumes::usage(pod, &views);
    if skips_wait && usage.needs_mount_at_start {
        admitted.warnings.push(format!(
            "the pod waits for Dataset {} all the same, since it writes, prefetches, has a subPath or no propagation",
            fuse.dataset
        ));
    }
    if !skips_wait || usage.needs_mount_at_start {
        // A postStart hook would block the pod's status, and with it the address that an engine's servers admit.
        let ready = json!({"command": ["forebay", "sidecar", "ready", MOUNT_DIR]});
        bind["startupProbe"] =
            json!({"exec": ready, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 86400});
    }
    let own_grace = pod["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
    if let Some(grace) =
        fuse.template.termination_grace_period_seconds.filter(|grace| usage.writes && *grace > own_grace)
    {
        *field(pod, &["spec", "terminationGracePeriodSeconds"])? = grace.into();
        let dataset = &fuse.dataset;
        admitted
            .warnings
            .push(format!("the pod gets {grace} s to stop, so that Dataset {dataset} can store its writes"));
    }

    let pull_secrets: Vec<Value> = fuse.template.image_pull_secrets.iter().flatten().map(|name| json!(name)).collect();
    admitted.secrets.extend(sidecar.secrets());
    admitted.secrets.extend(pull_secrets.iter().filter_map(|secret| secret["name"].as_str()).map(String::from));
    for secret in pull_secrets {
        let own = list(pod, &["spec", "imagePullSecrets"])?;
        if !own.contains(&secret) {
            own.push(secret);
        }
    }
    list(pod, &["spec", "volumes"])?.extend(sidecar.volumes);
    list(pod, &["spec", "initContainers"])?.splice(0..0, [prepare].into_iter().chain(sidecar.containers).chain([bind]));
    *field(pod, &["metadata", "labels", &sidecar_label(&fuse.source_id)])? = "true".into();
    // A Dataset's name can be longer than a label's value.
    for (key, value) in [("name", &fuse.dataset), ("namespace", &fuse.namespace)] {
        if value.len() <= 63 {
            *field(pod, &["metadata", "labels", &format!("dataset-{key}.sidecar.fluid.io/{name}")])? = json!(value);
        }
    }
    if fuse.exposes_metrics {
        *field(pod, &["metadata", "annotations", "prometheus.fuse.fluid.io/scrape"])? = "true".into();
    }
    Ok(())
}

fn prepare_container(
    pod: &Value,
    index: usize,
    image: &str,
    sidecar: &Sidecar,
    mount_point: &str,
    views: &[View],
) -> Value {
    let args: &[&str] =
        if sidecar.program_volume.is_some() { &["loader", "copy", PROGRAM_DIR] } else { &["sidecar", "prepare"] };
    let mut container = helper::container(pod, &format!("{PREPARE_PREFIX}{index}"), image, args);
    let points = views.iter().map(|view| (&view.volume, view.dir())).chain([(&sidecar.mount_volume, mount_point)]);
    let mounts =
        points.map(|(name, dir)| json!({"name": name, "subPath": dir, "mountPath": format!("/mnt/{name}/{dir}")}));
    let program = sidecar.program_volume.iter().map(|name| json!({"name": name, "mountPath": PROGRAM_DIR}));
    container["volumeMounts"] = mounts.chain(program).collect();
    container
}

fn bind_container(
    pod: &Value,
    index: usize,
    image: &str,
    fuse: &Fuse,
    sidecar: &Sidecar,
    mount_point: &str,
    views: &[View],
) -> Value {
    let mut args = vec![
        "sidecar".into(),
        "bind".into(),
        format!("--container={FUSE_PREFIX}{index}"),
        format!("--source={MOUNT_DIR}/{mount_point}"),
        format!("--sub-path=/{}", fuse.sub_path.trim_start_matches('/')),
    ];
    args.extend(sidecar.unmounts_to_stop.then(|| "--unmount-source".into()));
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path, "mountPropagation": "Bidirectional"});
    let mut mounts = vec![mount(&sidecar.mount_volume, MOUNT_DIR)];
    for view in views {
        let path = format!("/volumes/{}", view.volume);
        args.push(format!("--{}={path}/{}", if view.is_read_only { "read-only" } else { "writable" }, view.dir()));
        // Each volume has one read-only view.
        mounts.extend(view.is_read_only.then(|| mount(&view.volume, &path)));
    }
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let mut container = helper::container(pod, &format!("{BIND_PREFIX}{index}"), image, &args);
    container["restartPolicy"] = "Always".into();
    container["volumeMounts"] = mounts.into();
    container["securityContext"] = json!({
        "privileged": true, "runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": false, "readOnlyRootFilesystem": true,
    });
    container
}

fn has_prefix(container: &Value, prefix: &str) -> bool {
    let index = container["name"].as_str().and_then(|name| name.strip_prefix(prefix));
    index.is_some_and(|index| index.parse::<usize>().is_ok())
}
