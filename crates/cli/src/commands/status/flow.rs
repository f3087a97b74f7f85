//! A Dataset's data operations, as a tree in the order in which they run.

use forebay_api::Condition;
use forebay_api::operation::{OperationKind, Progress, phase};
use forebay_controller::{Kind, ObjectId};
use forebay_dataops::Step;
use futures::future::join_all;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::connection::Cluster;
use crate::cluster::json::{name, namespace, text};
use crate::cluster::list::list;
use crate::diagnosis::finding::{Finding, State};
use crate::output::progress::bar;

const BAR_WIDTH: usize = 10;

/// One operation.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    kind: String,
    name: String,
    /// `KIND NAMESPACE/NAME` of the operation that it runs after.
    run_after: Option<String>,
    schedule: Option<String>,
    phase: String,
    reason: String,
    message: String,
    duration: Option<String>,
    progress: Option<Progress>,
    #[serde(skip)]
    id: String,
    /// Otherwise it is only in the same flow as one that does.
    #[serde(skip)]
    names_dataset: bool,
}

impl Operation {
    fn new(kind: OperationKind, object: &Value, dataset: &Value) -> Self {
        let Step { predecessors, status, .. } = Step::from_json(object);
        let id = ObjectId::new(Kind::from(&kind.resource()), namespace(object), name(object));
        let spec = &object["spec"];
        let is_dataset = |named: &Value| {
            let is_here = ["", namespace(dataset)].contains(&text(&named["namespace"]));
            is_here && named.as_str().unwrap_or(text(&named["name"])) == name(dataset)
        };
        let shown = [status.phase.as_str(), Condition::READY].map(|type_| Condition::find(&status.conditions, type_));
        let condition = shown.into_iter().flatten().next().cloned().unwrap_or_default();
        Self {
            kind: id.kind.to_string(),
            name: id.name.clone(),
            run_after: predecessors.first().map(ToString::to_string),
            schedule: (spec["policy"] == "Cron").then(|| text(&spec["schedule"]).into()),
            phase: if status.phase.is_empty() { phase::PENDING.into() } else { status.phase },
            reason: condition.reason,
            message: condition.message,
            duration: Some(status.duration)
                .filter(|duration| duration.starts_with(|first: char| first.is_ascii_digit())),
            progress: status.progress,
            id: id.to_string(),
            names_dataset: [&spec["dataset"], &spec["from"]["dataset"], &spec["to"]["dataset"]]
                .into_iter()
                .any(is_dataset),
        }
    }

    fn runs_after(&self, other: &Self) -> bool {
        self.run_after.as_ref() == Some(&other.id)
    }

    fn finding(&self, is_root: bool) -> Finding {
        let is_stuck = self.reason.ends_with("NotRunning") || self.reason.ends_with("NotFound");
        let state = match self.phase.as_str() {
            phase::COMPLETE => State::Ok,
            phase::FAILED => State::Failed,
            _ if is_stuck => State::Warning,
            _ => State::Pending,
        };
        let mut summary = vec![match &self.duration {
            Some(duration) => format!("{} after {duration}", self.phase),
            None => self.phase.clone(),
        }];
        summary.extend(self.progress.as_ref().map(|progress| {
            let (done, total) = match progress.bytes_total {
                0 => (progress.files_done.unwrap_or_default(), progress.files_total),
                total => (progress.bytes_done, total),
            };
            format!("{} {}", bar(done.unsigned_abs(), total.unsigned_abs().max(1), BAR_WIDTH), progress.summary)
        }));
        summary.extend(self.schedule.iter().map(|schedule| format!("runs at {schedule}")));
        summary.extend(self.run_after.iter().filter(|_| is_root).map(|other| format!("runs after {other}")));
        let finding = Finding::new(format!("{} {}", self.kind, self.name), state, summary.join(", "));
        if state >= State::Warning { finding.cause(&self.message) } else { finding }
    }
}

/// The operations on `dataset`, and all in its namespace that are in one flow with them, oldest first.
///
/// A kind that is not installed, or that the user may not list, is left out.
pub async fn read(cluster: &Cluster, dataset: &Value) -> Vec<Operation> {
    let lists = OperationKind::ALL.map(async |kind| {
        let objects = list(cluster, &kind.resource(), Some(namespace(dataset)), &ListParams::default()).await;
        objects.unwrap_or_default().into_iter().map(move |object| (kind, object))
    });
    let mut objects: Vec<(OperationKind, Value)> = join_all(lists).await.into_iter().flatten().collect();
    objects.sort_by_cached_key(|(_, object)| text(&object["metadata"]["creationTimestamp"]).to_owned());
    connected(objects.iter().map(|(kind, object)| Operation::new(*kind, object, dataset)).collect())
}

