//! File systems mounted by hand, each in a pod with no part of Forebay.

use anyhow::{Result, bail, ensure};
use forebay_testkit::cluster::layout::{BUSYBOX_IMAGE, JUICEFS_IMAGE, NODE_TOOLS};
use forebay_testkit::{Pod, eventually};
use serde_json::{Value, json};

use super::Engine;
use super::fixture::{Fixture, NODE};

/// What makes rclone a fast cache. On its own defaults it is slower at cold small files and at ranges.
const RCLONE_FLAGS: [&str; 12] = [
    "--vfs-cache-mode=full",
    "--vfs-cache-max-size=10G",
    "--vfs-cache-max-age=3650d",
    "--vfs-cache-poll-interval=5s",
    "--vfs-read-chunk-size=32M",
    "--dir-cache-time=1m",
    "--umask=0",
    "--use-server-modtime=true",
    "--buffer-size=1M",
    "--transfers=8",
    "--low-level-retries=4",
    "--contimeout=15s",
];
const RCLONE_HEAP: &str = "200";

impl Fixture {
    /// A pod that sees the fixture's folder on the node, at the same path.
    pub fn pod(&self, name: &str, image: &str, command: &[&str]) -> Pod {
        Pod::new(name, command).on_node(NODE).with_spec(|spec| {
            spec["volumes"] =
                json!([{"name": "node", "hostPath": {"path": self.folder(""), "type": "DirectoryOrCreate"}}]);
            let container = &mut spec["containers"][0];
            container["volumeMounts"] =
                json!([{"name": "node", "mountPath": self.folder(""), "mountPropagation": "Bidirectional"}]);
            container["image"] = image.into();
            container["securityContext"] = json!({"privileged": true, "runAsUser": 0});
        })
    }

    /// Mounts at the folder `name`, with Forebay's options if `is_tuned`, and else with only what a cache needs.
    pub fn mount_by_hand(&self, engine: Engine, name: &str, is_tuned: bool) -> Result<()> {
        self.start_mount(name, &self.mounting_pod(engine, name, is_tuned)?)
    }

    /// Mounts at the folder `name`, with only what a cache needs.
    pub fn mount_s3fs(&self, name: &str) -> Result<()> {
        let program = format!("{NODE_TOOLS}/share/s3fs/bin/s3fs");
        let cache = self.folder(&format!("caches/{name}"));
        let options = format!(
            "ro,allow_other,use_path_request_style,free_space_ratio=1,url={},use_cache={cache}",
            self.endpoint()
        );
        let pod = self.pod(name, BUSYBOX_IMAGE, &[&program, &self.name, &self.folder(name), "-f", "-o", &options]);
        self.start_mount(name, &self.with_keys(pod.with_node_tools(), ""))
    }

    /// Mounts at the folder `name`.
    pub fn mount_rclone(&self, name: &str) -> Result<()> {
        let bucket = format!(":s3:{}", self.name);
        let point = self.folder(name);
        // It runs fusermount3, even as root.
        let path = format!("PATH={NODE_TOOLS}/bin");
        let endpoint = format!("--s3-endpoint={}", self.endpoint());
        let cache = format!("--cache-dir={}", self.folder(&format!("caches/{name}")));
        let mut command = vec!["env", &path, "rclone", "mount", &bucket, &point, &endpoint, &cache];
        command.extend(["--config=", "--s3-provider=Other", "--s3-env-auth", "--allow-other", "--read-only"]);
        command.extend(RCLONE_FLAGS);
        self.start_mount(name, &self.with_keys(self.pod(name, BUSYBOX_IMAGE, &command).with_node_tools(), RCLONE_HEAP))
    }

    fn start_mount(&self, name: &str, pod: &Pod) -> Result<()> {
        let point = self.cluster.node(NODE)?.path(self.folder(name));
        std::fs::create_dir_all(&point)?;
        pod.start(&self.kubectl)?;
        eventually("the mount", || {
            ensure!(std::fs::read_dir(&point)?.next().is_some(), "{}", self.kubectl.run(&["logs", name])?);
            Ok(())
        })
    }

    fn mounting_pod(&self, engine: Engine, name: &str, is_tuned: bool) -> Result<Pod> {
        let point = self.folder(name);
        let cache = format!("--cache-dir={}", self.folder(&format!("caches/{name}")));
        match engine {
            Engine::Native => bail!("`bench mount` mounts the native engine by hand"),
            Engine::Alluxio => self.alluxio_mount(name),
            Engine::Juicefs => {
                let mut command =
                    vec!["/usr/local/bin/juicefs", "mount", &self.meta_url, &point, "--read-only", &cache];
                command.extend(["--no-usage-report", "--free-space-ratio=0.01"]);
                let tuning = if is_tuned { self.juicefs_options()? } else { Vec::new() };
                command.extend(tuning.iter().map(String::as_str));
                let heap = if is_tuned { self.fuse_variable(engine, "GOGC")? } else { String::new() };
                Ok(self.with_keys(self.pod(name, JUICEFS_IMAGE, &command), &heap))
            }
        }
    }

    /// `heap` is Go's `GOGC`, or empty.
    fn with_keys(&self, pod: Pod, heap: &str) -> Pod {
        let s3 = self.cluster.s3();
        let variables = [
            ("GOGC", heap),
            ("AWS_ACCESS_KEY_ID", &*s3.access_key),
            ("AWS_SECRET_ACCESS_KEY", &s3.secret_key),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        pod.with_spec(|spec| {
            spec["containers"][0]["env"] =
                variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>();
            spec["hostNetwork"] = true.into();
            spec["terminationGracePeriodSeconds"] = 30.into();
        })
    }

    /// Empty if Forebay's FUSE pod does not have it.
    fn fuse_variable(&self, engine: Engine, name: &str) -> Result<String> {
        let path = format!("-o=jsonpath={{.spec.template.spec.containers[0].env[?(@.name=='{name}')].value}}");
        self.kubectl.run(&["get", &format!("daemonset/{engine:?}-fuse").to_lowercase(), &path])
    }

    /// The options of the client that Forebay runs. From its plan, since JuiceFS shortens its own command line.
    fn juicefs_options(&self) -> Result<Vec<String>> {
        let mut plan: Value = serde_json::from_str(&self.fuse_variable(Engine::Juicefs, "FOREBAY_JUICEFS_PLAN")?)?;
        let mut options: Vec<String> = serde_json::from_value(plan["flags"].take())?;
        options.extend(serde_json::from_value::<Vec<String>>(plan["flagsIfKnown"].take())?);
        let given = ["--cache-dir", "--metrics", "--read-only", "--no-usage", "--free"];
        options.retain(|option| !given.iter().any(|flag| option.starts_with(flag)));
        Ok(options)
    }
}
