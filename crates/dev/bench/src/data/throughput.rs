//! Sets up each way to the same files on a node, for one reader's pod.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use forebay_bench_reader::{Job, Workload};
use forebay_testkit::Pod;
use forebay_testkit::cluster::layout::FOREBAY_IMAGE;

use super::Engine;
use super::fixture::{self, Dataset, Fixture, NODE};
use super::harness::{Evict, Harness};
use super::plan::Plan;
use super::reader::{self, Reader};
use super::way::{Route, Server, Way};
use super::{link, measure, writes};

/// In the reader's pod, each way is a folder of this, so that all paths are equally deep.
const WAYS: &str = "/ways";
/// The Dataset of the write cells, and its folder among the ways.
const WRITABLE: &str = "writable";

#[derive(clap::Args)]
pub struct Options {
    /// Compare this engine's PVC with the same engine mounted by hand, and with other defaults; for native, with the disk alone
    engine: Option<Engine>,
    /// The ways to compare with the local disk
    #[arg(long, value_delimiter = ',', value_name = "WAY,..", conflicts_with = "engine")]
    #[arg(default_value = "native,native-off,rclone,juicefs,s3fs")]
    ways: Vec<Way>,
    #[command(flatten)]
    plan: Plan,
    /// Only print the ways' names, by which xtask knows what to install
    #[arg(long, hide = true)]
    list_ways: bool,
}

impl Options {
    fn ways(&self) -> Vec<Way> {
        let mut ways = match self.engine {
            None => self.ways.clone(),
            Some(Engine::Native) => vec![Way::Native],
            Some(Engine::Juicefs) => vec![Way::Juicefs, Way::ByHand, Way::ByHandPlain],
            Some(Engine::Alluxio) => {
                vec![Way::Alluxio, Way::ByHand, Way::AlluxioImmutable, Way::AlluxioOwn, Way::AlluxioFluid]
            }
        };
        ways.retain(|&way| way == Way::Native || !self.plan.files().is_empty());
        ways.push(Way::Disk);
        ways.sort();
        ways.dedup();
        ways
    }
}

pub fn run(options: &Options) -> Result<()> {
    let ways = options.ways();
    let is_alluxio = options.engine == Some(Engine::Alluxio);
    let plan = &options.plan.with_few_files(is_alluxio);
    if options.list_ways {
        ways.iter().for_each(|way| println!("{}", way.name()));
        return Ok(());
    }
    let has_writes = plan.has_writes(&ways)?;
    let fixture = Fixture::new(ways.contains(&Way::Juicefs))?;
    let node = fixture.cluster.node(NODE)?;
    fs::create_dir_all(node.path(fixture.folder("caches")))?;
    fs::copy(crate::sibling(reader::PROGRAM)?, node.path(fixture.folder(reader::PROGRAM)))?;

    eprintln!("Writing the files");
    let disk = node.path(fixture.folder(Way::Disk.name()));
    fs::create_dir_all(&disk)?;
    write(&mut Reader::on_this_machine()?, &disk, plan)?;
    fixture.bucket()?.put_folder(&disk)?;
    if ways.contains(&Way::Juicefs) {
        write_to_juicefs(&fixture, plan)?;
    }

    eprintln!("Mounting");
    let mut all_datasets: Vec<_> = ways.iter().flat_map(|&way| datasets(way, plan)).collect();
    let writable = Dataset { is_writable: true, prefix: writes::PREFIX, ..Dataset::new(WRITABLE, Engine::Native) };
    all_datasets.extend(has_writes.then_some(writable));
    side_by_side(&all_datasets, |dataset| fixture.create(dataset))?;
    if is_alluxio {
        all_datasets.iter().try_for_each(|dataset| fixture.await_alluxio_count(&dataset.name))?;
    }
    let mut pod = reader_pod(&fixture, "reader");
    for &way in &ways {
        pod = add_volumes(&fixture, pod, way, options)?;
    }
    let writable_root = format!("{WAYS}/{WRITABLE}");
    if has_writes {
        pod = pod.with_claim(WRITABLE, &writable_root);
    }
    let reader = start_reader(&fixture, &pod, "reader")?;

    let routes = ways.iter().map(|&way| route(&fixture, way, options)).collect::<Result<Vec<_>>>()?;
    let free_alluxio = |workload: Workload| fixture.free_alluxio(workload.pattern.folder());
    let harness = Harness {
        reader_processes: processes(&fixture, &["reader"])?,
        reader,
        routes: &routes,
        relay: &fixture.relay,
        bucket: &fixture.name,
        bytes_per_second: if ways.contains(&Way::ByHand) { fixture::BYTES_PER_SECOND } else { link::BYTES_PER_SECOND },
        evict: is_alluxio.then_some(&free_alluxio as Evict),
        writable: has_writes.then(|| writes::Site {
            root: writable_root.into(),
            relay: &fixture.relay,
            bucket: &fixture.name,
        }),
        failures: Vec::new(),
    };
    measure::run(harness, plan)
}

fn write(reader: &mut Reader, root: &Path, plan: &Plan) -> Result<()> {
    plan.files().into_iter().try_for_each(|workload| reader.run(&Job::Write { root: root.into(), workload }).map(drop))
}

