//! A job with no mount propagation notices nothing but pauses when engines, FUSE pods and the plugin end.

mod job;
mod site;
mod usage;

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use forebay_testkit::cluster::layout::FOREBAY_IMAGE;
use forebay_testkit::{eventually, eventually_eq};
use serde_json::{Value, json};

use self::site::{DATASETS, Site, uid};
use self::usage::{Usage, find_process};
use super::condition;

/// The test that is the job when it is run in a pod.
const JOB_TEST: &str = "nodes::handover::a_job_outlives_crashes_and_upgrades";
const ROUNDS_VARIABLE: &str = "FOREBAY_TEST_ROUNDS";

#[test]
fn a_job_outlives_crashes_and_upgrades() -> Result<()> {
    if std::env::var_os(job::VARIABLE).is_some() {
        return job::run();
    }
    let Some(site) = Site::start("handover", JOB_TEST)? else { return Ok(()) };
    let images = Images::tag(&site)?;
    run_rounds(&site, &images, 2)?;
    fail_an_upgrade(&site)
}

#[test]
#[ignore = "slow"]
fn slow_a_job_outlives_a_hundred_rounds() -> Result<()> {
    let Some(site) = Site::start("endurance", JOB_TEST)? else { return Ok(()) };
    run_rounds(&site, &Images::tag(&site)?, 100)
}

fn run_rounds(site: &Site, images: &Images, rounds: usize) -> Result<()> {
    let rounds = std::env::var(ROUNDS_VARIABLE).map_or(Ok(rounds), |text| text.parse()).context(ROUNDS_VARIABLE)?;
    let report = site.scene.kubectl.run(&["exec", "daemonset/ro-fuse", "--", "forebay-fs", "report"])?;
    println!("passthrough: {}", serde_json::from_str::<Value>(&report)?["passthrough"]);
    let mut run = Run { site, pods: site.await_fuse_pods(|_| true)?, seen: BTreeSet::new(), first: None };
    let mut checked = 0;
    for round in 0..rounds {
        let mut times = Vec::new();
        let mut step = |name: &str, disturb: &dyn Fn(&mut Run) -> Result<()>| {
            let began = Instant::now();
            let outcome = disturb(&mut run).and_then(|()| site.await_progress());
            times.push(format!("{name} {:.1?}", began.elapsed()));
            outcome.with_context(|| format!("round {round}: {name}"))
        };
        step("kill the engines", &|run| run.kill_engines())?;
        step("delete their pods", &|run| run.delete_pods())?;
        // Here the plugin is oldest: it has seen an upgrade, a kill and a deletion.
        step("count", &|run| run.ensure_no_growth())?;
        step("kill the plugin", &|run| run.kill_plugin())?;
        step("upgrade", &|run| run.upgrade(&images.names[round % 2]))?;
        checked = site.check_bucket(checked).with_context(|| format!("round {round}"))?;
        println!("round {round}: {}; {checked} checkpoints", times.join(", "));
    }
    run.ensure_no_growth()?;
    site.check_bucket(0).map(drop)
}

/// The successor passes its trial and then cannot start. Its node gets the earlier pod back, with the earlier owner.
fn fail_an_upgrade(site: &Site) -> Result<()> {
    let before: BTreeSet<String> = site.await_fuse_pods(|_| true)?.iter().map(uid).collect();
    let message = || {
        let dataset = site.scene.kubectl.get(&["dataset/rw"])?;
        Ok(condition(&dataset["status"], "FusesRolledBack")["message"].as_str().unwrap_or_default().to_owned())
    };
    let report = || site.scene.kubectl.run(&["exec", "daemonset/rw-fuse", "--", "forebay-fs", "report"]);
    let broken = json!([{"name": "FOREBAY_LOG_FORMAT", "value": "morse"}]);
    site.edit("rw", &json!({"image": FOREBAY_IMAGE, "env": broken, "options": {"uid": "77"}}))?;
    eventually("the cause", || {
        let message = message()?;
        ensure!(message.contains("crashed") && message.contains("morse"), "it is {message:?}");
        Ok(())
    })?;
    let pods = site.await_fuse_pods(|pod| pod["spec"]["containers"][0]["image"] != FOREBAY_IMAGE)?;
    assert_eq!(pods.iter().filter(|pod| before.contains(&uid(pod))).count(), 1);
    site.await_progress()?;
    // It reads the new `uid` in the shared ConfigMap, and keeps its own.
    eventually_eq("the setting to be named", true, || Ok(report()?.contains("a change of uid takes effect only")))?;

    site.edit("rw", &json!({"env": null}))?;
    let is_replaced = |pod: &Value| pod["spec"]["containers"][0]["image"] == FOREBAY_IMAGE;
    site.await_fuse_pods(|pod| pod["metadata"]["labels"]["release"] == "ro" || is_replaced(pod))?;
    eventually_eq("the condition to go", "", message)?;
    site.await_progress()?;
    let job = find_process(&site.scene.node, &site.job_uid, "--exact")?;
    let held = site.scene.node.path(format!("/proc/{job}/root{}/held", job::WRITABLE));
    eventually_eq("the new owner", 77, || Ok(std::os::unix::fs::MetadataExt::uid(&std::fs::metadata(&held)?)))?;
    site.check_bucket(0).map(drop)
}

