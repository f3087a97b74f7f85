//! An operator in this process, whose calls to the engine go to a stand-in, and a namespace for each test.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use forebay_core::Operator;
use forebay_core::cache::{CacheEngine, Cached, EngineHandle, References, Settings};
use forebay_core::catalog::Target;
use forebay_dataset::DatasetEngine;
use forebay_thin::ThinRuntime;
use forebay_webhook::Options;
use kube::CustomResourceExt;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::stand_in::{Answer, StandIn, State};
use crate::world::{self, Lab, object, webhook, with};
use crate::{ControlPlane, Shared, block_on};

pub const PORTS: std::ops::RangeInclusive<u16> = 21000..=21199;

/// How the shared tests drive one engine.
pub struct Kind {
    pub kind: &'static str,
    /// The start of its tests' namespaces.
    pub short: &'static str,
    /// What stands between the runtime's name and `master`, `worker` or `fuse`.
    pub infix: &'static str,
    /// Its name in node labels.
    pub label: &'static str,
    /// The options for an S3 key's id and secret.
    pub keys: [&'static str; 2],
    /// An S3 option that takes any text.
    pub text_option: &'static str,
    pub answer: Answer,
    /// `Shared::new(World::start::<TheEngine>)`.
    pub world: Shared<World>,
}

/// The control plane and the operator that one engine's tests share.
pub struct World {
    plane: ControlPlane,
    stand_in: Arc<StandIn>,
}

impl World {
    pub fn start<E: CacheEngine<Runtime: CustomResourceExt> + Default>() -> Result<Self> {
        let plane = world::plane()?;
        world::install_crds(&plane)?;
        start_webhook(&plane, ApiResource::erase::<E::Runtime>(&()).kind)?;
        let stand_in = Arc::new(StandIn::default());
        let mut settings = Settings::default();
        settings.port_range = PORTS;
        settings.poll_interval = Duration::from_millis(300);
        settings.call_timeout = Duration::from_secs(2);
        settings.peer_proxy_image = Some("forebay:1".into());

        let mut operator = Operator::new(plane.operator_client()?);
        operator.add(References::<ThinRuntime>::new("thin", settings.clone()));
        let engines = vec![EngineHandle::new(E::default())];
        forebay_dataops::install(&mut Target::Operator(&mut operator), engines, "forebay:1", &settings);
        operator.add(Cached::new(E::default(), settings).with_transport(stand_in.clone()));
        let thin = ApiResource::erase::<ThinRuntime>(&());
        let runtimes = vec![ApiResource::erase::<E::Runtime>(&()), thin.clone()];
        operator.add(DatasetEngine::new(runtimes).with_references(thin));
        std::thread::spawn(move || block_on(operator.run(|| (), std::future::pending())).unwrap());
        Ok(Self { plane, stand_in })
    }
}

fn start_webhook(plane: &ControlPlane, runtime_kind: String) -> Result<()> {
    webhook::grant_rights(plane)?;
    let mut options = Options::new(([127, 0, 0, 1], 0).into(), webhook::NAMESPACE, "forebay:1");
    options.runtimes.push((runtime_kind, |_, _, _| ()));
    webhook::route(plane, [block_on(forebay_webhook::start(plane.operator_client()?, options))?.port(); 2])
}

/// A namespace for one pair, named `pics`. It is also that namespace's [`Lab`].
pub struct Scene<'a> {
    lab: Lab<'a>,
    pub kind: &'static Kind,
    stand_in: &'a StandIn,
}

impl<'a> std::ops::Deref for Scene<'a> {
    type Target = Lab<'a>;

    fn deref(&self) -> &Lab<'a> {
        &self.lab
    }
}

pub fn in_scene(kind: &'static Kind, name: &str, test: impl FnOnce(&Scene) -> Result<()>) -> Result<()> {
    let Some(World { plane, stand_in }) = kind.world.get()? else { return Ok(()) };
    let lab = Lab::new(plane, &format!("{}-{name}", kind.short))?;
    stand_in.0.lock().unwrap().insert(lab.name.clone(), (kind.answer, State::default()));
    let scene = Scene { lab, kind, stand_in };
    let outcome = test(&scene);
    // With no master there is nothing to poll, so a finished test takes no time from the others.
    stand_in.0.lock().unwrap().remove(&scene.name);
    outcome.and(scene.remove_pods())
}

impl Scene<'_> {
    pub fn engine<T>(&self, with_state: impl FnOnce(&mut State) -> T) -> T {
        let mut all: MutexGuard<_> = self.stand_in.0.lock().unwrap();
        with_state(&mut all.get_mut(&self.name).unwrap().1)
    }

    pub fn runtime(&self) -> String {
        format!("{}/pics", self.kind.kind)
    }

    /// `master` or `worker`.
    pub fn set(&self, part: &str) -> String {
        format!("statefulset/pics-{}{part}", self.kind.infix)
    }

    pub fn pod(&self, part: &str, index: i32) -> String {
        format!("pics-{}{part}-{index}", self.kind.infix)
    }

    /// Applies the pair, with two workers and a cache in memory unless `runtime` says otherwise.
    pub fn apply_pair(&self, dataset: Value, runtime: Value) -> Result<()> {
        let level = json!({"mediumtype": "MEM", "path": "/dev/shm", "quota": "1Gi"});
        let runtime = with(json!({"replicas": 2, "tieredstore": {"levels": [level]}}), runtime);
        let items = [object("Dataset", "pics", dataset), object(self.kind.kind, "pics", runtime)];
        self.apply(json!({"apiVersion": "v1", "kind": "List", "items": items}))
    }

    /// Does the work of a StatefulSet's controller and the kubelets: makes one more ready pod.
    pub fn start(&self, part: &str, index: i32) -> Result<()> {
        self.until(&self.set(part), |_| true)?;
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        self.pod_of(&self.set(part), &self.pod(part, index), &format!("{}-{index}", self.kind.short), ready)?;
        self.report(part, index + 1)
    }

    pub fn report(&self, part: &str, ready: i32) -> Result<()> {
        self.set_status(&self.set(part), json!({"replicas": ready, "readyReplicas": ready, "availableReplicas": ready}))
    }

    /// Starts one master and one worker, and waits for the Dataset.
    pub fn bind(&self) -> Result<Value> {
        self.start("master", 0)?;
        self.start("worker", 0)?;
        self.ready("dataset/pics")
    }

    /// Returns once the operator has polled the engine a few more times.
    pub fn await_polls(&self) -> Result<()> {
        let before = self.engine(|state| state.calls.len());
        crate::eventually_eq("more polls", true, || Ok(self.engine(|state| state.calls.len()) > before + 12))
    }
}
