//! The second step of a reconcile: builds the desired objects. It never writes.
//!
//! The engine builds its workloads, and core adds what all engines share.

mod affinity;
pub(crate) mod component;
pub(crate) mod engine_switch;
mod labels;
mod live_volume;
mod pdb;
pub(crate) mod pod;
pub(crate) mod program;
mod pvc_owner;
mod service_account;
pub(crate) mod volume;

use forebay_api::ManagedResource;
use forebay_controller::{Desired, ReadContext, Result};
use kube::Resource;

use crate::apply::autoscaler;
use crate::disks::wait_container;
use crate::engine::cache_engine::CacheEngine;
use crate::engine::runtime_layout::Layout;
use crate::network::{Network, host_ports};
use crate::objects::metadata_keys::CLEAN_CACHE_POLICY;
use crate::objects::one_off_pods::OneOffPods;
use crate::objects::workload;
use crate::objects::workload::Components;
use crate::settings::Settings;
use crate::source_check;
use crate::source_check::Progress;
use crate::status::runtime::WorkerSelection;
use crate::validate::binding::Binding;

/// Everything that a runtime consists of.
pub(crate) struct Objects {
    pub components: Components,
    pub one_off_pods: OneOffPods,
    pub pv: Desired,
    pub pvc: Desired,
}

/// What the later steps need to know about the objects.
#[derive(Default)]
pub(crate) struct Summary {
    pub workers: Option<WorkerSelection>,
    pub fuse_revision: String,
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
    service_account::set_for_platform(&mut components, binding, &settings.platform, context).await?;
    pdb::add(&mut components.master, runtime.meta(), context)?;
    pdb::add(&mut components.workers, runtime.meta(), context)?;
    labels::share(&mut components);
    wait_container::add(
        components.workers.iter_mut().chain(&mut components.fuse),
        settings.disk_gate_image.as_deref(),
        context,
    )?;
    network.restrict(&mut components, layout, binding, context)?;

    // No edit after this outdates a running FUSE pod.
    let fuse_revision = labels::set_fuse_revision(&mut components.fuse, binding)?;
    live_volume::add_secret_copy(&mut components.fuse, binding, context)?;
    let mut one_off_pods = OneOffPods::default();
    let pending_uploads =
        engine_switch::plan(engine, &mut components.fuse, binding, &mut one_off_pods, context).await?;
    let check = engine.source_check(model, binding)?;
    let check = check.map(|check| source_check::plan(check, runtime.status(), binding, &mut one_off_pods, context));
    workload::annotate(&mut components.master, CLEAN_CACHE_POLICY, &serde_json::to_string(&layout.clean_cache_policy)?);
    host_ports::record(&binding.ports, &mut components)?;
    autoscaler::annotate_template(&mut components.fuse);
    pvc_owner::add(components.iter_mut(), context);

    layout.mount_type = volume::lasting_mount_type(&layout.mount_type, context)?;
    let [pv, pvc] = volume::build(context.id(), runtime.meta(), binding, layout, &fuse_revision)?;
    layout.ignored.extend(binding.ignored(!components.workers.is_empty()));
    let summary = Summary {
        workers: components.workers.iter().find_map(Desired::get).and_then(WorkerSelection::of),
        fuse_revision,
        fuse_engine: workload::find(&components.fuse).and_then(workload::engine_label).cloned(),
        source_check: check.transpose()?,
        pending_uploads,
    };
    Ok((Objects { components, one_off_pods, pv, pvc }, summary))
}
