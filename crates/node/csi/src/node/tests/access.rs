use forebay_api::grant::{READ_LABEL, WRITE_LABEL};
use forebay_api::names::{annotation::REFUSES_WRITES, attribute::PUBLISH_METHOD};
use tonic::Code;

use super::*;
use crate::{
    events::Reason,
    mount::{Revoked, RevokedAccess},
};

impl World {
    fn grant(&self, read: &str, write: &str) {
        let labels = [(READ_LABEL.into(), read.into()), (WRITE_LABEL.into(), write.into())];
        self.change_cluster(|state| state.pv.as_mut().unwrap().metadata.labels = Some(labels.into()));
    }

    /// From a pod with one volume for each of `read_only`, of which the kubelet publishes the first.
    fn guest_request(&self, read_only: &[bool]) -> PublishRequest {
        let volume = |flag| json!({"name": "v", "persistentVolumeClaim": {"claimName": "pics", "readOnly": flag}});
        let spec = json!({"containers": [], "volumes": read_only.iter().map(volume).collect::<Vec<_>>()});
        self.change_cluster(|state| state.pod = Some(from_value(json!({"metadata": {}, "spec": spec})).unwrap()));
        let request = self.publish_request(&[("csi.storage.k8s.io/pod.namespace", "guest")]);
        PublishRequest { readonly: read_only[0], ..request }
    }

    async fn with_writing_guest() -> Self {
        let world = Self::mounted();
        world.plugin(|mounter, _| world.binds(mounter)).publish(world.guest_request(&[false])).await.unwrap();
        world
    }

    fn reasons(&self) -> Vec<Reason> {
        self.events().iter().map(|event| event.reason).collect()
    }
}

#[tokio::test]
async fn a_guest_starts_only_with_what_it_is_granted() {
    for (read, write, read_only, missing) in [
        ("granted", "granted", &[false][..], None),
        ("granted", "denied", &[true], None),
        ("granted", "denied", &[true, false], Some("readOnly: true")),
        ("granted", "lapsed", &[false], Some("forebay.io/writable-by")),
        ("lapsed", "lapsed", &[true], Some("forebay.io/shared-with")),
        ("denied", "denied", &[true], Some("forebay.io/shared-with")),
    ] {
        let world = World::mounted();
        world.grant(read, write);
        let plugin = world.plugin(|mounter, _| world.binds(mounter));
        let outcome = plugin.publish(world.guest_request(read_only)).await;
        assert_eq!(plugin.published.get(&world.target()).is_some(), missing.is_none(), "{read} {write}: {outcome:?}");
        if let Some(fix) = missing {
            assert_eq!(outcome.unwrap_err().code(), Code::PermissionDenied);
            assert!(world.events()[0].message.contains(fix), "{:?}", world.events());
        }
    }
}

#[tokio::test]
async fn a_withdrawn_volume_does_not_ask_for_the_fuse_pod() {
    let world = World::new();
    world.grant("denied", "denied");
    let rejection = world.plugin(|_, _| {}).publish(world.guest_request(&[true])).await.unwrap_err();
    assert_eq!(rejection.code(), Code::PermissionDenied);
}

#[tokio::test]
async fn a_guest_gets_no_link() {
    let world = World::mounted();
    let mut request = world.guest_request(&[false]);
    request.volume_context.insert(PUBLISH_METHOD.into(), "symlink".into());
    world.plugin(binds_once).publish(request).await.unwrap();
    assert!(!world.target().is_symlink());
}

#[tokio::test]
async fn read_only_needs_the_pods_flag_or_a_file_system_that_cannot_write() {
    // The Dataset's mode, what else is so, and whether the pod starts.
    for (mode, case, starts) in [
        ("ReadWriteMany", "", false),
        ("ReadWriteMany", "the PVC is read-only", true),
        ("ReadOnlyMany", "the engine refuses writes", true),
        ("ReadOnlyMany", "the plugin seals it", true),
        ("ReadOnlyMany", "the node uses the file system", false),
    ] {
        let world = World::mounted();
        if case == "the engine refuses writes" {
            world.annotate_pv(json!({REFUSES_WRITES: "true"}));
        }
        world.change_cluster(|state| {
            state.pv.as_mut().unwrap().spec.as_mut().unwrap().access_modes = Some(vec![mode.into()]);
        });
        if case == "the node uses the file system" {
            world.change_mounts(|state| state.mount(Path::new("/mnt/nfs"), "fuse.rclone", "rw"));
        }
        let plugin = world.plugin(|mounter, _| {
            world.binds(mounter);
            mounter
                .expect_node_table()
                .returning(world.read(|state| Ok(MountTable::parse(state.mountinfo.as_bytes()))));
            let world = world.clone();
            mounter.expect_make_fs_read_only().times(usize::from(case == "the plugin seals it")).returning(move |_| {
                world.change_mounts(|state| state.mountinfo = state.mountinfo.replace("remote rw", "remote ro"));
                Ok(())
            });
        });
        let request = PublishRequest {
            volume_capability: Some(capability(Mode::MultiNodeReaderOnly, &[])),
            readonly: case == "the PVC is read-only",
            ..world.publish_request(&[])
        };
        let outcome = plugin.publish(request).await.map_err(|status| status.code());
        assert_eq!(outcome, if starts { Ok(()) } else { Err(Code::PermissionDenied) }, "{case}");
        assert_eq!(world.reasons(), Vec::from_iter((!starts).then_some(Reason::ReadOnlyRequired)));
    }
}

