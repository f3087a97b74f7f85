//! Events. One goes out when a `Ready` condition changes, so an idle operator sends none.

use forebay_api::Condition;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};

use crate::Pass;
use crate::watch::{MANAGER, Stored};

/// The API's limit on an event's note.
const MAX_NOTE_BYTES: usize = 1024;

impl Pass {
    /// Losing an event is no reason to fail a pass: the condition says the same.
    pub(crate) async fn emit(&self, about: &Stored, type_: EventType, reason: &str, ready: &Condition) {
        let reference = ObjectReference {
            api_version: self.resource(&about.id).ok().map(|it| it.api_version.clone()),
            kind: Some(about.id.kind.clone()),
            namespace: about.metadata.namespace.clone(),
            name: about.metadata.name.clone(),
            uid: about.metadata.uid.clone(),
            ..ObjectReference::default()
        };
        let note = &ready.message[..ready.message.floor_char_boundary(MAX_NOTE_BYTES)];
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(note.into()),
            action: "Reconcile".into(),
            secondary: None,
        };
        // A shared recorder would fold a new message into the last event of the same reason.
        if let Err(error) = Recorder::new(self.client().clone(), MANAGER.into()).publish(&event, &reference).await {
            tracing::debug!(object = %about.id, %error, "an event was lost");
        }
    }
}

/// The `Ready` condition of `after`, if it says something else than that of `before`.
pub(crate) fn news<'a>(before: &[Condition], after: &'a [Condition]) -> Option<&'a Condition> {
    let new = Condition::find(after, Condition::READY)?;
    let old = Condition::find(before, Condition::READY);
    old.is_none_or(|old| (&old.status, &old.message) != (&new.status, &new.message)).then_some(new)
}

/// The event reasons that Fluid's users know, where it has one for the same cause.
pub(crate) fn warning_reason(ready: &Condition) -> &str {
    match ready.reason.as_str() {
        crate::error::INVALID_SPEC => "ErrorValidateSpecFields",
        crate::cache::DATASET_NOT_FOUND => "ErrorProcessRuntime",
        other => other,
    }
}
