//! Removes everything that was created for a runtime. It works from the live objects, so it needs no valid spec.

mod free_cache;
pub(crate) mod sweep;
pub(crate) mod sweep_spec;
pub(crate) mod volume;

use std::sync::Arc;

use forebay_api::names::annotation;
use forebay_api::{Condition, Dataset, Identity, ManagedResource, Naming};
use forebay_controller::{CachedObject, Context, Error, ReadContext, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim};
use kube::api::ObjectMeta;

use crate::admin::Transport;
use crate::apply::node_labels;
use crate::engine::cache_engine::CacheEngine;
use crate::objects::metadata_keys::DATASET_UID;
use crate::objects::workload;
use crate::pairing::no_runtime;
use crate::settings::Settings;
use crate::validate::binding::Binding;
use crate::{pairing, sharing};

pub(crate) async fn tear_down<E: CacheEngine>(
    engine: &Arc<E>,
    transport: Arc<dyn Transport>,
    settings: &Settings,
    runtime: &ObjectMeta,
    context: &Context,
) -> Result<()> {
    sharing::enforce(settings.sharing, context).await?;
    sharing::require_no_references(context)?;
    volume::remove(context).await?;
    free_cache::run(engine, transport, context)?;

    let fuse = context.applied::<DaemonSet>().pop();
    let dataset = pairing::claimed(context);
    let recorded = fuse.as_deref().and_then(|set| recorded_identity(set, context));
    if let Some(identity) = recorded.or_else(|| pairing::recorded_identity(dataset.as_ref()?)) {
        let sweeps = match fuse {
            Some(live) => [sweep_spec::current(&**engine, &live)?, sweep_spec::former(&live)],
            None => {
                let rebuilt = rebuild_fuse(&**engine, settings, context).await;
                [rebuilt.and_then(|set| sweep_spec::of(&**engine, &set)), None]
            }
        };
        tokio::try_join!(
            sweep::clear_nodes(runtime, &identity, sweeps, context),
            node_labels::unlabel_workers(engine.label_name(), &identity, context),
        )?;
    }
    sweep::remove_pods(context).await?;
    // While a former engine's writes are on nodes, these have no owner reference.
    for object in [context.applied::<DaemonSet>(), context.applied::<ConfigMap>()].concat() {
        if object.metadata.owner_references.as_ref().is_none_or(Vec::is_empty) {
            context.delete(&object).await?;
        }
    }
    context.prune(&[]).await?;
    release_dataset(runtime, E::Runtime::FINALIZER, context).await
}

/// Deletes the PV and PVC of a runtime that was edited to have no FUSE pods. The edit waits for their users.
#[crate::boxed]
pub(crate) async fn withdraw_volume(context: &Context) -> Result<()> {
    if context.applied::<PersistentVolume>().is_empty() && context.applied::<PersistentVolumeClaim>().is_empty() {
        return Ok(());
    }
    let explain = |error| match error {
        Error::Stalled(cause) => {
            Error::stalled(cause.reason, format!("With no FUSE pods, the Dataset's PVC must go. {}", cause.message))
        }
        other => other,
    };
    sharing::require_no_references(context).map_err(explain)?;
    volume::remove(context).await.map_err(explain)
}

/// The last step: a Dataset that is being deleted is removed, and any other returns to `NotBound`.
#[crate::boxed]
pub(crate) async fn release_dataset(runtime: &ObjectMeta, finalizer: Option<&str>, context: &Context) -> Result<()> {
    let Some(mut dataset) = pairing::claimed(context) else { return Ok(()) };
    if dataset.is_deleting() {
        // The runtime goes first: whoever waits for the Dataset to disappear may apply both again at once.
        if let Some((live, finalizer)) =
            context.peek_cached(context.id()).filter(|live| live.metadata.uid == runtime.uid).zip(finalizer)
        {
            context.remove_finalizer(&live, finalizer).await?;
        }
    } else {
        let (parsed, _) = dataset.parse_leniently::<Dataset>()?;
        let mut status = parsed.status.clone().unwrap_or_default();
        let cause = no_runtime(&context.id().name);
        status.unbind(parsed.metadata.generation, Condition::new(Condition::READY, false, cause.reason, cause.message));
        if parsed.status.as_ref() != Some(&status) {
            dataset = context.write_status(&dataset, &status).await?;
        }
    }
    pairing::unpair(&dataset, context).await
}

/// A foreground deletion removes the DaemonSet at once. If the specs are valid, it can be built again from them.
async fn rebuild_fuse<E: CacheEngine>(engine: &E, settings: &Settings, context: &ReadContext) -> Option<DaemonSet> {
    let runtime = context.peek_cached(context.id())?.parse().ok()?;
    let dataset = pairing::claimed(context)?;
    let binding = Binding::new(dataset.parse().ok()?, pairing::naming(&dataset)?, settings).ok()?;
    settings.check_tenant_specs(&runtime, &binding).ok()?;
    let model = engine.resolve(&runtime, &binding, context).await.ok()?;
    let set = engine.setup_fuse(&model, &binding).ok()?.into_iter().find(workload::is_workload)?;
    settings.check_tenant_pods::<E::Runtime>([&set], &engine.layout(&model, &binding).mount_path, &binding).ok()?;
    set.get().cloned()
}

fn recorded_identity(fuse: &CachedObject, context: &Context) -> Option<Identity> {
    let naming = Naming::parse(fuse.annotation(annotation::NAMING)?)?;
    Some(Identity::new(&context.id().namespace, &context.id().name, fuse.annotation(DATASET_UID)?, naming))
}
