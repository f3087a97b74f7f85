//! NodeConfig on real nodes. The kernel and /dev are the host's, so every device here is a loop
//! device on a file of the test's own, and the one sysctl belongs to the node's network namespace.

mod faults;
mod scene;

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};

use anyhow::{Result, ensure};
use forebay_testkit::{Pod, bytes, eventually, eventually_eq};
use serde_json::json;

use self::scene::{NODE, Scene};

const SYSCTL: &str = "/proc/sys/net/ipv4/tcp_keepalive_probes";

#[test]
fn a_cache_waits_for_its_disk_lands_on_it_and_waits_again_after_a_reboot() -> Result<()> {
    let Some(scene) = Scene::new("cache")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let node = &scene.node;
    let point = scene.path("mnt");
    // Until the image's folder is there, the agent fails.
    let disks = json!({
        "loopDevices": [{"name": scene.name, "imagePath": scene.path("later/disk.img"), "size": "320Mi"}],
        "filesystems": [{"device": format!("/dev/loops/{}", scene.name), "type": "xfs", "flags": ["-m", "reflink=0"]}],
        "mounts": [{"device": scene.name, "mountPoint": point, "unsupportedOptions": ["noatime"]}],
    });
    scene.apply(
        json!({"localDiskSetup": disks, "sysctls": [{"name": "net.ipv4.tcp_keepalive_probes", "value": "7"}]}),
    )?;

    let s3 = scene.cluster.s3();
    s3.bucket(&scene.name)?.put("hello", "world")?;
    kubectl.apply(s3.secret("s3"))?;
    let relay = scene.cluster.s3_relay()?;
    let key = |option, key| json!({"name": option, "valueFrom": {"secretKeyRef": {"name": "s3", "key": key}}});
    let mount = json!({
        "name": "in", "mountPoint": format!("s3://{}/", scene.name), "path": "/",
        "options": {"alluxio.underfs.s3.endpoint": relay.endpoint()},
        "encryptOptions": [key("aws.accessKeyId", "access-key"), key("aws.secretKey", "secret-key")],
    });
    let level = json!({"mediumtype": "SSD", "path": format!("{point}/cache"), "quota": "64Mi"});
    let runtime = json!({"profileName": "native", "fuse": {"options": {"min-free-space": "0"}}, "tieredstore": {"levels": [level]}});
    for (kind, spec) in [("Dataset", json!({"mounts": [mount]})), ("ThinRuntime", runtime)] {
        kubectl.apply(
            json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": "data"}, "spec": spec}),
        )?;
    }
    let reader = |name, node| Pod::new(name, &["cat", "/data/hello"]).with_claim("data", "/data").on_node(node);
    let says_it_waits = || {
        eventually("the runtime to say what it waits for", || {
            let printed = kubectl.run(&["get", "thinruntime/data", "-o=jsonpath={.status.conditions[*].message}"])?;
            ensure!(
                printed.contains(&format!(
                    "on node {NODE} cannot start: it waits for NodeConfig {} to mount {point}",
                    scene.name
                )),
                "{printed}"
            );
            Ok(())
        })
    };
    kubectl.create(reader("held", NODE).manifest())?;
    assert_eq!(reader("elsewhere", "node1").run(kubectl)?, "world");
    says_it_waits()?;
    scene.degraded(&["LoopDevice", "later/disk.img"])?;
    assert!(!node.path(&point).join("cache").exists());

    fs::create_dir(node.path(scene.path("later")))?;
    scene.reconciled()?;
    eventually_eq("the held pod to read", "world", || kubectl.run(&["logs", "held"]))?;
    assert_eq!(scene.mounted(&point)?.map(|mount| mount.fs_type).as_deref(), Some("xfs"));
    assert_eq!(node.run("cat", &[SYSCTL])?, "7\n");
    let cached = node.run("find", &[&point, "-type", "f", "-path", "*/forebay-native/*"])?;
    let cached = node.path(cached.lines().next().expect("nothing is cached"));
    assert_ne!(fs::metadata(cached)?.dev(), fs::metadata(node.path(&scene.folder))?.dev());

    // As a reboot leaves it: the mount is gone, its marker is not, and the cache is published anew.
    let agents = scene.cluster.kubectl().in_namespace("forebay-node-setup");
    let agent = &agents.get(&["pods", &scene.agent_selector()])?["items"][0];
    let agent = node.pod_processes(agent["metadata"]["uid"].as_str().unwrap())?;
    let agent = agent.iter().find(|process| process.args.contains(&"serve".into())).expect("no agent runs").id;
    node.kill(agent, "STOP")?;
    node.run("umount", &[&point])?;
    kubectl.run(&["delete", "pods", "--selector=role=thin-fuse", &format!("--field-selector=spec.nodeName={NODE}")])?;
    says_it_waits()?;
    assert_eq!(node.run("find", &[&point, "-type", "f"])?, "");
    node.kill(agent, "CONT")?;
    assert_eq!(reader("after", NODE).run(kubectl)?, "world");
    assert!(scene.mounted(&point)?.is_some());
    Ok(())
}

