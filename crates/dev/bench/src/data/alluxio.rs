//! Alluxio under each set of defaults, and its mount by hand, which shares the worker of Forebay's PVC.

use anyhow::{Context, Result, ensure};
use forebay_testkit::cluster::layout::ALLUXIO_IMAGE;
use forebay_testkit::{Pod, Wait, eventually};
use serde_json::{Value, json};

use super::fixture::{Dataset, Fixture, NODE};

const DATASET_ID: &str = "fluid.io/dataset-id";
const MOUNT_OPTIONS: &str = "alluxio.fuse.mount.options";
pub const IMMUTABLE: (&str, &str) = ("alluxio.user.file.metadata.sync.interval", "-1");
const LOCAL_FIRST: (&str, &str) =
    ("alluxio.user.ufs.block.read.location.policy", "alluxio.client.block.policy.LocalFirstPolicy");

/// Those of Alluxio 2.9 that affect reads and differ from Forebay's.
pub const OWN_DEFAULTS: &[(&str, &str)] = &[
    IMMUTABLE,
    LOCAL_FIRST,
    (MOUNT_OPTIONS, "attr_timeout=600,entry_timeout=600"),
    ("alluxio.user.block.size.bytes.default", "64MB"),
    ("alluxio.user.file.passive.cache.enabled", "true"),
    ("alluxio.user.file.replication.max", "-1"),
    ("alluxio.user.metadata.cache.enabled", "false"),
    ("alluxio.user.update.file.accesstime.disabled", "false"),
    ("alluxio.user.worker.list.refresh.interval", "2min"),
];

/// Those of Fluid 1.1 that affect reads and differ from Forebay's.
pub const FLUID_DEFAULTS: &[(&str, &str)] = &[
    IMMUTABLE,
    LOCAL_FIRST,
    (MOUNT_OPTIONS, "kernel_cache,attr_timeout=7200,entry_timeout=7200"),
    ("alluxio.fuse.cached.paths.max", "1000000"),
    ("alluxio.master.metadata.sync.concurrency.level", "128"),
    ("alluxio.master.metadata.sync.executor.pool.size", "128"),
    ("alluxio.master.metadata.sync.ufs.prefetch.pool.size", "128"),
    ("alluxio.master.metastore.inode.cache.max.size", "10000000"),
    ("alluxio.master.rpc.executor.core.pool.size", "128"),
    ("alluxio.master.rpc.executor.max.pool.size", "1024"),
    ("alluxio.user.block.master.client.threads", "1024"),
    ("alluxio.user.block.worker.client.pool.min", "512"),
    ("alluxio.user.file.master.client.threads", "1024"),
    ("alluxio.user.local.reader.chunk.size.bytes", "32MB"),
    ("alluxio.user.metadata.cache.enabled", "true"),
    ("alluxio.user.metadata.cache.expiration.time", "10min"),
    ("alluxio.user.metadata.cache.max.size", "6000000"),
    ("alluxio.user.streaming.reader.chunk.size.bytes", "32MB"),
    ("alluxio.user.worker.list.refresh.interval", "2min"),
    ("alluxio.worker.block.master.client.pool.size", "1024"),
    ("alluxio.worker.network.reader.buffer.size", "32MB"),
];

impl Fixture {
    /// Completes a mount and a runtime's spec.
    pub fn use_alluxio(&self, dataset: &Dataset, mount: &mut Value, runtime: &mut Value) {
        mount["mountPoint"] = format!("s3://{}", self.name).into();
        mount["options"] = json!({
            "alluxio.underfs.s3.endpoint": self.endpoint(),
            "alluxio.underfs.s3.disable.dns.buckets": "true",
            "alluxio.underfs.s3.inherit.acl": "false",
        });
        mount["encryptOptions"][0]["name"] = "aws.accessKeyId".into();
        mount["encryptOptions"][1]["name"] = "aws.secretKey".into();
        runtime["alluxioVersion"] = json!({"image": ALLUXIO_IMAGE});
        runtime["replicas"] = 1.into();
        runtime["jvmOptions"] = json!(["-Xmx1g"]);
        for &(property, value) in dataset.options {
            if property == MOUNT_OPTIONS {
                runtime["fuse"]["args"] = json!(["fuse", format!("--fuse-opts={value}")]);
            } else {
                runtime["properties"][property] = value.into();
            }
        }
        runtime["worker"] = json!({"nodeSelector": {"kubernetes.io/hostname": NODE}});
    }

    /// A copy of Forebay's FUSE pod, which runs only Alluxio, with another mount point.
    pub fn alluxio_mount(&self, name: &str) -> Result<Pod> {
        let mut template = self.kubectl.get(&["daemonset", "alluxio-fuse"])?["spec"]["template"].take();
        let mut copy = template["spec"].take();
        let fuse = &mut copy["containers"][0];
        fuse["args"][2] = self.folder(name).into();
        fuse["lifecycle"] = Value::Null;
        let pod = self.pod(name, ALLUXIO_IMAGE, &[]);
        let own = &pod.manifest()["spec"];
        for list in ["/volumes", "/containers/0/volumeMounts"] {
            let folder = own.pointer(list).context(list)?[0].clone();
            copy.pointer_mut(list).and_then(Value::as_array_mut).context(list)?.insert(0, folder);
        }
        copy["nodeSelector"] = json!({"kubernetes.io/hostname": NODE});
        // The servers admit only pods with this label.
        let id = template["metadata"]["labels"][DATASET_ID].as_str().context(DATASET_ID)?;
        Ok(pod.with_spec(|spec| *spec = copy).with_label(DATASET_ID, id))
    }

    /// The master knows the files only once they are counted.
    pub fn await_alluxio_count(&self, dataset: &str) -> Result<()> {
        Wait::seconds(300).until("the files to be counted", || {
            let count = self.kubectl.get(&["dataset", dataset])?["status"]["fileNum"].take();
            ensure!(count.as_str().and_then(|text| text.parse::<u64>().ok()) > Some(0), "the count is {count}");
            Ok(())
        })
    }

    /// Makes the next read of this folder a cold one.
    pub fn free_alluxio(&self, folder: &str) -> Result<()> {
        let master = ["exec", "alluxio-master-0", "--container=alluxio-master", "--"];
        let path = format!("/{folder}");
        let fs = |args: &[&str]| self.kubectl.run(&[&master[..], &["alluxio", "fs"], args].concat());
        fs(&["free", &path])?;
        eventually("the worker to drop the blocks", || {
            let usage = fs(&["du", "-s", &path])?;
            ensure!(
                usage.split_whitespace().collect::<Vec<_>>().windows(2).any(|pair| pair == ["0", "(0%)"]),
                "{usage}"
            );
            Ok(())
        })
    }
}
