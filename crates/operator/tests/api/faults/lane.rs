//! A namespace with three nodes, and an operator of its own behind the proxy.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use forebay_core::admin::Output;
use forebay_testkit::distributed;
use forebay_testkit::faults::{Names, Rig, State};
use forebay_testkit::world::{self, condition, forebay};
use forebay_testkit::{ControlPlane, Mirror, Options, StandInChecks, StandInNodes, block_on, eventually, resource};
use kube::api::{DynamicObject, Patch};
use kube::{Api, Client};
use serde_json::{Value, from_value, json};

use super::subjects::Subject;

const FLUID: &str = "data.fluid.io/v1alpha1";
#[rustfmt::skip]
const KINDS: [(&str, &str); 21] = [
    (FLUID, "Dataset"), (FLUID, "ThinRuntime"), (FLUID, "AlluxioRuntime"), (FLUID, "JindoRuntime"),
    (FLUID, "JuiceFSRuntime"), ("scylla.scylladb.com/v1alpha1", "NodeConfig"), ("apps/v1", "DaemonSet"),
    ("apps/v1", "StatefulSet"), ("policy/v1", "PodDisruptionBudget"), ("rbac.authorization.k8s.io/v1", "Role"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"), ("v1", "ServiceAccount"), ("v1", "ConfigMap"), ("v1", "Service"),
    ("v1", "PersistentVolume"), ("v1", "PersistentVolumeClaim"), ("v1", "Pod"), ("v1", "Node"),
    ("networking.k8s.io/v1", "NetworkPolicy"), (FLUID, "CacheRuntime"), (FLUID, "VineyardRuntime"),
];
pub const NAME: &str = "pics";
/// Longer than the operator waits before it reports a wait.
const QUIET: Duration = Duration::from_millis(1500);

pub struct Cluster {
    pub mirror: Arc<Mirror>,
    client: Client,
    _nodes: StandInNodes,
    _checks: StandInChecks,
}

impl Cluster {
    pub fn start() -> Result<(ControlPlane, Self)> {
        let plane = world::plane_with(Options { workloads: true, ..Options::default() })?;
        world::install_crds(&plane)?;
        let profile = json!({"fileSystemType": "nfs", "fuse": {"image": "nfs:1"}});
        plane.kubectl().apply(world::object("ThinRuntimeProfile", "nfs", profile))?;
        plane.kubectl().apply(world::cache_class("demo"))?;
        let client = plane.client()?;
        let mirror = Arc::new(Mirror::start(&client, &KINDS.map(|(version, kind)| resource(version, kind)))?);
        let checks = world::pass_checks(&plane)?;
        Ok((plane, Self { mirror, _nodes: StandInNodes::start(&client)?, _checks: checks, client }))
    }
}

/// The stand-in engine's state, by the UID of the pod that holds it; replicated masters share their StatefulSet's.
type Engines = Arc<Mutex<BTreeMap<String, distributed::State>>>;

pub struct Lane<'a> {
    pub subject: Subject,
    pub rig: Rig,
    cluster: &'a Cluster,
    namespace: String,
    engines: Engines,
}

impl<'a> Lane<'a> {
    pub fn new(plane: &ControlPlane, cluster: &'a Cluster, subject: Subject) -> Result<Self> {
        let namespace = if subject.specs[0].is_null() { "forebay-node-setup" } else { subject.engine };
        Self::in_namespace(plane, cluster, subject, namespace)
    }

