//! The plugin against the kernel, with the test as its FUSE pods. No pod answers requests, so each mount stays paused.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, symlink},
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    thread::sleep,
    time::{Duration, Instant},
};

use forebay_handover::{
    Channel, Descriptors, Reply, Request, SOCKET,
    device::{self, FS_TYPE, MountOptions},
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use rustix::{
    fs::{CWD, FileType, Mode, mknodat},
    io::Errno,
    mount::{MountFlags, mount_bind},
};
use tokio::task::JoinHandle;

use super::{Endpoint, backing::Caches, kernel, socket::MAX_CONNECTIONS};
use crate::{
    Options,
    checkpoint::Checkpoint,
    cluster::MockCluster,
    events::{PodRef, Reason},
    mount::{Mount, SystemMounter, tests::in_own_namespace},
    node::NodePlugin,
    published::Published,
    volume::{
        Fuse, Volume,
        tests::{LABEL, attributes},
    },
};

const WRITABLE: MountOptions = MountOptions { is_writable: true, has_default_permissions: false };
const READ_ONLY: MountOptions = MountOptions { is_writable: false, has_default_permissions: true };
const LONG: u64 = 600;
const PATIENCE: Duration = Duration::from_secs(30);

/// One run of the plugin.
struct Plugin {
    root: PathBuf,
    plugin: Arc<NodePlugin>,
    sessions: JoinHandle<()>,
    events: mpsc::Receiver<Reason>,
    /// The `deletionTimestamp` of every reader.
    deleted_at: Arc<Mutex<Option<Timestamp>>>,
}

impl Plugin {
    fn start(root: &Path, handover_timeout: u64) -> Self {
        let options = Options {
            kubelet_root: root.join("kubelet"),
            mount_root: root.join("mnt"),
            handover_timeout,
            ..Options::new("node1")
        };
        let (sender, events) = mpsc::channel();
        let mut cluster = MockCluster::new();
        cluster.expect_create_dataset_event().returning(move |_, event| {
            sender.send(event.reason).unwrap();
            Ok(())
        });
        let deleted_at = Arc::<Mutex<Option<Timestamp>>>::default();
        let of_readers = deleted_at.clone();
        cluster.expect_pod().returning(move |_| {
            let mut pod = k8s_openapi::api::core::v1::Pod::default();
            pod.metadata.deletion_timestamp = of_readers.lock().unwrap().map(Time);
            Ok(Some(pod))
        });
        let plugin = Arc::new(NodePlugin::new(options, Arc::new(SystemMounter::new()), Arc::new(cluster)));
        plugin.resume_listening();
        let running = plugin.clone();
        let sessions = tokio::spawn(async move { match running.run_sessions().await {} });
        Self { root: root.into(), plugin, sessions, events, deleted_at }
    }

    fn restart(self, handover_timeout: u64) -> Self {
        self.sessions.abort();
        self.plugin.close_sessions();
        Self::start(&self.root, handover_timeout)
    }

    fn path(&self, dataset: &str) -> PathBuf {
        self.root.join("mnt/thin/lab").join(dataset).join("thin-fuse")
    }

    fn mount(&self) -> Option<Mount> {
        kernel::mount_at(&self.path("pics")).unwrap()
    }

    fn add_pod(&self, name: &str, dataset: &str, read_only: bool) -> Pod {
        let fuse =
            Fuse { namespace: "lab".into(), runtime: dataset.into(), path: self.path(dataset), label: LABEL.into() };
        let caches = vec![self.root.join("cache")];
        self.plugin.start_listening(Endpoint { dir: self.root.join(name), fuse, read_only, caches }).unwrap();
        self.connect(name)
    }

    fn connect(&self, name: &str) -> Pod {
        Pod(Channel::connect(&self.root.join(name), Some(PATIENCE)).unwrap())
    }

    /// Binds the mount for a reader, which then waits for it.
    fn add_reader(&self) -> mpsc::Receiver<ErrorKind> {
        let target = self.root.join("kubelet/pods/1/volumes/kubernetes.io~csi/lab-pics/mount");
        fs::create_dir_all(&target).unwrap();
        mount_bind(self.path("pics"), &target).unwrap();
        let mount_root = self.root.join("mnt");
        let volume = Volume::parse("lab-pics", &attributes(&mount_root), &mount_root).unwrap();
        let pod_ref = PodRef { namespace: "lab".into(), name: "reader".into(), uid: "1".into() };
        let published = Published::new(volume, target.clone(), MountFlags::empty(), Some(pod_ref));
        Checkpoint::new(self.plugin.options().checkpoint_dir("published")).record(&published).unwrap();
        let (sender, outcome) = mpsc::channel();
        std::thread::spawn(move || sender.send(fs::metadata(target.join("file")).unwrap_err().kind()));
        outcome
    }
}

struct Pod(Channel);

impl Pod {
    fn call(&self, request: Request) -> Reply {
        self.0.send(&request, &[]).unwrap();
        self.0.receive().unwrap().0
    }

    fn take(&self, options: MountOptions) -> Descriptors {
        eventually("the session", || {
            self.0.send(&Request::Take(options), &[]).unwrap();
            let (reply, received) = self.0.receive::<Reply>().unwrap();
            assert!(matches!(reply, Reply::Done | Reply::Wait(_)), "{reply:?}");
            Descriptors::from_received(received)
        })
    }

    fn give_back(&self, descriptors: &Descriptors) -> Reply {
        self.0.send(&Request::Return, &descriptors.to_send()).unwrap();
        self.0.receive().unwrap().0
    }
}

fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "timed out waiting for {what}");
        sleep(Duration::from_millis(20));
    }
}

