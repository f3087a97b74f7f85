//! The writes of a reconcile besides applying the built objects, which the reconciler does itself.

pub(crate) mod admission;
pub(crate) mod autoscaler;
pub(crate) mod node_labels;
mod outdated_pods;
pub(crate) mod rebind;
mod refresh_volumes;

use forebay_controller::{Context, Desired, Result};

use crate::objects::workload;
use crate::validate::binding::Binding;

/// Brings an edit to the running pods of a component whose `objects` have been applied.
#[crate::boxed]
pub(crate) async fn update_pods(
    component: &'static str,
    objects: &[Desired],
    binding: &Binding,
    context: &Context,
) -> Result<()> {
    if let Some(workload) = workload::find(objects) {
        outdated_pods::replace(workload, context).await?;
    }
    refresh_volumes::refresh_volumes(component, objects, binding, context).await
}
