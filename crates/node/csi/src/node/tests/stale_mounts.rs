use forebay_api::names::attribute::{PUBLISH_METHOD, SUB_PATH};
use rustix::mount::MountFlags;

use super::*;
use crate::events::Reason;

/// A mount of the FUSE process with this number, as a line of a table.
fn line(id: u32, fuse: u32, root: &str, path: &Path, tags: &str) -> String {
    format!("{id} 1 0:{fuse} {root} {} rw {tags} - fuse.rclone remote rw\n", path.display())
}

fn container(fuse: u32, root: &str, tags: &str) -> Container {
    let table = MountTable::parse(line(90, fuse, root, Path::new("/data"), tags).as_bytes());
    Container { id: "main".into(), pid: 7, table }
}

impl World {
    /// A pod that got the mount of FUSE process 1, whose place process 2 has taken.
    async fn left_behind(tags: &str, attributes: &[(&str, &str)]) -> Self {
        let world = Self::mounted();
        let request = PublishRequest { readonly: true, ..world.publish_request(attributes) };
        world.plugin(binds_once).publish(request).await.unwrap();
        world.show_at_target(1);
        world.change_mounts(|state| state.containers = vec![container(1, "/", tags)]);
        world
    }

    fn show_at_target(&self, fuse: u32) {
        let target = line(10 + fuse, fuse, "/", &self.target(), &format!("shared:{fuse}"));
        self.change_mounts(|state| state.mountinfo = line(2, 2, "/", &self.fuse_path(), "") + &target);
    }

    /// As the kernel would, this cuts the container's tie.
    fn rebinds_once(&self, mounter: &mut MockMounter) {
        let world = self.clone();
        let rebind = mounter.expect_rebind().once().withf(|_, _, flags| *flags == MountFlags::RDONLY);
        rebind.returning(move |_, _, _| {
            world.show_at_target(2);
            world.change_mounts(|state| state.containers = vec![container(1, "/", "")]);
            Ok(())
        });
    }

    fn replaces_in_container_once(&self, mounter: &mut MockMounter) {
        let world = self.clone();
        mounter.expect_replace_in_container().once().returning(move |_, _, _| {
            world.change_mounts(|state| state.containers = vec![container(2, "/", "master:2")]);
            Ok(())
        });
    }

    async fn recover_fuse(&self, expect: impl FnOnce(&mut MockMounter)) -> bool {
        self.plugin(|mounter, _| expect(mounter)).recover_fuse(&self.fuse()).await.unwrap()
    }

