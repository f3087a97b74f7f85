//! The conformance suite that every cache engine must pass.

use anyhow::Result;
use forebay_cacheruntime::ClassEngine;
use forebay_cacheruntime::api::CacheRuntimeClass;
use forebay_core::cache::{Cached, Settings};
use forebay_testkit::conformance::Conformance;
use forebay_testkit::distributed::{Masters, answers};
use forebay_testkit::world::{bucket, cache_class};
use serde_json::json;

#[test]
fn it_passes_the_suite() -> Result<()> {
    let masters = Masters::new(|call, state| {
        let mut config = bucket();
        config["mounts"][0]["path"] = "/train".into();
        state.runtime_json = config.to_string();
        answers::cacheruntime(call, state)
    });
    let engine = move || Cached::new(ClassEngine::default(), Settings::default()).with_transport(masters.clone());
    let escaping = json!({"hostPath": {"paths": ["/a/../b"], "quotas": ["1Gi"]}});
    Conformance::new(engine, bucket(), json!({"runtimeClassName": "demo", "worker": {"replicas": 2}}))
        .with(json!(CacheRuntimeClass::definition()))
        .with(cache_class("demo"))
        .edit(json!({"client": {"runtimeVersion": {"image": "edited/image"}}}), "edited/image")
        .mistake(json!({"worker": {"tieredStore": {"levels": [escaping]}}}), "levels[0].hostPath.paths")
        .run()
}
