//! What the chart renders, with no cluster.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;
use forebay_testkit::world::{DEPLOY, forebay};
use forebay_testkit::{command, or_skip, programs};
use serde_json::{Value, json};

use super::refuses;

/// By `Kind/name`.
type Objects = BTreeMap<String, Value>;

fn has_tools() -> Result<bool> {
    Ok(or_skip(programs::find("helm").and(programs::find("kubectl")))?.is_some())
}

fn template(args: &[&str]) -> Result<Command> {
    let mut helm = Command::new(programs::find("helm")?);
    helm.args(["template", "./chart"]).args(args).current_dir(DEPLOY).env("KUBECONFIG", "/dev/null");
    Ok(helm)
}

/// What the command prints, as kubectl reads it.
fn objects(command: &mut Command) -> Result<Objects> {
    let mut kubectl = Command::new(programs::find("kubectl")?);
    kubectl.args(["patch", "--local", "--type=merge", "--patch={}", "-o=json", "-f-"]).env("KUBECONFIG", "/dev/null");
    let stream = command::pipe(&mut kubectl, &command::pipe(command, &[])?)?;
    let objects = serde_json::Deserializer::from_slice(&stream).into_iter::<Value>().map(Result::unwrap);
    Ok(objects
        .map(|object| (format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), object))
        .collect())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn rules(objects: &Objects) -> impl Iterator<Item = &Value> {
    objects
        .values()
        .filter(|object| text(&object["kind"]).ends_with("Role"))
        .flat_map(|role| role["rules"].as_array().unwrap())
}

#[test]
fn the_defaults_grant_no_more_than_is_named() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    let all = objects(&mut template(&[])?)?;
    assert!(rules(&all).count() > 10);
    for rule in rules(&all).map(Value::to_string) {
        assert!(!["*", "\"escalate\"", "\"bind\"", "\"impersonate\""].iter().any(|word| rule.contains(word)), "{rule}");
    }
    for (name, object) in &all {
        assert_eq!(object["metadata"]["labels"]["app.kubernetes.io/name"], "forebay", "{name}");
        assert!(
            object["metadata"]["namespace"].as_str().is_none_or(|namespace| namespace == "forebay-system"),
            "{name}"
        );
        if let Some(role) = object.get("roleRef") {
            assert!(all.contains_key(&format!("{}/{}", text(&role["kind"]), text(&role["name"]))), "{name}");
        }
    }
    assert!(!all["ClusterRole/forebay-csi"].to_string().contains("secrets"));
    let security = &all["Deployment/forebay-operator"]["spec"]["template"]["spec"]["containers"][0]["securityContext"];
    assert_eq!((&security["runAsNonRoot"], &security["readOnlyRootFilesystem"]), (&json!(true), &json!(true)));

    let chart = std::fs::read_to_string(format!("{DEPLOY}/chart/Chart.yaml"))?;
    let version = env!("CARGO_PKG_VERSION");
    assert!(chart.contains(&format!("\nversion: {version}\nappVersion: {version}\n")), "{chart}");
    Ok(())
}

#[test]
fn an_engine_that_is_not_chosen_gets_no_rights_and_no_namespace_is_fixed() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    for (engine, absent) in [
        ("thin", &["alluxioruntimes", "jindoruntimes", "nodeconfigs", "pods/proxy"][..]),
        ("nodeconfig", &["runtimes", "persistentvolumeclaims", "statefulsets", "pods/exec"]),
    ] {
        let set = format!("--set=crds.enabled=false,engines={{{engine}}}");
        let all = objects(&mut template(&[&set, "--namespace=other"])?)?;
        let granted: String = rules(&all).map(|rule| rule["resources"].to_string()).collect();
        assert!(
            granted.contains(engine) && !absent.iter().any(|resource| granted.contains(resource)),
            "{engine}: {granted}"
        );
        assert!(!json!(all).to_string().contains("forebay-system"));
    }
    Ok(())
}

#[test]
fn the_programs_flags_do_what_the_values_do() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    let values = "--set=image.repository=r.example:5000/f,image.tag=1,kubeletRoot=/runtime-mnt,mountRoot=/m: #x,\
        imagePullSecrets[0].name=no";
    let mut rendered = objects(&mut template(&[values])?)?;
    for crd in rendered.values_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        let annotations = crd["metadata"].as_object_mut().unwrap().remove("annotations");
        let kept =
            json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"});
        assert_eq!(annotations, Some(kept));
    }
    let flags =
        ["--image=r.example:5000/f:1", "--kubelet-root=/runtime-mnt", "--mount-root=/m: #x", "--image-pull-secret=no"];
    let printed = objects(forebay().args(["install", "--dry-run"]).args(flags).env("KUBECONFIG", "/no/such/file"))?;
    assert_eq!(printed.keys().collect::<Vec<_>>(), rendered.keys().collect::<Vec<_>>());
    for (name, object) in &rendered {
        assert!(printed[name] == *object, "{name} differs; run `cargo xtask codegen`");
    }
    Ok(())
}

