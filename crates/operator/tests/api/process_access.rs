//! The chart's admission policy for DataProcesses: the operator lends an author none of its rights.

use anyhow::Result;
use forebay_testkit::eventually;
use forebay_testkit::world::{Lab, in_lab, object, with};
use serde_json::{Value, json};

use crate::host_access::refused;

fn grant(lab: &Lab, name: &str, rule: &[&str]) -> Result<()> {
    lab.run(&[&["create", "role", name], rule].concat())?;
    lab.run(&["create", "rolebinding", name, "--role", name, "--user=ann"]).map(drop)
}

fn spec(processor: &Value) -> Value {
    json!({"dataset": {"name": "pics", "mountPath": "/data"}, "processor": processor})
}

fn script(more: Value) -> Value {
    json!({"script": with(json!({"image": "tools:1", "source": "true"}), more)})
}

fn pod(more: Value) -> Value {
    json!({"job": {"podSpec": with(json!({"containers": [{"name": "main", "image": "tools:1"}]}), more)}})
}

fn init_container(more: Value) -> Value {
    pod(json!({"initContainers": [with(json!({"name": "first", "image": "tools:1"}), more)]}))
}

fn volume(source: Value) -> Value {
    json!({"volumes": [with(json!({"name": "more"}), source)]})
}

#[test]
fn each_field_takes_the_right_that_it_would_give() -> Result<()> {
    in_lab("process-access", |lab| {
        let create = |spec: Value| {
            let args = ["create", "--as=ann", "--dry-run=server", "--validate=false", "-f-"];
            lab.run_with_input(&args, &object("DataProcess", "trial", spec).to_string())
        };
        grant(lab, "process", &["--resource=dataprocesses", "--verb=get,create,patch"])?;
        eventually("the user's rights", || create(spec(&script(volume(json!({"emptyDir": {}}))))))?;
        let context = json!({"runAsUser": 0, "privileged": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
        create(spec(&init_container(json!({"securityContext": context}))))?;

        let from = |source: &str| json!({"env": [{"name": "A", "valueFrom": {source: {"name": "db", "key": "a"}}}]});
        let of_own_job = [
            script(volume(json!({"persistentVolumeClaim": {"claimName": "other"}}))),
            script(from("configMapKeyRef")),
            with(script(json!({})), json!({"podMetadata": {"labels": {"trusted": "true"}}})),
            with(script(json!({})), json!({"podMetadata": {"annotations": {"inject": "true"}}})),
            pod(json!({"runtimeClassName": "exempt"})),
            pod(json!({"priorityClassName": "high"})),
            pod(json!({"automountServiceAccountToken": true})),
            pod(volume(json!({"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}))),
        ];
        let of_secret = [
            script(from("secretKeyRef")),
            script(volume(json!({"secret": {"secretName": "db"}}))),
            init_container(json!({"envFrom": [{"secretRef": {"name": "db"}}]})),
            pod(json!({"imagePullSecrets": [{"name": "db"}]})),
            pod(volume(json!({"projected": {"sources": [{"secret": {"name": "db"}}]}}))),
            pod(volume(json!({"csi": {"driver": "vault", "nodePublishSecretRef": {"name": "db"}}}))),
        ];
        let of_account = [
            with(script(json!({})), json!({"serviceAccountName": "etl"})),
            pod(json!({"serviceAccountName": "etl"})),
            pod(json!({"serviceAccount": "etl"})),
        ];
        let of_host = [
            script(volume(json!({"hostPath": {"path": "/srv"}}))),
            pod(json!({"hostPID": true})),
            pod(json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}}})),
            init_container(json!({"securityContext": {"privileged": true}})),
            init_container(json!({"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}})),
            init_container(json!({"ports": [{"containerPort": 80, "hostPort": 80}]})),
        ];

        // An edit of an administrator's process would run the editor's code with all that it has.
        lab.create(object("DataProcess", "theirs", spec(&of_account[0])))?;
        let patch = |patch: Value| {
            lab.run(&["patch", "--as=ann", "dataprocess/theirs", "--type=merge", "-p", &patch.to_string()])
        };
        patch(json!({"metadata": {"labels": {"team": "a"}}, "spec": {"ttlSecondsAfterFinished": 60}}))?;
        refused(patch(json!({"spec": {"processor": {"script": {"source": "id"}}}})), &["ServiceAccount etl"])?;

        let check = |processors: &[Value], refusal: &str, grant: &dyn Fn() -> Result<()>| {
            processors.iter().try_for_each(|processor| refused(create(spec(processor)), &[refusal]))?;
            grant()?;
            processors.iter().try_for_each(|processor| eventually("the right", || create(spec(processor))).map(drop))
        };
        check(&of_own_job, "the right to create jobs", &|| grant(lab, "jobs", &["--resource=jobs", "--verb=create"]))?;
        let nightly = with(spec(&of_own_job[0]), json!({"policy": "Cron", "schedule": "@daily"}));
        refused(create(nightly), &["the right to create cronjobs"])?;
        let get = ["--resource=secrets", "--resource-name=db", "--verb=get"];
        check(&of_secret, "may not read Secret db", &|| grant(lab, "db", &get))?;
        let impersonate = ["--resource=serviceaccounts", "--resource-name=etl", "--verb=impersonate"];
        check(&of_account, "may not act as ServiceAccount etl", &|| grant(lab, "etl", &impersonate))?;
        let host_access = ["create", "rolebinding", "host", "--clusterrole=forebay-host-access", "--user=ann"];
        check(&of_host, "ClusterRole forebay-host-access", &|| lab.run(&host_access).map(drop))
    })
}
