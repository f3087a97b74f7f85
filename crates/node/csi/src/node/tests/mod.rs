//! The node service against mocks. Reads answer from a [`State`] that a test can change; each
//! write must be expected by the test, or it fails.

mod access;
mod cleanup;
mod outdated;
mod publish;
mod stage;
mod stale_mounts;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use forebay_api::names::label::OUTDATED;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;
use serde_json::{from_value, json};
use tempfile::TempDir;
use tokio::sync::watch;

use super::NodePlugin;
use crate::{
    Options,
    cluster::{Labels, MockCluster},
    events::EventMessage,
    mount::{Container, MockMounter, MountError, MountTable},
    mount_flags::tests::capability,
    proto::*,
    volume::{
        Fuse,
        tests::{LABEL, attributes},
    },
};

const VISITED: &str = "forebay.io/f-lab-pics";

#[derive(Default)]
pub struct State {
    mountinfo: String,
    error: Option<MountError>,
    labels: Labels,
    pv: Option<PersistentVolume>,
    pods: Vec<Pod>,
    pod_is_gone: bool,
    pod: Option<Pod>,
    containers: Vec<Container>,
    events: Vec<EventMessage>,
    dataset_events: Vec<EventMessage>,
}

impl State {
    fn mount(&mut self, path: &Path, fs_type: &str, options: &str) {
        let id = self.mountinfo.lines().count() + 2;
        let path = path.display();
        self.mountinfo += &format!("{id} 1 0:9 / {path} {options} - {fs_type} remote rw\n");
    }

    fn label(&mut self, keys: &[&str]) {
        self.labels = keys.iter().map(|key| (key.to_string(), "true".into())).collect();
    }
}

#[derive(Clone)]
pub struct World {
    folder: Arc<TempDir>,
    state: Arc<Mutex<State>>,
    mounts_changed: watch::Sender<()>,
    cluster_changed: watch::Sender<()>,
}

impl World {
    /// A node that the volume has not come to yet.
    fn new() -> Self {
        let world = Self {
            folder: Arc::new(TempDir::new().unwrap()),
            state: Arc::default(),
            mounts_changed: watch::Sender::new(()),
            cluster_changed: watch::Sender::new(()),
        };
        fs::create_dir_all(world.fuse_path()).unwrap();
        fs::create_dir_all(world.target().parent().unwrap()).unwrap();
        world.annotate_pv(json!({}));
        world
    }

    /// A node whose FUSE pod runs, but has not mounted yet.
    pub fn staged() -> Self {
        let world = Self::new();
        world.change_cluster(|state| {
            state.label(&[LABEL, VISITED]);
            state.pods = vec![fuse_pod(json!({}))];
        });
        world
    }

    fn mounted() -> Self {
        let world = Self::staged();
        world.mount_fuse("rw");
        world
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new("node1");
        options.kubelet_root = self.folder.path().join("kubelet");
        options.mount_root = self.folder.path().join("mnt");
        options
    }

    fn fuse_path(&self) -> PathBuf {
        self.options().mount_root.join("thin/lab/pics/thin-fuse")
    }

    fn fuse(&self) -> Fuse {
        Fuse { namespace: "lab".into(), runtime: "pics".into(), path: self.fuse_path(), label: LABEL.into() }
    }

    /// Any number of binds, which show in the table.
    fn binds(&self, mounter: &mut MockMounter) {
        let world = self.clone();
        mounter.expect_bind().returning(move |_, target, _| {
            world.change_mounts(|state| state.mount(target, "fuse.rclone", "rw"));
            Ok(())
        });
    }

    fn target(&self) -> PathBuf {
        self.options().kubelet_root.join("pods/1/volumes/kubernetes.io~csi/lab-pics/mount")
    }

    fn annotate_pv(&self, annotations: serde_json::Value) {
        let attributes = attributes(&self.options().mount_root);
        let csi = json!({"driver": "", "volumeHandle": "lab-pics", "volumeAttributes": attributes});
        let pv = json!({"metadata": {"name": "lab-pics", "annotations": annotations}, "spec": {"csi": csi, "claimRef": {"name": "pics"}}});
        self.change_cluster(|state| state.pv = Some(from_value(pv).unwrap()));
    }

    pub fn mount_fuse(&self, options: &str) {
        self.change_mounts(|state| state.mount(&self.fuse_path(), "fuse.rclone", options));
    }

