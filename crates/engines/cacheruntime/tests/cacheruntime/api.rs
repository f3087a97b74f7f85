//! CacheRuntimes on a real API server, against a stand-in for the engine.

mod conformance;

use anyhow::Result;
use forebay_cacheruntime::ClassEngine;
use forebay_testkit::distributed::{Kind, Scene, World, answers, in_scene};
use forebay_testkit::world::credentials::{set_secret, template, with_credentials};
use forebay_testkit::world::loads::a_cron_job_carries_every_field;
use forebay_testkit::world::{bucket, cache_class, condition, object, with};
use forebay_testkit::{Pod, Shared, eventually_eq};
use serde_json::{Value, json};

static CLASS: Kind = Kind {
    kind: "CacheRuntime",
    short: "class",
    infix: "",
    label: "cache",
    keys: ["id", "secret"],
    text_option: "region",
    answer: answers::cacheruntime,
    world: Shared::new(World::start::<ClassEngine>),
};

const CONFIG: &str = "configmap/fluid-runtime-config-pics";
const RUNTIME: &str = "cacheruntime/pics";

/// Applies the pair, on a class that is named after the namespace.
fn apply_pair(scene: &Scene, dataset: Value, runtime: Value) -> Result<()> {
    scene.apply(object("Dataset", "pics", dataset))?;
    scene.apply(object("CacheRuntime", "pics", with(runtime, json!({"runtimeClassName": scene.name}))))
}

/// Does the kubelet's work, once the ConfigMap has `text`.
fn deliver_config(scene: &Scene, text: &str) -> Result<()> {
    let config = scene.until(CONFIG, |config| config["data"].to_string().contains(text))?;
    scene.engine(|state| state.runtime_json = config["data"]["runtime.json"].as_str().unwrap().into());
    Ok(())
}

fn bind(scene: &Scene, dataset: Value, runtime: Value) -> Result<Value> {
    scene.apply(cache_class(&scene.name))?;
    apply_pair(scene, dataset, runtime)?;
    deliver_config(scene, "mounts")?;
    scene.bind()
}

fn edit_class(scene: &Scene, patch: Value) -> Result<()> {
    scene.patch(&format!("cacheruntimeclass/{}", scene.name), patch)
}

#[test]
fn it_binds_in_order_keeps_its_statistics_current_and_stands_still() -> Result<()> {
    in_scene(&CLASS, "life", |scene| {
        apply_pair(scene, bucket(), json!({"master": {"replicas": 2}}))?;
        scene.unready("dataset/pics", "CacheRuntimeClass \"class-life\" does not exist")?;
        scene.apply(cache_class(&scene.name))?;
        deliver_config(scene, "/train")?;
        scene.start("master", 0)?;
        let status =
            scene.until(RUNTIME, |runtime| runtime["status"]["master"]["readyReplicas"] == 1)?["status"].take();
        assert_eq!([&status["master"]["phase"], &status["valueFile"]], ["NotReady", "fluid-runtime-config-pics"]);
        assert!(!scene.exists(&scene.set("worker"))? && !scene.exists("pvc/pics")?);

        scene.start("master", 1)?;
        scene.start("worker", 0)?;
        assert_eq!(scene.ready("dataset/pics")?["status"]["runtimes"][0]["type"], "cache");
        assert_eq!(scene.get(&["pv/class-life-pics"])?["spec"]["csi"]["volumeAttributes"]["mount_type"], "cache");
        scene.engine(|state| state.cached_mib = 3);
        scene.until("dataset/pics", |dataset| dataset["status"]["cacheStates"]["cached"] == "3.00MiB")?;
        let counts = json!({"desiredNumberScheduled": 3, "currentNumberScheduled": 3, "numberReady": 3});
        scene.set_status("daemonset/pics-client", counts)?;
        scene.until(RUNTIME, |runtime| runtime["status"]["client"]["readyReplicas"] == 3)?;
        scene.await_polls()?;
        let before = (scene.writes()?.len(), scene.engine(|state| state.mounted));
        scene.await_polls()?;
        assert_eq!((scene.writes()?.len(), scene.engine(|state| state.mounted)), before);

        scene.engine(|state| state.garbage = Some("gibberish".into()));
        let dataset = scene.until("dataset/pics", |dataset| condition(dataset, "CountFailed")["status"] == "True")?;
        assert_eq!([&dataset["status"]["phase"], &dataset["status"]["cacheStates"]["cached"]], ["Bound", "3.00MiB"]);

        scene.run(&["delete", "--wait=false", &scene.set("worker")])?;
        assert_eq!(scene.unready("dataset/pics", "worker has no ready pod")?["status"]["phase"], "Failed");
        scene.report("worker", 1)?;
        scene.ready("dataset/pics").map(drop)
    })
}

