//! `forebay load`: creates a DataLoad, and waits for it to finish.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use clap::value_parser;
use forebay_api::load::BANDWIDTH_LIMIT;
use forebay_api::operation::OperationKind;
use forebay_core::cache::load::ALL_NODES;
use serde_json::{Value, json};

use super::operation::{OperationFlags, label, rate, require_dataset};
use crate::flags::{object_name, volume_path};

#[derive(clap::Args)]
pub struct Options {
    /// The Dataset
    #[arg(value_parser = object_name)]
    name: String,

    /// Files and folders, as they appear in the Dataset's volume [default: all of it]
    #[arg(value_name = "PATH", value_parser = volume_path)]
    paths: Vec<String>,

    /// How many workers get a copy; where each node has its own cache, how many nodes [default: one for each --node, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    replicas: Option<u16>,

    /// A node to load on; repeat it, or put commas between them
    #[arg(long = "node", value_name = "NAME", value_delimiter = ',')]
    nodes: Vec<String>,

    /// Load on every node where the runtime's FUSE pods can run, tainted or not, but for the control plane's
    #[arg(long, conflicts_with_all = ["replicas", "nodes"])]
    all_nodes: bool,

    /// A label that those nodes must have
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    node_selector: Vec<(String, String)>,

    /// The key of a taint to put up with
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    tolerate: Vec<String>,

    /// The most that each node takes from the store for this load, such as 50Mi for 50 MiB a second
    #[arg(long, value_name = "RATE", value_parser = rate)]
    bandwidth_limit: Option<String>,

    /// List the sources afresh first, so that what has just been published is loaded
    #[arg(long)]
    metadata: bool,

    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let flags = &options.operation;
    let cluster = flags.connection.connect().await?;
    require_dataset(&cluster, flags.namespace.or_default(&cluster), &options.name).await?;
    flags.run(&cluster, OperationKind::DataLoad, options.manifest()).await
}

impl Options {
    fn manifest(&self) -> Value {
        let nodes: BTreeSet<&String> = self.nodes.iter().collect();
        let replicas = self.replicas.map_or(nodes.len().max(1), usize::from);
        let paths = if self.paths.is_empty() { &["/".into()][..] } else { &self.paths };
        // A term can name only one node.
        let term = |node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let required = json!({"nodeSelectorTerms": nodes.iter().map(term).collect::<Value>()});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
        let options =
            [(ALL_NODES, self.all_nodes.then_some("true")), (BANDWIDTH_LIMIT, self.bandwidth_limit.as_deref())];
        let options: BTreeMap<&str, &str> =
            options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        json!({"metadata": {"generateName": format!("{}-load-", self.name)}, "spec": {
            "dataset": {"name": self.name},
            "target": paths.iter().map(|path| json!({"path": path, "replicas": replicas})).collect::<Value>(),
            "loadMetadata": self.metadata,
            "options": options,
            "affinity": (!nodes.is_empty()).then_some(affinity),
            "nodeSelector": self.node_selector.iter().cloned().collect::<BTreeMap<_, _>>(),
            "tolerations": self.tolerate.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect::<Value>(),
        }})
    }
}