    pub fn in_namespace(plane: &ControlPlane, cluster: &'a Cluster, subject: Subject, namespace: &str) -> Result<Self> {
        let namespace = namespace.to_owned();
        plane.kubectl().apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))?;
        for number in ["0", "1", "2"] {
            let labels = json!({"lane": subject.engine, "number": number});
            block_on(StandInNodes::add_node(&cluster.client, &format!("{namespace}-{number}"), labels, 1))?;
        }
        let engines = Engines::default();
        let mirror = cluster.mirror.clone();
        let home = namespace.clone();
        let states = engines.clone();
        let answer = subject.answer;
        let answer = move |pod: &str, words: &[&str]| {
            // The mirror may be a moment behind the operator.
            let holder = forebay_testkit::Wait::seconds(1).until("the pod", || holder(&mirror, &home, pod));
            let mut states = states.lock().unwrap();
            let Ok(holder) = holder else { return Output::new(false, "", "no such pod") };
            let state = states.entry(holder).or_default();
            if let Some(config) = mirror.get("ConfigMap", &home, &format!("fluid-runtime-config-{NAME}")) {
                state.runtime_json = config["data"]["runtime.json"].as_str().unwrap().into();
            }
            answer(words, state)
        };
        let mut operator = forebay();
        operator.args([
            "run",
            "--metrics-addr=0",
            "--engines",
            if subject.kind == "ThinRuntime" { "thin" } else { subject.engine },
            "--runtime-node-port-range",
            State::PORTS,
        ]);
        let rig = Rig::start(plane, &namespace, operator, Box::new(answer))?;
        Ok(Self { subject, rig, cluster, namespace, engines })
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        let resource = resource(KINDS.iter().find(|entry| entry.1 == kind).unwrap().0, kind);
        match kind {
            "Node" | "NodeConfig" => Api::all_with(self.cluster.client.clone(), &resource),
            _ => Api::namespaced_with(self.cluster.client.clone(), &self.namespace, &resource),
        }
    }

    /// The user's objects: each one's place in a pair of specs, and its kind.
    fn kinds(&self) -> Vec<(usize, &'static str)> {
        [(0, "Dataset"), (1, self.subject.kind)]
            .into_iter()
            .filter(|entry| !self.subject.specs[entry.0].is_null())
            .collect()
    }

    pub fn create(&self, specs: &[Value; 2]) -> Result<()> {
        self.kinds().into_iter().try_for_each(|(index, kind)| {
            let version = KINDS.iter().find(|entry| entry.1 == kind).unwrap().0;
            let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": NAME}, "spec": specs[index]});
            block_on(self.api(kind).create(&Default::default(), &from_value(object)?)).map(drop)
        })
    }

    pub fn patch(&self, specs: &[Value; 2]) -> Result<()> {
        self.kinds().into_iter().try_for_each(|(index, kind)| self.merge(kind, NAME, json!({"spec": specs[index]})))
    }

    fn merge(&self, kind: &str, name: &str, patch: Value) -> Result<()> {
        block_on(self.api(kind).patch(name, &Default::default(), &Patch::Merge(patch))).map(drop)
    }

    pub fn specs(&self) -> Result<[Value; 2]> {
        let mut specs = [Value::Null, Value::Null];
        for (index, kind) in self.kinds() {
            specs[index] = block_on(self.api(kind).get(NAME))?.data["spec"].take();
        }
        Ok(specs)
    }

    /// Labels a node as the CSI plugin does for a reader.
    pub fn start_reader(&self) -> Result<()> {
        let labels =
            ["fluid.io", "forebay.io"].map(|domain| (format!("{domain}/f-{}-{NAME}", self.namespace), json!("true")));
        let labels: Value = labels.into_iter().filter(|_| self.kinds().len() > 1).collect();
        self.merge("Node", &format!("{}-2", self.namespace), json!({"metadata": {"labels": labels}}))
    }

    /// Deletes the first object, which also deletes the other, and waits until the names are free.
    pub fn delete(&self) -> Result<()> {
        block_on(self.api(self.kinds()[0].1).delete(NAME, &Default::default()))?;
        self.until("the deletion", || {
            self.kinds().iter().try_for_each(|(_, kind)| match block_on(self.api(kind).get_opt(NAME))? {
                Some(left) => anyhow::bail!("the {kind} has {}", left.data["status"]["conditions"]),
                None => Ok(()),
            })
        })
    }

    /// What the agents of all NodeConfigs share stays, so only this lets the next life make it too.
    pub fn remove_account(&self) {
        for kind in ["ServiceAccount", "Role", "RoleBinding"] {
            let _ = block_on(self.api(kind).delete("forebay-node-agent", &Default::default()));
        }
    }

    /// Each object's kind and name, and the object.
    pub fn objects(&self) -> Vec<(String, Arc<Value>)> {
        let is_mine = |kind: &str, object: &Value| match object["metadata"]["namespace"].as_str() {
            Some(namespace) => namespace == self.namespace,
            None => {
                kind == self.subject.kind || object["metadata"]["name"].as_str().unwrap().starts_with(&self.namespace)
            }
        };
        let of_kind = |kind: &'a str| {
            let all = self.cluster.mirror.all(kind).into_iter().filter(move |object| is_mine(kind, object));
            all.map(move |object| (format!("{kind} {}", name(&object)), object))
        };
        let mut all: Vec<_> = self.cluster.mirror.kinds().flat_map(of_kind).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    pub fn state(&self, names: &mut Names) -> Result<State> {
        let objects = self.objects().into_iter().map(|(id, object)| {
            let mut object = (*object).clone();
            match id.split(' ').next() {
                Some("Pod") => object = json!({"uid": object["metadata"]["uid"], "node": object["spec"]["nodeName"]}),
                Some("DaemonSet" | "StatefulSet" | "PodDisruptionBudget") => object["status"] = Value::Null,
                _ => {}
            }
            (id, object)
        });
        let masters = ["master-0", "jindofs-master-0"].map(|suffix| format!("{NAME}-{suffix}"));
        let holder = masters.iter().find_map(|pod| holder(&self.cluster.mirror, &self.namespace, pod).ok());
        let mounts = holder.and_then(|pod| Some(self.engines.lock().unwrap().get(&pod)?.mounts.clone()));
        State::of(objects.chain([("The engine".into(), json!({"mounts": mounts}))]), names)
    }

    /// For a run with no fault: the state once all is ready, or gone, and nothing moves.
    pub fn settled_state(&self, names: &mut Names) -> Result<State> {
        let versions =
            || self.objects().iter().map(|(_, object)| object["metadata"]["resourceVersion"].to_string()).collect();
        let mut last: (String, Instant) = (String::new(), Instant::now());
        self.until("all to settle", || {
            let now: String = versions();
            if now != last.0 {
                last = (now, Instant::now());
            }
            self.objects().iter().try_for_each(|(id, object)| {
                ensure!(is_settled(id, object), "{id} has {}", object["status"]);
                Ok(())
            })?;
            ensure!(last.1.elapsed() > QUIET, "it still changes");
            Ok(())
        })?;
        self.state(names)
    }

    pub fn reach(&self, expected: &State, names: &mut Names) -> Result<()> {
        self.until("the state of a run with no fault", || {
            // An operator whose watch lags makes the account again for a NodeConfig that is gone.
            if self.subject.kind == "NodeConfig" && block_on(self.api("NodeConfig").get_opt(NAME))?.is_none() {
                self.remove_account();
            }
            self.state(&mut names.clone())?.require_same(expected)
        })?;
        self.state(names).map(drop)
    }

    fn until(&self, what: &str, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let outcome =
            eventually(what, || self.rig.ensure_running().map_or_else(|error| Ok(Err(error)), |()| check().map(Ok)));
        outcome.flatten().with_context(|| {
            let calls: Vec<String> =
                self.rig.take_calls().iter().filter(|call| is_informative(call)).map(ToString::to_string).collect();
            format!(
                "the last calls were\n  {}\nand the log\n{}\n",
                calls[calls.len().saturating_sub(60)..].join("\n  "),
                self.rig.log()
            )
        })
    }
}

