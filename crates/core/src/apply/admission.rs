//! Creates what GKE and OpenShift need before they admit an engine's pods.

use forebay_api::names::{annotation, label};
use forebay_controller::{Context, Error, MANAGER, Reader, Result};
use k8s_openapi::api::core::v1::{ResourceQuota, ServiceAccount};
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use crate::objects::pods;
use crate::objects::workload::FUSE;
use crate::settings::platform::{ENGINE_ACCOUNT, Platform};

pub(crate) const DEFAULT_ACCOUNT: &str = "default";
/// The chart's ClusterRole that may use the privileged SCC.
const PRIVILEGED_ROLE: &str = "forebay-privileged";
const QUOTA: &str = "forebay-node-critical";

/// Creates the quota or grants the SCC, where the platform needs it. `account` is the one that the runtime names.
/// `restricted_revision` is the FUSE revision, if no pod of it needs privilege.
#[crate::boxed]
pub(crate) async fn ensure(
    platform: &Platform,
    account: Option<&str>,
    restricted_revision: Option<&str>,
    context: &Context,
) -> Result<()> {
    let needs = platform.needs().await?;
    if needs.quota {
        ensure_critical_quota(&context.id().namespace, context).await?;
    }
    if let Some(revision) = restricted_revision.filter(|_| needs.scc) {
        withdraw_scc(revision, context).await?;
    } else if needs.scc {
        grant_scc(account.filter(|name| *name != DEFAULT_ACCOUNT), context).await?;
    }
    Ok(())
}

/// Creates the quota under which GKE admits `system-node-critical` pods. It limits nothing, has no owner, and stays.
#[crate::boxed]
pub async fn ensure_critical_quota(namespace: &str, context: &Context) -> Result<()> {
    let resource = ApiResource::erase::<ResourceQuota>(&());
    if context.json(&resource, namespace, QUOTA).await?.is_some() {
        return Ok(());
    }
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
    let spec = json!({"hard": {"pods": "100k"}, "scopeSelector": {"matchExpressions": [scope]}});
    write(&resource, json!({"metadata": {"namespace": namespace, "name": QUOTA}, "spec": spec}), None, context).await
}

/// The account is shared by the namespace's runtimes, and stays. The grant is the runtime's own, and goes with it.
async fn grant_scc(named: Option<&str>, context: &Context) -> Result<()> {
    let namespace = &context.id().namespace;
    let accounts = ApiResource::erase::<ServiceAccount>(&());
    match context.json(&accounts, namespace, ENGINE_ACCOUNT).await? {
        Some(found) => require_managed(&accounts, &found, context)?,
        None => {
            let account = json!({"metadata": {"namespace": namespace, "name": ENGINE_ACCOUNT}});
            write(&accounts, account, None, context).await?;
        }
    }

    let bindings = ApiResource::erase::<RoleBinding>(&());
    let name = format!("{}-{PRIVILEGED_ROLE}", context.id().name);
    let subject = |name: &str| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let subjects: Value = [ENGINE_ACCOUNT].into_iter().chain(named).map(subject).collect();
    let owners = json!([context.owner_reference()]);
    let live = context.json(&bindings, namespace, &name).await?;
    if let Some(live) = &live {
        require_managed(&bindings, live, context)?;
        if live["subjects"] == subjects && live["metadata"]["ownerReferences"] == owners {
            return Ok(());
        }
    }
    let binding = json!({
        "metadata": {"namespace": namespace, "name": name, "ownerReferences": owners},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": PRIVILEGED_ROLE},
        "subjects": subjects,
    });
    write(&bindings, binding, live.as_ref(), context).await
}

/// Empties the grant of a runtime that once needed it, after its last earlier pod has gone.
async fn withdraw_scc(fuse_revision: &str, context: &Context) -> Result<()> {
    if pods::cached(FUSE, context).iter().any(|pod| pod.annotation(annotation::FUSE_REVISION) != Some(fuse_revision)) {
        return Ok(());
    }
    let bindings = ApiResource::erase::<RoleBinding>(&());
    let namespace = &context.id().namespace;
    let name = format!("{}-{PRIVILEGED_ROLE}", context.id().name);
    let live = context.json(&bindings, namespace, &name).await?;
    let is_granted = |live: &Value| !live["subjects"][0].is_null() && require_managed(&bindings, live, context).is_ok();
    let Some(live) = live.filter(is_granted) else { return Ok(()) };
    let metadata = json!({"namespace": namespace, "name": name, "ownerReferences": [context.owner_reference()]});
    let binding = json!({"metadata": metadata, "roleRef": live["roleRef"], "subjects": []});
    write(&bindings, binding, Some(&live), context).await
}

fn require_managed(resource: &ApiResource, object: &Value, context: &Context) -> Result<()> {
    let metadata = &object["metadata"];
    if metadata["labels"][label::MANAGED_BY] == MANAGER {
        return Ok(());
    }
    let runtime = context.id();
    let kind = &resource.kind;
    let name = &metadata["name"];
    Err(Error::stalled("NameTaken", format!("{runtime}: {kind} {name} was not made by Forebay; delete or rename it")))
}

/// Creates `object`, or replaces the version that was `live`.
async fn write(resource: &ApiResource, mut object: Value, live: Option<&Value>, context: &Context) -> Result<()> {
    object["apiVersion"] = resource.api_version.as_str().into();
    object["kind"] = resource.kind.as_str().into();
    let metadata = &mut object["metadata"];
    metadata["labels"][label::MANAGED_BY] = MANAGER.into();
    // RBAC can limit an apply to one name, which it cannot for a plain create. With version 1, it only creates.
    metadata["resourceVersion"] = live.map_or("1".into(), |live| live["metadata"]["resourceVersion"].clone());
    let [namespace, name] = ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default().to_owned());
    context.verify_reads().await?;
    let api = Api::<DynamicObject>::namespaced_with(context.client().clone(), &namespace, resource);
    let written = api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object)).await;
    written.map(drop).map_err(|error| Error::from_api(format!("writing {} {namespace}/{name}", resource.kind), &error))
}