#[test]
fn what_is_not_ours_is_refused_and_keeps_its_bytes() -> Result<()> {
    let Some(scene) = Scene::new("foreign")? else { return Ok(()) };
    let node = &scene.node;
    let point = scene.path("fast");
    let other = scene.loop_device("other")?;
    let mounted = scene.loop_device("mounted")?;
    let blank = scene.loop_device("blank")?;
    for device in [&other, &mounted] {
        node.run("mke2fs", &["-q", "-t", "ext4", device])?;
    }
    fs::create_dir(node.path(&point))?;
    node.run("mount", &["-o", "ro", &mounted, &point])?;
    let checksums = || ["other", "mounted"].map(|file| bytes::sha256(&fs::read(node.path(scene.path(file))).unwrap()));
    let before = checksums();
    let spec = |device: &str, type_: &str, point: &str| {
        let mounts = json!([{"device": device, "mountPoint": point}]);
        json!({"localDiskSetup": {"filesystems": [{"device": device, "type": type_}], "mounts": mounts}})
    };

    let (planned, succeeded) = scene.plan(spec(&blank, "ext4", &scene.path("new")))?;
    assert!(
        succeeded && planned.contains(&format!("would format {blank} as ext4\n  would mount {blank} at ")),
        "{planned}"
    );
    assert!(
        fs::read(node.path(scene.path("blank")))?.iter().all(|byte| *byte == 0)
            && !node.path(scene.path("new")).exists()
    );
    let (planned, succeeded) = scene.plan(spec(&scene.path("blank"), "ext4", &scene.path("new")))?;
    assert!(!succeeded && planned.contains("is a plain file; list it under loopDevices"), "{planned}");

    scene.apply(spec(&other, "xfs", &scene.path("new")))?;
    scene.degraded(&["Filesystem", &format!("{other} holds a filesystem of type ext4")])?;
    scene.apply(spec(&blank, "ext4", &point))?;
    scene.degraded(&["Mount", &format!("{point}: {mounted} is mounted there")])?;
    scene.apply(spec(&mounted, "ext4", &point))?;
    scene.degraded(&["Mount", "but not by this NodeConfig"])?;
    scene.apply(json!({}))?;
    scene.reconciled()?;
    assert_eq!(scene.mounted(&point)?.map(|mount| mount.source), Some(mounted));
    assert_eq!(checksums(), before);
    Ok(())
}