fn connected(operations: Vec<Operation>) -> Vec<Operation> {
    let mut is_kept: Vec<bool> = operations.iter().map(|operation| operation.names_dataset).collect();
    let mut unvisited: Vec<&Operation> = operations.iter().filter(|operation| operation.names_dataset).collect();
    while let Some(kept) = unvisited.pop() {
        for (other, is_kept) in operations.iter().zip(&mut is_kept) {
            if !*is_kept && (other.runs_after(kept) || kept.runs_after(other)) {
                *is_kept = true;
                unvisited.push(other);
            }
        }
    }
    operations.into_iter().zip(is_kept).filter_map(|(operation, is_kept)| is_kept.then_some(operation)).collect()
}

/// Each operation is under the one that it runs after. A cycle is cut at one of its members.
pub fn show(operations: &[Operation]) -> String {
    let mut unshown: Vec<&Operation> = operations.iter().collect();
    let mut roots = Vec::new();
    while let Some(oldest) = unshown.first().copied() {
        let predecessor = |of: &&Operation| unshown.iter().copied().find(|other| of.runs_after(other));
        let root = std::iter::successors(Some(oldest), predecessor).take(unshown.len() + 1).last().unwrap_or(oldest);
        unshown.retain(|other| other.id != root.id);
        roots.push(tree(root, true, &mut unshown));
    }
    Finding::show(&roots)
}

fn tree(operation: &Operation, is_root: bool, unshown: &mut Vec<&Operation>) -> Finding {
    let successors: Vec<&Operation> = unshown.extract_if(.., |other| other.runs_after(operation)).collect();
    let parts = successors.into_iter().map(|successor| tree(successor, false, unshown)).collect();
    Finding { parts, ..operation.finding(is_root) }
}

#[cfg(test)]
mod tests {
    use forebay_api::operation::OperationKind::{DataBackup, DataLoad, DataMigrate, DataProcess};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_flow_is_a_tree_whatever_its_kinds_and_datasets() {
        let dataset = json!({"metadata": {"namespace": "lab", "name": "pics"}});
        let step = |kind, name: &str, mut spec: Value, after: Option<(OperationKind, &str)>, status: Value| {
            spec["runAfter"] = json!(after.map(|(kind, name)| json!({"kind": kind, "name": name})));
            let object = json!({"metadata": {"namespace": "lab", "name": name}, "spec": spec, "status": status});
            Operation::new(kind, &object, &dataset)
        };
        let of = |name: &str| json!({"dataset": {"name": name}});
        let half =
            json!({"phase": "Executing", "duration": "Unfinished", "progress": Progress::new((1024, 2048), (None, 2))});
        let condition = json!({"type": "Failed", "status": "True", "reason": "DependencyCycle", "message": "a cycle"});
        let failed = json!({"phase": "Failed", "conditions": [condition]});
        let nightly = json!({"dataset": "pics", "policy": "Cron", "schedule": "@daily"});
        let operations = vec![
            step(DataProcess, "other", of("more"), Some((DataLoad, "warm")), json!(null)),
            step(DataLoad, "warm", of("pics"), Some((DataMigrate, "in")), half),
            step(DataMigrate, "in", json!({"to": of("pics")}), None, json!({"phase": "Complete", "duration": "5s"})),
            step(DataBackup, "save", nightly, Some((DataMigrate, "in")), json!(null)),
            step(DataLoad, "unrelated", of("more"), None, json!(null)),
            step(DataLoad, "loop", of("pics"), Some((DataLoad, "loop")), failed),
        ];
        let expected = "\
✓ DataMigrate in  Complete after 5s
  ├─ … DataLoad warm    Executing, █████░░░░░ 1.00KiB of 2.00KiB
  │    └─ … DataProcess other  Pending
  └─ … DataBackup save  Pending, runs at @daily
✗ DataLoad loop   Failed, runs after DataLoad lab/loop
  Cause: a cycle";
        assert_eq!(show(&connected(operations)), expected);
    }
}
