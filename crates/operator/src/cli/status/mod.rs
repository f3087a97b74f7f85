//! `forebay status`.

mod table;

use std::process::ExitCode;

use anyhow::{anyhow, bail};
use serde_json::json;

use super::survey::{Installation, Part, Report, State, Survey, count};
use super::{Connection, Failure, Namespace, Output, object_name, print, program};

#[derive(clap::Args)]
pub struct Options {
    /// A Dataset, to show its parts
    #[arg(value_parser = object_name, conflicts_with = "all_namespaces")]
    name: Option<String>,

    #[command(flatten)]
    namespace: Namespace,

    /// Show the Datasets of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let cluster = options.connection.connect().await?;
    let namespace = (!options.all_namespaces).then(|| options.namespace.or_default(&cluster));
    let survey = Survey::take(&cluster, namespace, options.name.as_deref()).await.map_err(not_installed)?;
    let place = namespace.map_or("any namespace".into(), |it| format!("namespace {it}"));
    if let Some(name) = options.name.as_ref().filter(|_| survey.datasets.is_empty()) {
        bail!("there is no Dataset {name} in {place}; `{} status -A` lists all", program());
    }
    let has_waiting = survey.readers.iter().any(|it| it["status"]["phase"] == "Pending");
    let installation = Installation::find(&cluster, has_waiting).await;
    let (operator, reports) = (installation.judge_operator(&survey), survey.reports(&installation));

    if let Some(format) = options.output.format {
        format.print(&json!({"operator": operator, "datasets": reports}))?;
        return Ok(ExitCode::SUCCESS);
    }
    match reports.as_slice() {
        [] => print(format_args!("No Datasets in {place}. To make one: {} up NAME s3://BUCKET/PATH", program()))?,
        [report] if options.name.is_some() => {
            let cache = table::cache(report).map(|it| Part::new("Cache", State::Ok, it));
            print(Part::show(&[report.tree.clone().with(cache)]))?;
        }
        all => print(table::show(all, options.all_namespaces) + &pointer(all))?,
    }
    print(format_args!("\n{}", Part::show(&[operator])))?;
    Ok(ExitCode::SUCCESS)
}

fn not_installed(failure: Failure) -> anyhow::Error {
    if failure.is_not_found() {
        return anyhow!("the cluster has no CRD for Datasets; install Forebay with `{} install`", program());
    }
    failure.into()
}

fn pointer(reports: &[Report]) -> String {
    let troubled: Vec<&Report> = reports.iter().filter(|it| it.reason != "Ready").collect();
    let Some(Report { name, namespace, .. }) = troubled.first() else { return String::new() };
    let all = if troubled.len() > 1 {
        format!(", or {} doctor for all {}", program(), count(troubled.len(), "Dataset"))
    } else {
        String::new()
    };
    format!("\n\nFor the cause: {} status {name} -n {namespace}{all}", program())
}