#[test]
fn data_with_no_signature_keeps_its_bytes_until_the_spec_says_to_wipe_it() -> Result<()> {
    let Some(scene) = Scene::new("wipe")? else { return Ok(()) };
    let device = scene.loop_device("encrypted")?;
    let image = scene.node.path(scene.path("encrypted"));
    let data = "ciphertext".repeat(1000);
    fs::File::options().write(true).open(&image)?.write_all_at(data.as_bytes(), 0)?;
    let apply = |wipe: bool| {
        let filesystem = json!({"device": device, "type": "ext4", "wipe": wipe, "flags": ["-O", "^dir_nlink"]});
        let disks =
            json!({"filesystems": [filesystem], "mounts": [{"device": device, "mountPoint": scene.path("mnt")}]});
        scene.agent(&[], "apply", json!({"localDiskSetup": disks}))
    };
    let (printed, succeeded) = apply(false)?;
    assert!(!succeeded && printed.contains("holds data with no known signature"), "{printed}");
    assert!(fs::read(&image)?.starts_with(data.as_bytes()));
    for wipe in [true, false] {
        let (printed, succeeded) = apply(wipe)?;
        assert!(succeeded && printed.contains("format") == wipe, "{printed}");
    }
    // The superblock's compatible features: has_journal, ext_attr, resize_inode and dir_index, and no orphan_file.
    assert_eq!(fs::read(&image)?[1024 + 0x5c..][..4], 0x3c_u32.to_le_bytes());
    Ok(())
}

#[test]
fn xfs_has_only_the_features_of_the_nodes_kernel() -> Result<()> {
    let Some(scene) = Scene::new("kernel")? else { return Ok(()) };
    let image = scene.path("disk.img");
    let disks = json!({
        "loopDevices": [{"name": scene.name, "imagePath": image, "size": "320Mi"}],
        "filesystems": [{"device": scene.name, "type": "xfs", "flags": ["-m", "finobt=1"]}],
    });
    let (printed, succeeded) = scene.agent(&["setarch", "--uname-2.6"], "apply", json!({"localDiskSetup": disks}))?;
    assert!(succeeded, "{printed}");
    // The superblock's read-only and incompatible features: the user's finobt, and ftype.
    let mut features = [0; 8];
    fs::File::open(scene.node.path(&image))?.read_exact_at(&mut features, 212)?;
    assert_eq!(features, [0, 0, 0, 1, 0, 0, 0, 1]);
    Ok(())
}

#[test]
fn a_failed_mount_heals_behind_a_link_and_a_rename_and_a_move_keep_the_data() -> Result<()> {
    let Some(scene) = Scene::new("heal")? else { return Ok(()) };
    let node = &scene.node;
    let image = scene.path("disk.img");
    let real = scene.path("var/srv/hot-cache");
    // Absolute, so that it leads elsewhere in the agent's own root.
    symlink(scene.path("var/srv"), node.path(scene.path("srv")))?;
    fs::create_dir(node.path(scene.path("var")))?;
    node.run("mount", &["-t", "tmpfs", "-o", "ro", "none", &scene.path("var")])?;
    let spec = |name: &str, point: &str| {
        json!({"localDiskSetup": {
            "loopDevices": [{"name": name, "imagePath": image, "size": "16Mi"}],
            "filesystems": [{"device": name, "type": "ext4"}],
            "mounts": [{"device": name, "mountPoint": scene.path(point)}],
        }})
    };
    let uuid = || node.run("blkid", &["--probe", "--match-tag=UUID", "--output=value", &image]);
    scene.apply(spec(&scene.name, "srv/hot-cache"))?;
    scene.degraded(&["Mount", "hot-cache", "Read-only file system"])?;
    let formatted = uuid()?;

    node.run("umount", &[&scene.path("var")])?;
    scene.reconciled()?;
    assert_eq!(scene.mounted(&real)?.map(|mount| mount.fs_type).as_deref(), Some("ext4"));
    fs::write(node.path(&real).join("kept"), "data")?;

    // As a pod's subPath does, this keeps the filesystem in use after its own mount has gone.
    let bound = scene.path("bound");
    let moved = scene.path("moved");
    fs::create_dir(node.path(&bound))?;
    node.run("mount", &["--bind", &real, &bound])?;
    scene.apply(spec(&format!("{}-2", scene.name), "moved"))?;
    scene.reconciled()?;
    assert_eq!(fs::read_to_string(node.path(&moved).join("kept"))?, "data");
    assert_eq!(scene.mounted(&real)?, None);
    node.run("umount", &[&bound])?;

    scene.apply(json!({}))?;
    scene.reconciled()?;
    assert_eq!(scene.mounted(&moved)?, None);
    assert_eq!(node.run("losetup", &["--associated", &image])?, "");
    assert_eq!(uuid()?, formatted);
    Ok(())
}