/// Argo CD passes the cluster's kinds, and `lookup` finds nothing.
#[test]
fn a_sync_takes_no_crd_of_others_and_the_next_changes_nothing() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    let node_configs = "CustomResourceDefinition/nodeconfigs.scylla.scylladb.com";
    let ours = "--api-versions=data.fluid.io/v1alpha1,data.fluid.io/v1alpha1/Dataset,\
        data.fluid.io/v1alpha1/DataBackup,\
        scylla.scylladb.com/v1alpha1,scylla.scylladb.com/v1alpha1/NodeConfig";
    let mut first = objects(&mut template(&[])?)?;
    assert!(objects(&mut template(&[ours])?)? == first);

    let mut beside_fluid = template(&[ours, "--api-versions=data.fluid.io/v1alpha1/EFCRuntime"])?;
    refuses(&mut beside_fluid, &["Fluid is installed", "docs/moving-from-fluid.md"])?;
    assert!(first.remove(node_configs).is_some());
    assert!(objects(&mut template(&[ours, "--api-versions=scylla.scylladb.com/v1"])?)? == first);

    // A sync replaces these lists whole, so a default that the server adds would be a change each time.
    for policy in first.values().filter(|object| object["kind"] == "ValidatingAdmissionPolicy") {
        let rules = policy["spec"]["matchConstraints"]["resourceRules"].as_array().unwrap();
        assert!(rules.iter().all(|rule| rule["scope"].is_string()), "{} has no scope", policy["metadata"]["name"]);
    }

    // What the operator writes is left out, so a sync does not reset it.
    for webhook in first["MutatingWebhookConfiguration/forebay-webhook"]["webhooks"].as_array().unwrap() {
        let service = json!({"namespace": "forebay-system", "name": "forebay-webhook", "port": 9443});
        assert_eq!(webhook["clientConfig"], json!({"service": service}));
    }
    Ok(())
}

#[test]
fn a_drain_leaves_a_replica_of_the_webhook() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    let all = objects(&mut template(&["--set=crds.enabled=false"])?)?;
    let [deployment, pdb] = ["Deployment", "PodDisruptionBudget"].map(|kind| &all[&format!("{kind}/forebay-operator")]);
    assert!(deployment["spec"]["replicas"].as_u64().unwrap() > pdb["spec"]["maxUnavailable"].as_u64().unwrap());
    assert_eq!(pdb["spec"]["selector"], deployment["spec"]["selector"]);
    Ok(())
}

#[test]
fn wrong_values_are_named() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    let values =
        "--set=engines={alluxia},kubeletRoot=kubelet,mountRoot=/a/../b,image.repository=f:1,operator.replica=2";
    refuses(&mut template(&[values])?, &["/engines/0", "/kubeletRoot", "/mountRoot", "/image/repository", "'replica'"])
}

#[test]
fn monitoring_has_the_alerts_and_the_dashboard_as_they_are() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    let values = "--set=crds.enabled=false,monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,\
        monitoring.labels.release=p,operator.replicas=2";
    let all = objects(&mut template(&[values, "--namespace=other"])?)?;
    for (name, file) in [
        ("PrometheusRule/forebay", "alerts.yaml"),
        ("PodMonitor/forebay", "pod-monitor.yaml"),
        ("PodMonitor/forebay-fuse", "fuse-monitor.yaml"),
    ] {
        let plain = objects(Command::new("cat").arg(format!("{DEPLOY}/monitoring/{file}")))?;
        assert_eq!(all[name]["spec"], plain[name]["spec"]);
        let metadata = &all[name]["metadata"];
        assert_eq!((text(&metadata["namespace"]), text(&metadata["labels"]["release"])), ("other", "p"));
    }
    let dashboard = std::fs::read_to_string(format!("{DEPLOY}/monitoring/grafana/forebay.json"))?;
    assert_eq!(all["ConfigMap/forebay-dashboard"]["data"]["forebay.json"], dashboard);
    assert!(all.contains_key("PodDisruptionBudget/forebay-operator"));
    Ok(())
}

#[test]
fn editors_get_the_native_engine_only_if_asked_and_only_under_the_policies() -> Result<()> {
    if !has_tools()? {
        return Ok(());
    }
    assert!(!json!(objects(&mut template(&["--set=crds.enabled=false"])?)?).to_string().contains("aggregate-to"));
    let all = objects(&mut template(&["--set=crds.enabled=false,editors.enabled=true"])?)?;
    let role = &all["ClusterRole/forebay-edit"];
    assert_eq!(role["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-edit"], "true");
    let resources = role["rules"][0]["resources"].as_array().unwrap();
    assert_eq!(
        resources.iter().map(text).filter(|name| name.contains("runtime")).collect::<Vec<_>>(),
        ["thinruntimes"]
    );
    let policies = all.values().filter(|object| object["kind"] == "ValidatingAdmissionPolicy");
    let checked: String = policies.map(|policy| policy["spec"]["matchConstraints"].to_string()).collect();
    for resource in resources {
        assert!(checked.contains(&resource.to_string()), "no admission policy checks {resource}");
    }
    refuses(&mut template(&["--set=editors.enabled=true,hostAccess.restricted=false"])?, &["hostAccess.restricted"])
}
