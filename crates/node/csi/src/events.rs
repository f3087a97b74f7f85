//! The events that the plugin emits, and their rate limit.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use forebay_api::{inline, names::event};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// The minimum interval between two events with the same reason and different messages.
const NEW_TEXT_AFTER: Duration = Duration::from_secs(60);
/// Events expire, so a persistent cause is reported again.
const REPEAT_AFTER: Duration = Duration::from_secs(10 * 60);

/// The pod that a volume is published for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl PodRef {
    /// The kubelet adds these keys for a CSIDriver with `podInfoOnMount`.
    pub fn from_context(context: &BTreeMap<String, String>) -> Option<Self> {
        let get = |key| context.get(&format!("csi.storage.k8s.io/pod.{key}")).cloned();
        Some(Self { namespace: get("namespace")?, name: get("name")?, uid: get("uid")? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    Starting,
    Stopping,
    NoPod,
    Unschedulable,
    ImagePullFailed,
    CannotStart,
    Crashed,
    MountUnusable,
    PathMissing,
    ReadOnlyRequired,
    SharingDenied,
    Withdrawn,
    NotWithdrawn,
    NoPropagation,
    NoRecovery,
    Recovered,
    NotRecovered,
    Unstacked,
    HandOverTimedOut,
    VolumeWaiting,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "FuseStarting",
            Self::Stopping => "FuseStopping",
            Self::NoPod => "FusePodMissing",
            Self::Unschedulable => "FuseUnschedulable",
            Self::ImagePullFailed => "FuseImagePullFailed",
            Self::CannotStart => "FuseCannotStart",
            Self::Crashed => "FuseCrashed",
            Self::MountUnusable => "FuseMountUnusable",
            Self::PathMissing => "FusePathMissing",
            Self::ReadOnlyRequired => "ReadOnlyRequired",
            Self::SharingDenied => "SharingDenied",
            Self::Withdrawn => "AccessWithdrawn",
            Self::NotWithdrawn => "WithdrawalFailed",
            Self::NoPropagation => "MountPropagationMissing",
            Self::NoRecovery => "FuseRecoveryUnavailable",
            Self::Recovered => event::RECOVERED,
            Self::NotRecovered => event::RECOVERY_FAILED,
            Self::Unstacked => "UnmountDuplicateMountpoint",
            Self::HandOverTimedOut => "FuseHandOverTimedOut",
            Self::VolumeWaiting => inline::WAITING_EVENT,
        }
    }

    pub fn event_type(self) -> &'static str {
        match self {
            Self::Starting | Self::Stopping | Self::Recovered => "Normal",
            _ => "Warning",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventMessage {
    pub reason: Reason,
    pub message: String,
}

#[derive(PartialEq, Eq, Hash)]
struct EventKey {
    pod_uid: String,
    volume_id: String,
    reason: Reason,
}

/// Deduplicates events across the kubelet's retries.
#[derive(Default)]
pub struct EventThrottle(Mutex<HashMap<EventKey, (String, Instant)>>);

impl EventThrottle {
    /// Whether the event should be emitted now. If so, it is recorded as emitted.
    pub fn should_emit(&self, pod_ref: &PodRef, volume_id: &str, event: &EventMessage) -> bool {
        let mut emitted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        emitted.retain(|_, (_, when)| when.elapsed() < REPEAT_AFTER);
        let key = EventKey { pod_uid: pod_ref.uid.clone(), volume_id: volume_id.to_owned(), reason: event.reason };
        let should_emit = emitted
            .get(&key)
            .is_none_or(|(message, when)| *message != event.message && when.elapsed() >= NEW_TEXT_AFTER);
        if should_emit {
            emitted.insert(key, (event.message.clone(), Instant::now()));
        }
        should_emit
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_new_reason_is_reported_at_once_and_an_old_one_seldom() {
        let emitted = EventThrottle::default();
        let emit = |uid: &str, reason, message: &str| {
            let pod_ref = PodRef { namespace: "lab".into(), name: "reader".into(), uid: uid.into() };
            emitted.should_emit(&pod_ref, "lab-pics", &EventMessage { reason, message: message.into() })
        };
        assert!(emit("1", Reason::Starting, "a"));
        assert!(emit("1", Reason::Crashed, "b"));
        assert!(emit("2", Reason::Crashed, "b"));
        assert!(!emit("1", Reason::Starting, "a"));
        assert!(!emit("1", Reason::Crashed, "c"));

        advance(NEW_TEXT_AFTER).await;
        assert!(!emit("1", Reason::Starting, "a"));
        assert!(emit("1", Reason::Crashed, "c"));

        advance(REPEAT_AFTER).await;
        assert!(emit("1", Reason::Starting, "a"));
    }
}
