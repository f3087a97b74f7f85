//! Checks the users' own resources.

use forebay_api::operation::phase;
use forebay_api::{Condition, Dataset};
use futures::future::join_all;
use kube::api::ListParams;
use serde_json::Value;

use super::crds::Definition;
use crate::cluster::connection::Cluster;
use crate::cluster::json::{condition, name, namespace, text};
use crate::cluster::list::{kind, list};
use crate::diagnosis::finding::{Finding, State};
use crate::engines;
use crate::snapshot::datasets::Snapshot;
use crate::snapshot::installation::Installation;

/// Only the findings that have a cause.
pub fn datasets(snapshot: &Snapshot, installation: &Installation, namespace: Option<&str>) -> Finding {
    let reports = snapshot.reports(installation);
    let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    let ready = reports.iter().filter(|report| report.ready).count();
    let summary =
        if reports.is_empty() { format!("none{place}") } else { format!("{ready} of {} ready{place}", reports.len()) };
    let findings = reports.iter().flat_map(|report| {
        report.tree.causes().into_iter().map(|finding| Finding {
            name: format!("{}/{}", report.namespace, report.name),
            summary: format!("{}: {}", finding.name, finding.summary).trim_end_matches([':', ' ']).into(),
            parts: Vec::new(),
            ..finding.clone()
        })
    });
    let gaps = snapshot
        .unreadable
        .iter()
        .map(|(kind, failure)| Finding::new(format!("{kind}s"), State::Unknown, failure.to_string()));
    Finding::new("Datasets", State::Ok, summary).with(findings.chain(snapshot.stray_pods(installation)).chain(gaps))
}

/// Runtimes are among them, since one may have no Dataset. Also returns the lists that could not be read.
pub async fn others(
    cluster: &Cluster,
    namespace: Option<&str>,
    definitions: &[Definition],
) -> (Vec<Value>, Vec<Finding>) {
    let all = ListParams::default();
    let desired = definitions.iter().filter(|definition| {
        definition.resource != kind::<Dataset>() && (definition.is_namespaced || namespace.is_none())
    });
    let lists = join_all(desired.map(|definition| list(cluster, &definition.resource, namespace, &all))).await;
    let failures = lists.iter().filter_map(|listed| listed.as_ref().err()).filter(|failure| !failure.is_not_found());
    let unreadable = failures.map(|failure| Finding::new("Unseen", State::Unknown, failure.to_string())).collect();
    (lists.into_iter().flatten().flatten().collect(), unreadable)
}

/// `None` if all are ready.
pub fn diagnose_others(others: &[Value], unreadable: Vec<Finding>, snapshot: &Snapshot) -> Option<Finding> {
    let is_runtime = |object: &Value| engines::caches().any(|(_, runtime)| object["kind"] == runtime.kind);
    let diagnose = |object: &Value| {
        let unready = condition(object, Condition::READY).filter(|ready| !ready.holds())?;
        // An operation is not ready while it runs, waits for its turn, or is between its runs.
        let is_running = object["status"]["phase"] == phase::EXECUTING && !unready.reason.ends_with("NotRunning");
        if is_running || ["Scheduled", "DataOperationWaiting"].contains(&unready.reason.as_str()) {
            return None;
        }
        let has_dataset = snapshot
            .datasets
            .iter()
            .any(|dataset| (namespace(dataset), name(dataset)) == (namespace(object), name(object)));
        if is_runtime(object) && has_dataset && unready.reason != "DatasetTaken" {
            return None;
        }
        let kind = text(&object["kind"]);
        let name = name(object);
        let (id, flag) = match namespace(object) {
            "" => (name.to_owned(), String::new()),
            namespace => (format!("{namespace}/{name}"), format!(" -n {namespace}")),
        };
        // Only a warning: a pod that it blocks is reported as a failure under its Dataset.
        let finding = Finding::new(format!("{kind} {id}"), State::Warning, &unready.reason).cause(&unready.message);
        Some(finding.fix(format!("See kubectl describe {} {name}{flag}", kind.to_lowercase())))
    };
    let parts: Vec<Finding> = others.iter().filter_map(diagnose).collect();
    let finding = Finding::new("Others", State::Ok, format!("{} not ready", parts.len())).with(parts).with(unreadable);
    (!finding.parts.is_empty()).then_some(finding)
}
