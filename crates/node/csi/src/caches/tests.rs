//! The caches of a node whose root is a temporary folder.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    sync::Mutex,
};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{from_value, json};
use tempfile::TempDir;

use super::{workloads::MockWorkloads, *};

#[derive(Default)]
struct State {
    pods: Vec<Pod>,
    next_pod: Option<Pod>,
    is_writable: bool,
    fuse_pods: Vec<ObjectMeta>,
}

struct Node {
    root: TempDir,
    state: Arc<Mutex<State>>,
}

fn pod(role: &str, volume: &str, path: &str) -> Pod {
    let metadata = json!({
        "namespace": "lab", "uid": role,
        "labels": {"role": role, "release": "pics", "forebay.io/engine": "native"},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": role, "uid": "1"}],
    });
    let spec = json!({"containers": [], "volumes": [{"name": volume, "hostPath": {"path": path}}]});
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn native(base: &str) -> Pod {
    pod("thin-fuse", "forebay-cache-0", &format!("{base}/lab/pics"))
}

fn rclone(access: &str) -> Pod {
    let mut pod = pod("thin-fuse", "cache-dir", "/ssd/lab/pics");
    pod.annotations_mut().insert("forebay.io/rclone-access".into(), access.into());
    pod
}

fn juicefs() -> Pod {
    pod("juicefs-fuse", "cache-dir-1", "/ssd/lab/pics/juicefs-fuse")
}

fn alluxio(role: &str) -> Pod {
    pod(role, "ssd-0", "/ssd/lab/pics")
}

impl Node {
    /// Each file holds a clean note of rclone's.
    fn with(files: &[&str]) -> Self {
        let node = Self { root: TempDir::new().unwrap(), state: Arc::default() };
        for file in files.iter().map(|file| node.at(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            for folder in file.ancestors().skip(1).take_while(|folder| *folder != node.root.path()) {
                fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
            }
            fs::write(file, r#"{"Dirty": false}"#).unwrap();
        }
        node
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn modes<const N: usize>(&self, paths: [&str; N]) -> [u32; N] {
        paths.map(|path| fs::metadata(self.at(path)).unwrap().mode() & 0o777)
    }

    /// A new run of the plugin.
    fn caches(&self) -> Caches {
        let mut workloads = MockWorkloads::new();
        let [pods, next, writable, fuse] = [(); 4].map(|()| self.state.clone());
        workloads.expect_fuse_pods().returning(move |_, _| Ok(fuse.lock().unwrap().fuse_pods.clone()));
        workloads.expect_pods().returning(move || Ok(pods.lock().unwrap().pods.clone()));
        workloads.expect_next_pod().returning(move |_, _| {
            let pod = next.lock().unwrap().next_pod.clone();
            Ok(pod.map(|pod| PodTemplateSpec { metadata: Some(pod.metadata), spec: pod.spec }))
        });
        workloads.expect_is_writable().returning(move |_, _| Ok(Some(writable.lock().unwrap().is_writable)));
        let mut options = Options::new("node1");
        options.kubelet_root = self.at("kubelet");
        Caches::new(&options, Host::new(self.root.path().into()), Arc::new(workloads))
    }

    /// Two reviews with these pods, a grace period apart.
    async fn settle(&self, pods: &[Pod]) {
        self.state.lock().unwrap().pods = pods.to_vec();
        self.settle_seeing(pods).await.unwrap();
    }

    async fn settle_seeing(&self, pods: &[Pod]) -> Result<(), Status> {
        let mut caches = self.caches();
        caches.reconcile(pods).await?;
        tokio::time::advance(GRACE_PERIOD).await;
        caches.reconcile(pods).await
    }
}

#[tokio::test(start_paused = true)]
async fn each_engines_cache_is_closed_and_goes_after_its_workload() {
    for (pod, file) in [
        (native("/ssd"), "forebay-native/a"),
        (rclone("read-only"), "forebay-rclone/vfsMeta/a"),
        (juicefs(), "juicefs-fuse/1/raw/a"),
        (alluxio("alluxio-worker"), "alluxioworker/1"),
        (pod("jindofs-worker", "datavolume-1", "/ssd"), "jindocache/blocks/1"),
        (pod("jindofs-master", "datavolume-1", "/ssd/lab/pics/jindocache"), "jindocache/server/1"),
        (pod("cache-worker", "tiered-store-0", "/ssd/lab/pics/cache-worker"), "cache-worker/1"),
        (pod("cache-client", "tiered-store-1", "/ssd/lab/pics/cache-client"), "cache-client/1"),
        (pod("vineyard-worker", "vineyard-spill", "/ssd/lab/pics/vineyard-worker"), "vineyard-worker/1"),
    ] {
        let file = format!("ssd/lab/pics/{file}");
        let node = Node::with(&[&file]);
        node.settle(&[pod]).await;
        assert_eq!(node.modes(["ssd", "ssd/lab", "ssd/lab/pics"]), [0o755, 0o700, 0o755], "{file}");
        node.caches().reconcile(&[]).await.unwrap();
        assert!(node.at(&file).exists(), "{file}");
        node.settle(&[]).await;
        assert_eq!(fs::read_dir(node.at("ssd")).unwrap().count(), 0, "{file}");
        assert_eq!(node.caches().checkpoint.all().unwrap(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_stays_while_a_pod_has_it_or_may_come_back() {
    let file = "ssd/lab/pics/forebay-native/a";
    let node = Node::with(&[file]);
    node.settle(&[native("/ssd")]).await;
    node.settle_seeing(&[]).await.unwrap();
    assert!(node.at(file).exists(), "the watch was stale");

    fs::create_dir_all(node.at("kubelet/pods/thin-fuse")).unwrap();
    node.settle(&[]).await;
    assert!(node.at(file).exists(), "the pod was deleted by force");

    fs::remove_dir(node.at("kubelet/pods/thin-fuse")).unwrap();
    node.state.lock().unwrap().next_pod = Some(native("/ssd"));
    node.settle(&[]).await;
    assert!(node.at(file).exists(), "the node was idle");

    node.state.lock().unwrap().next_pod = Some(native("/hdd"));
    node.settle(&[]).await;
    assert!(!node.at("ssd/lab").exists());
}

#[tokio::test(start_paused = true)]
async fn a_cache_stays_when_its_path_is_edited_to_another_name_of_the_same_folder() {
    let file = "var/mnt/cache/lab/pics/forebay-native/a";
    let node = Node::with(&[file]);
    symlink("/var/mnt", node.at("mnt")).unwrap();
    node.settle(&[native("/mnt/cache")]).await;
    node.settle(&[native("/var/mnt/cache")]).await;
    assert!(node.at(file).exists());
    let records = node.caches().checkpoint.all().unwrap();
    assert_eq!(records.iter().map(|record| &record.cache.base).collect::<Vec<_>>(), [Path::new("/var/mnt/cache")]);

    node.settle(&[]).await;
    assert!(!node.at("var/mnt/cache/lab").exists());
}

#[tokio::test(start_paused = true)]
async fn written_data_stays() {
    for (pod, file) in [
        (rclone("read-write"), "forebay-rclone/vfs/a"),
        (rclone("read-only"), "forebay-rclone/vfsMeta/a"),
        (juicefs(), "juicefs-fuse/1/rawstaging/chunks/a"),
        (alluxio("alluxio-worker"), "alluxioworker/1"),
    ] {
        let file = format!("ssd/lab/pics/{file}");
        let node = Node::with(&[&file]);
        fs::write(node.at(&file), r#"{"Dirty": true}"#).unwrap();
        node.state.lock().unwrap().is_writable = true;
        node.settle(&[pod]).await;
        node.settle(&[]).await;
        assert!(node.at(&file).exists(), "{file}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_with_writes_disabled_goes_unless_an_older_pod_could_write_to_it() {
    let old = alluxio("alluxio-worker");
    let mut new = old.clone();
    new.metadata.uid = Some("new".into());
    new.annotations_mut().insert(forebay_api::names::annotation::WRITES_DISABLED.into(), "true".into());
    for (case, workers, fuse_pod, stays) in [
        ("only new pods", vec![&new], &new, false),
        ("an old worker", vec![&old], &new, true),
        ("an old worker, then a new one", vec![&old, &new], &new, true),
        ("an old FUSE pod", vec![&new], &old, true),
    ] {
        let file = "ssd/lab/pics/alluxioworker/1";
        let node = Node::with(&[file]);
        node.state.lock().unwrap().is_writable = true;
        node.state.lock().unwrap().fuse_pods = vec![fuse_pod.metadata.clone()];
        for worker in workers {
            node.settle(std::slice::from_ref(worker)).await;
        }
        node.settle(&[]).await;
        assert_eq!(node.at(file).exists(), stays, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_workers_cache_goes_from_under_the_pods_that_stay() {
    let node = Node::with(&["ssd/lab/pics/alluxioworker/1"]);
    node.settle(&[alluxio("alluxio-worker"), alluxio("alluxio-fuse")]).await;
    node.settle(&[alluxio("alluxio-fuse")]).await;
    assert_eq!(fs::read_dir(node.at("ssd/lab/pics")).unwrap().count(), 0);

    let files = ["ssd/lab/pics/jindocache/blocks/1", "ssd/lab/pics/jindocache/server/1"];
    let node = Node::with(&files);
    let master = pod("jindofs-master", "datavolume-1", "/ssd/lab/pics/jindocache");
    node.settle(&[master.clone(), pod("jindofs-worker", "datavolume-1", "/ssd")]).await;
    node.settle(&[master]).await;
    assert_eq!(files.map(|file| node.at(file).exists()), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn the_users_folders_keep_their_modes_and_files() {
    let folders = ["ssd/lab", "ssd/lab/pics", "ssd/lab/pics/alluxioworker"];
    for (theirs, modes) in [("ssd/lab/old/a", [0o755, 0o700, 0o755]), ("ssd/lab/pics/a", [0o755, 0o755, 0o700])] {
        let node = Node::with(&[theirs, "ssd/lab/pics/alluxioworker/1"]);
        node.settle(&[alluxio("alluxio-worker")]).await;
        assert_eq!(node.modes(folders), modes);
        node.settle(&[]).await;
        assert!(node.at(theirs).exists() && !node.at(folders[2]).exists());
    }
    // A profile's cache is the tiered store's path itself.
    let node = Node::with(&["ssd/lab/pics/forebay-rclone/a"]);
    node.settle(&[pod("thin-fuse", "cache-dir", "/ssd/lab/pics")]).await;
    assert_eq!((node.modes(["ssd/lab"]), node.caches().checkpoint.all().unwrap()), ([0o755], vec![]));
}

#[tokio::test(start_paused = true)]
async fn no_link_beneath_the_base_is_followed() {
    let file = "other/pics/forebay-native/a";
    let node = Node::with(&[file, "ssd/a"]);
    symlink("../other", node.at("ssd/lab")).unwrap();
    assert!(node.settle_seeing(&[native("/ssd")]).await.is_err());
    assert!(node.settle_seeing(&[]).await.is_err());
    assert!(node.at(file).exists() && node.modes(["other"]) == [0o755]);
}

#[tokio::test(start_paused = true)]
async fn a_cache_whose_disk_is_away_is_not_forgotten() {
    let node = Node::with(&["ssd/a"]);
    node.settle(&[native("/ssd")]).await;
    let checkpoint = node.caches().checkpoint;
    checkpoint.record(&Record { disk: Some(node.at("ssd")), ..checkpoint.all().unwrap().remove(0) }).unwrap();
    node.settle(&[]).await;
    assert_eq!(checkpoint.all().unwrap().len(), 1);
}

#[test]
fn unrecorded_caches_under_the_default_bases_are_closed() {
    let node = Node::with(&["var/jfsCache/lab/pics/juicefs-fuse/1", "var/jfsCache/theirs/raw/chunks/1"]);
    folders::protect_defaults(&Host::new(node.root.path().into())).unwrap();
    assert_eq!(node.modes(["var/jfsCache", "var/jfsCache/lab", "var/jfsCache/theirs"]), [0o755, 0o700, 0o755]);
}

fn inline_pod(root: &str) -> Pod {
    use forebay_api::inline::{InlineVolume, Purpose};
    let volume =
        InlineVolume { dataset: "pics".into(), purpose: Purpose::Cache { root: root.into(), disks: Vec::new() } };
    let mut pod = native(root);
    pod.spec.as_mut().unwrap().volumes = Some(vec![volume.volume("forebay-cache-0")]);
    pod
}

impl Node {
    /// Gives the cache to another user than its owner, if this process may. Returns that user.
    async fn provide(&self, root: &str) -> Result<u32, Status> {
        let mut options = Options::new("node1");
        options.kubelet_root = self.at("kubelet");
        options.host_root = Some(self.root.path().into());
        let user = Some(rustix::process::geteuid().as_raw()).filter(|own| *own != 0).unwrap_or(65532);
        let fuse_pod = Some(("thin-fuse".into(), "pics-fuse".into()));
        NativeCache::new(&options, root, "lab", "pics")?.provide(user, fuse_pod).await.map(|_| user)
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_takes_over_only_the_engines_own_folders() {
    let own = ["ssd/lab/pics/forebay-native/data/00/a", "ssd/lab/pics/forebay-rclone/vfs/a"];
    let node = Node::with(&[own[0], own[1], "ssd/lab/pics/juicefs-fuse/a", "etc/linked", "etc/shared"]);
    symlink(node.at("etc"), node.at("ssd/lab/pics/forebay-native/link")).unwrap();
    fs::hard_link(node.at("etc/shared"), node.at("ssd/lab/pics/forebay-native/second-name")).unwrap();
    let owner = |path: &str| fs::metadata(node.at(path)).unwrap().uid();
    let before = owner("ssd");
    let user = node.provide("/ssd").await.unwrap();
    assert_eq!([own[0], own[1], "ssd/lab/pics/forebay-native"].map(owner), [user; 3]);
    assert_eq!(
        ["ssd/lab/pics", "ssd/lab/pics/juicefs-fuse/a", "etc", "etc/linked", "etc/shared"].map(owner),
        [before; 5]
    );
    assert_eq!(node.modes(["ssd/lab", "ssd/lab/pics", "ssd/lab/pics/forebay-native"]), [0o700, 0o755, 0o700]);
}

#[tokio::test(start_paused = true)]
async fn no_cache_is_given_through_a_link_that_a_pod_could_leave() {
    let node = Node::with(&["ssd/lab/old/forebay-native/a", "etc/a"]);
    for link in ["ssd/lab/old/forebay-native/link", "ssd/lab/pics"] {
        symlink("/etc", node.at(link)).unwrap();
    }
    for (root, cause) in [("/ssd/lab/old/forebay-native/link", "outside other caches"), ("/ssd", "symbolic link")] {
        let refusal = node.provide(root).await.unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
    assert_eq!(fs::read_dir(node.at("etc")).unwrap().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_inline_cache_counts_once_it_is_given_and_goes_whatever_is_in_it() {
    let node = Node::with(&["ssd/lab/pics/forebay-native/a", "etc/a"]);
    node.settle(&[inline_pod("/ssd")]).await;
    node.settle(&[]).await;
    assert!(node.at("ssd/lab/pics/forebay-native/a").exists(), "the pod only asked for it");

    node.provide("/ssd").await.unwrap();
    let mut folder = open_folder::Folder(fs::File::open(node.at("ssd/lab/pics/forebay-native")).unwrap());
    for _ in 0..3000 {
        folder = folder.create("deep").unwrap();
    }
    symlink(node.at("etc"), folder.path().join("link")).unwrap();
    node.settle(&[inline_pod("/ssd")]).await;
    assert!(node.at("ssd/lab/pics/forebay-native/a").exists());
    node.settle(&[]).await;
    assert!(!node.at("ssd/lab").exists() && node.at("etc/a").exists());
}
