//! The master and worker StatefulSets.

use forebay_core::cache::{Binding, mounted};
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::{Probe, TCPSocketAction};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::build::config::Config;
use crate::build::pod::{ENTRY_POINT, PodBuilder};
use crate::build::{block_ids, restore, uploads};
use crate::process::{Process, master_count};
use crate::validate::journal;
use crate::validate::model::Model;
use crate::validate::ports::EMBEDDED;
use crate::validate::restore::VOLUME as RESTORE_VOLUME;
use crate::volumes::empty_dir;

/// Takes pairs of a property and a Secret's file, then `--` and a command. Alluxio reads the file in
/// its own folder, if there is one, in place of the one in /etc.
pub(crate) const ADD_SECRETS: &str = r#"set -e
umask 077
{
  cat /etc/alluxio/alluxio-site.properties
  while [ "$1" != -- ]; do
    value=$(cat "$2")
    value=${value//\\/\\\\}
    printf '%s=%s\n' "$1" "${value//$'\n'/\\n}"
    shift 2
  done
} >/opt/alluxio/conf/alluxio-site.properties
umask 022
exec "${@:2}"
"#;

pub(crate) fn masters(model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
    let journal = mounted(empty_dir("alluxio-journal"), journal::DIR, false);
    let secrets = binding.secret_volumes("alluxio-mount-secret-")?;
    let mut pod = PodBuilder::new(model, binding, Process::Master);
    let backup = Vec::from_iter(model.restore.as_ref().map(|restore| restore.location.volume(RESTORE_VOLUME, true)));
    let mounts = [vec![journal], model.sources.volumes.clone(), secrets, backup].concat();
    let master = pod.add(Process::Master, &["master-only", "--no-format"], mounts);
    // A standby master listens only to the other masters.
    master.readiness_probe = Some(listens_on(if model.is_replicated() { EMBEDDED } else { "web" }));
    if !model.sources.root_secrets.is_empty() {
        let pairs = model.sources.root_secrets.iter().flat_map(|(key, file)| [key.as_str(), file]);
        let command = ["bash", "-c", ADD_SECRETS, "add-secrets"].into_iter().chain(pairs).chain(["--", ENTRY_POINT]);
        master.command = Some(command.map(String::from).collect());
    }
    if let Some(location) = &model.restore {
        restore::prepare_backup_first(master, location, binding);
    }
    block_ids::write_backup_first(master);
    pod.add(Process::JobMaster, &["job-master"], Vec::new());
    if Process::Gateway.runs(&model.spec) {
        pod.add(Process::Gateway, &["proxy"], Vec::new());
    }
    let mut component = pod.finish(&[("name", &format!("{}-master", binding.name))]);
    if let Some(node) = model.restore.as_ref().and_then(|restore| restore.node.clone()) {
        component.pod.node_selector.get_or_insert_default().insert(journal::NODE_LABEL.into(), node);
    }
    if !model.spec.disable_prometheus {
        component.service_labels.insert("monitor".into(), "alluxio_runtime_metrics".into());
    }
    let mut objects = Config::new(model, binding).render(model, binding)?;
    objects.extend(component.masters(binding, master_count(&model.spec), false)?);
    Ok(objects)
}

pub(crate) fn workers(model: &Model, binding: &Binding) -> Result<Desired> {
    // Blocks are of use only with the journal that numbered them, so a worker starts empty unless that persists.
    let args: &[&str] = if model.is_journal_persistent { &["worker-only", "--no-format"] } else { &["worker-only"] };
    let mounts = [model.store.volumes.clone(), model.sources.worker_volumes()].concat();
    let mut pod = PodBuilder::new(model, binding, Process::Worker);
    let worker = pod.add(Process::Worker, args, mounts.clone());
    worker.resources = model.worker_resources.clone();
    // It opens this port once the master has accepted it.
    worker.readiness_probe = Some(listens_on("web"));
    if !binding.is_read_only() {
        uploads::await_before_stopping(worker);
    }
    pod.add(Process::JobWorker, &["job-worker"], mounts);
    let mut component = pod.finish(&[("release", &binding.name)]);
    component.pod.termination_grace_period_seconds = (!binding.is_read_only()).then_some(uploads::GRACE_SECONDS);
    component.worker_stateful_set(binding, model.spec.replicas.unwrap_or(0))
}

fn listens_on(port: &str) -> Probe {
    let tcp_socket = Some(TCPSocketAction { port: IntOrString::String(port.into()), host: None });
    Probe { tcp_socket, period_seconds: Some(2), timeout_seconds: Some(5), ..Probe::default() }
}
