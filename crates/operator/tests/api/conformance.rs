//! The conformance suite, for each cache engine.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use forebay_alluxio::AlluxioEngine;
use forebay_core::admin::{Output, Transport};
use forebay_core::cache::{Cached, Settings};
use forebay_jindocache::JindoEngine;
use forebay_juicefs::JuiceFsEngine;
use forebay_native::NativeEngine;
use forebay_testkit::StandInChecks;
use forebay_testkit::conformance::Conformance;
use forebay_thin::{ThinEngine, ThinRuntimeProfile};
use serde_json::{Value, json};

use crate::distributed::stand_in::Masters;
use crate::world::{bucket, object};

fn with_cache(path: &str) -> Value {
    json!({"replicas": 2, "tieredstore": {"levels": [{"mediumtype": "SSD", "path": path, "quota": "1Gi"}]}})
}

#[test]
fn thin() -> Result<()> {
    let engine = || Cached::new(ThinEngine::new("forebay"), Settings::default());
    let profile = object("ThinRuntimeProfile", "nfs", json!({"fileSystemType": "nfs", "fuse": {"image": "nfs:1"}}));
    let suite = Conformance::new(engine, bucket(), json!({"profileName": "nfs"})).with(profile);
    suite.with(json!(forebay_api::definition::<ThinRuntimeProfile>())).run()
}

#[test]
fn native() -> Result<()> {
    let engine = || Cached::new(NativeEngine::new("forebay"), Settings::default());
    let suite = Conformance::new(engine, bucket(), json!({"profileName": "native"})).verdict(StandInChecks::PASSED);
    suite.with(json!(forebay_api::definition::<ThinRuntimeProfile>())).run()
}

#[test]
fn alluxio() -> Result<()> {
    let masters = Masters::new(&crate::alluxio::ALLUXIO);
    let engine = move || Cached::new(AlluxioEngine::default(), Settings::default()).with_transport(masters.clone());
    Conformance::new(engine, bucket(), with_cache("/cache")).run()
}

#[test]
fn jindocache() -> Result<()> {
    let masters = Masters::new(&crate::jindocache::JINDO);
    let engine = move || Cached::new(JindoEngine::default(), Settings::default()).with_transport(masters.clone());
    Conformance::new(engine, bucket(), with_cache("/cache")).run()
}

/// Stands in for JuiceFS's workers, which are asked only for the volume's size.
struct Workers;

#[async_trait]
impl Transport for Workers {
    async fn exec(&self, _: &str, _: &str, _: &str, _: Vec<String>) -> forebay_core::Result<Output> {
        Ok(Output::new(true, "1024 3", ""))
    }

    async fn get(&self, _: &str, _: &str, _: u16, path: &str) -> forebay_core::Result<String> {
        panic!("a worker was asked for {path}")
    }
}

#[test]
fn juicefs() -> Result<()> {
    let engine = || Cached::new(JuiceFsEngine::new("forebay"), Settings::default()).with_transport(Arc::new(Workers));
    Conformance::new(engine, crate::juicefs::volume(), with_cache("/cache")).run()
}
