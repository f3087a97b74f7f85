//! Adds the prefetcher that a pod's `file-prefetcher.fluid.io/` annotations ask for.
//!
//! It is an init container, so its failure keeps the pod's containers from starting. If they need not wait, it is a
//! native sidecar, so a Job still ends.

use std::collections::BTreeSet;

use forebay_sidecar::prefetch::{ASYNC_VARIABLE, DATA_DIR, FILE_LIST_VARIABLE, STATUS_DIR, TIMEOUT_VARIABLE};
use serde_json::{Value, json};

use super::{containers, containers_mut, field, helper, items, list, pvc_name};

const PREFIX: &str = "file-prefetcher.fluid.io/";
const KEYS: [&str; 7] =
    ["inject", "inject-done", "file-list", "async-prefetch", "prefetch-timeout-seconds", "image", "extra-envs"];
const CONTAINER: &str = "fluid-file-prefetcher";
const WAIT_CONTAINER: &str = "fluid-file-prefetcher-wait";
const STATUS_VOLUME: &str = "fluid-file-prefetcher-status-vol";
const ALL_FILES: &str = "<ALL>";
const DEFAULT_TIMEOUT_SECONDS: &str = "120";

pub fn is_added(pod: &Value) -> bool {
    containers(pod).any(|container| container["name"] == CONTAINER)
}

/// `datasets` are the pod's PVCs that belong to Datasets.
pub fn add(pod: &mut Value, datasets: &[&str], own_image: &str, warnings: &mut Vec<String>) -> Result<(), String> {
    let is_done = flag(pod, "inject-done")? || is_added(pod);
    if !flag(pod, "inject")? || is_done {
        return Ok(());
    }
    let keys = pod["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
    let unknown = keys.filter(|key| key.strip_prefix(PREFIX).is_some_and(|key| !KEYS.contains(&key)));
    warnings.extend(unknown.map(|key| format!("annotation {key} is unknown, and has no effect")));

    let is_async = flag(pod, "async-prefetch")?;
    let timeout = setting(pod, "prefetch-timeout-seconds").unwrap_or(DEFAULT_TIMEOUT_SECONDS).to_owned();
    if !timeout.parse::<u32>().is_ok_and(|seconds| seconds > 0) {
        return Err(invalid("prefetch-timeout-seconds", &timeout, "write a whole number of seconds, such as 600"));
    }
    let mut env = extra_variables(pod)?;
    let files = files(pod, datasets, warnings)?;
    if files.is_empty() {
        warnings.push(format!("annotation {PREFIX}inject has no effect: it names no Dataset of the pod"));
        return Ok(());
    }
    let patterns: Vec<String> = files.iter().map(|(volume, glob)| format!("{DATA_DIR}/{volume}/{glob}")).collect();
    env.extend([
        variable(FILE_LIST_VARIABLE, &patterns.join(";")),
        variable(ASYNC_VARIABLE, &is_async.to_string()),
        variable(TIMEOUT_VARIABLE, &timeout),
    ]);
    let volumes: BTreeSet<&String> = files.iter().map(|(volume, _)| volume).collect();
    let mount = |name: &String| json!({"name": name, "mountPath": format!("{DATA_DIR}/{name}"), "readOnly": true});
    let status = |read_only: bool| json!({"name": STATUS_VOLUME, "mountPath": STATUS_DIR, "readOnly": read_only});

    let mut prefetcher = helper::container(pod, CONTAINER, own_image, &["sidecar", "prefetch"]);
    prefetcher["env"] = env.into();
    prefetcher["volumeMounts"] = volumes.into_iter().map(mount).chain([status(false)]).collect();
    let users_image = setting(pod, "image").map(String::from);
    if is_async || users_image.is_some() {
        prefetcher["restartPolicy"] = "Always".into();
    }
    let mut waiter = None;
    // By Fluid's contract, its entry point writes the status file and goes on running.
    if let Some(image) = users_image {
        prefetcher["image"] = image.into();
        prefetcher["command"] = json!([]);
        prefetcher["securityContext"]["readOnlyRootFilesystem"] = false.into();
        if !is_async {
            let args = ["sidecar", "await-prefetch", "--timeout", &timeout];
            waiter.insert(helper::container(pod, WAIT_CONTAINER, own_image, &args))["volumeMounts"] =
                json!([status(true)]);
        }
    }
    if is_async {
        for container in containers_mut(pod) {
            list(container, &["volumeMounts"])?.push(status(true));
        }
    }
    list(pod, &["spec", "initContainers"])?.splice(0..0, [prefetcher].into_iter().chain(waiter));
    list(pod, &["spec", "volumes"])?.push(json!({"name": STATUS_VOLUME, "emptyDir": {}}));
    *field(pod, &["metadata", "annotations", &format!("{PREFIX}inject-done")])? = "true".into();
    Ok(())
}

/// Each volume's name with a pattern in it.
fn files(pod: &Value, datasets: &[&str], warnings: &mut Vec<String>) -> Result<Vec<(String, String)>, String> {
    let entries: Vec<String> = match setting(pod, "file-list").unwrap_or(ALL_FILES) {
        ALL_FILES => datasets.iter().map(|name| format!("pvc://{name}")).collect(),
        text => text.split(';').map(str::trim).filter(|entry| !entry.is_empty()).map(String::from).collect(),
    };
    let mut files = Vec::new();
    for entry in &entries {
        let address = entry.strip_prefix("pvc://").unwrap_or_default();
        let (pvc, glob) = address.split_once('/').unwrap_or((address, ""));
        if pvc.is_empty() || glob.split('/').any(|segment| segment == "..") {
            return Err(invalid("file-list", entry, "write pvc://CLAIM or pvc://CLAIM/PATTERN, with no `..`"));
        }
        let volume = items(&pod["spec"]["volumes"]).find(|volume| pvc_name(volume) == Some(pvc));
        match volume.and_then(|volume| volume["name"].as_str()).filter(|_| datasets.contains(&pvc)) {
            Some(volume) => files.push((volume.into(), if glob.is_empty() { "**" } else { glob }.into())),
            None => warnings.push(format!("{entry} is not prefetched: the pod has no volume of a Dataset {pvc}")),
        }
    }
    Ok(files)
}

fn extra_variables(pod: &Value) -> Result<Vec<Value>, String> {
    let parse = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if [FILE_LIST_VARIABLE, ASYNC_VARIABLE, TIMEOUT_VARIABLE].contains(&name) => {
            Err(invalid("extra-envs", pair, "use the annotation that sets this variable"))
        }
        Some((name, value)) if !name.is_empty() => Ok(variable(name, value)),
        _ => Err(invalid("extra-envs", pair, "write NAME=VALUE pairs, separated by spaces")),
    };
    setting(pod, "extra-envs").unwrap_or_default().split_whitespace().map(parse).collect()
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": helper::escape(value)})
}

fn setting<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    pod["metadata"]["annotations"][format!("{PREFIX}{key}")].as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn flag(pod: &Value, key: &str) -> Result<bool, String> {
    let text = setting(pod, key).unwrap_or("false");
    text.parse().map_err(|_| invalid(key, text, "write true or false"))
}

fn invalid(key: &str, text: &str, fix: &str) -> String {
    format!("annotation {PREFIX}{key}: {text:?} is invalid; {fix}")
}
