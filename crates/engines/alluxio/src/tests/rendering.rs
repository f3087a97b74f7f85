use std::fs;
use std::process::Command;

use super::*;
use crate::build::block_ids::{RESTORE, WRITE_BACKUP};
use crate::build::servers::ADD_SECRETS;

const SHARED: &str = "ALLUXIO_JAVA_OPTS";

#[tokio::test]
async fn one_master_on_the_host_network() {
    let mut runtime = levels(json!([
        {"mediumtype": "SSD", "path": "/mnt/a,/mnt/b", "quota": "3Gi", "high": "0.95", "low": "0.7"},
        {"mediumtype": "MEM", "path": "/dev/shm", "quota": "512Mi"},
    ]));
    runtime["replicas"] = 2.into();
    for part in ["master", "worker", "fuse"] {
        runtime[part] = json!({"networkMode": "HostNetwork"});
    }
    let rendered = render(bucket(json!({"encryptOptions": secret_key()})), runtime).await.unwrap();
    insta::assert_snapshot!(serde_saphyr::to_string(&rendered.objects).unwrap());
    assert_eq!(rendered.layout.hcfs_endpoint.as_ref().unwrap(), "alluxio://pics-master-0.lab:21000");
    let ignored = |field| format!("AlluxioRuntime spec.tieredstore.levels[0].{field} (Alluxio evicts when it is full)");
    assert_eq!(rendered.layout.ignored, ["high", "low"].map(ignored));
    assert_eq!(rendered.text("config", "ALLUXIO_USER_JAVA_OPTS"), "-Dalluxio.logger.type=");
}

#[tokio::test]
async fn three_masters_on_the_container_network() {
    let mounts = json!([
        {"name": "disk", "mountPoint": "local:///mnt/data"},
        {"name": "claim", "mountPoint": "pvc://old/2024"},
        {"name": "hive", "mountPoint": "hdfs://namenode/warehouse", "readOnly": true},
    ]);
    let apart = json!({"networkMode": "ContainerNetwork"});
    let runtime = json!({
        "master": {"replicas": 3, "networkMode": "ContainerNetwork", "env": {"NOTE": "$(HOME)"}},
        "worker": apart, "fuse": apart, "apiGateway": {"enabled": true}, "hadoopConfig": "hadoop",
        "disablePrometheus": true, "imagePullSecrets": [{"name": "pull"}], "podMetadata": {"labels": {"team": "a"}},
    });
    let mut rendered = render(json!({"mounts": mounts, "placement": "Shared"}), runtime).await.unwrap();
    let addresses =
        "-Dalluxio.master.embedded.journal.addresses=pics-master-0:19200,pics-master-1:19200,pics-master-2:19200";
    for option in [addresses, "-Dalluxio.user.short.circuit.enabled=false", "-Dalluxio.master.journal.type=EMBEDDED"] {
        assert!(rendered.has_option(SHARED, option), "{option}");
    }
    assert!(rendered.has_option(SHARED, "-Dalluxio.underfs.hdfs.configuration=/hdfs-config/hdfs-site.xml"));
    assert!(!rendered.text("config", SHARED).contains("master.hostname"));
    assert!(rendered.object("master-2")["metadata"]["labels"]["monitor"].is_null());
    assert_eq!(rendered.layout.api_gateway.as_deref(), Some("pics-master-0.lab:39999"));
    assert_eq!(
        rendered.layout.mounts.iter().map(|mount| (&*mount.path, mount.read_only)).collect::<Vec<_>>(),
        [("/hive", true)]
    );
    rendered.objects.retain(|object| object["kind"] == "StatefulSet");
    insta::assert_snapshot!(serde_saphyr::to_string(&rendered.objects).unwrap());
}

#[tokio::test]
async fn text_that_a_shell_would_change_travels_in_files() {
    let runtime = json!({"properties": {"a.b": "plain", "a.c": "plain"}, "worker": {"properties": {"a.b": AWKWARD}}});
    let rendered = render(bucket(json!({"path": "/", "options": {"note": AWKWARD}})), runtime).await.unwrap();
    let escaped = r"a\u0020b&c'd$e";
    let has_line = |file: &str, line: String| rendered.text("config-files", file).lines().any(|found| found == line);
    assert!(has_line("worker.properties", format!("a.b={escaped}")) && has_line("fuse.properties", "a.b=plain".into()));
    assert!(has_line("master.properties", format!("alluxio.master.mount.table.root.option.note={escaped}")));
    assert!(rendered.has_option(SHARED, "-Da.c=plain") && !rendered.has_option(SHARED, "-Da.b=plain"));
    assert!(!rendered.object("config").to_string().contains("b&c"));
}

