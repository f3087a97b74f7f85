//! Kubernetes events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};

use super::write::Context;
use crate::object_id::MANAGER;
use crate::watch::CachedObject;

/// The API's limit on an event's note.
const MAX_NOTE_BYTES: usize = 1024;

impl Context {
    /// Publishes an event. A failure is only logged, since a condition says the same.
    #[crate::boxed]
    pub async fn record_event(&self, object: &CachedObject, type_: EventType, reason: &str, message: &str) {
        let reference = ObjectReference {
            api_version: self.resource(&object.id.kind).ok().map(|resource| resource.api_version.clone()),
            kind: Some(object.id.kind.to_string()),
            namespace: object.metadata.namespace.clone(),
            name: object.metadata.name.clone(),
            uid: object.metadata.uid.clone(),
            ..ObjectReference::default()
        };
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            action: "Reconcile".into(),
            secondary: None,
        };
        // A shared recorder would merge a new message into the last event with the same reason.
        if let Err(error) = Recorder::new(self.client().clone(), MANAGER.into()).publish(&event, &reference).await {
            tracing::debug!(object = %object.id, %error, "an event was lost");
        }
    }
}