#[test]
fn the_sources_are_mounted_again_after_an_edit_and_after_a_masters_restart() -> Result<()> {
    in_scene(&CLASS, "mounts", |scene| {
        bind(scene, bucket(), json!({}))?;
        let mount = json!({"name": "train", "mountPoint": "s3://other", "options": {"region": "a b&c'd$e"}});
        scene.patch("dataset/pics", json!({"spec": {"mounts": [mount]}}))?;
        // The path is the same, so a run on the master's old file would pass for a success.
        scene.unready("dataset/pics", "is mounting the sources")?;
        assert_eq!(scene.engine(|state| state.mounted), 1);
        deliver_config(scene, "a b&c'd$e")?;
        scene.ready("dataset/pics")?;
        assert_eq!(scene.engine(|state| state.mounts["/train"].clone()), "s3://other");

        scene.remove_pod(&scene.pod("master", 0))?;
        scene.report("master", 0)?;
        scene.unready("dataset/pics", "master is not ready")?;
        scene.start("master", 0)?;
        scene.ready("dataset/pics")?;
        assert_eq!(scene.engine(|state| state.mounted), 3);
        Ok(())
    })
}

#[test]
fn a_new_key_is_put_to_use_and_a_refusal_shows_without_it() -> Result<()> {
    in_scene(&CLASS, "keys", |scene| {
        set_secret(scene, "CANARY-old")?;
        scene.engine(|state| state.secret = [("id", "CANARY-id"), ("secret", "CANARY-old")].into());
        bind(scene, with_credentials(CLASS.keys), json!({}))?;
        let [master, worker] = ["master", "worker"].map(|part| template(scene, &scene.set(part)).unwrap());
        scene.engine(|state| {
            state.secret.insert("secret", "CANARY-91c4");
            state.refusal = Some("Access denied for CANARY-id:CANARY-91c4".into());
        });
        set_secret(scene, "CANARY-91c4")?;
        scene.unready("dataset/pics", "Access denied for [hidden]:[hidden]")?;
        scene.engine(|state| state.refusal = None);
        scene.ready("dataset/pics")?;
        assert_eq!(scene.engine(|state| state.mounted), 2);
        assert_eq!(template(scene, &scene.set("master"))?, master);
        assert_ne!(template(scene, &scene.set("worker"))?, worker);
        let created = scene.get(&["dataset,cacheruntime,statefulset,daemonset,configmap,pods,events"])?;
        assert!(!format!("{created}{:?}", scene.engine(|state| state.calls.clone())).contains("CANARY"));
        Ok(())
    })
}

