//! The tenant policy, as the chart's defaults have it. It needs an operator of its own.

use anyhow::Result;
use forebay_testkit::or_skip;
use forebay_testkit::world::{self, DEPLOY, Lab, bucket, chart_policy, condition, forebay, object, rclone, with};
use serde_json::{Value, json};

#[test]
fn a_tenant_gets_a_cache_and_no_way_to_the_node() -> Result<()> {
    let Some(plane) = or_skip(world::plane())? else { return Ok(()) };
    world::install_crds(&plane)?;
    let policy = with(
        chart_policy()?,
        json!({"trustedNamespaces": ["platform"], "runtimes": ["Thin*", "Alluxio*"], "images": ["allowed/"]}),
    );
    let _operator =
        plane.spawn("operator", forebay().args(["run", "--metrics-addr=0", "--tenant-policy", &policy.to_string()]))?;
    let _checks = world::pass_checks(&plane)?;
    let lab = Lab::new(&plane, "lab")?;
    let platform = Lab::new(&plane, "platform")?;

    let fuse = |more: Value| with(rclone(), json!({"fuse": with(json!({"networkMode": "ContainerNetwork"}), more)}));
    let cache = json!({"tieredstore": {"levels": [{"mediumtype": "SSD", "path": "/etc", "quota": "1Gi"}]}});
    let local = json!({"mounts": [{"name": "node", "mountPoint": "local:///etc"}]});
    let restore = with(bucket(), json!({"dataRestoreLocation": {"path": "local:///etc", "nodeName": "a"}}));
    let alluxio = json!({"alluxioVersion": {"image": "allowed/alluxio", "imageTag": "1"}});
    let refusals = [
        ("restore", "AlluxioRuntime", restore, alluxio.clone(), "the node's folder /etc"),
        ("network", "ThinRuntime", bucket(), rclone(), "the node's network"),
        ("image", "ThinRuntime", bucket(), fuse(json!({"image": "other:1"})), "image other:1"),
        ("env", "ThinRuntime", bucket(), fuse(json!({"env": [{"name": "LD_PRELOAD", "value": "x"}]})), "spec.fuse.env"),
        ("folder", "ThinRuntime", bucket(), with(fuse(json!({})), cache), "folder /etc/lab/folder"),
        ("local", "AlluxioRuntime", local, json!({}), "local:///etc"),
        ("jvm", "AlluxioRuntime", bucket(), json!({"jvmOptions": ["-Xmx1G"]}), "spec.jvmOptions"),
        ("kind", "JindoRuntime", bucket(), json!({}), "kind: JindoRuntime"),
    ];
    let pairs = refusals.iter().flat_map(|(name, kind, dataset, runtime, _)| {
        [object("Dataset", name, dataset.clone()), object(kind, name, runtime.clone())]
    });
    lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": pairs.collect::<Value>()}))?;
    for (name, .., text) in refusals {
        assert_eq!(condition(&lab.unready(&format!("dataset/{name}"), text)?, "Ready")["reason"], "NotAllowed");
    }
    assert_eq!(lab.names("daemonsets,statefulsets,pvc")?, [""; 0]);

    lab.apply(object("Dataset", "saved", bucket()))?;
    let memory = json!({"tieredstore": {"levels": [{"mediumtype": "MEM", "volumeType": "emptyDir", "path": "/dev/shm", "quota": "1Gi"}]}});
    lab.apply(object("AlluxioRuntime", "saved", with(alluxio, memory)))?;
    lab.unready("dataset/saved", "is not ready")?;
    lab.apply(object("DataBackup", "save", json!({"dataset": "saved", "backupPath": "local:///etc"})))?;
    let backup = lab.unready("backup/save", "spec.backupPath: the node's folder /etc is not allowed")?;
    assert_eq!(condition(&backup, "Failed")["reason"], "NotAllowed");

    platform.pair("image", bucket(), fuse(json!({"image": "other:1"})))?;
    platform.ready("dataset/image")?;
    lab.pair("image", bucket(), fuse(json!({})))?;
    lab.ready("dataset/image")?;

    lab.run(&["create", "secret", "generic", "s3-keys", "--from-literal=access-key=a", "--from-literal=secret-key=b"])?;
    lab.run(&["apply", "-f", &format!("{DEPLOY}/examples/s3.yaml")])?;
    lab.ready("dataset/demo")?;

    let secret = json!([{"name": "ca_cert", "valueFrom": {"secretKeyRef": {"name": "s3-keys", "key": "access-key"}}}]);
    for (name, storage, options, text) in [
        ("store", json!({"uri": "gs://b"}), json!({}), "`sources`"),
        ("pvc", json!({"uri": "pvc://disk"}), json!({}), "`sources`"),
        ("option", json!({"uri": "s3://b"}), json!({"acl": "public-read"}), "option \"acl\""),
        ("secret", json!({"uri": "s3://b", "encryptOptions": secret}), json!({}), "option \"ca_cert\""),
        ("allowed", json!({"uri": "s3://b/a"}), json!({"region": "r"}), "Job allowed-migrate-migrate"),
    ] {
        let spec =
            json!({"from": {"dataset": {"name": "demo"}}, "to": {"externalStorage": storage}, "options": options});
        lab.create(object("DataMigrate", name, spec))?;
        lab.unready(&format!("datamigrate/{name}"), text)?;
    }

    // A deletion that finds no DaemonSet makes its sweep pod from the spec.
    lab.node("visited", json!({"forebay.io/f-lab-image": "true"}))?;
    lab.pair("image", bucket(), fuse(json!({"image": "other:1"})))?;
    lab.unready("dataset/image", "image other:1")?;
    lab.delete("daemonset/image-fuse")?;
    lab.delete("dataset/image")?;
    assert!(lab.writes()?.iter().all(|request| !request.name.contains("sweep")), "{:#?}", lab.writes()?);

    let roles = plane.kubectl().get(&["clusterroles,clusterrolebindings", "-l", "app.kubernetes.io/name=forebay"])?;
    assert!(roles["items"].as_array().is_some_and(|items| !items.is_empty()));
    let own = [json!("forebay-system"), json!("forebay-node-setup")];
    for item in roles["items"].as_array().unwrap() {
        let subjects = item["subjects"].as_array().into_iter().flatten();
        assert!(
            subjects.clone().all(|subject| subject["kind"] == "ServiceAccount" && own.contains(&subject["namespace"]))
        );
        assert!(!item["metadata"]["labels"].to_string().contains("aggregate-to"), "{item}");
    }
    Ok(())
}

#[test]
fn a_policy_with_an_error_stops_the_operator() -> Result<()> {
    let output = forebay().args(["run", "--tenant-policy", "\u{feff}images: []\r\nhostPath: [/mnt]\r\n"]).output()?;
    let error = String::from_utf8(output.stderr)?;
    assert!(!output.status.success() && error.contains("unknown field `hostPath`"), "{error}");
    Ok(())
}