#[tokio::test]
async fn a_lapsed_grant_leaves_a_running_pod_alone() {
    let world = World::with_writing_guest().await;
    world.grant("lapsed", "lapsed");
    let plugin = world.plugin(|_, _| {});
    assert!(plugin.enforce_grants().await);
    // As after a restart of the kubelet.
    plugin.publish(world.guest_request(&[false])).await.unwrap();
    assert_eq!(world.events(), []);
}

#[tokio::test]
async fn a_withdrawal_outlasts_a_failure_a_restart_and_a_new_grant() {
    let world = World::with_writing_guest().await;
    world.change_cluster(|state| state.pv = None);
    let attempt = async |outcome: Result<Revoked, MountError>| {
        let plugin = world.plugin(|mounter, _| {
            let world = world.clone();
            mounter.expect_block().returning(move |_| {
                let blocked =
                    |line: &str| line.replace("mount rw - fuse.rclone remote", "mount ro - fuse forebay-withdrawn");
                world.change_mounts(|state| state.mountinfo = blocked(&state.mountinfo));
                Ok(())
            });
            let revoke = mounter.expect_revoke().once();
            revoke
                .withf(|uid, subtrees, _, access| (uid, subtrees.len(), *access) == ("1", 1, RevokedAccess::Everything))
                .return_const(outcome);
        });
        plugin.enforce_grants().await
    };
    assert!(!attempt(Err(MountError::Other("no space".into()))).await);
    world.annotate_pv(json!({}));
    world.grant("granted", "granted");
    assert!(!attempt(Ok(Revoked { mounts: 1, killed: [(7, "train".into())].into() })).await);
    assert!(attempt(Ok(Revoked::default())).await);
    assert_eq!(world.reasons(), [Reason::NotWithdrawn, Reason::Withdrawn]);
    assert!(world.events()[1].message.ends_with(": train"));

    // Nothing more is mounted or told.
    world.change_mounts(|state| state.mountinfo = state.mountinfo.replacen("0:9", "0:10", 1));
    let plugin = world.plugin(|_, _| {});
    assert!(plugin.enforce_grants().await && plugin.recover_fuse(&world.fuse()).await.unwrap());
    plugin.publish(world.guest_request(&[false])).await.unwrap();
    assert_eq!(world.events().len(), 2);
}

#[tokio::test]
async fn a_withdrawal_spares_the_pods_own_volume_on_the_same_file_system() {
    let world = World::with_writing_guest().await;
    let own = world.options().kubelet_root.join("pods/1/volumes/kubernetes.io~nfs/own");
    world.change_mounts(|state| state.mount(&own, "fuse.rclone", "rw"));
    let mounts = json!([{"name": "v", "mountPath": "/data"}, {"name": "own", "mountPath": "/own"}]);
    let spec = json!({
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "pics"}}, {"name": "own"}],
        "containers": [{"name": "main", "volumeMounts": mounts}],
    });
    world.change_cluster(|state| {
        state.pod = Some(from_value(json!({"metadata": {}, "spec": spec})).unwrap());
        state.pv = None;
    });
    let plugin = world.plugin(|mounter, _| {
        mounter.expect_block().once().returning(|_| Ok(()));
        let revoke = mounter.expect_revoke().once().withf(move |_, _, unrelated, _| {
            matches!(unrelated, [only] if only.volume.path == own && only.mount_path == Path::new("/own"))
        });
        revoke.returning(|_, _, _, _| Ok(Revoked::default()));
    });
    assert!(!plugin.enforce_grants().await);
}
