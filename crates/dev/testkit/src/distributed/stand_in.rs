//! Stand-ins that take the operator's calls to an engine. No real engine runs here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use forebay_core::admin::{Output, Transport};

/// Answers a call as the engine would, with a cache of 2 GiB and sources of 3 files and 8 MiB.
pub type Answer = fn(&[&str], &mut State) -> Output;

/// What the stand-in holds for one namespace.
#[derive(Default)]
pub struct State {
    /// Paths and their addresses.
    pub mounts: BTreeMap<String, String>,
    pub cached_mib: u64,
    /// Each call: the pod, then the command's words, or `GET` and the path.
    pub calls: Vec<Vec<String>>,
    /// How often a source was mounted.
    pub mounted: usize,
    pub freed: bool,
    /// Whether the master has the marker of a restore.
    pub is_restoring: bool,
    /// Makes mounting fail with this text.
    pub refusal: Option<String>,
    /// Makes a look at a source fail with this text.
    pub store_error: Option<String>,
    /// The keys and values of a Secret, as the pods' files have them.
    pub secret: BTreeMap<&'static str, &'static str>,
    /// A CacheRuntime's `runtime.json`, as the pods have it.
    pub runtime_json: String,
    /// Replaces the report.
    pub garbage: Option<String>,
    pub hung_pods: Vec<String>,
}

impl State {
    pub fn mount(&mut self, path: &str, address: &str) -> Output {
        if let Some(refusal) = &self.refusal {
            return Output::new(false, "", refusal);
        }
        self.mounted += 1;
        self.mounts.insert(path.into(), address.into());
        Output::new(true, "", "")
    }
}

#[derive(Default)]
pub(super) struct StandIn(pub(super) Mutex<BTreeMap<String, (Answer, State)>>);

#[async_trait]
impl Transport for StandIn {
    async fn exec(&self, namespace: &str, pod: &str, _: &str, command: Vec<String>) -> forebay_core::Result<Output> {
        let output = self.0.lock().unwrap().get_mut(namespace).and_then(|(answer, state)| {
            state.calls.push([vec![pod.into()], command.clone()].concat());
            let words: Vec<&str> = command.iter().map(String::as_str).collect();
            state.hung_pods.iter().all(|hung| hung != pod).then(|| answer(&words, state))
        });
        match output {
            Some(output) => Ok(output),
            None => std::future::pending().await,
        }
    }

    async fn get(&self, namespace: &str, pod: &str, _: u16, path: &str) -> forebay_core::Result<String> {
        let output = self.exec(namespace, pod, "", vec!["GET".into(), path.into()]).await?;
        let failure = || forebay_core::Error::transient("ApiError", format!("asking for {path}: {}", output.stderr));
        if output.success { Ok(output.stdout) } else { Err(failure()) }
    }
}

/// A stand-in for the masters of any number of runtimes, by their pods' names.
pub struct Masters(Answer, Mutex<BTreeMap<String, State>>);

impl Masters {
    pub fn new(answer: Answer) -> Arc<Self> {
        Arc::new(Self(answer, Mutex::default()))
    }
}

#[async_trait]
impl Transport for Masters {
    async fn exec(&self, _: &str, pod: &str, _: &str, command: Vec<String>) -> forebay_core::Result<Output> {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        Ok((self.0)(&words, self.1.lock().unwrap().entry(pod.into()).or_default()))
    }

    async fn get(&self, namespace: &str, pod: &str, _: u16, path: &str) -> forebay_core::Result<String> {
        Ok(self.exec(namespace, pod, "", vec!["GET".into(), path.into()]).await?.stdout)
    }
}
