//! The second step of a reconcile: builds the desired objects. It never writes.
//!
//! The engine builds its workloads, and core adds what all engines share.

mod affinity;
mod cache_roots;
pub(crate) mod component;
pub(crate) mod engine_switch;
mod hand_over;
mod labels;
mod pdb;
pub(crate) mod pod;
pub(crate) mod program;
mod pvc_owner;
mod service_account;
pub(crate) mod volume;

use forebay_api::ManagedResource;
use forebay_api::names::annotation::HOLDS_SOCKET;
use forebay_controller::{Desired, ReadContext, Result};
use kube::Resource;

use crate::apply::autoscaler;
use crate::disks::wait_container;
use crate::engine::cache_engine::CacheEngine;
use crate::network::{Network, host_ports};
use crate::objects::metadata_keys::CLEAN_CACHE_POLICY;
use crate::objects::one_off_pods::OneOffPods;
use crate::objects::pod_security;
use crate::objects::workload;
use crate::objects::workload::Components;
use crate::runtime_layout::Layout;
use crate::settings::Settings;
use crate::source_check::Progress;
use crate::status::runtime::WorkerSelection;
use crate::validate::binding::Binding;
use crate::{fuse_rollout, live_volume, source_check};

/// Everything that a runtime consists of.
pub(crate) struct Objects {
    pub components: Components,
    pub one_off_pods: OneOffPods,
    /// There is neither if there is no FUSE DaemonSet.
    pub pv: Option<Desired>,
    pub pvc: Option<Desired>,
}

/// What the later steps need to know about the objects.
#[derive(Default)]
pub(crate) struct Summary {
    pub workers: Option<WorkerSelection>,
    pub fuse_revision: String,
    /// Whether no pod needs any privilege.
    pub is_restricted: bool,
    pub fuse_rollout: fuse_rollout::Plan,
    /// The FUSE DaemonSet's engine label.
    pub fuse_engine: Option<String>,
    pub source_check: Option<Progress>,
    /// Why files that a former engine left on nodes are not uploaded.
    pub pending_uploads: Option<String>,
}

/// What objects are built from.
pub(crate) struct Validated<M> {
    /// The engine's own model.
    pub model: M,
    pub binding: Binding,
    pub layout: Layout,
    pub network: Network,
}

pub(crate) async fn objects<E: CacheEngine>(
    engine: &E,
    runtime: &E::Runtime,
    validated: &mut Validated<E::Model>,
    settings: &Settings,
    context: &ReadContext,
) -> Result<(Objects, Summary)> {
    let Validated { model, binding, layout, network } = validated;
    let mut components = Components {
        master: engine.setup_master(model, binding)?,
        workers: engine.setup_workers(model, binding)?,
        fuse: engine.setup_fuse(model, binding)?,
    };
    service_account::set_named(&mut components, binding, context).await?;
    // Before core adds containers and accounts of its own, which the policy does not limit.
    settings.check_tenant_pods::<E::Runtime>(components.iter(), &layout.mount_path, binding)?;
    let is_restricted = components.iter().filter_map(workload::pod).all(pod_security::is_restricted);
    service_account::set_for_platform(&mut components, is_restricted, binding, &settings.platform, context).await?;
    pdb::add(&mut components.master, runtime.meta(), context)?;
    pdb::add(&mut components.workers, runtime.meta(), context)?;
    labels::share(&mut components);
    wait_container::add(
        components.workers.iter_mut().chain(&mut components.fuse),
        settings.disk_gate_image.as_deref(),
        context,
    )?;
    network.restrict(&mut components, layout, binding, context)?;

    if layout.holds_socket {
        workload::annotate_pods(&mut components.fuse, HOLDS_SOCKET, "true");
    }

    // No edit after this outdates a running FUSE pod.
    let fuse_revision = labels::set_fuse_revision(&mut components.fuse, binding)?;
    let mut one_off_pods = OneOffPods::default();
    let mut check = engine.source_check(model, binding)?;
    if let Some(check) = &mut check {
        settings.platform.assign_user(&mut check.pod, &mut check.pod_metadata.annotations).await?;
    }
    let check = check.map(|check| source_check::plan(check, runtime.status(), binding, &mut one_off_pods, context));
    let check = check.transpose()?;
    let is_checked = check.as_ref().is_none_or(Progress::allows_restarts);
    let rollout = fuse_rollout::plan(&mut components.fuse, runtime.meta().generation, is_checked, context).await?;
    one_off_pods.kept.extend(rollout.kept());
    live_volume::add_secret_copy(&mut components.fuse, binding, context)?;
    let pending_uploads =
        engine_switch::plan(engine, &mut components.fuse, binding, &mut one_off_pods, context).await?;
    workload::annotate(&mut components.master, CLEAN_CACHE_POLICY, &serde_json::to_string(&layout.clean_cache_policy)?);
    host_ports::record(&binding.ports, &mut components)?;
    autoscaler::annotate_template(&mut components.fuse);
    pvc_owner::add(components.iter_mut(), context);

    layout.mount_type = volume::lasting_mount_type(&layout.mount_type, context)?;
    let applied_revision = rollout.fallback_revision.as_ref().unwrap_or(&fuse_revision);
    let [pv, pvc] = if workload::find(&components.fuse).is_some() {
        let [mut pv, pvc] = volume::build(context.id(), runtime.meta(), binding, layout, applied_revision)?;
        cache_roots::annotate(&mut pv, &components.fuse)?;
        [Some(pv), Some(pvc)]
    } else {
        [None, None]
    };
    layout.ignored.extend(binding.ignored(!components.workers.is_empty(), layout.metadata_backup.is_some()));
    let summary = Summary {
        workers: components.workers.iter().find_map(Desired::get).and_then(WorkerSelection::of),
        fuse_revision,
        fuse_rollout: rollout,
        is_restricted,
        fuse_engine: workload::find(&components.fuse).and_then(workload::engine_label).cloned(),
        source_check: check,
        pending_uploads,
    };
    Ok((Objects { components, one_off_pods, pv, pvc }, summary))
}
