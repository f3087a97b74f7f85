//! Finds the Dataset that a reference points to, and mirrors its status.

use std::sync::Arc;

use forebay_api::dataset::DatasetStatus;
use forebay_api::grant::{Grant, SHARED_WITH};
use forebay_api::names::annotation;
use forebay_api::names::reason::{CHECKING_SOURCE, SOURCE_NOT_READY};
use forebay_api::status::{EngineStatus, RuntimeStatus};
use forebay_api::{Condition, Dataset};
use forebay_controller::{CachedObject, Cause, Error, ObjectId, Owner, ReadContext, Readiness, Result};
use k8s_openapi::api::core::v1::PersistentVolume;

use super::address;
use crate::settings::Sharing;
use crate::sharing::grants::Grants;
use crate::status::notices;
use crate::status::notices::FIELDS_IGNORED;
use crate::validate::binding::Binding;
use crate::{pairing, sharing};

pub(super) const SHARING_DENIED: &str = "SharingDenied";
const FIELD: &str = "spec.mounts[0].mountPoint";

pub(super) struct SourceDataset {
    pub id: ObjectId,
    pub status: DatasetStatus,
    /// `None` if another operator serves its kind.
    pub runtime_id: Option<ObjectId>,
    pub volume: Arc<CachedObject>,
    /// `None` within one namespace.
    pub grants: Option<Grants>,
    /// Empty if another operator serves the runtime's kind.
    runtime: RuntimeStatus,
    is_deleting: bool,
    /// Messages can quote the source's pods and store, so they stay in its namespace.
    is_same_namespace: bool,
}

impl SourceDataset {
    pub fn find(id: &ObjectId, reference: &Binding, sharing: Sharing, context: &ReadContext) -> Result<Self> {
        let about = |problem: String| format!("Dataset {}/{}: {FIELD}: {problem}", reference.namespace, reference.name);
        let missing = || Error::waiting("SourceNotFound", about(format!("{id} does not exist; create it")));
        let cached = context.track(id).ok_or_else(missing)?;
        let namespace = &reference.namespace;
        let own_pv = context
            .applied::<PersistentVolume>()
            .pop()
            .filter(|volume| sharing::source_of(volume).as_ref() == Some(id));
        let grants = Grants::decide(sharing, &cached.metadata, namespace, own_pv.as_ref().map(|pv| &pv.metadata));
        if let Some(read) = grants.map(|grants| grants.read).filter(|read| *read != Grant::Granted) {
            let mut problem = format!(
                "{id} is not shared with namespace {namespace}; ask its owner to list that in its annotation {SHARED_WITH}"
            );
            if read == Grant::Lapsed {
                problem += ". Until then running pods keep their mounts, and new pods are refused";
            }
            return Err(Error::stalled(SHARING_DENIED, about(problem)));
        }
        if address::is_reference(&cached) {
            return Err(
                reference.invalid(FIELD, format!("{id} is a reference itself; refer to a Dataset with a cache"))
            );
        }
        let status = cached.parse_leniently::<Dataset>()?.0.status.unwrap_or_default();
        let is_same_namespace = id.namespace == reference.namespace;

        let kind = cached.annotation(annotation::RUNTIME_KIND).unwrap_or_default();
        let owner = Owner { kind: kind.into(), namespace: id.namespace.clone(), name: id.name.clone() };
        let runtime_id = context.served_kind(kind).map(|kind| ObjectId::new(kind, &id.namespace, &id.name));
        let volume = pairing::recorded_identity(&cached)
            .and_then(|identity| context.track(&ObjectId::of::<PersistentVolume>("", identity.volume_name())))
            .filter(|pv| pv.owner().as_ref() == Some(&owner))
            .ok_or_else(|| Error::Waiting(not_ready(id, &status, is_same_namespace)))?;
        if volume.annotation(annotation::HOLDS_SOCKET).is_some() {
            let problem = format!("the volume of {id} holds a socket, which cannot be shared in part; use its own PVC");
            return Err(reference.invalid(FIELD, problem));
        }
        let runtime = runtime_id.as_ref().and_then(|id| context.track(id));
        let is_deleting = cached.is_deleting() || runtime.as_ref().is_some_and(|runtime| runtime.is_deleting());
        let runtime = runtime.and_then(|runtime| serde_json::from_value(runtime.json().ok()?["status"].take()).ok());
        Ok(Self {
            id: id.clone(),
            status,
            runtime_id,
            volume,
            grants,
            runtime: runtime.unwrap_or_default(),
            is_deleting,
            is_same_namespace,
        })
    }

    pub fn readiness(&self) -> Readiness {
        // A bound source that is being checked after an edit still serves, so it counts as ready.
        let ready = Condition::find(&self.status.conditions, Condition::READY);
        let is_ready = ready.is_some_and(|ready| ready.holds() || ready.reason == CHECKING_SOURCE);
        if self.is_deleting {
            let message = format!("Its source, {}, is being deleted, and waits for this Dataset to go.", self.id);
            Readiness::NotReady(Cause::new("SourceDeleting", message))
        } else if is_ready && self.status.is_bound() {
            Readiness::Ready
        } else {
            Readiness::NotReady(not_ready(&self.id, &self.status, self.is_same_namespace))
        }
    }

    /// The status of the source's runtime, without the conditions that are only about that runtime.
    pub fn mirror(&self) -> RuntimeStatus {
        let mut mirror = self.runtime.clone();
        let is_notice = |condition: &Condition| {
            condition.type_ != FIELDS_IGNORED && notices::types().any(|type_| type_ == condition.type_)
        };
        let is_of_a_component =
            |condition: &Condition| ["Master", "Workers", "Fuses"].iter().any(|part| condition.type_.starts_with(part));
        mirror.conditions.retain(|condition| is_notice(condition) || is_of_a_component(condition));
        if !self.is_same_namespace {
            for notice in mirror.conditions.iter_mut().filter(|condition| is_notice(condition)) {
                notice.message = format!("See this condition of the source, {}.", self.id);
            }
            mirror.master_reason.clear();
            mirror.worker_reason.clear();
        }
        mirror.cache_states = self.status.cache_states.clone();
        mirror.engine = self.status.hcfs.as_ref().map(|hcfs| {
            let mut engine = EngineStatus::default();
            engine.hadoop_version = hcfs.underlayer_file_system_version.clone();
            engine
        });
        if !self.status.ufs_total.is_empty() {
            let engine = mirror.engine.get_or_insert_default();
            engine.ufs_total = self.status.ufs_total.clone();
            engine.file_num = self.status.file_num.clone();
        }
        mirror
    }
}

fn not_ready(id: &ObjectId, status: &DatasetStatus, is_same_namespace: bool) -> Cause {
    let cause = match Condition::find(&status.conditions, Condition::READY).filter(|ready| !ready.holds()) {
        Some(ready) if is_same_namespace => format!(" ({}): {}", ready.reason, ready.message),
        Some(ready) => format!(" ({}); its own Ready condition says more.", ready.reason),
        None => " yet.".into(),
    };
    Cause::new(SOURCE_NOT_READY, format!("Its source, {id}, is not ready{cause}"))
}