fn is_connected(session: &Descriptors) -> bool {
    device::is_connected(session.device.as_fd())
}

fn open_devices() -> usize {
    let links = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.unwrap().path()).ok());
    links.filter(|link| link == Path::new(device::DEVICE) || link.to_string_lossy().contains("memfd:")).count()
}

#[test]
fn one_pod_serves_at_a_time_and_its_successor_gets_the_same_session() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        let [first, second] = ["first", "second"].map(|name| plugin.add_pod(name, "pics", true));
        let session = first.take(WRITABLE);
        let mount = plugin.mount().unwrap();
        assert_eq!(mount.fs_type, FS_TYPE);
        assert!(mount.fs_read_only && mount.flags.contains(MountFlags::NOSUID | MountFlags::NODEV), "{mount:?}");
        let reader = plugin.add_reader();

        assert!(matches!(second.call(Request::Take(READ_ONLY)), Reply::Wait(_)));
        for request in [Request::Serving, Request::Discard, Request::Leave] {
            assert!(matches!(second.call(request), Reply::Refused(_)));
        }
        assert_eq!(second.call(Request::CloseBacking(1)), Reply::Errno(Errno::NOTCONN.raw_os_error()));

        drop(first);
        plugin.plugin.stop_listening(&fixture.node.join("first")).unwrap();
        assert!(!fixture.node.join("first").join(SOCKET).exists());
        assert!(kernel::have_same_state(&session, &second.take(READ_ONLY)));
        assert_eq!(plugin.mount(), Some(mount));
        assert!(reader.try_recv().is_err());

        // A session that cannot be resumed.
        assert_eq!(second.call(Request::Discard), Reply::Done);
        reader.recv_timeout(PATIENCE).unwrap();
        let fresh = second.take(READ_ONLY);
        assert!(is_connected(&fresh) && !is_connected(&session));
    });
}

#[test]
fn a_pod_that_may_write_gets_a_new_mount_in_the_place_of_a_read_only_one() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        let first = plugin.add_pod("first", "pics", true);
        let session = first.take(READ_ONLY);
        let _reader = plugin.add_reader();
        drop(first);
        let second = plugin.add_pod("second", "pics", false);
        second.take(WRITABLE);
        assert!(!plugin.mount().unwrap().fs_read_only && !is_connected(&session));

        fs::create_dir(fixture.node.join("cache")).unwrap();
        let file = File::create(fixture.node.join("cache/file")).unwrap().metadata().unwrap();
        let request = Request::OpenBacking { path: "/cache/file".into(), device: file.dev(), inode: file.ino() };
        assert_eq!(second.call(request), Reply::Errno(Errno::PERM.raw_os_error()), "passthrough could write to it");
    });
}