#[tokio::test]
async fn a_root_mount_gets_its_secrets_from_files_inside_the_pod() {
    let rendered = render(bucket(json!({"path": "/", "encryptOptions": secret_key()})), json!({})).await.unwrap();
    assert!(rendered.has_option(SHARED, "-Dalluxio.master.mount.table.root.ufs=s3://example-bucket/train"));
    assert!(rendered.layout.mounts.is_empty());
    let property = "alluxio.master.mount.table.root.option.s3a.secretKey";
    assert_eq!(
        rendered.container("master")["command"],
        json!([
            "bash",
            "-c",
            WRITE_BACKUP,
            "first-block-id",
            RESTORE.1,
            "bash",
            "-c",
            ADD_SECRETS,
            "add-secrets",
            property,
            "/etc/fluid/secrets/keys/secret",
            "--",
            "/entrypoint.sh"
        ])
    );

    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("alluxio-site.properties"), "first=1\n").unwrap();
    fs::write(dir.path().join("secret"), format!("{AWKWARD}\\ *\nb=2\n")).unwrap();
    let script = ADD_SECRETS.replace("/etc/alluxio/", "").replace("/opt/alluxio/conf/alluxio-site", "out");
    let args = ["-c", &script, "add-secrets", "key", "secret", "--", "cat", "out.properties"];
    let output = Command::new("bash").args(args).current_dir(&dir).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("first=1\nkey={AWKWARD}\\\\ *\\nb=2\n"));
}

#[tokio::test]
async fn fuse_is_read_only_whatever_its_arguments_say() {
    let writable = json!({"accessModes": ["ReadWriteMany"], "owner": {"uid": 7, "gid": 8, "user": "u", "group": "g"}});
    let web = bucket(json!({"mountPoint": "https://example.org/files"}));
    for (dataset, args, expected) in [
        (json!({}), json!(["fuse", "--fuse-opts=rw,direct_io"]), "direct_io,allow_other,ro"),
        (json!({}), json!(["fuse"]), "allow_other,ro"),
        (writable.clone(), json!([]), "rw,attr_timeout=1,entry_timeout=0,allow_other,uid=7,gid=8,sync_read"),
        (writable, json!(["fuse", "--fuse-opts=uid=1"]), "uid=1,allow_other,gid=8"),
        (web, json!([]), "attr_timeout=1,entry_timeout=0,allow_other,ro,sync_read,max_readahead=0"),
    ] {
        let rendered = render(dataset, json!({"fuse": {"args": args}})).await.unwrap();
        assert_eq!(rendered.container("fuse")["args"][1], format!("--fuse-opts={expected}"));
    }
}

#[tokio::test]
async fn the_kernel_keeps_files_only_if_the_user_says_that_they_never_change() {
    let key = "alluxio.user.file.metadata.sync.interval";
    for (runtime, checks_on_open, is_kept) in [
        (json!({}), true, false),
        (json!({"properties": {key: "1min"}}), false, false),
        (json!({"properties": {key: "-1"}}), false, true),
        (json!({"fuse": {"properties": {key: "-1"}}}), false, true),
    ] {
        let rendered = render(json!({}), runtime).await.unwrap();
        assert_eq!(rendered.has_option("ALLUXIO_FUSE_JAVA_OPTS", &format!("-D{key}=0")), checks_on_open);
        assert_eq!(rendered.container("fuse")["args"][1].as_str().unwrap().contains("kernel_cache"), is_kept);
    }
}

#[tokio::test]
async fn no_master_reports_usage() {
    assert!(
        render(json!({}), json!({})).await.unwrap().has_option(SHARED, "-Dalluxio.master.update.check.enabled=false")
    );
}

#[tokio::test]
async fn a_fixed_port_reaches_its_server_and_the_clients() {
    let master = json!({"ports": {"web": 7001}, "properties": {"alluxio.master.rpc.port": "7000"}});
    let rendered = render(json!({}), json!({"master": master})).await.unwrap();
    assert!(rendered.has_option(SHARED, "-Dalluxio.master.rpc.port=7000"));
    assert_eq!(rendered.container("master")["ports"][1], json!({"name": "web", "containerPort": 7001}));
}

#[tokio::test]
async fn a_heap_size_of_the_users_wins() {
    let rendered = render(json!({}), json!({"jvmOptions": ["-Xmx512m"]})).await.unwrap();
    assert!(rendered.has_option(SHARED, "-Xmx512m") && rendered.has_option("ALLUXIO_FUSE_JAVA_OPTS", "-Xms32M"));
    assert_eq!(rendered.object("config").to_string().matches("-Xmx").count(), 1);
}