    fn dataset_event_reasons(&self) -> Vec<Reason> {
        self.state.lock().unwrap().dataset_events.iter().map(|event| event.reason).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_run_removes_the_dead_mount_and_repairs_when_fuse_is_back() {
    let world = World::left_behind("master:1", &[]).await;
    world.change_mounts(|state| state.error = Some(MountError::Dead));
    let plugin = world.plugin(|mounter, _| {
        let dead = world.clone();
        mounter.expect_detach_if_dead().once().returning(move |_| {
            dead.change_mounts(|state| (state.mountinfo, state.error) = Default::default());
            Ok(())
        });
        world.rebinds_once(mounter);
        world.replaces_in_container_once(mounter);
    });
    let mut running = Box::pin(plugin.run_recovery());
    still_waits(&mut running, 60).await;
    assert_eq!(world.dataset_event_reasons(), []);

    world.show_at_target(1);
    still_waits(&mut running, 1).await;
    assert_eq!(world.dataset_event_reasons(), [Reason::Recovered]);
    still_waits(&mut running, 60).await;
    assert_eq!(world.events().len(), 1);
}

#[tokio::test]
async fn a_failure_is_reported_once_and_a_later_run_finishes_the_repair() {
    let world = World::left_behind("master:1", &[]).await;
    let fails = |mounter: &mut MockMounter| {
        mounter.expect_replace_in_container().once().returning(|_, _, _| Err(MountError::Other("no space".into())));
    };
    let first = world.recover_fuse(|mounter| {
        world.rebinds_once(mounter);
        fails(mounter);
    });
    assert!(!first.await && !world.recover_fuse(fails).await);
    assert_eq!(world.dataset_event_reasons(), [Reason::NotRecovered]);
    assert_eq!(world.events()[0].message, "Cannot repair volume lab-pics of pod lab/reader on node node1: no space");

    assert!(world.recover_fuse(|mounter| world.replaces_in_container_once(mounter)).await);
    assert_eq!(world.dataset_event_reasons(), [Reason::NotRecovered, Reason::Recovered]);
}

#[tokio::test]
async fn an_outcome_that_a_run_ended_too_soon_to_report_is_reported_by_the_next_and_only_once() {
    for (tags, outcome) in [("master:1", Reason::Recovered), ("", Reason::NotRecovered)] {
        let world = World::left_behind(tags, &[]).await;
        let ends_early = world.plugin(|mounter, _| {
            world.rebinds_once(mounter);
            if outcome == Reason::Recovered {
                world.replaces_in_container_once(mounter);
            }
        });
        ends_early.repair(&world.target()).await;
        assert_eq!(world.dataset_event_reasons(), []);

        for _ in 0..2 {
            assert!(world.recover_fuse(|_| {}).await);
            assert_eq!(world.dataset_event_reasons(), [outcome]);
        }
    }
}

#[tokio::test]
async fn a_repair_whose_last_check_was_spoiled_is_reported_after_the_next() {
    let world = World::left_behind("master:1", &[]).await;
    let spoiled = world.recover_fuse(|mounter| {
        world.rebinds_once(mounter);
        let world = world.clone();
        mounter.expect_replace_in_container().once().returning(move |_, _, _| {
            world.change_mounts(|state| state.containers = vec![container(2, "/", "master:2")]);
            Err(MountError::Dead)
        });
    });
    assert!(!spoiled.await && world.recover_fuse(|_| {}).await);
    assert_eq!(world.dataset_event_reasons(), [Reason::Recovered]);
}

#[tokio::test]
async fn a_record_that_does_not_say_whether_it_owes_an_outcome_opens_whole() {
    let world = World::left_behind("master:1", &[]).await;
    let published = world.plugin(|_, _| {}).published.get(&world.target()).unwrap();
    let mut stored = serde_json::to_value(&published).unwrap();
    stored.as_object_mut().unwrap().remove("owes_outcome").unwrap();
    assert_eq!(from_value::<crate::published::Published>(stored).unwrap(), published);
}

#[tokio::test]
async fn calls_that_succeed_and_change_nothing_are_no_success() {
    let world = World::left_behind("master:1", &[]).await;
    let node_unchanged = world.recover_fuse(|mounter| {
        mounter.expect_rebind().once().returning(|_, _, _| Ok(()));
    });
    assert!(!node_unchanged.await);
    let container_unchanged = world.recover_fuse(|mounter| {
        world.rebinds_once(mounter);
        mounter.expect_replace_in_container().once().returning(|_, _, _| Ok(()));
    });
    assert!(!container_unchanged.await);
    assert_eq!(world.dataset_event_reasons(), []);
}

#[tokio::test]
async fn a_container_that_ends_meanwhile_does_not_spoil_the_success() {
    let world = World::left_behind("master:1", &[]).await;
    let recovered = world.recover_fuse(|mounter| {
        world.rebinds_once(mounter);
        let world = world.clone();
        mounter.expect_replace_in_container().once().returning(move |_, _, _| {
            world.change_mounts(|state| state.containers.clear());
            Err(MountError::Replaced)
        });
    });
    assert!(recovered.await);
    assert_eq!(world.dataset_event_reasons(), [Reason::Recovered]);
}

#[tokio::test]
async fn a_container_without_propagation_is_left_alone_and_named() {
    let world = World::left_behind("", &[]).await;
    assert!(world.recover_fuse(|mounter| world.rebinds_once(mounter)).await);
    assert_eq!(world.dataset_event_reasons(), [Reason::NotRecovered]);
    assert!(world.events()[0].message.contains("/data is mounted without mountPropagation: HostToContainer"));
}

#[tokio::test]
async fn a_mount_of_the_pods_other_volume_is_not_taken_for_this_ones() {
    let world = World::left_behind("master:5", &[]).await;
    world.change_mounts(|state| state.mountinfo += &line(20, 1, "/", Path::new("/other"), "shared:5"));
    assert!(world.recover_fuse(|mounter| world.rebinds_once(mounter)).await);
    assert_eq!(world.dataset_event_reasons(), [Reason::Recovered]);
}

#[tokio::test]
async fn a_kubelets_sub_path_is_recreated_but_never_outside_the_volumes_own() {
    for (root, rebinds) in [("/mine/a//deleted", 1), ("/theirs/a", 0)] {
        let world = World::left_behind("", &[(SUB_PATH, "mine")]).await;
        world.show_at_target(2);
        let node_mount = world.options().kubelet_root.join("pods/1/volume-subpaths/lab-pics/main/0");
        world.change_mounts(|state| state.mountinfo += &line(20, 1, root, &node_mount, "shared:1"));
        let recovered = world.recover_fuse(|mounter| {
            let rebind = mounter.expect_rebind().times(rebinds);
            rebind
                .withf(|source, _, _| source.non_recursive && source.sub_path == *"mine/a")
                .returning(|_, _, _| Ok(()));
        });
        recovered.await;
        assert_eq!(world.dataset_event_reasons().len(), 1 - rebinds);
    }
}

#[tokio::test]
async fn a_stack_is_taken_down_and_reported_by_fluids_reason() {
    let world = World::left_behind("master:1", &[]).await;
    let top = line(30, 1, "/", &world.target(), "").replacen(" 1 ", " 11 ", 1);
    world.change_mounts(|state| state.mountinfo += &top);
    world
        .recover_fuse(|mounter| {
            mounter.expect_unmount_top().once().withf(|top| top.id == 30).returning(|_| Ok(()));
        })
        .await;
    assert_eq!(world.events()[0].reason.name(), "UnmountDuplicateMountpoint");
}

#[tokio::test]
async fn a_pod_that_cannot_be_repaired_is_reported_when_it_starts() {
    let mount = |name, path, propagation: Option<&str>| json!({"name": name, "mountPath": path, "mountPropagation": propagation});
    for (propagation, is_link, reasons) in [
        (Some("HostToContainer"), false, &[][..]),
        (Some("Bidirectional"), false, &[]),
        (Some("None"), false, &[Reason::NoPropagation]),
        (None, false, &[Reason::NoPropagation]),
        (Some("HostToContainer"), true, &[Reason::NoRecovery]),
    ] {
        let world = World::mounted();
        let spec = json!({
            "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "pics"}}, {"name": "b", "emptyDir": {}}],
            "containers": [{"name": "main", "volumeMounts": [mount("b", "/tmp", None), mount("a", "/data", propagation)]}],
        });
        world.change_cluster(|state| state.pod = from_value(json!({"metadata": {}, "spec": spec})).unwrap());
        let plugin = world.plugin(|mounter, _| world.binds(mounter));
        plugin.publish(world.publish_request(&[(PUBLISH_METHOD, if is_link { "symlink" } else { "" })])).await.unwrap();
        assert_eq!(world.events().iter().map(|event| event.reason).collect::<Vec<_>>(), reasons);
        for event in world.events().iter().filter(|_| !is_link) {
            assert!(event.message.ends_with("HostToContainer on /data in container main"), "{event:?}");
        }
    }
}
