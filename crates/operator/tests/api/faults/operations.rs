//! Kills the operator at each write of each kind of data operation. No step may run twice.
//!
//! Each life has two operations: `first`, which expires at once, and `second`, which runs after it. The test plays the
//! Job controller, and counts the Jobs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use forebay_testkit::faults::{Call, Fault, Verb};
use forebay_testkit::world::{Lab, condition, object, with};
use forebay_testkit::{Mirror, block_on, resource};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject};
use serde_json::{Value, from_value, json};

use super::CLUSTER;
use super::lane::{Lane, NAME};
use super::subjects::{self, Subject};

const FLUID: &str = "data.fluid.io/v1alpha1";

/// A kind, an engine that can do it, and a spec.
type Case = (&'static str, Subject, Value);

fn load() -> Case {
    ("DataLoad", subjects::native(), json!({"dataset": {"name": NAME}}))
}

fn process() -> Case {
    let processor = json!({"script": {"image": "tools:1", "source": "true"}});
    (
        "DataProcess",
        subjects::native(),
        json!({"dataset": {"name": NAME, "mountPath": "/data"}, "processor": processor}),
    )
}

fn migrate() -> Case {
    let spec = json!({"from": {"dataset": {"name": NAME}}, "to": {"externalStorage": {"uri": "pvc://scratch/out"}}});
    ("DataMigrate", subjects::native(), spec)
}

fn backup() -> Case {
    ("DataBackup", subjects::alluxio(), json!({"dataset": NAME, "backupPath": "pvc://scratch/backups"}))
}

/// What becomes of each Job.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// It completes once its operation says that it runs.
    Completes,
    /// It is deleted as soon as it exists, which is before a killed operator is back.
    IsDeleted,
}

struct Flow<'a> {
    lane: Lane<'a>,
    lab: Lab<'a>,
    mirror: Mirror,
    kind: &'static str,
    spec: Value,
}

impl Flow<'_> {
    fn all(&self, kind: &str) -> Vec<Arc<Value>> {
        self.mirror.all(kind).into_iter().filter(|object| object["metadata"]["namespace"] == *self.lab.name).collect()
    }

    fn api(&self, version: &str, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.lab.direct.client.clone(), &self.lab.name, &resource(version, kind))
    }

    /// Notes each Job in `seen`, and gives it its fate. A refusal means that the mirror is behind.
    fn run_jobs(&self, fate: Fate, seen: &mut BTreeSet<(String, String)>) {
        for job in self.all("Job") {
            let [name, owner, uid] = ["/name", "/ownerReferences/0/name", "/uid"]
                .map(|field| job["metadata"].pointer(field).and_then(Value::as_str).unwrap());
            seen.insert((owner.into(), uid.into()));
            let operation = self.mirror.get(self.kind, &self.lab.name, owner);
            if fate == Fate::IsDeleted {
                let _ = block_on(self.api("batch/v1", "Job").delete(name, &DeleteParams::background()));
            } else if operation.is_some_and(|operation| operation["status"]["phase"] == "Executing") {
                let time = &job["metadata"]["creationTimestamp"];
                let conditions = ["SuccessCriteriaMet", "Complete"]
                    .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": time}));
                let status = json!({"startTime": time, "completionTime": time, "conditions": conditions});
                let _ = self.lab.set_status(&format!("job/{name}"), status);
            }
        }
    }

    /// One life, in which the operator meets `kill` at the first write that `is_due`. Returns whether it did.
    fn live(&self, fate: Fate, kill: Fault, mut is_due: impl FnMut(&Call) -> bool + Send + 'static) -> Result<bool> {
        let rig = &self.lane.rig;
        let mut kill = Some(kill);
        rig.take_calls();
        rig.set_plan(Box::new(move |call| kill.take_if(|_| call.verb == Verb::Write && is_due(call))));
        let operations = self.api(FLUID, self.kind);
        let after = json!({"runAfter": {"kind": self.kind, "name": "first"}});
        for (name, more) in [("second", after), ("first", json!({"ttlSecondsAfterFinished": 0}))] {
            let operation = from_value(object(self.kind, name, with(self.spec.clone(), more)))?;
            block_on(operations.create(&Default::default(), &operation))?;
        }
        let (phase, expected) = match fate {
            Fate::Completes => ("Complete", &["first", "second"][..]),
            Fate::IsDeleted => ("Failed", &["first"][..]),
        };
        let mut jobs = BTreeSet::new();
        let second = until("the flow's end", || {
            self.run_jobs(fate, &mut jobs);
            let left = self.all(self.kind);
            let has_ended = matches!(left.as_slice(), [second] if second["status"]["phase"] == phase && second["metadata"]["name"] == "second");
            ensure!(
                has_ended,
                "there are {}\n{}",
                json!(Vec::from_iter(left.iter().map(|left| &left["status"]))),
                rig.log()
            );
            Ok(left[0].clone())
        })?;
        ensure!(fate == Fate::Completes || condition(&second, "Failed")["reason"] == "PredecessorFailed", "{second}");
        block_on(operations.delete("second", &DeleteParams::background()))?;
        until("all to go", || {
            self.run_jobs(fate, &mut jobs);
            let is_an_input = |map: &Arc<Value>| map["metadata"]["ownerReferences"][0]["kind"] == self.kind;
            let mut left = [self.all(self.kind), self.all("Job")].concat();
            left.extend(self.all("ConfigMap").into_iter().filter(is_an_input));
            ensure!(left.is_empty(), "{} is left", left[0]);
            let status = &self.all("Dataset")[0]["status"];
            ensure!(status["operationRef"].is_null() && status["phase"] == "Bound", "the Dataset has {status}");
            Ok(())
        })?;
        let runs: Vec<&str> = jobs.iter().map(|(owner, _)| owner.as_str()).collect();
        ensure!(runs == expected, "these had a Job: {runs:?}");
        Ok(rig.take_calls().iter().any(|call| call.fault.is_some()))
    }

    fn kill_at(&self, number: usize, fate: Fate, kill: Fault) -> Result<bool> {
        let mut numbers = 0..;
        let trial = format!("{kill:?} at write {number}, where each Job {fate:?}");
        self.live(fate, kill, move |_| numbers.next() == Some(number)).context(trial)
    }
}