#[tokio::test]
async fn an_edit_restarts_only_the_pods_that_read_it() {
    let before = render(json!({}), json!({})).await.unwrap();
    for (runtime, expected) in [
        (json!({"jobWorker": {"properties": {"a": "1"}}}), [false, true, false]),
        (json!({"fuse": {"imageTag": "2.9.4"}}), [false, false, true]),
        (json!({"properties": {"a": AWKWARD}}), [true; 3]),
        (json!({"alluxioVersion": {"image": "mirror/alluxio:2.9.3"}}), [true; 3]),
        (json!({"replicas": 5}), [false; 3]),
    ] {
        let after = render(bucket(json!({})), runtime.clone()).await.unwrap();
        assert_eq!(
            ["master", "worker", "fuse"].map(|workload| before.template(workload) != after.template(workload)),
            expected,
            "{runtime}"
        );
    }
}

#[tokio::test]
async fn workers_keep_their_blocks_only_if_the_journal_is_persistent() {
    let pvc = json!({"name": "kept", "persistentVolumeClaim": {"claimName": "journal"}});
    let folder = json!({"name": "kept", "hostPath": {"path": "/srv/journal"}});
    let mount = |path: &str| json!([{"name": "kept", "mountPath": path}]);
    let own_folders = json!([{"name": "kept", "mountPath": "/journal", "subPathExpr": "$(ALLUXIO_MASTER_HOSTNAME)"}]);
    let moved = json!({"alluxio.master.journal.folder": "/kept/journal"});
    for (volume, master, is_persistent) in [
        (&pvc, json!({"volumeMounts": mount("/journal/")}), true),
        (&pvc, json!({"volumeMounts": own_folders, "replicas": 3}), true),
        (&pvc, json!({"volumeMounts": mount("/kept"), "properties": moved}), true),
        (&pvc, json!({"volumeMounts": mount("/journal"), "properties": moved}), false),
        (&pvc, json!({}), false),
        (&folder, json!({"volumeMounts": mount("/journal"), "nodeSelector": {"kubernetes.io/hostname": "a"}}), true),
        (&folder, json!({"volumeMounts": mount("/journal")}), false),
        (&json!({"name": "kept", "emptyDir": {}}), json!({"volumeMounts": mount("/journal"), "replicas": 3}), false),
        (&json!({"name": "kept", "ephemeral": {}}), json!({"volumeMounts": mount("/journal")}), false),
    ] {
        let rendered = render(json!({}), json!({"volumes": [volume], "master": master})).await.unwrap();
        assert_eq!(rendered.container("worker")["args"][1] == "--no-format", is_persistent, "{volume} {master}");
        assert_eq!(rendered.template("master").to_string().matches("\"mountPath\":\"/journal").count(), 1);
    }
}

#[tokio::test]
async fn workers_refuse_writes_outside_every_mount() {
    let local = |path: &str| bucket(json!({"mountPoint": "local:///mnt", "path": path}));
    for (mut dataset, read_only) in [(bucket(json!({})), true), (local("/a"), true), (local("/"), false)] {
        dataset["accessModes"] = json!(["ReadWriteMany"]);
        let rendered = render(dataset.clone(), json!({})).await.unwrap();
        let is_read_only = |workload| {
            let mut mounts = rendered.container(workload)["volumeMounts"].as_array().unwrap().iter();
            mounts.find(|mount| mount["mountPath"] == "/underFSStorage").unwrap()["readOnly"] == true
        };
        assert_eq!(["master", "worker"].map(is_read_only), [false, read_only], "{dataset}");
    }
}

#[tokio::test]
async fn workers_take_an_edit_of_the_root_mount_after_the_masters() {
    let root = |region: &str| bucket(json!({"path": "/", "options": {"region": region}}));
    let before = render(root("a"), json!({})).await.unwrap();
    let after = render(root("b"), json!({})).await.unwrap();
    assert_ne!(before.template("worker"), after.template("worker"));
    for (masters, updated_to, workers) in [(&before, "1", &before), (&after, "2", &before), (&after, "1", &after)] {
        let mut master = masters.object("master").clone();
        master["status"] = json!({"currentRevision": "1", "updateRevision": updated_to});
        let sets = json!({"pics-master": master, "pics-worker": before.object("worker")});
        let rendered = render_beside(sets, root("b"), json!({})).await.unwrap();
        assert_eq!(rendered.template("master"), after.template("master"));
        assert_eq!(rendered.template("worker"), workers.template("worker"));
    }
}
