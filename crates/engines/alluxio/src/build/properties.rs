//! Alluxio's properties and JVM options: Forebay's defaults, with the user's over them.

use forebay_core::cache::Binding;

use crate::build::{block_ids, restore, uploads};
use crate::process::Process;
use crate::quoting::Properties;
use crate::validate::fuse_options::SYNC_INTERVAL;
use crate::validate::model::Model;
use crate::validate::ports::EMBEDDED;
use crate::validate::sources::is_all_web;
use crate::validate::{journal, network};

/// The variable with the name by which a FUSE client tells that a worker is local.
pub(crate) const CLIENT_HOSTNAME: &str = "ALLUXIO_CLIENT_HOSTNAME";

const DEFAULTS: [(&str, &str); 18] = [
    ("alluxio.fuse.jnifuse.enabled", "true"),
    ("alluxio.fuse.jnifuse.libfuse.version", "3"),
    (journal::PROPERTY, journal::DIR),
    ("alluxio.master.metastore", "ROCKS"),
    ("alluxio.master.security.impersonation.root.groups", "*"),
    ("alluxio.master.security.impersonation.root.users", "*"),
    // The update check reports usage to Alluxio's vendor. FUSE's own check is off by default.
    ("alluxio.master.update.check.enabled", "false"),
    // Until this timeout, readers still try a removed worker, and its cache still counts.
    ("alluxio.master.worker.timeout", "1min"),
    // Kubernetes decides who may read the PVC.
    ("alluxio.security.authorization.permission.enabled", "false"),
    ("alluxio.security.stale.channel.purge.interval", "365d"),
    // Listing a bucket must not write to it.
    ("alluxio.underfs.object.store.breadcrumbs.enabled", "false"),
    ("alluxio.user.block.size.bytes.default", "16MB"),
    ("alluxio.user.file.create.ttl.action", "FREE"),
    ("alluxio.user.file.passive.cache.enabled", "false"),
    ("alluxio.user.file.readtype.default", "CACHE"),
    // Neither the journal nor a worker's folders outlast their pods, so a closed file must be in its source.
    ("alluxio.user.file.writetype.default", "CACHE_THROUGH"),
    ("alluxio.user.metrics.collection.enabled", "true"),
    ("alluxio.user.update.file.accesstime.disabled", "true"),
];

/// Workers fetch a file's missing blocks from whichever version its source has. With any other interval than zero, a
/// file that is opened soon after a change could be a mixture of versions.
const CHECK_SOURCE_ON_OPEN: (&str, &str) = (SYNC_INTERVAL, "0");

/// Each block has one worker that fetches it. Alluxio's own policy asks the reader's node, so that each node fetches a
/// copy, and one reader can fill only one worker.
const SPREAD_BLOCKS: (&str, &str) =
    ("alluxio.user.ufs.block.read.location.policy", "alluxio.client.block.policy.DeterministicHashPolicy");

/// Pods come and go, and a client with an old list calls lost workers and misses new ones.
const FOLLOW_WORKERS: (&str, &str) = ("alluxio.user.worker.list.refresh.interval", "5sec");

/// The newer S3 servlet would answer the REST paths too, with nothing.
const OLDER_S3_SERVLET: (&str, &str) = ("alluxio.proxy.s3.v2.version.enabled", "false");

/// A web server may not serve ranges, and then each block costs a download of all before it.
const WEB_DEFAULTS: [(&str, &str); 2] =
    [("alluxio.user.block.size.bytes.default", "256MB"), ("alluxio.user.streaming.data.timeout", "300sec")];