#[test]
fn a_restarted_plugin_takes_back_only_the_mounts_own_descriptors() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        let pod = plugin.add_pod("first", "pics", false);
        let session = pod.take(WRITABLE);
        drop(plugin.add_pod("second", "pics", false));
        let mount = plugin.mount();

        let plugin = plugin.restart(LONG);
        assert!(pod.0.is_closed());
        assert!(matches!(plugin.connect("second").call(Request::Take(WRITABLE)), Reply::Wait(_)));
        let pod = plugin.connect("first");
        let copy = |descriptor: &std::os::fd::OwnedFd| descriptor.try_clone().unwrap();
        let file = || File::create(fixture.node.join("file")).unwrap().into();
        for wrong in [
            Descriptors { device: file(), state: copy(&session.state) },
            Descriptors { device: copy(&session.device), state: file() },
        ] {
            assert!(matches!(pod.give_back(&wrong), Reply::Refused(_)));
        }
        let unmounted = Descriptors { device: device::open().unwrap(), state: copy(&session.state) };
        assert_eq!(pod.give_back(&unmounted), Reply::Stale);
        let other = plugin.add_pod("other", "other", false);
        let foreign = other.take(WRITABLE);
        let info =
            fs::read_to_string(format!("/proc/self/fdinfo/{}", std::os::fd::AsRawFd::as_raw_fd(&foreign.device)));
        if info.unwrap().contains("fuse_connection") {
            assert_eq!(pod.give_back(&foreign), Reply::Stale);
        }

        assert_eq!(pod.give_back(&session), Reply::Done);
        assert!(matches!(pod.call(Request::Probe), Reply::Wait(_)));
        let _reader = plugin.add_reader();
        drop((pod, session));
        assert!(is_connected(&plugin.connect("second").take(WRITABLE)));
        assert_eq!(plugin.mount(), mount);
    });
}

#[test]
fn a_dead_mount_is_replaced_and_an_unused_one_ends_with_its_pod() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        // As when both holders have died, or a privileged pod has.
        fs::create_dir_all(plugin.path("pics")).unwrap();
        device::mount(device::open().unwrap().as_fd(), &plugin.path("pics"), WRITABLE).unwrap();
        for round in 0..3 {
            let name = format!("pod-{round}");
            let pod = plugin.add_pod(&name, "pics", false);
            assert!(is_connected(&pod.take(WRITABLE)));
            assert_eq!(open_devices(), 2);
            plugin.plugin.stop_listening(&fixture.node.join(name)).unwrap();
            eventually("the end of the mount", || (plugin.mount().is_none() && open_devices() == 0).then_some(()));
        }
    });
}

#[test]
fn readers_get_an_error_at_the_timeout_even_if_a_pod_holds_the_device() {
    in_own_namespace(async |fixture| {
        let mut plugin = Plugin::start(&fixture.node, 1);
        for is_restarted in [false, true] {
            let pod = plugin.add_pod("pod", "pics", false);
            let session = pod.take(WRITABLE);
            assert_eq!(pod.call(Request::Serving), Reply::Done);
            let reader = plugin.add_reader();
            assert!(reader.recv_timeout(Duration::from_millis(1600)).is_err(), "it was ended while it was served");
            match is_restarted {
                true => plugin = plugin.restart(1),
                false => assert_eq!(pod.call(Request::Paused), Reply::Done),
            }
            assert_eq!(plugin.events.recv_timeout(PATIENCE), Ok(Reason::HandOverTimedOut));
            reader.recv_timeout(PATIENCE).unwrap();
            assert!(plugin.mount().is_none());
            assert_eq!(plugin.connect("pod").give_back(&session), Reply::Stale);
            let target = fixture.node.join("kubelet/pods/1/volumes/kubernetes.io~csi/lab-pics/mount");
            device::abort(&target).unwrap();
        }
    });
}

