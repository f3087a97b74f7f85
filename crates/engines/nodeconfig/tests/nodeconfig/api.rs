//! The NodeConfig controller. The tests stand in for the DaemonSet controller, the kubelets and the agents.

mod wait_for_disks;

use std::sync::{RwLock, RwLockReadGuard};

use anyhow::Result;
use forebay_testkit::eventually_eq;
use forebay_testkit::world::{Lab, condition, in_lab, with};
use serde_json::{Value, json};

const AGENTS: &str = "forebay-node-setup";

/// A NodeConfig named after its lab.
struct Config<'a> {
    lab: &'a Lab<'a>,
    agents: Lab<'a>,
    object: String,
    set: String,
    _account: Option<RwLockReadGuard<'static, ()>>,
}

impl<'a> Config<'a> {
    fn new(lab: &'a Lab<'a>, spec: Value) -> Result<Self> {
        let account = ACCOUNT.read().ok();
        Ok(Self { _account: account, ..Self::unguarded(lab, spec)? })
    }

    fn unguarded(lab: &'a Lab<'a>, spec: Value) -> Result<Self> {
        let spec = with(json!({"placement": {"nodeSelector": {"pool": lab.name}}}), spec);
        let kind = json!({"apiVersion": "scylla.scylladb.com/v1alpha1", "kind": "NodeConfig"});
        lab.apply(with(kind, json!({"metadata": {"name": lab.name}, "spec": spec})))?;
        let object = format!("nodeconfig/{}", lab.name);
        let set = format!("daemonset/{}-node-setup", lab.name);
        Ok(Self { lab, agents: Lab::existing(lab.plane, AGENTS), object, set, _account: None })
    }

    /// Waits until a condition has this status and reason at the present generation.
    fn says(&self, type_: &str, status: &str, reason: &str) -> Result<Value> {
        self.lab.until(&self.object, |config| {
            let found = condition(config, type_);
            found["status"] == status
                && found["reason"] == reason
                && found["observedGeneration"] == config["metadata"]["generation"]
                && config["status"]["observedGeneration"] == config["metadata"]["generation"]
        })
    }

    fn roll_out(&self, desired: u8, available: u8) -> Result<()> {
        let generation = &self.agents.until(&self.set, |_| true)?["metadata"]["generation"];
        let status = json!({
            "observedGeneration": generation, "desiredNumberScheduled": desired,
            "updatedNumberScheduled": desired, "numberAvailable": available,
        });
        self.agents.set_status(&self.set, status)
    }

    fn agent(&self, node: &str, failure: Option<&str>) -> Result<()> {
        let holds = if failure.is_some() { "False" } else { "True" };
        let own = json!({"type": "forebay.io/NodeSetUp", "status": holds, "reason": "Mount", "message": failure});
        let status = json!({"conditions": [own, {"type": "Ready", "status": holds}]});
        self.agents.pod_of(&self.set, &format!("{}-{node}", self.lab.name), node, status)
    }

    fn writes(&self) -> Result<usize> {
        let requests = self.lab.plane.requests()?;
        Ok(requests.iter().filter(|request| request.is_write() && request.name.starts_with(&self.lab.name)).count())
    }
}

/// A new account changes every NodeConfig's DaemonSet, so the test that deletes it runs apart from the others.
static ACCOUNT: RwLock<()> = RwLock::new(());

#[test]
fn a_deleted_account_role_or_binding_is_recreated() -> Result<()> {
    in_lab("account", |lab| {
        let _alone = ACCOUNT.write();
        let config = Config::unguarded(lab, json!({}))?;
        config.roll_out(0, 0)?;
        config.says("Reconciled", "True", "FullyReconciledAndUp")?;
        for kind in ["rolebinding", "role", "serviceaccount"] {
            let object = format!("{kind}/forebay-node-agent");
            let old = config.agents.until(&object, |_| true)?;
            config.agents.run(&["delete", &object, "--wait=false"])?;
            config.agents.until(&object, |current| current["metadata"]["uid"] != old["metadata"]["uid"])?;
        }
        // The old account's tokens are void, so the agents start anew.
        config.says("Reconciled", "False", "DaemonSetNotRolledOut").map(drop)
    })
}

#[test]
fn reconciled_is_true_only_once_this_generation_is_rolled_out() -> Result<()> {
    in_lab("rollout", |lab| {
        let config = Config::new(lab, json!({"disableOptimizations": true}))?;
        config.says("Reconciled", "False", "DaemonSetNotRolledOut")?;
        config.says("Progressing", "True", "WaitingForDaemonSetRollOut")?;
        config.agents.get(&["serviceaccount,role,rolebinding", "forebay-node-agent"])?;
        config.roll_out(0, 0)?;
        config.says("Reconciled", "True", "FullyReconciledAndUp")?;
        config.says("Available", "False", "NoMatchingNodes")?;
        config.says("Ready", "False", "NoMatchingNodes")?;
        config.says("Degraded", "False", "AsExpected")?;

        let writes = config.writes()?;
        lab.run(&["label", &config.object, "wakes=it"])?;
        lab.settle(0)?;
        assert_eq!(config.writes()?, writes);

        // The first status of the new generation is the only one: nothing else changes.
        lab.patch(&config.object, json!({"spec": {"sysctls": [{"name": "vm.swappiness", "value": "1"}]}}))?;
        config.says("Reconciled", "False", "DaemonSetNotRolledOut")?;
        lab.settle(1)?;
        assert_eq!(config.writes()?, writes + 2, "one for the DaemonSet and one for the status");

        config.roll_out(0, 0)?;
        config.says("Reconciled", "True", "FullyReconciledAndUp")?;
        config.agents.run(&["delete", &config.set, "--wait=false"])?;
        config.says("Reconciled", "False", "DaemonSetNotRolledOut")?;

        config.roll_out(0, 0)?;
        config.says("Reconciled", "True", "FullyReconciledAndUp")?;
        lab.patch(&config.object, json!({"spec": {"sysctls": [{"name": "vm.swappiness", "value": "1\n2"}]}}))?;
        let invalid = config.says("Degraded", "True", "InvalidSpec")?;
        assert!(condition(&invalid, "Degraded")["message"].as_str().unwrap().contains("spec.sysctls[0].value"));
        assert_eq!(condition(&invalid, "Reconciled")["status"], "False");

        lab.delete(&config.object)?;
        eventually_eq("the DaemonSet to go", false, || config.agents.exists(&config.set))
    })
}

