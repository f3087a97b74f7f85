//! Checks that the CRDs are installed, are Forebay's, and have this version's fields.

use futures::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};
use serde_json::Value;

use crate::cluster::connection::{Cluster, RequestError};
use crate::cluster::list::kind;
use crate::commands::install::fluid;
use crate::diagnosis::finding::{Finding, State};
use crate::engines;
use crate::invocation::program;
use crate::output::words::join_first_few;
use crate::snapshot::installation::Installation;

const NAME: &str = "CRDs";
/// The operator runs without these.
const OPTIONAL: [&str; 3] = ["DataBackup", "DataMigrate", "DataProcess"];

pub struct Definition {
    pub name: String,
    pub resource: ApiResource,
    pub is_namespaced: bool,
    /// False if the operator is known to run without its engine, or may.
    is_needed: bool,
    versions: Value,
}

/// Those of the engines that the operator runs; all, if that is not known.
pub fn desired(installation: &Installation) -> Vec<Definition> {
    let chosen = installation.engines();
    let is_seen = installation.operator.as_ref().is_ok_and(|operator| operator.workload.is_some());
    let runs = |engine: &str| chosen.as_ref().is_none_or(|all| all.contains(&engine));
    let define = |(crd, is_needed): (CustomResourceDefinition, bool)| {
        let kind = GroupVersionKind::gvk(&crd.spec.group, &crd.spec.versions.first()?.name, &crd.spec.names.kind);
        Some(Definition {
            name: crd.name_any(),
            resource: ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural),
            is_namespaced: crd.spec.scope == "Namespaced",
            is_needed: is_needed && !OPTIONAL.contains(&kind.kind.as_str()),
            versions: serde_json::to_value(&crd.spec.versions).ok()?,
        })
    };
    let all = engines::crds().into_iter().zip(engines::sources().map(|(engine, _)| engine));
    let desired = all.filter(|(_, engine)| engine.is_none_or(runs));
    desired.filter_map(|(crd, engine)| define((crd, is_seen || engine.is_none()))).collect()
}

pub async fn check(cluster: &Cluster, desired: &[Definition]) -> Finding {
    let states = join_all(desired.iter().map(|definition| crd_state(cluster, definition)));
    let (fluid, states) = tokio::join!(cluster.request("look for Fluid", fluid::find(&cluster.client)), states);
    if let Ok(Some(fluid)) = fluid {
        let fix = "The two cannot share a cluster. To move over, follow docs/moving-from-fluid.md".to_owned();
        return Finding::new(NAME, State::Failed, "Fluid's").cause(fluid.cause()).fix(fix);
    }
    let mut missing = Vec::new();
    let mut outdated = Vec::new();
    let mut is_needed = false;
    for (definition, crd_state) in desired.iter().zip(states) {
        match crd_state {
            Ok(CrdState::Missing) => {
                missing.push(&definition.name);
                is_needed |= definition.is_needed;
            }
            Ok(CrdState::Lacks(field)) => outdated.push(format!("{} lacks {field}", definition.name)),
            Ok(CrdState::Current) => {}
            Err(failure) => return Finding::new(NAME, State::Unknown, failure.to_string()),
        }
    }
    let finding =
        |state| Finding::new(NAME, state, format!("{} of {} installed", desired.len() - missing.len(), desired.len()));
    let fix = format!("{} install, or helm upgrade", program());
    if !missing.is_empty() {
        finding(if is_needed { State::Failed } else { State::Warning })
            .cause(format!("the cluster lacks {}", join_first_few(&missing)))
            .fix(fix)
    } else if !outdated.is_empty() {
        finding(State::Warning)
            .cause(format!("they are not those of this version: {}", join_first_few(&outdated)))
            .fix(fix)
    } else {
        finding(State::Ok)
    }
}

enum CrdState {
    Missing,
    Lacks(String),
    Current,
}

async fn crd_state(cluster: &Cluster, definition: &Definition) -> Result<CrdState, RequestError> {
    let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &kind::<CustomResourceDefinition>());
    let action = format!("read CRD {}", definition.name);
    let outcome = match cluster.request(&action, api.get(&definition.name)).await {
        Ok(live) => {
            let [desired, live] = [&definition.versions, &live.data["spec"]["versions"]]
                .map(|versions| &versions[0]["schema"]["openAPIV3Schema"]);
            Ok(first_missing_field(desired, live).map_or(CrdState::Current, CrdState::Lacks))
        }
        // Every user may ask what is served.
        Err(failure) if failure.is_forbidden() => {
            let served = cluster
                .request(&action, cluster.client.list_api_group_resources(&definition.resource.api_version))
                .await;
            served.map(|list| {
                if list.resources.iter().any(|resource| resource.name == definition.resource.plural) {
                    CrdState::Current
                } else {
                    CrdState::Missing
                }
            })
        }
        Err(failure) => Err(failure),
    };
    outcome.or_else(|failure| if failure.is_not_found() { Ok(CrdState::Missing) } else { Err(failure) })
}

/// The first field that the API server would drop.
fn first_missing_field(desired: &Value, live: &Value) -> Option<String> {
    if desired["items"].is_object() {
        return first_missing_field(&desired["items"], &live["items"]);
    }
    desired["properties"].as_object()?.iter().find_map(|(name, desired)| match live["properties"].get(name) {
        Some(live) => first_missing_field(desired, live).map(|rest| format!("{name}.{rest}")),
        None => Some(name.clone()),
    })
}
