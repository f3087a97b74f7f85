//! Groups the counts in a runtime's status by component, as this API has them.

use forebay_api::status::{ComponentStatus, RuntimeStatus, phase};

pub(crate) fn group(status: &mut RuntimeStatus) {
    let masters = [status.desired_master_number_scheduled, status.current_master_number_scheduled];
    status.master = component(&status.master_phase, &status.master_reason, masters, status.master_number_ready, None);
    let workers = [status.desired_worker_number_scheduled, status.current_worker_number_scheduled];
    let available = status.worker_number_available;
    status.worker =
        component(&status.worker_phase, &status.worker_reason, workers, status.worker_number_ready, available);
    let clients = [status.desired_fuse_number_scheduled, status.current_fuse_number_scheduled];
    let available = status.fuse_number_available;
    status.client = component(&status.fuse_phase, &status.fuse_reason, clients, status.fuse_number_ready, available);
}

/// `None` if there is no such component. A pod with no minimum time to be ready is available once it is ready.
fn component(
    phase: &str,
    cause: &str,
    [desired, current]: [i32; 2],
    ready: i32,
    available: Option<i32>,
) -> Option<ComponentStatus> {
    if phase.is_empty() {
        return None;
    }
    let available = available.unwrap_or(ready);
    let mut component = ComponentStatus::default();
    component.phase = phase.into();
    if phase != phase::READY {
        component.reason = "PodsNotReady".into();
        component.message = cause.into();
    }
    component.desired_replicas = Some(desired);
    component.current_replicas = Some(current);
    component.ready_replicas = Some(ready);
    component.available_replicas = Some(available);
    component.unavailable_replicas = Some((desired - available).max(0));
    Some(component)
}
