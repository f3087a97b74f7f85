//! Two engines for one kind.

use std::sync::Arc;

use async_trait::async_trait;

use crate::reconciler::Reconcile;
use crate::watch::Stored;
use crate::{Engine, Pass, Result};

struct Ahead<E> {
    first: E,
    rest: Arc<dyn Reconcile>,
}

/// Gives `first` the objects that it serves, and `rest` the others.
pub(crate) fn ahead<E: Engine>(first: E, rest: Option<Arc<dyn Reconcile>>) -> Arc<dyn Reconcile> {
    match rest {
        Some(rest) => Arc::new(Ahead { first, rest }),
        None => Arc::new(first),
    }
}

#[async_trait]
impl<E: Engine> Reconcile for Ahead<E> {
    async fn reconcile(&self, stored: Arc<Stored>, pass: &Pass) -> Result<()> {
        let (runtime, _) = stored.parse_leniently::<E::Runtime>()?;
        let engine: &dyn Reconcile = if self.first.serves(&runtime, pass).await? { &self.first } else { &*self.rest };
        engine.reconcile(stored, pass).await
    }
}
