//! The chart's admission policies, for a user who may write Datasets, runtimes and DataLoads, and read one Secret.

use anyhow::{Result, ensure};
use forebay_testkit::eventually;
use forebay_testkit::world::{DEPLOY, Lab, bucket, in_lab, object, with};
use serde_json::{Value, json};

const NEEDS_THE_RIGHT: &str = "ClusterRole forebay-host-access";

struct User<'a>(&'a Lab<'a>);

impl<'a> User<'a> {
    fn new(lab: &'a Lab) -> Result<Self> {
        let user = Self(lab);
        let resources =
            ["cacheruntimes", "datasets", "dataloads", "thinruntimes", "alluxioruntimes", "alluxioruntimes/scale"];
        user.grant("data", json!({"apiGroups": ["data.fluid.io"], "resources": resources, "verbs": ["*"]}))?;
        user.grant_named("s3-keys", "secrets", "get")?;
        lab.run(&[
            "create",
            "secret",
            "generic",
            "s3-keys",
            "--from-literal=access-key=a",
            "--from-literal=secret-key=b",
        ])?;
        eventually("the user's rights", || user.run(&["auth", "can-i", "get", "secret/s3-keys"]))?;
        Ok(user)
    }

    fn grant(&self, name: &str, rule: Value) -> Result<()> {
        let version = "rbac.authorization.k8s.io/v1";
        self.0.create(json!({"apiVersion": version, "kind": "Role", "metadata": {"name": name}, "rules": [rule]}))?;
        self.0.run(&["create", "rolebinding", name, "--role", name, "--user=ann"]).map(drop)
    }

    fn grant_named(&self, name: &str, resource: &str, verb: &str) -> Result<()> {
        self.grant(name, json!({"apiGroups": [""], "resources": [resource], "resourceNames": [name], "verbs": [verb]}))
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        self.0.run(&[args, &["--as=ann"]].concat())
    }

    fn try_create(&self, kind: &str, spec: Value) -> Result<String> {
        let args = ["create", "--as=ann", "--dry-run=server", "--validate=false", "-f-"];
        self.0.run_with_input(&args, &object(kind, "trial", spec).to_string())
    }

    fn patch(&self, what: &str, patch: Value) -> Result<String> {
        self.run(&["patch", what, "--type=merge", "-p", &patch.to_string()])
    }
}

pub fn refused(outcome: Result<String>, expected: &[&str]) -> Result<()> {
    let error = outcome.map_or_else(|error| format!("{error:#}"), |_| "it was admitted".into());
    let refusal = error.split_once("denied request").unwrap_or_default().1;
    ensure!(expected.iter().all(|text| refusal.contains(text)), "expected {expected:?}: {error}");
    Ok(())
}

fn native(more: Value) -> Value {
    with(json!({"profileName": "native"}), more)
}

fn mount(more: Value) -> Value {
    json!({"mounts": [with(json!({"name": "in", "mountPoint": "s3://bucket"}), more)]})
}

fn from_secret(option: &str, secret: &str) -> Value {
    json!({"name": option, "valueFrom": {"secretKeyRef": {"name": secret, "key": "key"}}})
}