/// The properties of every process.
pub(crate) fn shared(model: &Model, binding: &Binding) -> Properties {
    let web = WEB_DEFAULTS.into_iter().filter(|_| is_all_web(binding));
    let mut all: Properties = DEFAULTS.into_iter().chain(web).map(|(key, value)| (key.into(), value.into())).collect();
    let mut set = |key: &str, value: String| all.insert(key.into(), value);
    let copies = model.spec.data.as_ref().and_then(|data| data.replicas).unwrap_or(1).max(1);
    set("alluxio.user.file.replication.max", copies.to_string());
    if model.is_replicated() {
        let port = model.port(Process::Master, EMBEDDED);
        let addresses: Vec<String> = model.masters.iter().map(|master| format!("{master}:{port}")).collect();
        set("alluxio.master.journal.type", "EMBEDDED".into());
        set("alluxio.master.embedded.journal.addresses", addresses.join(","));
    } else {
        set("alluxio.master.journal.type", "UFS".into());
        set("alluxio.master.hostname", format!("{}-master-0.{}", binding.name, binding.namespace));
    }
    all.extend(
        [&model.store.properties, &model.sources.properties, &model.spec.properties].into_iter().flat_map(Clone::clone),
    );
    all.extend(network::properties(&model.spec, binding));
    // Clients need a port even if the user gave it only to its server.
    all.extend(model.ports.iter().map(|port| (port.property.into(), port.number.to_string())));
    all
}

/// The properties of one process, which win over the shared ones.
pub(crate) fn for_process(model: &Model, process: Process) -> Properties {
    let mut own = if process == Process::Master { model.sources.root_options.clone() } else { Properties::new() };
    let defaults: &[(&str, &str)] = match process {
        Process::Master if model.restore.is_some() => &[block_ids::RESTORE, restore::NO_RESCAN],
        Process::Master => &[block_ids::RESTORE],
        Process::Gateway => &[CHECK_SOURCE_ON_OPEN, OLDER_S3_SERVLET],
        Process::Fuse if model.is_writable => {
            &[CHECK_SOURCE_ON_OPEN, SPREAD_BLOCKS, FOLLOW_WORKERS, uploads::UMOUNT_TIMEOUT]
        }
        Process::Fuse => &[CHECK_SOURCE_ON_OPEN, SPREAD_BLOCKS, FOLLOW_WORKERS],
        _ => &[],
    };
    own.extend(defaults.iter().map(|(key, value)| ((*key).into(), (*value).into())));
    own.retain(|key, _| !model.spec.properties.contains_key(key));
    own.extend(process.settings(&model.spec).properties);
    own
}

/// The properties that differ from pod to pod: each with its variable, and the pod's field that fills that.
pub(crate) fn addresses(model: &Model, process: Process) -> Vec<(&'static str, &'static str, &'static str)> {
    let master = if model.is_replicated() { "metadata.name" } else { "status.podIP" };
    // Workers and FUSE pods use their node's address, so that Alluxio can tell that a block is local.
    let worker = ("alluxio.worker.hostname", "ALLUXIO_WORKER_HOSTNAME", "status.hostIP");
    match process.pod() {
        Process::Master => vec![("alluxio.master.hostname", "ALLUXIO_MASTER_HOSTNAME", master)],
        Process::Fuse => vec![("alluxio.user.hostname", CLIENT_HOSTNAME, "status.hostIP")],
        _ if process.is_on_host_network(&model.spec) => vec![worker],
        _ => vec![worker, ("alluxio.worker.container.hostname", "ALLUXIO_WORKER_CONTAINER_HOSTNAME", "status.podIP")],
    }
}

pub(crate) fn jvm_options(model: &Model, process: Process) -> Vec<String> {
    let own = process.settings(&model.spec).jvm_options;
    let lacks = |flag: &str| own.iter().chain(&model.spec.jvm_options).all(|option| !option.starts_with(flag));
    let defaults: &[(&str, &str)] = match process {
        Process::Master => &[("-Xmx", "16G")],
        Process::Worker => &[("-Xmx", "12G"), ("-XX:MaxDirectMemorySize=", "32g")],
        // The image's own -Xms1G would keep a JVM with a smaller -Xmx from starting.
        Process::Fuse => &[("-Xms", "32M"), ("-Xmx", "16G"), ("-XX:MaxDirectMemorySize=", "32g")],
        _ => &[],
    };
    let defaults = defaults.iter().filter(|(flag, _)| lacks(flag)).map(|(flag, value)| format!("{flag}{value}"));
    defaults.chain(own.clone()).collect()
}