/// JuiceFS keeps files in a format of its own.
fn write_to_juicefs(fixture: &Fixture, plan: &Plan) -> Result<()> {
    fixture.create(&Dataset { is_writable: true, ..Dataset::new("writer", Engine::Juicefs) })?;
    let pod = reader_pod(fixture, "writer").with_claim("writer", WAYS);
    write(&mut start_reader(fixture, &pod, "writer")?, Path::new(WAYS), plan)?;
    fixture.kubectl.run(&["delete", "pod", "writer", "--timeout=120s"])?;
    fixture.delete_dataset("writer")
}

fn datasets(way: Way, plan: &Plan) -> Vec<Dataset> {
    let part = |prefix| Dataset { prefix, options: way.options(), ..Dataset::new(&owner(way, prefix), Engine::Native) };
    match way.engine() {
        Some(Engine::Native) => plan.groups().map(part).collect(),
        Some(engine) => vec![Dataset { options: way.options(), ..Dataset::new(way.name(), engine) }],
        None => Vec::new(),
    }
}

/// The name of the Dataset or the pod that serves a top folder, and of its cache's folder.
fn owner(way: Way, group: &str) -> String {
    if way.engine() == Some(Engine::Native) { format!("{}-{group}", way.name()) } else { way.name().into() }
}

fn root(way: Way) -> String {
    format!("{WAYS}/{}", way.name())
}

/// Mounts the way first, if Forebay does not.
fn add_volumes(fixture: &Fixture, pod: Pod, way: Way, options: &Options) -> Result<Pod> {
    match (way, options.engine) {
        (Way::Disk, _) => {}
        (Way::Rclone, _) => fixture.mount_rclone(way.name())?,
        (Way::S3fs, _) => fixture.mount_s3fs(way.name())?,
        (Way::ByHand | Way::ByHandPlain, Some(engine)) => {
            fixture.mount_by_hand(engine, way.name(), way == Way::ByHand)?
        }
        _ => {
            let add =
                |pod: Pod, Dataset { name, prefix, .. }| pod.with_claim(&name, &format!("{}/{prefix}", root(way)));
            return Ok(datasets(way, &options.plan).into_iter().fold(pod, add));
        }
    }
    Ok(pod.with_host_path(&fixture.folder(way.name()), &root(way)))
}

fn route(fixture: &Fixture, way: Way, options: &Options) -> Result<Route> {
    let server = |group: &'static str| {
        let name = owner(way, group);
        let own_pod = if way.engine().is_some() { format!("{name}-fuse-") } else { name.clone() };
        let (cache, mut pods) = match options.engine.or(way.engine()) {
            Some(Engine::Juicefs) => (name.as_str(), vec!["valkey".into()]),
            Some(Engine::Alluxio) => {
                let dataset = if way == Way::ByHand { Way::Alluxio.name() } else { way.name() };
                (dataset, vec![format!("{dataset}-master-"), format!("{dataset}-worker-")])
            }
            _ => (name.as_str(), Vec::new()),
        };
        pods.push(own_pod);
        let processes = processes(fixture, &pods.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(Server { group, cache: fixture.folder(&format!("caches/{cache}")).into(), processes })
    };
    let servers = options.plan.groups().filter(|_| way != Way::Disk).map(server).collect::<Result<_>>()?;
    Ok(Route { way, root: root(way).into(), servers })
}

/// The `/proc` folders of the processes in the pods whose names start with one of `prefixes`.
fn processes(fixture: &Fixture, prefixes: &[&str]) -> Result<Vec<PathBuf>> {
    let fields = r#"-o=jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.spec.nodeName}{"\n"}{end}"#;
    let pods = fixture.kubectl.run(&["get", "pods", fields])?;
    let mut folders = Vec::new();
    for prefix in prefixes {
        let line = pods.lines().find(|line| line.starts_with(prefix)).with_context(|| format!("no pod is {prefix}"))?;
        let (uid, node) = line.split(' ').nth(1).zip(line.split(' ').nth(2)).context("a pod has no node")?;
        let node = fixture.cluster.node(node)?;
        let processes = node.pod_processes(uid)?;
        ensure!(!processes.is_empty(), "pod {prefix} has no process");
        folders.extend(processes.iter().map(|process| node.path(format!("/proc/{}", process.id))));
    }
    Ok(folders)
}

/// Its own reader gets no job, and only keeps it running.
fn reader_pod(fixture: &Fixture, name: &str) -> Pod {
    let pod = fixture.pod(name, FOREBAY_IMAGE, &[&fixture.folder(reader::PROGRAM)]);
    pod.with_spec(|spec| spec["containers"][0]["stdin"] = true.into())
}

fn start_reader(fixture: &Fixture, pod: &Pod, name: &str) -> Result<Reader> {
    pod.start(&fixture.kubectl)?;
    let program = fixture.folder(reader::PROGRAM);
    let mut reader = Reader::start(fixture.kubectl.command().args(["exec", "--stdin", name, "--", &program]))?;
    // Once it has answered, its process can be found.
    reader.run(&Job::Read { root: WAYS.into(), keys: Vec::new(), size: 0 })?;
    Ok(reader)
}

fn side_by_side<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}
