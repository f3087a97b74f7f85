//! An API server that limits critical pods as GKE's does, and has the API groups of GKE and OpenShift.
//!
//! It has no admission by SCC, so the tests ask RBAC what OpenShift would ask it.

use std::fs;

use anyhow::{Result, ensure};
use forebay_testkit::world::{Lab, bucket, forebay, install_crds, object, pass_checks, plane_with, with};
use forebay_testkit::{ControlPlane, Options, Process, eventually, eventually_eq, or_skip};
use serde_json::{Value, json};

use crate::host_access::refused;

const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

fn serve_group(plane: &ControlPlane, group: &str) -> Result<()> {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("marks.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"plural": "marks", "kind": "Mark"}, "versions": [version]},
    });
    plane.kubectl().create(crd)?;
    let is_listed = || Ok(plane.kubectl().run(&["get", "--raw=/apis"])?.contains(group));
    eventually_eq("the API group", true, is_listed)
}

/// The chart's admission policies know the operator by its account's name.
fn operator_with_its_account(plane: &ControlPlane) -> Result<Process> {
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(plane.admin_kubeconfig())?)?;
    kubeconfig["users"][0]["user"]["as"] = "system:serviceaccount:forebay-system:forebay-operator".into();
    let file = plane.dir().join("account.kubeconfig");
    fs::write(&file, kubeconfig.to_string())?;
    plane.spawn("with-account", forebay().args(["run", "--metrics-addr=0", "--kubeconfig"]).arg(file))
}

fn may_be_privileged(lab: &Lab, account: &str) -> Result<bool> {
    let attributes = json!({
        "verb": "use", "group": "security.openshift.io", "resource": "securitycontextconstraints",
        "name": "privileged", "namespace": lab.name,
    });
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": format!("system:serviceaccount:{}:{account}", lab.name), "resourceAttributes": attributes},
    });
    let args = ["create", "--validate=false", "-o=jsonpath={.status.allowed}", "-f-"];
    Ok(lab.run_with_input(&args, &review.to_string())? == "true")
}

fn account_of(lab: &Lab, workload: &str) -> Result<Value> {
    Ok(lab.until(workload, |_| true)?["spec"]["template"]["spec"]["serviceAccountName"].take())
}

fn await_pod(lab: &Lab, component: &str) -> Result<()> {
    eventually("a pod", || {
        let pods = lab.run(&["get", "pods", "-o=name", &format!("-lapp.kubernetes.io/component={component}")])?;
        ensure!(!pods.is_empty(), "{}", lab.run(&["get", "events"])?);
        Ok(())
    })
}

