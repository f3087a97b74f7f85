//! Whether the PV and the PVC are usable.

use forebay_api::names::reason::{VOLUME_NOT_READY, VOLUME_PENDING};
use forebay_controller::{CachedObject, Cause, Desired, Error, ObjectId, ReadContext, Readiness, Result};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

/// Binding the two is left to Kubernetes: each names the other, so nothing else can take either.
pub(crate) fn check(objects: &[Desired], context: &ReadContext) -> Result<Readiness> {
    let Some(id) = objects.first().map(Desired::id) else { return Ok(Readiness::Ready) };
    let problem = match context.peek_cached(id) {
        None => "does not exist".into(),
        Some(live) if live.is_deleting() && id.kind.is::<PersistentVolume>() => {
            "is being deleted; delete its PVC too, and both are made again".into()
        }
        Some(live) if live.is_deleting() => "is being deleted; it is made again once no pod names it".into(),
        Some(live) => match live.json()?["status"]["phase"].as_str() {
            Some(phase @ ("Lost" | "Failed")) => format!("is {phase}; delete the PVC, and it is made again"),
            // A PVC that is created while its PV is still pending misses it, and is retried only after 15 seconds.
            Some("Pending")
                if id.kind.is::<PersistentVolume>()
                    && context.applied::<PersistentVolumeClaim>().is_empty()
                    && !context.is_overdue(VOLUME_PENDING) =>
            {
                return Ok(Readiness::NotReady(pending(id)));
            }
            _ => return Ok(Readiness::Ready),
        },
    };
    Ok(Readiness::NotReady(Cause::new(VOLUME_NOT_READY, format!("{id} {problem}"))))
}

/// Ends a reconcile early that would only build everything again, and find that the PV is still pending.
pub(crate) fn skip_while_pending(context: &ReadContext) -> Result<()> {
    let is_waiting = context.is_waiting_for(VOLUME_PENDING) && !context.is_overdue(VOLUME_PENDING);
    match is_waiting
        .then(|| context.applied::<PersistentVolume>())
        .into_iter()
        .flatten()
        .find(|pv| has_phase(pv, "Pending"))
    {
        Some(volume) => Err(Error::Waiting(pending(&volume.id))),
        None => Ok(()),
    }
}

pub(crate) fn has_phase(volume: &CachedObject, phase: &str) -> bool {
    volume.body().is_ok_and(|body| body.get("status").is_some_and(|status| status["phase"] == phase))
}

fn pending(volume: &ObjectId) -> Cause {
    Cause::new(VOLUME_PENDING, format!("{volume} is not available yet"))
}