struct Run<'a> {
    site: &'a Site,
    pods: Vec<Value>,
    /// The UIDs of the earlier FUSE pods.
    seen: BTreeSet<String>,
    first: Option<Usage>,
}

impl Run<'_> {
    fn kill_engines(&mut self) -> Result<()> {
        let node = &self.site.scene.node;
        self.pods.iter().try_for_each(|pod| node.kill(find_process(node, &uid(pod), "engine")?, "KILL"))
    }

    fn delete_pods(&mut self) -> Result<()> {
        self.site.scene.kubectl.run(&["delete", "pods", "--selector=role=thin-fuse", "--wait=false"])?;
        self.await_successors()
    }

    fn upgrade(&mut self, image: &str) -> Result<()> {
        DATASETS.iter().try_for_each(|dataset| self.site.edit(dataset, &json!({"image": image})))?;
        self.await_successors()?;
        ensure!(self.pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == image), "the image is not {image}");
        Ok(())
    }

    fn await_successors(&mut self) -> Result<()> {
        self.seen.extend(self.pods.iter().map(uid));
        self.pods = self.site.await_fuse_pods(|pod| !self.seen.contains(&uid(pod)))?;
        Ok(())
    }

    /// Its pod's name, and its process.
    fn plugin(&self) -> Result<(String, u32)> {
        let scene = &self.site.scene;
        let on_node = format!("--field-selector=spec.nodeName={}", scene.node.name());
        let selector = "--selector=app.kubernetes.io/component=csi";
        let pods = scene.cluster.kubectl().get(&["pods", "--namespace=forebay-system", selector, &on_node])?;
        let pod = pods["items"].get(0).context("the plugin has no pod")?;
        Ok((pod["metadata"]["name"].as_str().unwrap().into(), find_process(&scene.node, &uid(pod), "csi")?))
    }

    /// It does not wait for the next plugin: the upgrade that follows must.
    fn kill_plugin(&mut self) -> Result<()> {
        let (name, process) = self.plugin()?;
        self.site.scene.node.kill(process, "KILL")?;
        // The kubelet would delay each further restart of that pod's container by up to five minutes.
        let delete = ["delete", "pod", &name, "--namespace=forebay-system", "--wait=false"];
        self.site.scene.cluster.kubectl().run(&delete).map(drop)
    }

    fn ensure_no_growth(&mut self) -> Result<()> {
        let uids = self.seen.iter().cloned().chain(self.pods.iter().map(uid)).collect();
        let measure = || Usage::measure(self.site, &self.pods, self.plugin()?.1, &uids);
        match &self.first {
            // The kubelet may still be removing a predecessor's volumes.
            Some(first) => eventually("no growth", || measure()?.ensure_no_more_than(first)),
            None => {
                let first = eventually("the first counts", measure)?;
                println!("{first:?}");
                self.first = Some(first);
                Ok(())
            }
        }
    }
}

/// Two more names on the node for Forebay's image.
struct Images<'a> {
    site: &'a Site,
    names: [String; 2],
}

impl<'a> Images<'a> {
    fn tag(site: &'a Site) -> Result<Self> {
        let names = ["a", "b"].map(|tag| format!("localhost/{}:{tag}", site.scene.bucket.name()));
        site.scene.node.run("ctr", &["--namespace=k8s.io", "images", "tag", FOREBAY_IMAGE, &names[0], &names[1]])?;
        Ok(Self { site, names })
    }
}

impl Drop for Images<'_> {
    fn drop(&mut self) {
        let [a, b] = &self.names;
        let _ = self.site.scene.node.run("ctr", &["--namespace=k8s.io", "images", "remove", a, b]);
    }
}