#[test]
fn gke_and_openshift_admit_the_pods_with_no_manual_step() -> Result<()> {
    let options = Options { workloads: true, limits_critical_pods: true, ..Options::default() };
    let Some(plane) = or_skip(plane_with(options))? else { return Ok(()) };
    install_crds(&plane)?;
    let _checks = pass_checks(&plane)?;
    let old = Lab::new(&plane, "old")?;
    let lab = Lab::new(&plane, "lab")?;
    let on_host = on_host_network(json!({}));
    let critical = ["run", "p", "--image=a", r#"--overrides={"spec": {"priorityClassName": "system-node-critical"}}"#];
    assert!(lab.run(&critical).unwrap_err().to_string().contains("insufficient quota"));

    // A runtime with a pod from before its pods got an account.
    serve_group(&plane, "networking.gke.io")?;
    let operator = plane.spawn("operator", forebay().args(["run", "--metrics-addr=0"]))?;
    lab.node("node", json!({"fluid.io/f-old-pics": "true", "fluid.io/f-lab-pics": "true"}))?;
    old.pair("pics", bucket(), on_host.clone())?;
    await_pod(&old, "fuse")?;
    assert_eq!(old.names("serviceaccounts,rolebindings")?, [""; 0]);
    drop(operator);

    serve_group(&plane, "security.openshift.io")?;
    let _operator = operator_with_its_account(&plane)?;
    the_native_engine_needs_no_grant(&lab)?;
    lab.pair("pics", bucket(), on_host)?;
    await_pod(&lab, "fuse")?;
    assert_eq!(account_of(&lab, "daemonset/pics-fuse")?, "forebay-engine");
    eventually_eq("the grant", true, || may_be_privileged(&lab, "forebay-engine"))?;
    assert!(!may_be_privileged(&lab, "default")?);
    eventually_eq("the old runtime's grant", true, || may_be_privileged(&old, "forebay-engine"))?;
    assert_eq!(account_of(&old, "daemonset/pics-fuse")?, Value::Null);

    a_named_account_has_the_grant_while_its_runtime_names_it(&lab)?;
    only_forebays_pods_run_as_its_account(&lab)?;
    the_node_agents_and_the_plugin_are_admitted(&plane)
}

fn on_host_network(more: Value) -> Value {
    with(json!({"profileName": "native", "fuse": {"networkMode": "HostNetwork"}}), more)
}

fn the_native_engine_needs_no_grant(lab: &Lab) -> Result<()> {
    lab.pair("plain", bucket(), json!({"profileName": "native"}))?;
    lab.ready("dataset/plain")?;
    lab.create(object("DataLoad", "warm", json!({"dataset": {"name": "plain"}})))?;
    for workload in ["daemonset/plain-fuse", "job/warm-loader-job"] {
        let template = lab.until(workload, |_| true)?["spec"]["template"].take();
        assert_eq!(template["metadata"]["annotations"]["openshift.io/required-scc"], "restricted-v2");
        let pod = template["spec"].to_string();
        assert!(pod.contains("runAsNonRoot") && !pod.contains("runAsUser") && !pod.contains("forebay-engine"), "{pod}");
    }
    assert_eq!(lab.names("serviceaccounts,rolebindings")?, [""; 0]);
    lab.delete("dataload/warm")?;
    lab.delete("dataset/plain")
}

fn a_named_account_has_the_grant_while_its_runtime_names_it(lab: &Lab) -> Result<()> {
    let naming = |account: &str| on_host_network(json!({"serviceAccountName": account}));
    for account in ["reader", "default"] {
        lab.run(&["create", "serviceaccount", account])?;
    }
    lab.pair("named", bucket(), naming("default"))?;
    lab.unready("dataset/named", "spec.serviceAccountName: on OpenShift")?;
    assert!(!may_be_privileged(lab, "default")?);
    lab.pair("named", bucket(), naming("reader"))?;
    lab.ready("dataset/named")?;
    assert_eq!(account_of(lab, "daemonset/named-fuse")?, "reader");
    eventually_eq("the grant", true, || may_be_privileged(lab, "reader"))?;

    lab.patch("thinruntime/named", json!({"spec": {"fuse": {"networkMode": "ContainerNetwork"}}}))?;
    eventually_eq("the grant to be withdrawn", false, || may_be_privileged(lab, "reader"))?;
    lab.patch("thinruntime/named", json!({"spec": naming("reader")}))?;
    eventually_eq("the grant to return", true, || may_be_privileged(lab, "reader"))?;
    lab.delete("dataset/named")?;
    eventually_eq("the grant to go", false, || may_be_privileged(lab, "reader"))
}

fn only_forebays_pods_run_as_its_account(lab: &Lab) -> Result<()> {
    let own = "system:serviceaccount:lab:forebay-engine";
    lab.run(&["create", "role", "pods", "--verb=create", "--resource=pods,jobs"])?;
    lab.run(&["create", "rolebinding", "pods", "--role=pods", "--user=ann", "--user", own])?;
    let spec = |account: &str| json!({"serviceAccountName": account, "restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let pod = |account| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec(account)});
    let template = json!({"template": {"spec": spec("forebay-engine")}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": template});
    let create = |user: &str, object: Value| {
        lab.run_with_input(
            &["create", "--dry-run=server", "--validate=false", "--as", user, "-f-"],
            &object.to_string(),
        )
    };
    eventually("the user's rights", || create("ann", pod("default")))?;
    create(DAEMON_SET_CONTROLLER, pod("forebay-engine"))?;
    for (user, object) in [("ann", pod("forebay-engine")), ("ann", job), (own, pod("default"))] {
        refused(create(user, object), &["is for Forebay's own pods"])?;
    }
    Ok(())
}

fn the_node_agents_and_the_plugin_are_admitted(plane: &ControlPlane) -> Result<()> {
    let agents = Lab::existing(plane, "forebay-node-setup");
    let system = Lab::existing(plane, "forebay-system");
    // The node has no kubelet, and so is tainted.
    let placement = json!({"nodeSelector": {}, "tolerations": [{"operator": "Exists"}]});
    let spec = json!({"placement": placement, "sysctls": [{"name": "fs.aio-max-nr", "value": "1"}]});
    let version = "scylla.scylladb.com/v1alpha1";
    plane
        .kubectl()
        .create(json!({"apiVersion": version, "kind": "NodeConfig", "metadata": {"name": "all"}, "spec": spec}))?;
    await_pod(&agents, "node-setup")?;
    assert!(may_be_privileged(&agents, "forebay-node-agent")? && may_be_privileged(&system, "forebay-csi")?);
    assert!(!may_be_privileged(&agents, "default")? && !may_be_privileged(&system, "default")?);
    Ok(())
}