#[test]
fn what_gives_root_on_the_nodes_takes_a_right_of_its_own() -> Result<()> {
    in_lab("host-access", |lab| {
        let user = User::new(lab)?;
        user.run(&["apply", "-f", &format!("{DEPLOY}/examples/s3.yaml")])?;
        lab.ready("dataset/demo")?;
        user.run(&["create", "--dry-run=server", "-f", &format!("{DEPLOY}/examples/dataload.yaml")])?;
        let azure = json!({"labels": {"azure.workload.identity/use": "true"}});
        user.try_create("ThinRuntime", native(json!({"fuse": {"options": {"memory": "1Gi"}, "podMetadata": azure}})))?;
        user.try_create("Dataset", mount(json!({"encryptOptions": [from_secret("service_account_file", "s3-keys")]})))?;

        let fuse = |fuse: Value| native(json!({"fuse": fuse}));
        let level = json!({"mediumtype": "SSD", "path": "/var/cache/forebay,/etc", "quota": "1Gi"});
        let metadata = json!({"podMetadata": {"annotations": {"a": "b"}}});
        let closed = [
            ("ThinRuntime", fuse(json!({"image": "other"})), "spec.fuse.image"),
            ("ThinRuntime", fuse(json!({"env": [{"name": "A", "value": "b"}]})), "spec.fuse.env"),
            ("ThinRuntime", fuse(json!({"networkMode": "HostNetwork"})), "the host network"),
            ("ThinRuntime", fuse(metadata.clone()), "spec.fuse.podMetadata"),
            ("ThinRuntime", native(json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]})), "spec.volumes"),
            ("ThinRuntime", native(json!({"tieredstore": {"levels": [level]}})), "spec.tieredstore"),
            ("ThinRuntime", json!({"profileName": "rclone"}), "the host network"),
            ("ThinRuntime", json!({"profileName": "nfs"}), "spec.profileName"),
            ("AlluxioRuntime", json!({}), "AlluxioRuntime host-access/trial: kind"),
            ("CacheRuntime", json!({"runtimeClassName": "any"}), "CacheRuntime host-access/trial: kind"),
            ("Dataset", mount(json!({"mountPoint": "local:///etc"})), "the mountPoint of mount in"),
            ("Dataset", mount(json!({"options": {"service_account_file": "/a"}})), "option service_account_file"),
            ("Dataset", mount(json!({"encryptOptions": [from_secret("use_msi", "s3-keys")]})), "option use_msi"),
            ("Dataset", with(bucket(), json!({"sharedOptions": {"S3.Env-Auth": "true"}})), "option S3.Env-Auth"),
            ("DataLoad", with(json!({"dataset": {"name": "demo"}}), metadata), "spec.podMetadata"),
        ];
        for (kind, spec, field) in &closed {
            refused(user.try_create(kind, spec.clone()), &[field, NEEDS_THE_RIGHT])?;
        }
        let host_pid = ["annotate", "--dry-run=server", "thinruntime/demo", "runtime.fluid.io/fuse.hostpid=True"];
        refused(user.run(&host_pid), &["fuse.hostpid", NEEDS_THE_RIGHT])?;

        lab.run(&["create", "rolebinding", "host", "--clusterrole=forebay-host-access", "--user=ann"])?;
        eventually("the right", || user.run(&host_pid))?;
        closed.into_iter().try_for_each(|(kind, spec, _)| user.try_create(kind, spec).map(drop))
    })
}

