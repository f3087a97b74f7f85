//! The real mounter against the kernel. Each test runs again in a mount namespace of its own.

mod revoking;
mod swapping;

use std::{
    env,
    ffi::CString,
    fs::{self, File},
    io::ErrorKind,
    os::{fd::AsRawFd, unix::fs::symlink},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use rustix::mount::{MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change, mount_remount};
use tokio::time::timeout;

use super::*;

const SANDBOX: &str = "FOREBAY_TEST_SANDBOX";
const SHORT_WAIT: Duration = Duration::from_millis(20);

/// The node's folders, and the plugin's view of them as through a Bidirectional volume.
pub struct Fixture {
    pub node: PathBuf,
    plugin: PathBuf,
    mounter: SystemMounter,
}

pub fn in_own_namespace(test: impl AsyncFnOnce(Fixture)) {
    if let Some(sandbox) = env::var_os(SANDBOX) {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        return runtime.block_on(test(Fixture::new(Path::new(&sandbox))));
    }
    let sandbox = tempfile::tempdir().unwrap();
    let as_root = (!rustix::process::geteuid().is_root()).then_some("--map-root-user");
    let output = Command::new("unshare")
        .args(["--mount", "--propagation=private"])
        .args(as_root)
        .arg(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .envs([(SANDBOX, sandbox.path()), ("TMPDIR", sandbox.path())])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(report.contains("ok. 1 passed"), "{report}");
    assert_eq!(fs::read_dir(&sandbox).unwrap().count(), 2, "a scratch folder is left");
}

fn tmpfs(path: &Path) {
    fs::create_dir_all(path).unwrap();
    mount("tmpfs", path, "tmpfs", MountFlags::NOSUID, None).unwrap();
}

fn refuses_writes(folder: PathBuf) -> bool {
    fs::write(folder.join("new"), "").is_err_and(|error| error.kind() == ErrorKind::ReadOnlyFilesystem)
}

impl Fixture {
    fn new(sandbox: &Path) -> Self {
        let [node, plugin] = ["node", "plugin"].map(|name| sandbox.join(name));
        tmpfs(&node);
        mount_change(&node, MountPropagationFlags::SHARED).unwrap();
        for folder in [node.join("fuse"), node.join("target"), plugin.clone()] {
            fs::create_dir(folder).unwrap();
        }
        mount_bind_recursive(&node, &plugin).unwrap();
        Self { node, plugin, mounter: SystemMounter::new() }
    }

    /// A FUSE mount that hangs while the file is open, and is dead once it is closed.
    fn silent_fuse(&self) -> File {
        let device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd());
        let options = CString::new(options).unwrap();
        mount("silent", self.node.join("fuse"), "fuse", MountFlags::empty(), &*options).unwrap();
        device
    }

    async fn source(&self, sub_path: &str) -> Source {
        let path = self.plugin.join("fuse");
        let mount_id = self.mounter.table().await.unwrap().at(&path).map(|mount| mount.id);
        Source { mount_root: self.plugin.clone(), path, mount_id, sub_path: sub_path.into(), non_recursive: false }
    }

    async fn bind(&self, sub_path: &str, flags: MountFlags) -> Result<(), MountError> {
        self.mounter.bind(&self.source(sub_path).await, &self.plugin.join("target"), flags).await
    }

    async fn mounts_on_node(&self, folder: &str) -> usize {
        self.mounter.table().await.unwrap().within(&self.node.join(folder)).count()
    }
}

#[test]
fn read_only_reaches_the_node_and_every_mount_beneath() {
    in_own_namespace(async |fixture| {
        tmpfs(&fixture.node.join("fuse"));
        tmpfs(&fixture.node.join("fuse/with space"));
        fixture.bind("", MountFlags::RDONLY).await.unwrap();

        assert!(refuses_writes(fixture.node.join("target")));
        assert!(refuses_writes(fixture.node.join("target/with space")));
        assert!(!refuses_writes(fixture.node.join("fuse")));
        let table = fixture.mounter.table().await.unwrap();
        let flags = table.at(&fixture.node.join("target")).unwrap().flags;
        assert_eq!(flags, MountFlags::RDONLY | MountFlags::NOSUID);
    });
}

#[test]
fn neither_side_is_changed_by_unmounting_the_other() {
    in_own_namespace(async |fixture| {
        let guarded = fixture.node.join("fuse/guarded");
        tmpfs(&fixture.node.join("fuse"));
        fs::create_dir(&guarded).unwrap();
        mount_bind(&guarded, &guarded).unwrap();
        mount_remount(fixture.plugin.join("fuse/guarded"), MountFlags::BIND | MountFlags::RDONLY, "").unwrap();

        for _stacked in 0..2 {
            fixture.bind("", MountFlags::empty()).await.unwrap();
        }
        fixture.mounter.detach(&fixture.plugin.join("target")).await.unwrap();
        assert_eq!(fixture.mounts_on_node("target").await, 0);
        assert_eq!(fixture.mounts_on_node("fuse").await, 2);

        fixture.bind("", MountFlags::empty()).await.unwrap();
        fixture.mounter.detach(&fixture.node.join("fuse")).await.unwrap();
        assert!(!refuses_writes(fixture.node.join("target")));
        assert!(refuses_writes(fixture.node.join("target/guarded")));
    });
}

#[test]
fn a_sub_path_shows_its_folder_and_follows_no_link() {
    in_own_namespace(async |fixture| {
        let fuse = fixture.node.join("fuse");
        tmpfs(&fuse);
        fs::create_dir_all(fuse.join("a/b")).unwrap();
        fs::write(fuse.join("a/b/data"), "inside").unwrap();
        symlink("../..", fuse.join("a/out")).unwrap();

        let link = MountError::NotAFolder(fixture.plugin.join("fuse/a/out"));
        let missing = MountError::Missing(fixture.plugin.join("fuse/c"));
        for (sub_path, error) in [("a/out", &link), ("a/out/fuse", &link), ("c", &missing)] {
            assert_eq!(fixture.bind(sub_path, MountFlags::empty()).await.as_ref(), Err(error));
        }
        fixture.bind("a/b", MountFlags::empty()).await.unwrap();
        assert_eq!(fs::read(fixture.node.join("target/data")).unwrap(), b"inside");
    });
}

#[test]
fn the_folder_under_a_vanished_mount_is_not_bound() {
    in_own_namespace(async |fixture| {
        tmpfs(&fixture.node.join("fuse"));
        let source = fixture.source("").await;
        fixture.mounter.detach(&source.path).await.unwrap();
        let target = fixture.plugin.join("target");
        let bound = fixture.mounter.bind(&source, &target, MountFlags::empty()).await;
        assert_eq!(bound, Err(MountError::Replaced));
    });
}

#[test]
fn an_unchecked_folder_gets_later_mounts_and_gives_back_no_unmount() {
    in_own_namespace(async |fixture| {
        fixture.bind("", MountFlags::empty()).await.unwrap();
        tmpfs(&fixture.node.join("fuse/later"));
        assert_eq!(fixture.mounts_on_node("target/later").await, 1);

        fixture.mounter.detach(&fixture.plugin.join("target")).await.unwrap();
        assert_eq!(fixture.mounts_on_node("target").await, 0);
        assert_eq!(fixture.mounts_on_node("fuse/later").await, 1);
    });
}

#[test]
fn a_hung_mount_is_probed_once_and_is_removed_once_dead() {
    in_own_namespace(async |fixture| {
        let device = fixture.silent_fuse();
        let source = fixture.source("").await;
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        for _ in 0..5 {
            assert!(timeout(SHORT_WAIT, fixture.mounter.probe(&source)).await.is_err());
        }
        // The thread that waits for the mount must not keep its device open.
        let has_device = |task: &Path| {
            task.join("fd")
                .join(device.as_raw_fd().to_string())
                .read_link()
                .is_ok_and(|link| link == Path::new("/dev/fuse"))
        };
        let apart = || {
            fs::read_dir("/proc/self/task").unwrap().filter(|task| !has_device(&task.as_ref().unwrap().path())).count()
        };
        let isolated = async {
            while apart() != 1 {
                tokio::time::sleep(SHORT_WAIT).await;
            }
        };
        timeout(Duration::from_secs(30), isolated).await.unwrap();
        assert_eq!(threads(), before + 2);

        drop(device);
        assert_eq!(fixture.mounter.probe(&source).await, Err(MountError::Dead));
        assert_eq!(fixture.bind("", MountFlags::empty()).await, Err(MountError::Dead));
        fixture.mounter.detach_if_dead(&source).await.unwrap();
        assert_eq!(fixture.mounts_on_node("fuse").await, 0);

        tmpfs(&fixture.node.join("fuse"));
        fixture.mounter.detach_if_dead(&fixture.source("").await).await.unwrap();
        assert_eq!(fixture.mounts_on_node("fuse").await, 1);
    });
}

#[test]
fn a_hung_or_dead_mount_can_be_detached() {
    in_own_namespace(async |fixture| {
        for is_hung in [true, false] {
            let _device = is_hung.then_some(fixture.silent_fuse());
            fixture.mounter.detach(&fixture.plugin.join("fuse")).await.unwrap();
            assert_eq!(fixture.mounts_on_node("fuse").await, 0);
        }
    });
}

#[test]
fn each_mount_is_signalled() {
    in_own_namespace(async |fixture| {
        let mut changes = fixture.mounter.changes();
        let watch = async {
            changes.changed().await.unwrap();
            for _ in 0..3 {
                assert!(timeout(SHORT_WAIT, changes.changed()).await.is_err());
                tmpfs(&fixture.node.join("fuse"));
                changes.changed().await.unwrap();
            }
        };
        tokio::select! {
            error = fixture.mounter.watch_table() => panic!("{error}"),
            watched = timeout(Duration::from_secs(60), watch) => watched.unwrap(),
        }
    });
}
