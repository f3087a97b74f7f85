//! `forebay status`.

mod flow;
mod nodes;
mod table;

use std::process::ExitCode;

use serde_json::json;

use crate::cluster::connection::{Connection, Scope};
use crate::diagnosis::dataset::Report;
use crate::diagnosis::finding::{Finding, State};
use crate::flags::object_name;
use crate::invocation::program;
use crate::output::print::{Output, print};
use crate::output::words::count;
use crate::snapshot::datasets::{Snapshot, not_installed};
use crate::snapshot::installation::Installation;

#[derive(clap::Args)]
pub struct Options {
    /// A Dataset, to show its parts, its nodes and its data operations
    #[arg(value_parser = object_name, conflicts_with = "all_namespaces")]
    name: Option<String>,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let cluster = options.connection.connect().await?;
    let namespace = options.scope.namespace(&cluster);
    let snapshot = match namespace.zip(options.name.as_deref()) {
        Some((namespace, name)) => Snapshot::read_one(&cluster, namespace, name).await?,
        None => Snapshot::read(&cluster, namespace, None).await.map_err(not_installed)?,
    };
    let place = namespace.map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    let installation = Installation::find(&cluster, snapshot.has_pending_or_stuck_pods()).await;
    let operator = installation.diagnose_operator(&snapshot);
    let reports = snapshot.reports(&installation);
    let details = match (&options.name, snapshot.datasets.as_slice(), reports.as_slice()) {
        (Some(_), [dataset], [report]) => Some(tokio::join!(
            nodes::read(&cluster, &snapshot, dataset, report.node_quota_bytes),
            flow::read(&cluster, dataset)
        )),
        _ => None,
    };

    if let Some(format) = options.output.format {
        let mut document = json!({"operator": operator, "datasets": reports});
        if let Some((nodes, operations)) = details {
            document["datasets"][0]["nodes"] = json!(nodes);
            document["datasets"][0]["operations"] = json!(operations);
        }
        format.print(&document)?;
        return Ok(ExitCode::SUCCESS);
    }
    match reports.as_slice() {
        [] => print(format_args!("No Datasets in {place}. To make one: {} up NAME s3://BUCKET/PATH", program()))?,
        [report] if options.name.is_some() => {
            let (nodes, operations) = details.unwrap_or_default();
            // The nodes' own statistics are newer than those in the Dataset's status.
            let cache = table::cache(report).filter(|_| !nodes::has_statistics(&nodes));
            let cache = cache.map(|summary| Finding::new("Cache", State::Ok, summary));
            print(Finding::show(&[report.tree.clone().with(cache)]))?;
            if !nodes.is_empty() {
                print(format_args!("\n{}", nodes::show(&nodes)))?;
            }
            if !operations.is_empty() {
                print(format_args!("\n{}", flow::show(&operations)))?;
            }
        }
        all => print(table::show(all, options.scope.all_namespaces) + &pointer(all))?,
    }
    print(format_args!("\n{}", Finding::show(&[operator])))?;
    Ok(ExitCode::SUCCESS)
}

fn pointer(reports: &[Report]) -> String {
    let unhealthy: Vec<&Report> = reports.iter().filter(|report| report.reason != "Ready").collect();
    let Some(Report { name, namespace, .. }) = unhealthy.first() else { return String::new() };
    let all = if unhealthy.len() > 1 {
        format!(", or {} doctor for all {}", program(), count(unhealthy.len(), "Dataset"))
    } else {
        String::new()
    };
    format!("\n\nFor the cause: {} status {name} -n {namespace}{all}", program())
}