#[test]
fn naming_a_secret_or_an_account_takes_the_right_to_it() -> Result<()> {
    in_lab("named-rights", |lab| {
        let user = User::new(lab)?;
        let keys = |secrets: &[&str]| {
            let options = ["access-key", "secret-key", "session-token"].iter().zip(secrets);
            mount(
                json!({"encryptOptions": options.map(|(option, secret)| from_secret(option, secret)).collect::<Value>()}),
            )
        };
        user.grant_named("second", "secrets", "get")?;
        eventually("the second Secret", || user.try_create("Dataset", keys(&["s3-keys", "second", "second"])))?;
        refused(user.try_create("Dataset", keys(&["s3-keys", "second", "db"])), &["may not read Secret db"])?;
        let pull = native(json!({"imagePullSecrets": [{"name": "db"}]}));
        refused(user.try_create("ThinRuntime", pull), &["may not read Secret db"])?;

        // Another address would be sent the credentials.
        lab.create(object("Dataset", "theirs", keys(&["db", "db"])))?;
        let elsewhere = json!({"spec": {"sharedOptions": {"endpoint": "https://other.test"}}});
        refused(user.patch("dataset/theirs", elsewhere), &["may not read Secret db"])?;

        let as_reader = native(json!({"serviceAccountName": "reader"}));
        let not_as_reader = ["may not act as ServiceAccount reader"];
        refused(user.try_create("ThinRuntime", as_reader.clone()), &not_as_reader)?;
        lab.create(object("ThinRuntime", "trial", as_reader.clone()))?;
        eventually("the pair's policy", || refused(user.try_create("Dataset", bucket()), &not_as_reader))?;
        user.grant_named("reader", "serviceaccounts", "impersonate")?;
        eventually("the right to the account", || user.try_create("Dataset", bucket()))?;
        lab.delete("thinruntime/trial")?;
        user.try_create("ThinRuntime", as_reader.clone())?;

        lab.run(&["annotate", "namespace", &lab.name, "openshift.io/sa.scc.uid-range=1000/10"])?;
        let of_profile = json!({"profileName": "rclone", "serviceAccountName": "reader"});
        eventually("OpenShift's mark", || {
            refused(user.try_create("ThinRuntime", of_profile.clone()), &["on OpenShift", NEEDS_THE_RIGHT])
        })?;
        // Its pods are restricted, so the account gets no SCC.
        user.try_create("ThinRuntime", as_reader).map(drop)
    })
}

#[test]
fn an_administrators_pair_takes_only_harmless_edits() -> Result<()> {
    in_lab("harmless-edits", |lab| {
        let user = User::new(lab)?;
        lab.pair("own", bucket(), native(json!({"fuse": {"image": "own:1"}})))?;
        lab.create(object("Dataset", "node", mount(json!({"mountPoint": "local:///data"}))))?;
        lab.create(object("AlluxioRuntime", "spread", json!({"jvmOptions": ["-Xmx1G"]})))?;
        lab.ready("dataset/own")?;

        for what in ["thinruntime/own", "dataset/own", "dataset/node", "alluxioruntime/spread"] {
            user.patch(what, json!({"metadata": {"labels": {"team": "a"}}}))?;
        }
        user.patch("thinruntime/own", json!({"spec": {"fuse": {"nodeSelector": {"disk": "ssd"}}}}))?;
        user.patch("alluxioruntime/spread", json!({"spec": {"replicas": 2}}))?;
        user.run(&["scale", "alluxioruntime/spread", "--replicas=3"])?;

        refused(user.patch("thinruntime/own", json!({"spec": {"fuse": {"image": "own:2"}}})), &["spec.fuse.image"])?;
        // Without its account, a profile's FUSE pod would move to the host network.
        lab.create(object("ThinRuntime", "mover", json!({"profileName": "rclone", "serviceAccountName": "reader"})))?;
        for spec in [json!({"serviceAccountName": null}), json!({"fuse": {"networkMode": "HostNetwork"}})] {
            refused(user.patch("thinruntime/mover", json!({"spec": spec})), &["the host network"])?;
        }
        let writable = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
        refused(user.patch("dataset/node", writable), &["mountPoint", NEEDS_THE_RIGHT])?;
        let other_bucket = json!({"spec": mount(json!({}))}).to_string();
        let edit = ["patch", "dataset/own", "--dry-run=server", "--type=merge", "-p", &other_bucket];
        eventually("the pair's policy", || refused(user.run(&edit), &["its ThinRuntime has host access"]))?;
        user.try_create("Dataset", bucket())?;
        user.run(&["delete", "dataset/own", "--timeout=300s"]).map(drop)
    })
}

