//! One Dataset as a tree of parts, with the cause at the broken one.

use forebay_api::names::{annotation, notice, reason};
use forebay_api::{Condition, quantity};
use serde::Serialize;
use serde_json::Value;

use super::finding::{Finding, State};
use super::subject::Subject;
use super::{advice, mounts, readers, terminating, workloads};
use crate::cluster::json::{condition, is_ready, items, name, namespace, seconds_since, source_of, text};
use crate::cluster::pods::{is_stuck, reads};
use crate::invocation::program;
use crate::output::print::plain;
use crate::output::words::join_first_few;
use crate::snapshot::datasets::Snapshot;
use crate::snapshot::installation::Installation;

/// A running operator has written a status by now.
const SECONDS_TO_ANSWER: i64 = 15;
/// The reasons for not being ready that are waits, not failures.
const WAITS: [&str; 5] =
    [reason::MOUNTING, reason::RUNTIME_PENDING, reason::VOLUME_PENDING, reason::DELETING, reason::CHECKING_SOURCE];
/// The conditions that are not listed as warnings, since other findings show the same.
const SHOWN_ELSEWHERE: [&str; 2] = [Condition::READY, "NotReady"];
const FUSES_OUTDATED: &str = "FusesOutdated";
const PODS_OUTDATED: &str = "PodsOutdated";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: String,
    pub name: String,
    /// Whether the operator says so of the present spec.
    pub ready: bool,
    /// `Ready`, or one word for what is wrong.
    pub reason: String,
    pub engine: Option<&'static str>,
    /// That of a ThinRuntime.
    pub profile: Option<String>,
    pub sources: Vec<String>,
    pub cached_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
    pub total_bytes: Option<u64>,
    /// The quota that the spec sets for each node.
    pub node_quota_bytes: Option<u64>,
    pub tree: Finding,
    #[serde(skip)]
    pub age: Option<i64>,
    #[serde(skip)]
    pub is_native: bool,
}

impl Snapshot {
    pub fn reports(&self, installation: &Installation) -> Vec<Report> {
        self.datasets.iter().map(|dataset| Report::new(dataset, self, installation)).collect()
    }

    /// Forebay's pods that are stuck terminating, and that no Dataset's report has.
    pub fn stray_pods(&self, installation: &Installation) -> Option<Finding> {
        let runtimes = self.datasets.iter().filter_map(|dataset| self.runtime_of(dataset));
        let is_reported =
            |pod: &Value| runtimes.clone().any(|(_, runtime)| self.pods_of(runtime).any(|own| own == pod));
        let stray = self.pods.iter().filter(|pod| is_stuck(pod) && !is_reported(pod));
        terminating::finding(stray, &self.events, installation)
    }
}

impl Report {
    fn new(dataset: &Value, snapshot: &Snapshot, installation: &Installation) -> Self {
        let is_same_name = |object: &Value| namespace(object) == namespace(dataset) && name(object) == name(dataset);
        let runtime = snapshot.runtime_of(dataset);
        let source = source_of(dataset);
        let addresses: Vec<&str> = items(&dataset["spec"]["mounts"]).map(|mount| text(&mount["mountPoint"])).collect();
        let subject = Subject {
            snapshot,
            dataset,
            runtime: runtime.map(|(_, runtime)| runtime),
            pvc: snapshot.pvcs.iter().find(|pvc| is_same_name(pvc)),
            source,
            unready: condition(dataset, Condition::READY).filter(|ready| !ready.holds()),
        };
        let sources: Vec<String> = addresses.into_iter().map(without_credentials).collect();
        let is_answered = is_current(dataset) && subject.runtime.is_none_or(is_current);
        let parts = subject.parts(&sources, installation);
        let reason_of = |state| parts.iter().flat_map(Finding::causes).find(|finding| finding.state == state)?.reason;
        let reason = match (
            &subject.unready,
            parts
                .iter()
                .filter(|finding| finding.cause.is_some() || !finding.parts.is_empty())
                .map(|finding| finding.state)
                .max(),
        ) {
            _ if !is_answered => "Unanswered",
            (Some(unready), _) => &unready.reason,
            (None, Some(State::Failed)) => reason_of(State::Failed).unwrap_or("PodsWaiting"),
            (None, Some(State::Warning)) => reason_of(State::Warning).unwrap_or("Degraded"),
            (None, _) => "Ready",
        };
        let ready = is_answered && is_ready(dataset);
        let summary = match reason {
            "PodsWaiting" => "ready, but pods cannot mount it",
            _ if dataset["metadata"]["deletionTimestamp"].is_string() => "being deleted",
            _ if ready => "ready",
            _ => "not ready",
        };
        let state = if ready { State::Ok } else { State::Pending };
        let parse_size = |value: &Value| quantity::bytes(text(value).strip_suffix('B')?).ok();
        let status = &dataset["status"];
        let levels = subject.runtime.map(|runtime| &runtime["spec"]["tieredstore"]["levels"]);
        Self {
            namespace: namespace(dataset).into(),
            name: name(dataset).into(),
            ready,
            reason: reason.into(),
            engine: runtime.map(|(engine, _)| *engine).filter(|_| source.is_none()),
            profile: subject
                .runtime
                .and_then(|runtime| runtime["spec"]["profileName"].as_str())
                .map(String::from)
                .filter(|profile| !profile.is_empty()),
            cached_bytes: parse_size(&status["cacheStates"]["cached"]),
            capacity_bytes: parse_size(&status["cacheStates"]["cacheCapacity"]),
            total_bytes: parse_size(&status["ufsTotal"]),
            node_quota_bytes: levels.and_then(|levels| quantity::bytes(levels[0]["quota"].as_str()?).ok()),
            tree: Finding::new(format!("Dataset {}/{}", namespace(dataset), name(dataset)), state, summary).with(parts),
            age: seconds_since(&dataset["metadata"]["creationTimestamp"]),
            is_native: subject.runtime.is_some_and(|runtime| snapshot.is_native(runtime)),
            sources,
        }
    }
}

