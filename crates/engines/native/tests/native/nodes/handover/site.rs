//! A `restricted` namespace with a read-only and a writable Dataset, and the job's pod on both.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forebay_bench_reader::content::Content;
use forebay_testkit::cluster::layout::{BUSYBOX_IMAGE, FOREBAY_IMAGE};
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::{Pod, eventually};
use serde_json::{Value, json};

use super::job;

pub const DATASETS: [&str; 2] = ["ro", "rw"];
const JOB: &str = "job";

pub struct Site {
    pub scene: Scene,
    pub job_uid: String,
    /// No other test kills the plugin meanwhile, which would end a mount whose FUSE pod is being replaced.
    _plugin: File,
}

impl Site {
    /// Starts the job, as the test `test` of this program. `None` means that the test is skipped.
    pub fn start(name: &str, test: &str) -> Result<Option<Self>> {
        let Some(scene) = crate::nodes::scene(name)? else { return Ok(None) };
        scene.enforce("restricted")?;
        let inputs = tempfile::tempdir()?;
        fs::create_dir(inputs.path().join("small"))?;
        for (key, size) in job::inputs() {
            fs::write(inputs.path().join(&key), Content::of(&key).bytes(0, size))?;
        }
        scene.bucket.put_folder(inputs.path())?;
        for (name, access_mode, passthrough) in [("ro", "ReadOnlyMany", "on"), ("rw", "ReadWriteMany", "auto")] {
            let mut mount = scene.mount(name, "");
            mount["path"] = "/".into();
            let runtime = json!({
                "profileName": "native",
                "fuse": {"options": {"min-free-space": "256Mi", "metadata-ttl": "2s", "passthrough": passthrough}},
                "tieredstore": {"levels": [{"mediumtype": "SSD", "path": "/var/cache/forebay-tests", "quota": job::QUOTA}]},
            });
            let dataset = json!({"accessModes": [access_mode], "mounts": [mount]});
            let items = [("Dataset", dataset), ("ThinRuntime", runtime)].map(|(kind, spec)| {
                json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
            });
            scene.kubectl.create(json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        }
        scene.kubectl.run(&["wait", "--for=condition=Ready", "datasets", "--all", "--timeout=240s"])?;

        let plugin = scene.cluster.reserve_csi_plugin()?;
        let pod = scene.kubectl.run_with_input(&["create", "-f-", "-o=json"], &job_pod(&scene, test).to_string())?;
        let pod: Value = serde_json::from_str(&pod)?;
        ensure!(!pod["spec"].to_string().contains("mountPropagation"), "the pod is {pod}");
        let site = Self { job_uid: uid(&pod), scene, _plugin: plugin };
        let scratch = site.scratch();
        eventually("the job's emptyDir", || Ok(fs::metadata(&scratch)?))?;
        fs::copy(std::env::current_exe()?, scratch.join("partial"))?;
        fs::rename(scratch.join("partial"), scratch.join("program"))?;
        site.await_progress()?;
        Ok(Some(site))
    }

    fn scratch(&self) -> PathBuf {
        self.scene.node.path(format!("/var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir/scratch", self.job_uid))
    }

    /// How many steps a task of the job has finished.
    pub fn steps(&self, task: &str) -> u64 {
        fs::metadata(self.scratch().join(task)).map_or(0, |file| file.len())
    }

    /// Waits until each task has begun and finished a step. If the job has ended, the error says why.
    pub fn await_progress(&self) -> Result<()> {
        let before = job::TASKS.map(|(task, ..)| (task, self.steps(task)));
        let mut looks = 0..;
        let outcome = eventually("the job's progress", || {
            let late = before.iter().find(|(task, steps)| self.steps(task) < steps + 2);
            let Some((task, _)) = late else { return Ok(Ok(())) };
            if looks.next().is_some_and(|look| look % 8 == 7) && self.has_ended()? {
                return Ok(Err(anyhow::anyhow!("the job has ended")));
            }
            anyhow::bail!("{task} makes none")
        });
        outcome.and_then(|outcome| outcome).with_context(|| self.describe())
    }

    fn has_ended(&self) -> Result<bool> {
        let phase = self.scene.kubectl.run(&["get", "pod", JOB, "-o=jsonpath={.status.phase}"])?;
        Ok(["Failed", "Succeeded"].contains(&phase.as_str()))
    }

    fn describe(&self) -> String {
        let commands: [&[&str]; 4] = [
            &["logs", JOB, "--tail=20"],
            &["get", "pods"],
            &["logs", "--selector=role=thin-fuse", "--prefix", "--tail=20"],
            &["events", "--types=Warning"],
        ];
        commands.map(|args| self.scene.kubectl.run(args).unwrap_or_else(|error| error.to_string())).join("\n")
    }

    /// Waits until each Dataset has one FUSE pod, which is ready and passes `check`. Returns them.
    pub fn await_fuse_pods(&self, check: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let pods = eventually("the FUSE pods", || {
            let pods = self.scene.kubectl.get(&["pods", "--selector=role=thin-fuse"])?;
            let pods = pods["items"].as_array().unwrap().clone();
            let serves = |pod: &Value| {
                let is_ready = crate::nodes::condition(&pod["status"], "Ready")["status"] == "True";
                is_ready && pod["metadata"]["deletionTimestamp"].is_null()
            };
            ensure!(pods.len() == DATASETS.len() && pods.iter().all(|pod| serves(pod) && check(pod)), "not yet");
            Ok(pods)
        });
        pods.with_context(|| self.describe())
    }

    pub fn edit(&self, dataset: &str, fuse: &Value) -> Result<()> {
        let patch = json!({"spec": {"fuse": fuse}}).to_string();
        self.scene.kubectl.run(&["patch", "thinruntime", dataset, "--type=merge", "--patch", &patch]).map(drop)
    }

    /// Requires that the bucket has every checkpoint from `first` on, and every record, that the job has had
    /// acknowledged. Returns the number of checkpoints.
    pub fn check_bucket(&self, first: u64) -> Result<u64> {
        let checkpoints = self.steps("checkpoint");
        let records = usize::try_from(self.steps("log"))?;
        let keys: Vec<String> = (first..checkpoints).map(job::checkpoint_key).collect();
        let copy = tempfile::tempdir()?;
        self.scene.bucket.get_files(&keys, copy.path())?;
        for key in &keys {
            let found = fs::read(copy.path().join(key)).with_context(|| format!("{key} is lost"))?;
            ensure!(found == Content::of(key).bytes(0, job::CHECKPOINT_BYTES), "{key} has wrong bytes");
        }
        // The job may replace it during the download.
        let log = eventually("the log", || self.scene.bucket.get(job::LOG_KEY))?;
        ensure!(log.len() >= records * job::RECORD_BYTES, "the log has {} bytes for {records} records", log.len());
        ensure!(log == Content::of(job::LOG_KEY).bytes(0, log.len()), "the log has wrong bytes");
        Ok(checkpoints)
    }
}

pub fn uid(pod: &Value) -> String {
    pod["metadata"]["uid"].as_str().unwrap().into()
}

/// Forebay's image has the C library that this program needs. The test puts the program into the `emptyDir`.
fn job_pod(scene: &Scene, test: &str) -> Value {
    let program = format!("{}/program", job::PROGRESS);
    let restricted = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let scratch = json!({"name": "scratch", "mountPath": job::PROGRESS});
    let pvc = |name: &str| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    let pod = Pod::new(JOB, &[&program, "--exact", test, "--nocapture"]).with_spec(|spec| {
        spec["nodeName"] = scene.node.name().into();
        spec["securityContext"] =
            json!({"runAsNonRoot": true, "runAsUser": 1234, "seccompProfile": {"type": "RuntimeDefault"}});
        spec["volumes"] = json!([{"name": "scratch", "emptyDir": {}}, pvc("ro"), pvc("rw")]);
        spec["initContainers"] = json!([{
            "name": "wait", "image": BUSYBOX_IMAGE, "securityContext": restricted, "volumeMounts": [scratch],
            "command": ["sh", "-c", r#"until [ -e "$0" ]; do sleep 0.1; done"#, program],
        }]);
        let main = &mut spec["containers"][0];
        main["image"] = FOREBAY_IMAGE.into();
        main["securityContext"] = restricted;
        main["env"] = json!([{"name": job::VARIABLE, "value": "1"}]);
        main["volumeMounts"] =
            json!([scratch, {"name": "ro", "mountPath": job::READ_ONLY}, {"name": "rw", "mountPath": job::WRITABLE}]);
    });
    pod.manifest().clone()
}
