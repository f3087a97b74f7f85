//! The one reconciler: a pass over one object, for any [`Engine`].

use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::Condition;
use forebay_api::names::reason::CHECKING_SOURCE;
use futures::future::join_all;
use kube::Resource;
use kube::runtime::events::EventType;

use crate::error::DELETING;
use crate::events::{news, warning_reason};
use crate::status::Draft;
use crate::watch::{ObjectId, Stored};
use crate::{Desired, Drift, Engine, Error, ObservedStatus, Pass, Readiness, Result, RuntimeInterface};

/// An engine with its types hidden.
#[async_trait]
pub(crate) trait Reconcile: Send + Sync {
    async fn reconcile(&self, stored: Arc<Stored>, pass: &Pass) -> Result<()>;
}

#[async_trait]
impl<E: Engine> Reconcile for E {
    async fn reconcile(&self, mut stored: Arc<Stored>, pass: &Pass) -> Result<()> {
        let (mut runtime, spec) = stored.parse_leniently::<E::Runtime>()?;
        if !self.serves(&runtime, pass).await? {
            return Ok(());
        }
        let before = runtime.status().cloned();
        let mut model = None;
        let outcome = if stored.is_deleting() {
            match finalize(self, &stored, pass).await {
                Ok(()) => return Ok(()),
                held => held,
            }
        } else {
            async {
                stored = adopt(self, &stored, pass).await?;
                spec?;
                let model = model.insert(self.resolve(&runtime, pass).await?);
                converge(self, model, &mut runtime, pass).await
            }
            .await
        };

        let ready = match &outcome {
            Ok(()) => Condition::new(Condition::READY, true, "Ready", format!("The {} is ready.", pass.id.kind)),
            Err(Error::Waiting(why)) if E::HIDES_SHORT_WAITS && pass.overdue != Some(why.reason) => return outcome,
            Err(Error::Conflict) => return outcome,
            Err(Error::Stalled(why) | Error::Waiting(why) | Error::Transient(why)) => {
                Condition::new(Condition::READY, false, why.reason, &why.message)
            }
        };
        if stored.is_deleting() || matches!(outcome, Err(Error::Stalled(_) | Error::Transient(_))) {
            let draft = Draft::new(runtime);
            self.observe(&draft, pass).await?;
            runtime = draft.into_runtime();
        }
        let generation = runtime.meta().generation;
        runtime.status_mut().observe(generation, ready);
        self.status(&mut runtime, model.as_ref(), &outcome);
        if let Some(status) = runtime.status().filter(|it| Some(*it) != before.as_ref()) {
            pass.write_status(&stored, status).await?;
            // A wait that has only just begun is no cause for a warning.
            if E::HIDES_SHORT_WAITS || !matches!(outcome, Err(Error::Waiting(_))) {
                announce(&stored, before.unwrap_or_default().conditions(), status.conditions(), pass).await;
            }
        }
        self.publish(&runtime, model.as_ref(), &outcome, pass).await?;
        outcome
    }
}

pub(crate) async fn adopt<E: Engine>(engine: &E, stored: &Arc<Stored>, pass: &Pass) -> Result<Arc<Stored>> {
    let mut metadata = stored.metadata.clone();
    engine.adopt(&mut metadata, pass).await?;
    if let Some(finalizer) = E::Runtime::FINALIZER.filter(|it| !has_finalizer(stored, it)) {
        metadata.finalizers.get_or_insert_default().push(finalizer.into());
    }
    pass.edit_metadata(stored, &metadata).await
}

async fn finalize<E: Engine>(engine: &E, stored: &Arc<Stored>, pass: &Pass) -> Result<()> {
    let Some(finalizer) = E::Runtime::FINALIZER.filter(|it| has_finalizer(stored, it)) else {
        return Ok(());
    };
    pass.confirm().await?;
    engine.cleanup(&stored.metadata, pass).await?;
    // The cleanup may have removed it already.
    if let Some(live) = pass.cluster.get(&stored.id).filter(|it| it.metadata.uid == stored.metadata.uid) {
        pass.remove_finalizer(&live, finalizer).await?;
    }
    tracing::info!("cleaned up");
    Ok(())
}

fn has_finalizer(stored: &Stored, finalizer: &str) -> bool {
    stored.metadata.finalizers.iter().flatten().any(|it| it == finalizer)
}

async fn converge<E: Engine>(engine: &E, model: &E::Model, runtime: &mut E::Runtime, pass: &Pass) -> Result<()> {
    // Every stage is compared before any is applied, so that an edit which cannot apply changes nothing.
    let mut plan = Vec::new();
    for stage in engine.stages(model) {
        plan.push((stage, compare(engine.setup(stage, model)?, pass)?));
    }
    let draft = Draft::new(runtime.clone());
    let mut unready = None;
    let applied: Result<()> = async {
        for (stage, objects) in &plan {
            let drift = objects.iter().map(|(_, drift)| *drift).max().unwrap_or(Drift::None);
            let is_held = unready.is_some() && !engine.was_set_up(*stage, runtime);
            if engine.should_setup(*stage, runtime, drift) {
                let due = objects
                    .iter()
                    .filter(|(_, drift)| *drift == Drift::Changed || *drift == Drift::Missing && !is_held);
                join_all(due.map(|(it, _)| pass.apply(it))).await.into_iter().collect::<Result<()>>()?;
            }
            if is_held && drift == Drift::Missing {
                continue;
            }
            if let Readiness::NotReady(cause) = engine.check_ready(*stage, model, &draft, pass).await? {
                unready.get_or_insert(cause);
            }
        }
        Ok(())
    }
    .await;
    *runtime = draft.into_runtime();
    applied?;

    let wanted: Vec<&ObjectId> = plan.iter().flat_map(|(_, objects)| objects).map(|(it, _)| &it.id).collect();
    pass.prune(&wanted).await?;
    match unready {
        Some(cause) => Err(Error::Waiting(cause)),
        None => engine.sync(model, runtime, pass).await,
    }
}

fn compare(objects: Vec<Desired>, pass: &Pass) -> Result<Vec<(Desired, Drift)>> {
    let stamped = objects.into_iter().map(|it| it.stamp(&pass.id, &pass.reference));
    stamped.map(|it| pass.resource(&it.id).and(pass.drift(&it)).map(|drift| (it, drift))).collect()
}

async fn announce(stored: &Stored, before: &[Condition], after: &[Condition], pass: &Pass) {
    match news(before, after) {
        Some(ready) if ready.holds() => tracing::info!("ready"),
        Some(ready) if [DELETING, CHECKING_SOURCE].contains(&ready.reason.as_str()) => {
            tracing::info!("{}", ready.message)
        }
        Some(ready) => {
            tracing::warn!(reason = ready.reason, "{}", ready.message);
            pass.emit(stored, EventType::Warning, warning_reason(ready), ready).await;
        }
        None => {}
    }
}
