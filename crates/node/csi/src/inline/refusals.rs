//! Why pods lack their inline volumes, for the events of the readers that wait for them.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// The kubelet asks again within this time, unless the pod is gone.
const LIFETIME: Duration = Duration::from_secs(5 * 60);

/// By the pod's UID and the volume's name.
type Causes = BTreeMap<(String, String), (String, Instant)>;

#[derive(Default)]
pub struct Refusals(Mutex<Causes>);

impl Refusals {
    /// `None` says that the pod has the volume.
    pub fn set(&self, pod_uid: &str, volume: &str, cause: Option<&str>) {
        let key = (pod_uid.to_owned(), volume.to_owned());
        match cause {
            Some(cause) => self.current().insert(key, (cause.into(), Instant::now())),
            None => self.current().remove(&key),
        };
    }

    pub fn of_pod(&self, pod_uid: &str) -> Option<String> {
        self.current().iter().find(|((uid, _), _)| uid == pod_uid).map(|(_, (cause, _))| cause.clone())
    }

    fn current(&self) -> MutexGuard<'_, Causes> {
        let mut causes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        causes.retain(|_, (_, when)| when.elapsed() < LIFETIME);
        causes
    }
}
