use k8s_openapi::api::apps::v1::DaemonSet;
use serde_json::{from_value, json};

use super::*;
use crate::fixtures::binding;

fn policy(policy: Value) -> TenantPolicy {
    from_value::<TenantPolicy>(policy).unwrap().with_own_image("forebay:1")
}

fn specs(runtime: Value, mount: Value) -> Result<()> {
    let policy = policy(json!({
        "runtimes": ["ThinRuntime"], "profiles": ["rclone"], "fields": ["spec.fuse.options"],
        "sources": ["s3://{namespace}-*/"], "mountOptions": ["key", "endpoint=https://s3.example.com"],
    }));
    policy.check_specs("ThinRuntime", &json!({"spec": runtime}), &binding(json!({"mounts": [mount]})).unwrap())
}

fn pod(pod: Value) -> Result<()> {
    let policy = policy(json!({"images": ["ours/"], "hostPaths": ["/mnt/{namespace}/"], "secrets": ["s3-*"]}));
    let set = json!({"metadata": {"name": "pics-fuse"}, "spec": {"selector": {}, "template": {"spec": pod}}});
    let set = Desired::new(&from_value::<DaemonSet>(set).unwrap()).unwrap();
    policy.check_pods(
        "ThinRuntime",
        [&set],
        "/var/lib/forebay/mounts/thin/lab/pics/thin-fuse",
        &binding(json!({})).unwrap(),
    )
}

#[track_caller]
fn assert_refused(outcome: Result<()>, text: &str) {
    let error = outcome.unwrap_err();
    assert!(error.cause().unwrap().reason == "NotAllowed" && error.to_string().contains(text), "{error}");
}

#[test]
fn an_empty_policy_denies_all_but_trusted_namespaces() {
    let check = |json: Value| policy(json).check_specs("ThinRuntime", &json!({}), &binding(json!({})).unwrap());
    assert_refused(check(json!({})), "ThinRuntime lab/pics: kind: ThinRuntime is not allowed in this namespace");
    assert_eq!(check(json!({"trustedNamespaces": ["l*"]})), Ok(()));
}

#[test]
fn a_misspelt_limit_is_an_error() {
    assert!(from_value::<TenantPolicy>(json!({"hostPath": []})).unwrap_err().to_string().contains("`hostPaths`"));
}

#[test]
fn only_harmless_and_listed_fields_pass() {
    let mount = || json!({"name": "a", "mountPoint": "s3://lab-a"});
    let fuse = json!({"options": {"a": "b"}, "resources": {"limits": {}}, "image": "any"});
    assert_eq!(specs(json!({"profileName": "rclone", "replicas": 2, "fuse": fuse}), mount()), Ok(()));
    for (runtime, field) in [
        (json!({"profileName": "nfs"}), "spec.profileName: profile \"nfs\""),
        (json!({"runtimeClassName": "nfs"}), "spec.runtimeClassName: class \"nfs\""),
        (json!({"client": {"runtimeVersion": {}, "tieredStore": {}, "volumeMounts": []}}), "spec.client.volumeMounts"),
        (json!({"fuse": {"command": ["sh"]}}), "spec.fuse.command"),
        (json!({"jobWorker": {"env": {"A": "b"}}}), "spec.jobWorker.env"),
        (json!({"volumes": [{"name": "a"}]}), "spec.volumes"),
        // A property that is named like a harmless field is still a property.
        (json!({"properties": {"replicas": "1"}}), "spec.properties"),
        (json!({"newField": 1}), "spec.newField"),
    ] {
        assert_refused(specs(runtime, mount()), field);
    }
}

#[test]
fn only_listed_sources_and_options_pass() {
    let secret = |name: &str| json!([{"name": name, "valueFrom": {"secretKeyRef": {"name": "s3", "key": "k"}}}]);
    let mount = |options: Value, secrets: Value| json!({"name": "a", "mountPoint": "s3://lab-a/x", "options": options, "encryptOptions": secrets});
    assert_eq!(specs(json!({}), mount(json!({"endpoint": "https://s3.example.com"}), secret("key"))), Ok(()));
    for (mount, text) in [
        (
            json!({"name": "a", "mountPoint": "local:///etc"}),
            "Dataset lab/pics: spec.mounts[0].mountPoint: local:///etc",
        ),
        (json!({"name": "a", "mountPoint": "s3://id:CANARY@ops"}), "mountPoint: s3://ops is not"),
        (mount(json!({"endpoint": "http://other.test"}), json!([])), "option \"endpoint\""),
        (mount(json!({"env_auth": "true"}), json!([])), "option \"env_auth\""),
        (mount(json!({}), secret("endpoint")), "option \"endpoint\""),
    ] {
        assert_refused(specs(json!({}), mount), text);
    }
}

#[test]
fn pods_get_only_what_is_listed() {
    let containers = json!([{"name": "a", "image": "forebay:1"}, {"name": "b", "image": "ours/fuse:2"}]);
    let host = |path: &str| json!({"name": "v", "hostPath": {"path": path}});
    let own = [host("/var/lib/forebay/mounts/thin/lab/pics"), host("/dev/fuse"), host("/mnt/lab/pics")];
    assert_eq!(pod(json!({"containers": containers, "volumes": own})), Ok(()));
    for (field, value, text) in [
        ("initContainers", json!([{"name": "c", "image": "theirs/fuse"}]), "pods of pics-fuse: image theirs/fuse"),
        ("hostNetwork", json!(true), "ContainerNetwork"),
        ("hostPID", json!(true), "PID namespace"),
        ("serviceAccountName", json!("admin"), "service account admin"),
        (
            "volumes",
            json!([host("/var/lib/forebay/mounts/thin/ops/pics")]),
            "folder /var/lib/forebay/mounts/thin/ops/pics",
        ),
        ("volumes", json!([{"name": "v", "secret": {"secretName": "db"}}]), "Secret db"),
        ("volumes", json!([{"name": "v", "projected": {"sources": [{"secret": {"name": "db"}}]}}]), "Secret db"),
    ] {
        assert_refused(pod(json!({"containers": containers, field: value})), text);
    }
}
