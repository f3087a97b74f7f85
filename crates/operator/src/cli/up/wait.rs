//! Waits until the operator has served the specs that were just applied.

use std::time::{Duration, Instant};

use anyhow::bail;
use forebay_api::Condition;
use kube::Api;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::pair::Wanted;
use crate::cli::{Cluster, Failure, Progress, plain, program};

const FIRST_LOOK: Duration = Duration::from_millis(100);
const LAST_LOOK: Duration = Duration::from_secs(1);
/// A running operator has written a status by now.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// Reasons that no wait will cure.
const FINAL: [&str; 9] = [
    "InvalidSpec",
    "NameTaken",
    "ImmutableField",
    "DatasetTaken",
    "SecretNotFound",
    "ClaimNotUsable",
    "NotAllowed",
    "SourceNotFound",
    "SharingDenied",
];

pub async fn until_ready(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    wanted: &[Wanted],
    timeout: Duration,
) -> anyhow::Result<Vec<DynamicObject>> {
    let (began, mut progress, mut pause) = (Instant::now(), Progress::start(), FIRST_LOOK);
    let mut last = "the operator has not answered".to_owned();
    let next = format!("It stays, and `{} status {name} -n {namespace}` follows it", program());
    while let Ok(read) = tokio::time::timeout_at((began + timeout).into(), read(cluster, namespace, name, wanted)).await
    {
        match read.map(|live| (live.iter().map(ready).collect::<Option<Vec<_>>>(), live)) {
            Err(failure) if failure.code.is_some_and(|it| (400..429).contains(&it)) => return Err(failure.into()),
            Err(failure) => progress.step(&failure.to_string()),
            Ok((None, _)) if began.elapsed() < LONGEST_SILENCE => {}
            Ok((None, _)) => progress.step(&format!("The operator has not answered; `{} doctor` checks it", program())),
            // The runtime hears first, and its Dataset repeats it.
            Ok((Some(conditions), live)) => match conditions.iter().rfind(|it| !it.holds()) {
                None => return Ok(live),
                Some(why) if FINAL.contains(&why.reason.as_str()) && conditions.last() == Some(why) => {
                    bail!("{}\nDataset {namespace}/{name} is not ready. {next}", plain(&why.message))
                }
                Some(why) => {
                    last = plain(&why.message);
                    progress.step(&last);
                }
            },
        }
        progress.tick();
        tokio::time::sleep(pause.min(timeout.saturating_sub(began.elapsed()))).await;
        pause = LAST_LOOK.min(pause * 2);
    }
    bail!("Dataset {namespace}/{name} is not ready after {timeout:?}: {last}\n{next}")
}

async fn read(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    wanted: &[Wanted],
) -> Result<Vec<DynamicObject>, Failure> {
    let reads = wanted.iter().map(async |(resource, _)| {
        let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, resource);
        cluster.ask(format!("read {} {namespace}/{name}", resource.kind), api.get(name)).await
    });
    futures::future::try_join_all(reads).await
}

/// The `Ready` condition, if it is about the present spec.
fn ready(object: &DynamicObject) -> Option<Condition> {
    let status = &object.data["status"];
    let conditions = Vec::<Condition>::deserialize(&status["conditions"]).ok()?;
    let is_current = status["observedGeneration"].as_i64() == object.metadata.generation;
    Condition::find(&conditions, Condition::READY).filter(|_| is_current).cloned()
}