    fn change_mounts(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap());
        self.mounts_changed.send_replace(());
    }

    fn change_cluster(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap());
        self.cluster_changed.send_replace(());
    }

    fn read<T>(&self, read: fn(&mut State) -> T) -> impl Fn() -> T + use<T> {
        let state = self.state.clone();
        move || read(&mut state.lock().unwrap())
    }

    fn events(&self) -> Vec<EventMessage> {
        self.state.lock().unwrap().events.clone()
    }

    pub fn plugin(&self, expect: impl FnOnce(&mut MockMounter, &mut MockCluster)) -> NodePlugin {
        let mut mounter = MockMounter::new();
        let mut cluster = MockCluster::new();
        expect(&mut mounter, &mut cluster);

        let changed = self.mounts_changed.clone();
        mounter.expect_changes().returning(move || changed.subscribe());
        let table = self.read(|state| Ok(MountTable::parse(state.mountinfo.as_bytes())));
        mounter.expect_table().returning(table);
        let probe = self.read(|state| state.error.clone().map_or(Ok(()), Err));
        mounter.expect_probe().returning(move |_| probe());
        let containers = self.read(|state| Ok(state.containers.clone()));
        mounter.expect_containers().returning(move |_| containers());

        let changed = self.cluster_changed.clone();
        cluster.expect_changes().returning(move || changed.subscribe());
        cluster.expect_node_labels().returning(self.read(|state| Ok(state.labels.clone())));
        let pv = self.read(|state| Ok(state.pv.clone()));
        cluster.expect_persistent_volume().returning(move |_| pv());
        let pods = self.read(|state| Ok(state.pods.clone()));
        cluster.expect_fuse_pods().returning(move |_| pods());
        cluster.expect_outdated_runtimes().returning(self.read(|state| {
            let outdated = state.pods.iter().filter(|pod| pod.labels().contains_key(OUTDATED));
            Ok(outdated.map(|_| ("lab".into(), "pics".into())).collect())
        }));
        let pod = self.read(|state| Ok(state.pod.clone()));
        cluster.expect_pod().returning(move |_| pod());
        let is_pod_gone = self.read(|state| Ok(state.pod_is_gone));
        cluster.expect_is_pod_gone().returning(move |_| is_pod_gone());
        let state = self.state.clone();
        cluster.expect_create_event().returning(move |_, event| {
            state.lock().unwrap().events.push(event.clone());
            Ok(())
        });
        let state = self.state.clone();
        cluster.expect_create_dataset_event().returning(move |_, event| {
            state.lock().unwrap().dataset_events.push(event.clone());
            Ok(())
        });
        NodePlugin::new(self.options(), Arc::new(mounter), Arc::new(cluster))
    }

    fn stage_request(&self) -> StageRequest {
        StageRequest {
            volume_id: "lab-pics".into(),
            staging_target_path: "/staging".into(),
            volume_capability: Some(capability(Mode::MultiNodeMultiWriter, &[])),
            volume_context: attributes(&self.options().mount_root),
        }
    }

    pub fn publish_request(&self, more_attributes: &[(&str, &str)]) -> PublishRequest {
        let StageRequest { volume_id, volume_capability, mut volume_context, .. } = self.stage_request();
        let pod_ref = [
            ("csi.storage.k8s.io/pod.namespace", "lab"),
            ("csi.storage.k8s.io/pod.name", "reader"),
            ("csi.storage.k8s.io/pod.uid", "1"),
        ];
        let more = pod_ref.iter().chain(more_attributes);
        volume_context.extend(more.map(|(key, value)| (key.to_string(), value.to_string())));
        let target_path = self.target().display().to_string();
        PublishRequest { volume_id, target_path, volume_capability, readonly: false, volume_context }
    }

    pub fn unpublish_request(&self) -> UnpublishRequest {
        UnpublishRequest { volume_id: "lab-pics".into(), target_path: self.target().display().to_string() }
    }
}

fn binds_once(mounter: &mut MockMounter, _: &mut MockCluster) {
    mounter.expect_bind().once().returning(|_, _, _| Ok(()));
}

fn unstage_request() -> UnstageRequest {
    UnstageRequest { volume_id: "lab-pics".into(), staging_target_path: "/staging".into() }
}

fn fuse_pod(mut metadata: serde_json::Value) -> Pod {
    metadata["name"] = "pics-fuse-x".into();
    from_value(json!({"metadata": metadata})).unwrap()
}

fn stopping_pod() -> Pod {
    fuse_pod(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}))
}

/// Lets the call run for this long on the paused clock, and requires that it has not ended.
async fn still_waits<F: Future<Output: std::fmt::Debug> + Unpin>(call: &mut F, seconds: u64) {
    let ended = tokio::time::timeout(Duration::from_secs(seconds), call).await;
    assert!(ended.is_err(), "the call ended with {ended:?}");
}

/// The call's outcome, which must need no timer to come.
async fn at_once<F: Future>(call: F) -> F::Output {
    tokio::time::timeout(Duration::from_millis(1), call).await.expect("the call slept")
}