#[test]
fn only_forebays_own_pods_get_inline_volumes() -> Result<()> {
    in_lab("inline-volumes", |lab| {
        let user = User::new(lab)?;
        let rule = json!({"apiGroups": ["", "apps"], "resources": ["pods", "daemonsets"], "verbs": ["*"]});
        user.grant("workloads", rule)?;
        lab.run(&["create", "serviceaccount", "default"])?;
        lab.run(&["label", "namespace", &lab.name, "pod-security.kubernetes.io/enforce=restricted"])?;
        // A runtime's annotation adds to its PV's, but not to this one.
        let extra = json!([{"selector": {"kind": "PersistentVolume"}, "annotations": {"forebay.io/cache-roots": r#"["/etc"]"#}}]);
        let mut runtime = object("ThinRuntime", "pics", native(json!({})));
        runtime["metadata"]["annotations"] = json!({"data.fluid.io/metadataList": extra.to_string()});
        lab.create(runtime)?;
        lab.create(object("Dataset", "pics", bucket()))?;
        lab.ready("dataset/pics")?;
        let roots = lab.get(&["pv/inline-volumes-pics"])?["metadata"]["annotations"]["forebay.io/cache-roots"].take();
        assert_eq!(roots, r#"["/var/lib/forebay/cache"]"#);

        let set = lab.get(&["daemonset/pics-fuse"])?;
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "pics-fuse", "uid": set["metadata"]["uid"], "controller": true});
        let metadata = json!({"name": "copy", "ownerReferences": [owner]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": set["spec"]["template"]["spec"]});
        let copy =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "copy"}, "spec": set["spec"]});
        let create = |user: &str, object: &Value| {
            let args = ["create", "--dry-run=server", "--validate=false", "--as", user, "-f-"];
            lab.run_with_input(&args, &object.to_string())
        };
        let not_yours = ["are for Forebay's own pods"];
        create("system:serviceaccount:kube-system:daemon-set-controller", &pod)?;
        eventually("the user's rights", || refused(create("ann", &pod), &not_yours))?;
        refused(create("ann", &copy), &not_yours)?;
        let edit = json!({"spec": {"template": {"spec": {"hostname": "other"}}}});
        refused(user.patch("daemonset/pics-fuse", edit), &not_yours)?;
        let no_volumes = json!({"volumes": null, "containers": [{"name": "a", "image": "a"}]});
        refused(user.patch("daemonset/pics-fuse", json!({"spec": {"template": {"spec": no_volumes}}})), &not_yours)?;

        // The operator builds pods from these.
        let mut plain = copy.clone();
        plain["spec"]["template"]["spec"] = no_volumes;
        create("ann", &plain)?;
        for key in ["forebay.io/owner", "forebay.io/rollout", "forebay.io/sweep", "forebay.io/former-sweep"] {
            refused(
                user.patch("daemonset/pics-fuse", json!({"metadata": {"annotations": {key: "ThinRuntime/a/b"}}})),
                &not_yours,
            )?;
            plain["metadata"]["annotations"] = json!({key: "ThinRuntime/a/b"});
            refused(create("ann", &plain), &not_yours)?;
        }
        user.run(&["annotate", "--dry-run=server", "daemonset/pics-fuse", "forebay.io/sweep-", "team=a"]).map(drop)
    })
}

#[test]
fn a_user_may_size_an_administrators_cache_runtime() -> Result<()> {
    in_lab("host-access-class", |lab| {
        let user = User::new(lab)?;
        lab.apply(object("CacheRuntime", "pics", json!({"runtimeClassName": "any"})))?;
        let edit = |spec: Value| user.patch("cacheruntime/pics", json!({"spec": spec}));
        edit(json!({"worker": {"replicas": 3}, "client": {"cleanPolicy": "OnDemand"}}))?;
        let store = json!({"levels": [{"hostPath": {"paths": ["/etc"], "quotas": ["1Gi"]}}]});
        for (spec, field) in [
            (json!({"runtimeClassName": "other"}), "spec.runtimeClassName"),
            (json!({"client": {"args": ["a"]}}), "spec.client.args"),
            (json!({"worker": {"tieredStore": store}}), "spec.worker.tieredStore"),
        ] {
            refused(edit(spec), &[field, NEEDS_THE_RIGHT])?;
        }
        Ok(())
    })
}