/// Unlike `eventually` it never slows down, so that it acts on a Job while the operator is still starting.
fn until<T>(what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match check() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            outcome => return outcome.with_context(|| format!("waiting for {what}")),
        }
    }
}

fn with_flow((kind, subject, spec): Case, trials: fn(&Flow) -> Result<usize>) -> Result<()> {
    let Some((plane, cluster)) = CLUSTER.get()? else { return Ok(()) };
    let namespace = kind.to_lowercase();
    let lane = Lane::in_namespace(plane, cluster, subject, &namespace)?;
    let lab = Lab::existing(plane, &namespace);
    let pvc = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    lab.create(
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "scratch"}, "spec": pvc}),
    )?;
    lane.create(&lane.subject.specs)?;
    lab.ready(&format!("dataset/{NAME}"))?;
    let kinds = [(FLUID, kind), (FLUID, "Dataset"), ("batch/v1", "Job"), ("v1", "ConfigMap")];
    let mirror = Mirror::start(&plane.client()?, &kinds.map(|(version, kind)| resource(version, kind)))?;
    let kills = trials(&Flow { lane, lab, mirror, kind, spec })?;
    println!("{kind}: {kills} kills");
    Ok(())
}

/// The moment at which only the Job shows that it was created, and one at random.
fn quick(flow: &Flow) -> Result<usize> {
    let seed = std::env::var("FOREBAY_SEED").map_or(Ok(1), |text| text.parse::<u64>())?;
    let number = Rng::with_seed(seed + flow.kind.len() as u64).usize(..12);
    ensure!(flow.live(Fate::IsDeleted, Fault::KillAfter, |call| call.resource == "jobs")?, "it wrote no Job");
    ensure!(flow.kill_at(number, Fate::Completes, Fault::KillAfter)?, "it has no write {number}");
    Ok(2)
}

fn whole(flow: &Flow) -> Result<usize> {
    let mut kills = 0;
    for fate in [Fate::Completes, Fate::IsDeleted] {
        for kill in [Fault::KillBefore, Fault::KillAfter] {
            // Until a life has no write with that number.
            let mut number = 0;
            while flow.kill_at(number, fate, kill.clone())? {
                number += 1;
            }
            ensure!(number > 0, "no write was seen");
            kills += number;
        }
    }
    Ok(kills)
}

macro_rules! for_kinds {
    ($($kind:ident),*) => {
        mod quick {
            $(#[test]
            fn $kind() -> anyhow::Result<()> {
                super::with_flow(super::$kind(), super::quick)
            })*
        }

        mod whole {
            $(#[test]
            #[ignore = "run by `cargo xtask faults`"]
            fn $kind() -> anyhow::Result<()> {
                super::with_flow(super::$kind(), super::whole)
            })*
        }
    };
}

for_kinds!(load, process, migrate, backup);