fn is_informative(call: &forebay_testkit::faults::Call) -> bool {
    call.fault.is_some() || call.verb == forebay_testkit::faults::Verb::Write
}

/// A DaemonSet's pod is known by its node, since its name is random.
fn name(object: &Value) -> String {
    match object["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet" {
        true => format!("{} on {}", object["metadata"]["generateName"], object["spec"]["nodeName"]),
        false => object["metadata"]["name"].as_str().unwrap().into(),
    }
}

fn holder(mirror: &Mirror, namespace: &str, pod: &str) -> Result<String> {
    let pod = mirror.get("Pod", namespace, pod).context("there is none")?;
    let set =
        mirror.get("StatefulSet", namespace, pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap_or(""));
    Ok(set.filter(|set| set["spec"]["replicas"].as_u64() > Some(1)).unwrap_or(pod)["metadata"]["uid"].to_string())
}

fn is_settled(id: &str, object: &Value) -> bool {
    let status = &object["status"];
    let metadata = &object["metadata"];
    let is_current = status["observedGeneration"] == metadata["generation"];
    metadata["deletionTimestamp"].is_null()
        && match id.split(' ').next().unwrap_or_default() {
            "Pod" => status["phase"] == "Running",
            "PersistentVolume" | "PersistentVolumeClaim" => status["phase"] == "Bound",
            "DaemonSet" => is_current && status["numberReady"] == status["desiredNumberScheduled"],
            "StatefulSet" => {
                let counts = ["replicas", "readyReplicas", "updatedReplicas"];
                is_current && counts.iter().all(|count| status[count] == object["spec"]["replicas"])
            }
            "NodeConfig" => is_current && condition(object, "Reconciled")["status"] == "True",
            kind if kind == "Dataset" || kind.ends_with("Runtime") => {
                is_current
                    && condition(object, "Ready")["status"] == "True"
                    && !status.to_string().contains("Calculating")
            }
            _ => true,
        }
}