#[test]
fn the_plugin_and_a_pod_never_end_at_the_same_time() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        let [first, second] = ["first", "second"].map(|name| plugin.add_pod(name, "pics", false));
        first.take(WRITABLE);
        let _reader = plugin.add_reader();
        eventually("leave", || (first.call(Request::Leave) == Reply::Done).then_some(()));
        drop(first);

        let mut lingering = std::pin::pin!(plugin.plugin.linger());
        assert!(tokio::time::timeout(Duration::from_millis(700), &mut lingering).await.is_err());
        let session = second.take(WRITABLE);
        tokio::time::timeout(Duration::from_secs(10), lingering).await.unwrap();
        assert!(matches!(second.call(Request::Leave), Reply::Wait(_)));
        plugin.plugin.close_sessions();
        assert!(is_connected(&session));
    });
}

#[test]
fn terminating_readers_keep_their_server_and_do_not_wait_once_they_are_killed() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        let pod = plugin.add_pod("pod", "pics", false);
        pod.take(WRITABLE);
        let reader = plugin.add_reader();
        *plugin.deleted_at.lock().unwrap() = Some(Timestamp::MAX);
        assert!(matches!(pod.call(Request::Leave), Reply::Wait(_)));
        drop(pod);
        assert!(reader.recv_timeout(Duration::from_millis(1500)).is_err(), "its grace period is not over");
        *plugin.deleted_at.lock().unwrap() = Some(Timestamp::now());
        reader.recv_timeout(PATIENCE).unwrap();
    });
}

#[test]
fn a_pod_gets_few_connections_and_no_link_is_followed() {
    in_own_namespace(async |fixture| {
        let plugin = Plugin::start(&fixture.node, LONG);
        let first = plugin.add_pod("pod", "pics", false);
        let others: Vec<_> = (1..MAX_CONNECTIONS).map(|_| plugin.connect("pod")).collect();
        assert!(
            plugin.connect("pod").0.receive::<Reply>().is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof)
        );
        others[0].0.send(&"reboot", &[]).unwrap();
        assert!(matches!(others[0].0.receive().unwrap().0, Reply::Refused(_)));

        fs::create_dir(fixture.node.join("elsewhere")).unwrap();
        symlink(fixture.node.join("elsewhere"), plugin.path("pics").parent().unwrap()).unwrap();
        assert!(matches!(first.call(Request::Take(WRITABLE)), Reply::Refused(_)));
        assert_eq!(fs::read_dir(fixture.node.join("elsewhere")).unwrap().count(), 0);
        assert!(is_connected(&plugin.add_pod("other", "other", false).take(WRITABLE)));
    });
}

#[test]
fn a_backing_file_is_a_regular_file_of_the_pods_own_cache() {
    in_own_namespace(async |fixture| {
        let path = |name: &str| fixture.node.join(name);
        fs::create_dir_all(path("cache/data")).unwrap();
        for name in ["cache/data/1", "cache/data/2", "outside"] {
            fs::write(path(name), name).unwrap();
        }
        symlink("../../outside", path("cache/data/link")).unwrap();
        symlink("..", path("cache/up")).unwrap();
        mknodat(CWD, path("cache/fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        let dirs = [path("missing"), path("cache")];
        let mut caches = Caches::new(&dirs);
        let mut open = |named: &str, meant: &str| {
            let meant = fs::metadata(path(meant)).unwrap();
            caches.open(Path::new(named), meant.dev(), meant.ino()).map(File::from)
        };

        let file = open("/var/cache/forebay/0/data/1", "cache/data/1").unwrap();
        assert_eq!(std::io::read_to_string(file).unwrap(), "cache/data/1");
        let outside = path("outside").display().to_string();
        for (named, meant) in [
            ("/data/1", "cache/data/2"),
            ("/data", "cache/data"),
            ("/fifo", "cache/fifo"),
            ("/data/link", "outside"),
            ("/up/outside", "outside"),
            ("/../outside", "outside"),
            (&outside, "outside"),
        ] {
            assert_eq!(open(named, meant).err(), Some(Errno::NOENT), "{named}");
        }
    });
}
