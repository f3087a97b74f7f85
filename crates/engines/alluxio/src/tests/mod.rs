//! Tests of the engine through the traits that core calls.

mod admin_calls;
mod backup;
mod master;
mod rendering;
mod validation;
mod writes;

use std::sync::Arc;

use forebay_api::Naming;
use forebay_core::MockReader;
use forebay_core::admin::Admin;
use forebay_core::cache::{Binding, CacheEngine, Layout, Settings};
use serde_json::{Value, from_value, json};

use crate::AlluxioEngine;

const AWKWARD: &str = "a b&c'd$e";

struct Rendered {
    objects: Vec<Value>,
    layout: Layout,
    admin: Arc<dyn Admin>,
}

impl Rendered {
    fn object(&self, name: &str) -> &Value {
        self.objects.iter().find(|object| object["metadata"]["name"] == format!("pics-{name}")).unwrap()
    }

    fn template(&self, workload: &str) -> &Value {
        &self.object(workload)["spec"]["template"]
    }

    fn container(&self, workload: &str) -> &Value {
        &self.template(workload)["spec"]["containers"][0]
    }

    fn text(&self, config_map: &str, key: &str) -> &str {
        self.object(config_map)["data"][key].as_str().unwrap()
    }

    fn has_option(&self, variable: &str, option: &str) -> bool {
        self.text("config", variable).split(' ').any(|word| word == option)
    }
}

/// Two workers are ready. Any PVC or ConfigMap exists, and node ports count up from 21000.
async fn render(dataset: Value, runtime: Value) -> Result<Rendered, String> {
    render_beside(json!({}), dataset, runtime).await
}

/// `sets` are the live StatefulSets, by name.
async fn render_beside(sets: Value, dataset: Value, runtime: Value) -> Result<Rendered, String> {
    render_with(sets, dataset, runtime, |_| ()).await
}

/// `edit` does to the binding what core would.
async fn render_with(
    sets: Value,
    dataset: Value,
    runtime: Value,
    edit: impl FnOnce(&mut Binding),
) -> Result<Rendered, String> {
    let metadata = json!({"namespace": "lab", "name": "pics", "uid": "u-1"});
    let dataset = from_value(json!({"metadata": metadata, "spec": dataset})).unwrap();
    let mut runtime: crate::AlluxioRuntime = from_value(json!({"metadata": metadata, "spec": runtime})).unwrap();
    runtime.status.get_or_insert_default().worker_number_ready = 2;
    let mut reader = MockReader::new();
    reader.expect_json().returning(move |resource, _, name| match &*resource.kind {
        "StatefulSet" => Ok(sets.get(name).cloned()),
        _ => Ok(Some(json!({"data": {"hdfs-site.xml": ""}}))),
    });

    let engine = AlluxioEngine;
    let mut binding = Binding::new(dataset, Naming::Name, &Settings::default()).unwrap();
    let ports = engine.host_ports(&runtime).into_iter().zip(21000..);
    binding.ports = ports.map(|((name, fixed), free)| (name.into(), fixed.unwrap_or(free))).collect();
    edit(&mut binding);
    let model = engine.resolve(&runtime, &binding, &reader).await.map_err(|error| error.to_string())?;
    let stages = [AlluxioEngine::setup_master, AlluxioEngine::setup_workers, AlluxioEngine::setup_fuse];
    let objects = stages.iter().flat_map(|setup| setup(&engine, &model, &binding).unwrap());
    Ok(Rendered {
        objects: objects.map(|object| json!(object)).collect(),
        layout: engine.layout(&model, &binding),
        admin: engine.admin(&model, &binding).unwrap(),
    })
}

/// A Dataset with one S3 mount, which has `fields` too.
fn bucket(fields: Value) -> Value {
    let mut mount = json!({"name": "train", "mountPoint": "s3://example-bucket/train"});
    mount.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"mounts": [mount]})
}

fn secret_key() -> Value {
    json!([{"name": "s3a.secretKey", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "secret"}}}])
}

fn levels(levels: Value) -> Value {
    json!({"tieredstore": {"levels": levels}})
}
