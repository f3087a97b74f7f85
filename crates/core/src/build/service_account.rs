//! Sets the service account of a runtime's pods, which gives them their cloud identity and, on OpenShift, their SCC.

use forebay_api::names::label;
use forebay_controller::{Error, ReadContext, Result};

use crate::apply::admission::DEFAULT_ACCOUNT;
use crate::objects::workload::{Components, FUSE, MASTER, WORKER};
use crate::objects::{pods, workload};
use crate::settings::platform::{ENGINE_ACCOUNT, Platform};
use crate::validate::binding::Binding;

/// Sets the account that the runtime names, which must exist.
#[crate::boxed]
pub(super) async fn set_named(components: &mut Components, binding: &Binding, context: &ReadContext) -> Result<()> {
    if let Some(name) = &binding.service_account {
        crate::validate::service_account::require(name, context).await?;
        set(name, components);
    }
    Ok(())
}

/// On OpenShift, sets Forebay's own account if the runtime names none and its pods need privilege.
#[crate::boxed]
pub(super) async fn set_for_platform(
    components: &mut Components,
    is_restricted: bool,
    binding: &Binding,
    platform: &Platform,
    context: &ReadContext,
) -> Result<()> {
    if is_restricted {
        let templates: Vec<_> = components.iter_mut().filter_map(workload::template_mut).collect();
        for template in templates {
            let Some(pod) = &mut template.spec else { continue };
            platform
                .assign_user(pod, template.metadata.get_or_insert_default().annotations.get_or_insert_default())
                .await?;
        }
        return Ok(());
    }
    if !platform.needs().await?.scc || runs_as_default(components, context)? {
        return Ok(());
    }
    match binding.service_account.as_deref() {
        Some(DEFAULT_ACCOUNT) => {
            let problem = "on OpenShift this account gets the privileged SCC, and so would every pod that names \
                none; name another";
            return Err(Error::invalid(context.id(), "spec.serviceAccountName", problem));
        }
        Some(_) => {}
        None => set(ENGINE_ACCOUNT, components),
    }
    Ok(())
}

fn set(name: &str, components: &mut Components) {
    for pod in components.iter_mut().filter_map(workload::template_mut).flat_map(|template| &mut template.spec) {
        // The API server fills each from the other, so a name that is removed from only one would come back.
        pod.service_account_name = Some(name.into());
        pod.service_account = Some(name.into());
    }
}

/// Whether the runtime's pods already run as `default`, to which the administrator has granted an SCC.
/// A new account would restart them.
fn runs_as_default(components: &Components, context: &ReadContext) -> Result<bool> {
    let workloads = components.iter().filter(|object| workload::is_workload(object));
    let Some(live) = workloads.rev().find_map(|workload| context.peek_cached(workload.id())) else { return Ok(false) };
    let is_long_lived = |component: &str| [FUSE, MASTER, WORKER].contains(&component);
    let has_pods = pods::all(context).iter().any(|pod| pod.label(label::COMPONENT).is_some_and(is_long_lived));
    let account = live.json()?["spec"]["template"]["spec"]["serviceAccountName"].take();
    Ok(has_pods && account.as_str().is_none_or(|name| name == DEFAULT_ACCOUNT))
}
