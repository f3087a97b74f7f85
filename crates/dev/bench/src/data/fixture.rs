//! A namespace with a bucket behind a relay, and for JuiceFS a database.

use anyhow::Result;
use forebay_testkit::cluster::layout::JUICEFS_IMAGE;
use forebay_testkit::{Bucket, Cluster, Kubectl, Pod, Relay, valkey};
use serde_json::{Value, json};

use super::link::LATENCY;
use super::{Engine, LOW_MIN_FREE_SPACE};

pub const NODE: &str = "node1";
pub const BYTES_PER_SECOND: usize = 50 << 20;

pub struct Fixture {
    pub cluster: Cluster,
    pub kubectl: Kubectl,
    /// Also the bucket's, and that of the node's folder with all caches.
    pub name: String,
    pub relay: Relay,
    /// Of JuiceFS's database.
    pub meta_url: String,
}

/// A Dataset on the fixture's bucket, and its runtime.
pub struct Dataset {
    pub name: String,
    pub engine: Engine,
    pub is_writable: bool,
    /// In the bucket. Only a ThinRuntime takes one.
    pub prefix: &'static str,
    /// A ThinRuntime's options, or an AlluxioRuntime's properties.
    pub options: &'static [(&'static str, &'static str)],
}

impl Dataset {
    /// Read-only, on the whole bucket, with the engine's default options.
    pub fn new(name: &str, engine: Engine) -> Self {
        Self { name: name.into(), engine, is_writable: false, prefix: "", options: &[] }
    }
}

impl Fixture {
    pub fn new(has_database: bool) -> Result<Self> {
        let cluster = Cluster::attach()?;
        let (name, kubectl) = cluster.namespace("bench")?;
        cluster.s3().bucket(&name)?;
        let mut secret = cluster.s3().secret("keys");
        let meta_url = if has_database { valkey::start(&kubectl, "of-no-worth")? } else { String::new() };
        secret["stringData"]["metaurl"] = meta_url.as_str().into();
        kubectl.create(secret)?;
        Ok(Self { relay: cluster.s3_relay()?, cluster, kubectl, name, meta_url })
    }

    /// `file` holds the line `x`, and the bucket is throttled.
    pub fn with_one_file(engine: Engine) -> Result<Self> {
        let fixture = Self::new(engine == Engine::Juicefs)?;
        if engine == Engine::Juicefs {
            fixture.create(&Dataset { is_writable: true, ..Dataset::new("writer", engine) })?;
            Pod::new("writer", &["sh", "-c", "echo x >/data/file"])
                .with_claim("writer", "/data")
                .run(&fixture.kubectl)?;
            fixture.delete_dataset("writer")?;
        } else {
            fixture.bucket()?.put("file", "x\n")?;
        }
        fixture.relay.throttle(Some(BYTES_PER_SECOND));
        fixture.relay.delay(LATENCY);
        Ok(fixture)
    }

    pub fn bucket(&self) -> Result<Bucket> {
        self.cluster.s3().bucket(&self.name)
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.relay.address())
    }

    pub fn folder(&self, rest: &str) -> String {
        format!("/mnt/{}/{rest}", self.name)
    }

    /// Returns once it is ready.
    pub fn create(&self, dataset: &Dataset) -> Result<()> {
        let name = &*dataset.name;
        let access_mode = if dataset.is_writable { "ReadWriteMany" } else { "ReadOnlyMany" };
        let secret = |key: &str| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}});
        let level = json!({"mediumtype": "SSD", "path": self.folder(&format!("caches/{name}")), "quota": "10Gi"});
        let mut mount =
            json!({"name": "bench", "path": "/", "encryptOptions": (["access-key", "secret-key"].map(secret))});
        let mut runtime = json!({"tieredstore": {"levels": [level]}});
        let kind = match dataset.engine {
            Engine::Native => {
                (mount["mountPoint"], mount["options"]) =
                    (format!("s3://{}/{}", self.name, dataset.prefix).into(), json!({"endpoint": self.endpoint()}));
                runtime["profileName"] = "native".into();
                runtime["fuse"]["options"] =
                    dataset.options.iter().copied().chain([LOW_MIN_FREE_SPACE]).collect::<Value>();
                "ThinRuntime"
            }
            Engine::Juicefs => {
                mount["options"] = json!({"storage": "minio", "bucket": format!("{}/{}", self.endpoint(), self.name)});
                (mount["mountPoint"], mount["encryptOptions"]) =
                    ("juicefs:///".into(), json!(["access-key", "secret-key", "metaurl"].map(secret)));
                // The host's disk may be nearly full.
                runtime["tieredstore"]["levels"][0]["low"] = "0.01".into();
                runtime["juicefsVersion"] = json!({"image": JUICEFS_IMAGE});
                "JuiceFSRuntime"
            }
            Engine::Alluxio => {
                self.use_alluxio(dataset, &mut mount, &mut runtime);
                "AlluxioRuntime"
            }
        };
        let spec = json!({"accessModes": [access_mode], "mounts": [mount], "placement": "Shared"});
        for (kind, spec) in [("Dataset", spec), (kind, runtime)] {
            self.kubectl.create(
                json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
            )?;
        }
        self.kubectl.run(&["wait", "--for=condition=Ready", "dataset", name, "--timeout=240s"])?;
        self.kubectl.run(&["wait", "--for=jsonpath={.status.phase}=Bound", "pvc", name, "--timeout=120s"]).map(drop)
    }

    pub fn delete_dataset(&self, name: &str) -> Result<()> {
        self.kubectl.run(&["delete", "dataset", name, "--timeout=180s"]).map(drop)
    }
}
