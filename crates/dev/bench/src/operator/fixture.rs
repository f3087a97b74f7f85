//! A control plane, and the user who creates and deletes Datasets on it.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use forebay_testkit::{ControlPlane, Mirror, Options, Process, Request, block_on, eventually, resource};
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::{Value, from_value, json};

pub const FLUID: &str = "data.fluid.io/v1alpha1";
pub const NAMESPACE: &str = "bench";
/// So long without a request means that the operator has settled.
const QUIET: Duration = Duration::from_secs(2);

pub struct Fixture {
    pub client: Client,
    pub mirror: Mirror,
    /// More of each Dataset's mount.
    pub mount: Value,
    pub plane: ControlPlane,
}

impl Fixture {
    pub fn new() -> Result<Self> {
        let plane = ControlPlane::start(Options { controllers: true, workloads: true, ..Options::default() })?;
        let kubectl = plane.kubectl();
        kubectl.run(&["create", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/../../../deploy/crds")])?;
        plane.await_crds()?;
        kubectl.run(&["create", "namespace", NAMESPACE])?;
        let profile = json!({"fileSystemType": "nfs", "fuse": {"image": "nfs-fuse:1"}});
        kubectl.create(object(FLUID, "ThinRuntimeProfile", "bench", json!({"spec": profile})))?;
        let kinds =
            [(FLUID, "Dataset"), (FLUID, "ThinRuntime"), ("v1", "PersistentVolume"), ("v1", "PersistentVolumeClaim")];
        let client = plane.client()?;
        let mirror = Mirror::start(&client, &kinds.map(|(version, kind)| resource(version, kind)))?;
        Ok(Self { client, mirror, mount: json!({}), plane })
    }

    /// Starts Forebay with these flags, and waits for it to settle.
    pub fn operator(&self, flags: &[&str]) -> Result<Process> {
        self.start(Command::new(crate::forebay()?).arg("run").args(flags))
    }

    pub fn start(&self, command: &mut Command) -> Result<Process> {
        let before = self.plane.requests()?.len();
        let process = self.plane.spawn("operator", command)?;
        eventually("its first watch", || {
            process.ensure_running()?;
            ensure!(self.plane.requests()?[before..].iter().any(|request| request.verb == "watch"), "there is none");
            Ok(())
        })?;
        self.settle().map(|_| process)
    }

    /// Waits until the operator has stopped making requests, and returns all that it has made.
    pub fn settle(&self) -> Result<Vec<Request>> {
        let mut before = self.plane.requests()?.len();
        eventually("the operator to settle", || {
            sleep(QUIET);
            let requests = self.plane.requests()?;
            ensure!(
                std::mem::replace(&mut before, requests.len()) == requests.len(),
                "its last was {:?}",
                requests.last()
            );
            Ok(requests)
        })
    }

    pub fn api(&self, version: &str, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), NAMESPACE, &resource(version, kind))
    }

    pub fn create(&self, kind: &str, name: &str, spec: Value) -> Result<()> {
        let object = from_value(object(FLUID, kind, name, json!({"spec": spec})))?;
        block_on(self.api(FLUID, kind).create(&Default::default(), &object)).map(drop)
    }

    /// Creates the pairs one after the other. Returns the seconds until each is `Bound` and has its PVC.
    pub fn bind(&self, names: &[String]) -> Result<f64> {
        let began = Instant::now();
        for name in names {
            let mut mount = self.mount.clone();
            (mount["name"], mount["mountPoint"]) = ("data".into(), format!("nfs://server/{name}").into());
            self.create("Dataset", name, json!({"mounts": [mount]}))?;
            self.create("ThinRuntime", name, json!({"profileName": "bench"}))?;
        }
        let is_usable = |name: &str| {
            self.mirror.get("Dataset", NAMESPACE, name).is_some_and(|dataset| dataset["status"]["phase"] == "Bound")
                && self.mirror.get("PersistentVolumeClaim", NAMESPACE, name).is_some()
        };
        names.iter().try_for_each(|name| wait(began, || is_usable(name)))?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// The median seconds to bind one Dataset, of so many.
    pub fn bind_singly(&self, prefix: &str, count: usize) -> Result<(f64, Vec<String>)> {
        let names = names(prefix, count);
        let mut seconds = Vec::new();
        for name in names.chunks(1) {
            seconds.push(self.bind(name)?);
            sleep(Duration::from_millis(300));
        }
        Ok((crate::table::median(seconds), names))
    }

    /// Deletes all pairs, and returns the seconds until they and their volumes are gone.
    pub fn delete(&self, names: &[String]) -> Result<f64> {
        let pvcs = || self.mirror.all("PersistentVolumeClaim");
        wait(Instant::now(), || pvcs().iter().all(|pvc| pvc["status"]["phase"] == "Bound"))?;
        let began = Instant::now();
        for (name, kind) in names.iter().flat_map(|name| [(name, "Dataset"), (name, "ThinRuntime")]) {
            block_on(self.api(FLUID, kind).delete_opt(name, &Default::default()))?;
        }
        self.mirror.kinds().try_for_each(|kind| wait(began, || self.mirror.all(kind).is_empty()))?;
        Ok(began.elapsed().as_secs_f64())
    }
}

pub fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{prefix}-{index:04}")).collect()
}

pub fn object(version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = version.into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = name.into();
    body
}

/// Looks often, since the wait is what is measured.
pub fn wait(began: Instant, is_done: impl Fn() -> bool) -> Result<()> {
    while !is_done() {
        ensure!(began.elapsed() < Duration::from_secs(600), "it was not done in ten minutes");
        sleep((began.elapsed() / 200).max(Duration::from_millis(1)));
    }
    Ok(())
}