#[test]
fn agents_and_the_controller_keep_each_others_reports_in_either_order() -> Result<()> {
    in_lab("reports", |lab| {
        let config = Config::new(lab, json!({}))?;
        let before = config.says("Reconciled", "False", "DaemonSetNotRolledOut")?;
        let mut conditions = before["status"]["conditions"].as_array().unwrap().clone();
        conditions.push(json!({"type": "SomeoneElses", "status": "True"}));
        lab.set_status(&config.object, json!({"conditions": conditions}))?;

        config.agent("a", None)?;
        config.roll_out(2, 1)?;
        config.agent("b", Some("/mnt/a: it failed"))?;
        let failed = json!({"name": "b", "state": "Failed", "step": "Mount", "message": "/mnt/a: it failed"});
        let healthy = json!({"name": "a", "state": "Ready"});
        let degraded = config.says("Degraded", "True", "NodeSetupFailed")?;
        assert_eq!(degraded["status"]["nodeStatuses"], json!([healthy, failed]));
        assert_eq!(condition(&degraded, "Degraded")["message"], "node b: Mount: /mnt/a: it failed");

        config.agents.remove_pod("reports-b")?;
        config.roll_out(1, 1)?;
        let available = config.says("Available", "True", "AsExpected")?;
        assert_eq!(available["status"]["nodeStatuses"], json!([healthy]));
        assert_eq!(condition(&available, "SomeoneElses")["status"], "True");
        assert_eq!(condition(&config.agents.get(&["pod/reports-a"])?, "forebay.io/NodeSetUp")["status"], "True");
        Ok(())
    })
}

#[test]
fn rows_follow_the_agents_while_the_spec_is_invalid_and_name_one_that_has_no_room() -> Result<()> {
    in_lab("rows", |lab| {
        let config = Config::new(lab, json!({}))?;
        let rows_are = |rows: Value| lab.until(&config.object, |object| object["status"]["nodeStatuses"] == rows);
        let mut pod = config.agents.until(&config.set, |_| true)?["spec"]["template"].take();
        config.agent("a", None)?;
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["full"]}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        pod["metadata"]["name"] = "rows-full".into();
        pod["spec"]["affinity"] = json!({"nodeAffinity": required});
        config.agents.create(with(pod, json!({"apiVersion": "v1", "kind": "Pod"})))?;
        let unplaced =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Too many pods"});
        config.agents.set_status("pod/rows-full", json!({"conditions": [unplaced]}))?;
        let message = "the agent cannot be scheduled: Too many pods";
        let full = json!({"name": "full", "state": "Failed", "step": "Agent", "message": message});
        rows_are(json!([{"name": "a", "state": "Ready"}, full]))?;

        lab.patch(&config.object, json!({"spec": {"sysctls": [{"name": "A", "value": "1"}]}}))?;
        config.says("Degraded", "True", "InvalidSpec")?;
        config.agents.remove_pod("rows-full")?;
        config.agent("b", Some("no"))?;
        let failed = json!({"name": "b", "state": "Failed", "step": "Mount", "message": "no"});
        rows_are(json!([{"name": "a", "state": "Pending"}, failed])).map(drop)
    })
}

#[test]
fn it_stands_back_while_scylla_operator_has_agents() -> Result<()> {
    in_lab("rival", |lab| {
        let config = Config::new(lab, json!({}))?;
        config.says("Reconciled", "False", "DaemonSetNotRolledOut")?;
        let theirs = Lab::new(lab.plane, "scylla-operator-node-tuning")?;
        let labels = json!({"app": "theirs"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        theirs.create(json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "rival-node-setup"},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }))?;
        let seen = lab.until(&config.object, |object| condition(object, "ServedElsewhere")["status"] == "True")?;
        assert!(!config.agents.exists(&config.set)?);

        let printed =
            [condition(&seen, "ServedElsewhere"), &json!({"type": "Available", "status": "True", "message": ""})];
        lab.set_status(&config.object, json!({"conditions": printed}))?;
        lab.settle(0)?;
        assert_eq!(lab.get(&[&config.object])?["status"]["conditions"], json!(printed));

        theirs.delete(&config.set)?;
        let back = config.says("Reconciled", "False", "DaemonSetNotRolledOut")?;
        assert!(condition(&back, "ServedElsewhere").is_null());
        Ok(())
    })
}
