//! Copies a reconcile's outcome and the runtime's status to the Dataset.

use forebay_api::dataset::{DatasetStatus, Hcfs, RuntimeRef, phase};
use forebay_api::names::reason::{CHECKING_SOURCE, DELETING, IN_USE, SCALED_TO_ZERO};
use forebay_api::status::RuntimeStatus;
use forebay_api::{Condition, Dataset, ObservedStatus};
use forebay_controller::{Context, Error, Result};
use kube::runtime::events::EventType;

use super::events::warning_reason;
use super::notices;
use crate::pairing;
use crate::runtime_layout::Layout;
use crate::validate::binding::Binding;

const NOT_READY: &str = "NotReady";

/// `validated` has the Dataset as this reconcile saw it, if it got that far.
#[crate::boxed]
pub(crate) async fn update(
    engine: &str,
    runtime: &RuntimeStatus,
    validated: Option<(&Binding, &Layout)>,
    outcome: &Result<()>,
    context: &Context,
) -> Result<()> {
    let Some(cached) = pairing::claimed(context) else { return Ok(()) };
    if validated
        .is_some_and(|(binding, _)| binding.dataset.metadata.resource_version != cached.metadata.resource_version)
    {
        return Err(Error::Conflict);
    }
    let (dataset, _) = cached.parse_leniently::<Dataset>()?;
    let before = dataset.status.unwrap_or_default();
    let mut status = before.clone();
    describe(&mut status, dataset.metadata.generation, runtime, outcome);
    if let Some((_, layout)) = validated.filter(|_| is_bound(outcome)) {
        let mut served_by = RuntimeRef::default();
        served_by.namespace = context.id().namespace.clone();
        served_by.name = context.id().name.clone();
        served_by.category = "Accelerate".into();
        served_by.type_ = engine.into();
        served_by.master_replicas = layout.master_replicas;
        status.runtimes = vec![served_by];
        status.hcfs = layout.hcfs_endpoint.clone().map(|endpoint| {
            let mut hcfs = Hcfs::default();
            hcfs.endpoint = endpoint;
            hcfs.underlayer_file_system_version = runtime.engine.clone().unwrap_or_default().hadoop_version;
            hcfs
        });
    }
    if status == before {
        return Ok(());
    }
    context.write_status(&cached, &status).await?;
    let Some(ready) = Condition::changed_ready(&before.conditions, &status.conditions) else { return Ok(()) };
    let event = match ready.reason.as_str() {
        _ if ready.holds() => Some((EventType::Normal, phase::BOUND)),
        DELETING => Some((EventType::Normal, DELETING)),
        IN_USE => Some((EventType::Warning, "ErrorDeleteDataset")),
        reason => warning_reason(reason).map(|reason| (EventType::Warning, reason)),
    };
    if let Some((type_, reason)) = event {
        context.record_event(&cached, type_, reason, &ready.message).await;
    }
    Ok(())
}

fn is_bound(outcome: &Result<()>) -> bool {
    outcome.as_ref().err().and_then(Error::cause).is_none_or(|cause| cause.reason == SCALED_TO_ZERO)
}

fn describe(status: &mut DatasetStatus, generation: Option<i64>, runtime: &RuntimeStatus, outcome: &Result<()>) {
    let cause = outcome.as_ref().err().and_then(Error::cause);
    let was_bound = phase::was_bound(&status.phase);
    let is_deleting = cause.is_some_and(|cause| [IN_USE, DELETING].contains(&cause.reason));
    status.phase = match cause {
        _ if is_bound(outcome) => phase::BOUND.into(),
        Some(cause) if [IN_USE, CHECKING_SOURCE].contains(&cause.reason) && was_bound => status.phase.clone(),
        _ if was_bound && !is_deleting => phase::FAILED.into(),
        _ => phase::NOT_BOUND.into(),
    };
    status.show_migration();
    let ready = match cause {
        None => Condition::new(Condition::READY, true, "DatasetReady", "The ddc runtime is ready."),
        Some(cause) => cause.not_ready(),
    };
    status.set_ready(generation, ready);

    let is_setup_error = !is_deleting && !matches!(outcome, Err(Error::Waiting(_)));
    let setup_error = cause
        .filter(|_| is_setup_error)
        .map(|cause| Condition::new(NOT_READY, true, "DatasetFailedToSetup", &cause.message));
    let repeated = notices::types().map(|type_| {
        (
            type_,
            Condition::find(&runtime.conditions, type_)
                .map(|notice| Condition::new(type_, true, &notice.reason, &notice.message)),
        )
    });
    for (type_, condition) in [(NOT_READY, setup_error)].into_iter().chain(repeated) {
        match condition {
            Some(condition) => status.set_condition(condition),
            None => status.conditions.retain(|condition| condition.type_ != type_),
        }
    }
    status.mounts = runtime.mounts.clone();
    status.cache_states = runtime.cache_states.clone();
    let engine = runtime.engine.clone().unwrap_or_default();
    status.ufs_total = engine.ufs_total;
    status.file_num = engine.file_num;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_shows_only_in_place_of_bound() {
        let mut status = DatasetStatus::default();
        status.operation_ref.insert("DataMigrate".into(), "in".into());
        let crashed = Err(Error::waiting("FuseNotReady", "crashed"));
        for (outcome, phase) in [(Ok(()), "DataMigrating"), (crashed, "Failed"), (Ok(()), "DataMigrating")] {
            describe(&mut status, Some(1), &RuntimeStatus::default(), &outcome);
            assert_eq!(status.phase, phase);
        }
        status.operation_ref.clear();
        status.show_migration();
        assert_eq!(status.phase, "Bound");
    }

    #[test]
    fn the_phase_follows_failures_and_recoveries() {
        let mut status = DatasetStatus::default();
        for (outcome, phase, conditions) in [
            (Err(Error::stalled("InvalidSpec", "bad")), "NotBound", "Ready=False NotReady=True"),
            (Err(Error::waiting("MasterNotReady", "starting")), "NotBound", "Ready=False"),
            (Ok(()), "Bound", "Ready=True"),
            (Err(Error::waiting("FuseNotReady", "crashed")), "Failed", "Ready=False"),
            (Err(Error::transient("ApiError", "down")), "Failed", "Ready=False NotReady=True"),
            (Ok(()), "Bound", "Ready=True"),
            (Err(Error::waiting(SCALED_TO_ZERO, "idle")), "Bound", "Ready=False"),
            (Err(Error::waiting(CHECKING_SOURCE, "edited")), "Bound", "Ready=False"),
            (Err(Error::stalled(IN_USE, "pods")), "Bound", "Ready=False"),
            (Err(Error::waiting("Deleting", "volume")), "NotBound", "Ready=False"),
        ] {
            describe(&mut status, Some(1), &RuntimeStatus::default(), &outcome);
            let found: Vec<String> =
                status.conditions.iter().map(|condition| format!("{}={}", condition.type_, condition.status)).collect();
            assert_eq!((&*status.phase, &*found.join(" ")), (phase, conditions), "{outcome:?}");
            let settled = status.clone();
            describe(&mut status, Some(1), &RuntimeStatus::default(), &outcome);
            assert_eq!(status, settled);
        }
    }
}