impl Subject<'_> {
    fn parts(&self, sources: &[String], installation: &Installation) -> Vec<Finding> {
        let mut summary = if sources.is_empty() { "none".into() } else { join_first_few(sources) };
        let [files, total] = ["fileNum", "ufsTotal"].map(|field| text(&self.dataset["status"][field]));
        if files.ends_with(|last: char| last.is_ascii_digit()) && !total.is_empty() {
            summary += &format!(" ({files} file{}, {})", if files == "1" { "" } else { "s" }, total.replace(".00", ""));
        }
        let mut source = Finding::new("Source", State::Ok, summary);
        let mut runtime = self.runtime(installation);
        let mut pvc = self.pvc();
        let mut own = Vec::from_iter(self.stale_status());
        let is_placed = |reason: &str| workloads::is_reason(reason) && !runtime.parts.is_empty();
        if let Some(ready @ Condition { reason, message, involved_kind, .. }) =
            self.unready.as_ref().filter(|unready| !is_placed(&unready.reason))
        {
            let mut deletion = Finding::new("Deletion", State::Pending, "waits");
            let finding = match reason.as_str() {
                reason::IN_USE | reason::DELETING => &mut deletion,
                reason::PVC_SIZE_REFUSED
                | reason::VOLUME_PENDING
                | reason::VOLUME_NOT_READY
                | reason::VOLUME_IN_USE => &mut pvc,
                _ if ["PersistentVolume", "PersistentVolumeClaim"].contains(&involved_kind.as_str()) => &mut pvc,
                _ if self.source.is_some() || involved_kind == "Dataset" => &mut source,
                reason::MOUNTING | reason::ENGINE_ERROR => &mut source,
                reason::CHECKING_SOURCE | reason::SOURCE_UNREADABLE | reason::SOURCE_CHECK_FAILED => &mut source,
                _ => &mut runtime,
            };
            let state = if WAITS.contains(&reason.as_str()) { self.waiting() } else { State::Failed };
            *finding = Finding { state, ..finding.clone() }.cause(message).fix(advice::for_reason(ready, self));
            own.extend(deletion.cause.is_some().then_some(deletion));
        }
        // A source counts as working only if the Dataset is ready and the store has been contacted.
        let is_proven = self.unready.is_none() && self.has_contacted_store();
        if source.cause.is_none() && !is_proven && !sources.is_empty() {
            source.state = State::Unknown;
            source.summary += if self.unready.is_none() { " (not tried until a pod reads it)" } else { "" };
        }
        let runtime = (self.source.is_none()).then_some(runtime);
        let mut parts: Vec<Finding> = own.into_iter().chain([source]).chain(runtime).chain([pvc]).collect();
        let is_explained = parts.iter().any(|finding| finding.state == State::Failed);
        let own_pods = self.runtime.into_iter().flat_map(|runtime| self.snapshot.pods_of(runtime));
        let dataset_readers = self.snapshot.readers.iter().filter(|pod| reads(pod, self.dataset));
        parts.extend(terminating::finding(own_pods.chain(dataset_readers), &self.snapshot.events, installation));
        let is_degraded = parts.iter().any(|finding| finding.state >= State::Warning);
        parts.extend(readers::finding(self, installation, is_explained));
        parts.extend(mounts::finding(self, installation));
        let notices = items(&self.dataset["status"]["conditions"]).filter(|condition| condition["status"] == "True");
        let notices = notices.filter(|condition| !SHOWN_ELSEWHERE.contains(&text(&condition["type"])));
        let notices = notices.filter(|notice| !(is_degraded && notice["type"] == "Degraded"));
        let mut notices: Vec<Finding> =
            notices.map(|notice| self.notice(text(&notice["type"]), text(&notice["message"]))).collect();
        // Outdated pods work, so any other warning names the Dataset's state first.
        notices.sort_by_key(|finding| [FUSES_OUTDATED, PODS_OUTDATED].contains(&finding.name.as_str()));
        parts.extend(notices);
        parts
    }

    fn notice(&self, type_: &str, message: &str) -> Finding {
        let mut failures =
            notice::ALL.into_iter().chain(["Degraded", "FusesRolledBack", FUSES_OUTDATED, PODS_OUTDATED]);
        let Some(reason) = failures.find(|failure| *failure == type_) else {
            return Finding::new(type_, State::Warning, message);
        };
        let fix = match reason {
            FUSES_OUTDATED => Some(advice::for_outdated_fuse(self)),
            _ => advice::for_notice(type_, message, self),
        };
        Finding::new(type_, State::Warning, "").reason(reason).cause(message).fix(fix)
    }

    fn has_contacted_store(&self) -> bool {
        self.runtime.is_some_and(|runtime| {
            runtime["status"]["engine"].is_object() || runtime["status"]["fuseNumberReady"].as_u64() > Some(0)
        })
    }

    fn runtime(&self, installation: &Installation) -> Finding {
        match self.runtime {
            Some(runtime) => {
                let named = |field: &str, noun: &str| Some(format!(", {noun} {}", runtime["spec"][field].as_str()?));
                let profile =
                    named("profileName", "profile").or(named("runtimeClassName", "class")).unwrap_or_default();
                let parts =
                    if self.source.is_none() { workloads::parts(self, runtime, installation) } else { Vec::new() };
                let state = if parts.is_empty() && !is_ready(runtime) { State::Pending } else { State::Ok };
                Finding::new("Runtime", state, format!("{}{profile}", text(&runtime["kind"]))).with(parts)
            }
            None => match self
                .snapshot
                .unreadable
                .iter()
                .find(|(kind, _)| self.dataset["metadata"]["annotations"][annotation::RUNTIME_KIND] == *kind)
            {
                Some((_, failure)) => Finding::new("Runtime", State::Unknown, failure.to_string()),
                None => Finding::new("Runtime", State::Pending, "none"),
            },
        }
    }

    fn pvc(&self) -> Finding {
        let has_no_fuse = self.runtime.is_some_and(|runtime| is_ready(runtime) && runtime["status"]["fusePhase"] == "");
        let endpoint = text(&self.dataset["status"]["hcfs"]["endpoint"]);
        match self.pvc.map(|pvc| text(&pvc["status"]["phase"])) {
            None if has_no_fuse && !endpoint.is_empty() => {
                Finding::new("Service", State::Ok, format!("{endpoint} (there is no PVC)"))
            }
            Some("Bound") => Finding::new("Claim", State::Ok, name(self.dataset)),
            Some(phase) => Finding::new("Claim", State::Pending, format!("{}, {phase}", name(self.dataset))),
            None if self.snapshot.could_read("PersistentVolumeClaim") => {
                Finding::new("Claim", State::Pending, "not made")
            }
            None => Finding::new("Claim", State::Unknown, "it cannot be read"),
        }
    }

    fn stale_status(&self) -> Option<Finding> {
        let stale = [self.dataset].into_iter().chain(self.runtime).find(|object| !is_current(object))?;
        let finding =
            Finding::new("Status", if is_unreconciled(stale) { State::Failed } else { State::Pending }, "out of date");
        let fix = is_unreconciled(stale)
            .then(|| format!("{} doctor checks that the operator runs, with this engine", program()));
        Some(
            finding
                .cause(format!("the operator has not yet seen the {}'s present spec", text(&stale["kind"])))
                .fix(fix),
        )
    }
}

fn is_current(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// Whether its latest generation has gone unreconciled for too long.
pub(super) fn is_unreconciled(object: &Value) -> bool {
    let writes = items(&object["metadata"]["managedFields"]).map(|entry| &entry["time"]);
    let idle = writes.chain([&object["metadata"]["creationTimestamp"]]).filter_map(seconds_since).min();
    !is_current(object) && idle > Some(SECONDS_TO_ANSWER)
}

/// An address without its password or its signed query.
fn without_credentials(address: &str) -> String {
    let address = address.split('?').next().unwrap_or(address);
    let Some((scheme, rest)) = address.split_once("://") else { return address.into() };
    let rest = rest.rsplit_once('@').filter(|(user, _)| user.contains(':')).map_or(rest, |(_, host)| host);
    plain(&format!("{scheme}://{rest}"))
}