#[test]
fn edits_of_the_class_apply_and_each_runtime_has_its_own_files() -> Result<()> {
    in_scene(&CLASS, "edits", |scene| {
        bind(scene, bucket(), json!({}))?;
        scene.apply(object("Dataset", "other", bucket()))?;
        scene.apply(object("CacheRuntime", "other", json!({"runtimeClassName": scene.name})))?;
        let pod = json!({"containers": [{"name": "client", "image": "engine:2"}]});
        let files = json!({"configMaps": [{"name": "files", "data": {"settings": "2"}}]});
        edit_class(scene, json!({"extraResources": files, "topology": {"client": {"template": {"spec": pod}}}}))?;
        scene.until("daemonset/pics-client", |set| set["spec"].to_string().contains("engine:2"))?;
        for name in ["pics", "other"] {
            let files = scene.until(&format!("configmap/{name}-class-files"), |map| map["data"]["settings"] == "2")?;
            assert_eq!(files["metadata"]["ownerReferences"][0]["name"], name);
        }

        edit_class(scene, json!({"topology": {"master": null, "worker": null}}))?;
        eventually_eq("the servers to go", [""; 0], || scene.names("statefulsets"))?;
        scene
            .until(RUNTIME, |runtime| runtime["status"]["master"].is_null() && runtime["status"]["worker"].is_null())?;
        scene.ready("dataset/pics").map(drop)
    })
}

#[test]
fn with_no_client_applications_get_the_services_address_once_the_readers_have_gone() -> Result<()> {
    in_scene(&CLASS, "service", |scene| {
        bind(scene, bucket(), json!({}))?;
        scene.create(Pod::new("reader", &["true"]).with_claim("pics", "/data").manifest())?;
        edit_class(scene, json!({"topology": {"client": null}}))?;
        scene.unready("dataset/pics", "the Dataset's PVC must go")?;
        assert!(scene.exists("daemonset/pics-client")? && scene.exists("pvc/pics")?);

        scene.remove_pod("reader")?;
        let dataset = scene.until("dataset/pics", |dataset| dataset["status"]["hcfs"].is_object())?;
        let address = "svc-pics-master.class-service.svc:7000";
        assert_eq!([&dataset["status"]["phase"], &dataset["status"]["hcfs"]["endpoint"]], ["Bound", address]);
        assert_eq!(scene.get(&["configmap/pics-endpoints"])?["data"]["FLUID_WORKER_PORT"], "7000");
        assert!(scene.names("daemonsets,pvc")?.is_empty() && !scene.exists("pv/class-service-pics")?);
        assert!(scene.get(&[RUNTIME])?["status"]["client"].is_null());
        assert!(scene.get(&["networkpolicy/pics-servers"])?["spec"]["ingress"].to_string().contains("7000"));

        scene.apply(cache_class(&scene.name))?;
        scene.until("pvc/pics", |pvc| pvc["status"]["phase"] == "Bound")?;
        scene.delete("dataset/pics")
    })
}

#[test]
fn a_cron_load_carries_its_fields_and_its_path_whole() -> Result<()> {
    in_scene(&CLASS, "load", |scene| {
        bind(scene, bucket(), json!({}))?;
        a_cron_job_carries_every_field(scene, CLASS.label)?;
        let pod = scene.get(&["cronjob/nightly-loader-job"])?["spec"]["jobTemplate"]["spec"]["template"]["spec"].take();
        let container = &pod["containers"][0];
        assert_eq!([&container["command"][0], &container["env"][3]["value"]], ["load", "/day=2024-01-01 00:00"]);
        assert!(pod["volumes"].to_string().contains("fluid-runtime-config-pics"));
        Ok(())
    })
}

#[test]
fn a_long_namespace_binds_and_an_unusable_name_is_refused() -> Result<()> {
    in_scene(&CLASS, &"n".repeat(49), |scene| {
        bind(scene, bucket(), json!({}))?;
        let runtime = |name: &str| object("CacheRuntime", name, json!({"runtimeClassName": scene.name}));
        assert!(format!("{:#}", scene.apply(runtime("7up")).unwrap_err()).contains("must start with a letter"));
        let long = "a".repeat(53);
        scene.apply(object("Dataset", &long, bucket()))?;
        scene.apply(runtime(&long))?;
        scene.unready(&format!("dataset/{long}"), "use a shorter name")?;
        scene.delete(&format!("dataset/{long}"))
    })
}
