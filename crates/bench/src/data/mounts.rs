//! The engine mounted by hand: in a pod of the same image and priority, with no part of Forebay.

use anyhow::{Result, ensure};
use forebay_testkit::cluster::layout::{FOREBAY_IMAGE, JUICEFS_IMAGE};
use forebay_testkit::{Pod, eventually};
use serde_json::{Value, json};

use super::Engine;
use super::scene::{NODE, Scene};

impl Scene {
    /// A pod that sees the scene's folder on the node, at the same path.
    pub fn pod(&self, name: &str, image: &str, command: &[&str]) -> Pod {
        Pod::new(name, command).on_node(NODE).with_spec(|spec| {
            spec["volumes"] =
                json!([{"name": "node", "hostPath": {"path": self.folder(""), "type": "DirectoryOrCreate"}}]);
            let container = &mut spec["containers"][0];
            container["volumeMounts"] =
                json!([{"name": "node", "mountPath": self.folder(""), "mountPropagation": "Bidirectional"}]);
            (container["image"], container["securityContext"]) =
                (image.into(), json!({"privileged": true, "runAsUser": 0}));
        })
    }

    /// Mounts at the folder `name`, with Forebay's options if `is_tuned`, and else with only what a cache needs.
    pub fn mount_by_hand(&self, name: &str, is_tuned: bool) -> Result<()> {
        let point = self.cluster.node(NODE)?.path(self.folder(name));
        std::fs::create_dir_all(&point)?;
        self.mounting_pod(name, is_tuned)?.start(&self.kubectl)?;
        eventually("the mount", || {
            ensure!(point.join("small").exists(), "{}", self.kubectl.run(&["logs", name])?);
            Ok(())
        })
    }

    fn mounting_pod(&self, name: &str, is_tuned: bool) -> Result<Pod> {
        let (point, s3) = (self.folder(name), self.cluster.s3());
        let cache = format!("--cache-dir={}", self.folder(&format!("caches/{name}")));
        let (image, words, tuning) = match self.engine {
            Engine::Alluxio => return self.alluxio_mount(name, is_tuned),
            Engine::Rclone => {
                let (bucket, endpoint) = (format!(":s3:{}", self.name), format!("--s3-endpoint={}", self.endpoint()));
                let flags =
                    ["--config=", "--s3-provider=Other", "--s3-env-auth", "--vfs-cache-mode=full", "--allow-other"];
                let words = [&["rclone", "mount", &bucket, &point, &endpoint][..], &flags].concat().join(" ");
                (FOREBAY_IMAGE, words, forebay_rclone::default_flags())
            }
            Engine::Juicefs => {
                let (address, tuning) = (&self.meta_url, self.juicefs_options()?);
                (
                    JUICEFS_IMAGE,
                    format!("/usr/local/bin/juicefs mount {address} {point} --no-usage-report --free-space-ratio=0.01"),
                    tuning,
                )
            }
        };
        let tuning = tuning.iter().map(String::as_str).filter(|_| is_tuned);
        let command: Vec<&str> = words.split(' ').chain(["--read-only", &cache]).chain(tuning).collect();
        let heap = if is_tuned { self.fuse_variable("GOGC")? } else { String::new() };
        let variables = [
            ("GOGC", heap.as_str()),
            ("AWS_ACCESS_KEY_ID", &*s3.access_key),
            ("AWS_SECRET_ACCESS_KEY", &s3.secret_key),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        Ok(self.pod(name, image, &command).with_spec(|spec| {
            spec["containers"][0]["env"] =
                variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>();
            (spec["hostNetwork"], spec["terminationGracePeriodSeconds"]) = (true.into(), 30.into());
        }))
    }

    /// Empty if Forebay's FUSE pod does not have it.
    fn fuse_variable(&self, name: &str) -> Result<String> {
        let path = format!("-o=jsonpath={{.spec.template.spec.containers[0].env[?(@.name=='{name}')].value}}");
        self.kubectl.run(&["get", "daemonset/data-fuse", &path])
    }

    /// The options of the client that Forebay runs. From its plan, since JuiceFS shortens its own command line.
    fn juicefs_options(&self) -> Result<Vec<String>> {
        let mut plan: Value = serde_json::from_str(&self.fuse_variable("FOREBAY_JUICEFS_PLAN")?)?;
        let mut options: Vec<String> = serde_json::from_value(plan["flags"].take())?;
        options.extend(serde_json::from_value::<Vec<String>>(plan["flagsIfKnown"].take())?);
        let given = ["--cache-dir", "--metrics", "--read-only", "--no-usage", "--free"];
        options.retain(|it| !given.iter().any(|flag| it.starts_with(flag)));
        Ok(options)
    }
}
