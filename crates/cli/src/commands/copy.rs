//! `forebay copy`: creates a DataMigrate, and waits for it to finish.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::value_parser;
use forebay_api::load::BANDWIDTH_LIMIT;
use forebay_api::operation::OperationKind;
use serde_json::{Value, from_value, json};

use super::operation::{OperationFlags, label, rate, require_dataset};
use super::up::secret::{TOKEN, USUAL_KEYS, require_keys};
use crate::flags::{object_name, volume_path};

const EXAMPLES: &str = "\
Examples:
  forebay copy s3://survey/2031 pics:/data/2031 --secret s3-keys
  forebay copy pics:/data/results pvc://archive/results --delete --dry-run";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A directory, whose content is copied, or a file: DATASET:PATH, pvc://NAME/PATH, or an address such as s3://bucket/path
    source: String,

    /// The directory to copy into. It or the source must be in a Dataset
    #[arg(value_name = "DEST")]
    destination: String,

    /// The Secret with the bucket's access-key and secret-key; for hf://, with a token
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    secret: Option<String>,

    /// An option of the bucket whose value is under KEY in the Secret, in place of those. May be repeated
    #[arg(long, value_name = "OPTION=KEY", requires = "secret", value_parser = label)]
    secret_option: Vec<(String, String)>,

    /// The bucket's server, unless it is the cloud's own
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,

    /// The bucket's region
    #[arg(long)]
    region: Option<String>,

    /// Delete the destination's files that the source lacks
    #[arg(long)]
    delete: bool,

    /// Only count what would be copied and deleted
    #[arg(long)]
    dry_run: bool,

    /// Copy and delete only the files that match. May be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,

    /// Neither copy nor delete the files that match. May be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// How many pods share the copy
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=256))]
    parallelism: u16,

    /// The most that each pod reads, such as 50Mi for 50 MiB a second
    #[arg(long, value_name = "RATE", value_parser = rate)]
    bandwidth_limit: Option<String>,

    /// Another of a DataMigrate's options. May be repeated
    #[arg(long, value_name = "OPTION=VALUE", value_parser = label)]
    option: Vec<(String, String)>,

    /// A label that the pods' nodes must have
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    node_selector: Vec<(String, String)>,

    /// The key of a taint to put up with
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    tolerate: Vec<String>,

    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let mut spec = options.spec()?;
    let flags = &options.operation;
    let cluster = flags.connection.connect().await?;
    let namespace = flags.namespace.or_default(&cluster);
    // A credential in the wrong place must not be stored.
    let draft = json!({"metadata": {"name": "copy", "namespace": namespace}, "spec": spec});
    forebay_dataops::validate_migration(&from_value(draft)?)?;
    let datasets: Vec<&str> =
        ["to", "from"].into_iter().filter_map(|side| spec[side]["dataset"]["name"].as_str()).collect();
    for dataset in &datasets {
        require_dataset(&cluster, namespace, dataset).await?;
    }
    if let Some(secret) = &options.secret {
        let keys: Vec<String> = options.secret_options().into_iter().map(|(_, key)| key).collect();
        require_keys(&cluster, namespace, secret, &keys, "--secret-option").await?;
    }
    let metadata = json!({"generateName": format!("{}-copy-", datasets.first().unwrap_or(&"data"))});
    flags.run(&cluster, OperationKind::DataMigrate, json!({"metadata": metadata, "spec": spec.take()})).await
}

impl Options {
    fn spec(&self) -> anyhow::Result<Value> {
        let has_bucket = [&self.source, &self.destination].into_iter().any(|side| is_bucket(side));
        let configures_bucket = self.secret.is_some() || self.endpoint.is_some() || self.region.is_some();
        ensure!(has_bucket || !configures_bucket, "--secret, --endpoint and --region need a side that is a bucket");
        let lines = |globs: &[String]| (!globs.is_empty()).then(|| globs.join("\n"));
        let named = [
            ("endpoint", self.endpoint.clone()),
            ("region", self.region.clone()),
            ("delete-dst", self.delete.then(|| "true".into())),
            ("dry", self.dry_run.then(|| "true".into())),
            ("include", lines(&self.include)),
            ("exclude", lines(&self.exclude)),
            (BANDWIDTH_LIMIT, self.bandwidth_limit.clone()),
        ];
        let mut options: BTreeMap<String, String> = self.option.iter().cloned().collect();
        options.extend(named.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        Ok(json!({
            "from": self.location("SOURCE", &self.source)?,
            "to": self.location("DEST", &self.destination)?,
            "options": options,
            "parallelism": self.parallelism,
            "nodeSelector": self.node_selector.iter().cloned().collect::<BTreeMap<_, _>>(),
            "tolerations": self.tolerate.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect::<Value>(),
        }))
    }

    /// No error quotes an address, which may hold a password.
    fn location(&self, argument: &str, text: &str) -> anyhow::Result<Value> {
        let (namespace, name, path) = match (text.strip_prefix("dataset://"), text.split_once(':')) {
            (Some(address), _) => {
                let mut parts = address.splitn(3, '/');
                [(); 3].map(|()| parts.next().unwrap_or_default()).into()
            }
            (_, Some((_, rest))) if rest.starts_with("//") => {
                let secret = |(option, key)| json!({"name": option, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": key}}});
                let secrets: Value =
                    self.secret_options().into_iter().filter(|_| is_bucket(text)).map(secret).collect();
                return Ok(json!({"externalStorage": {"uri": text, "encryptOptions": secrets}}));
            }
            (_, Some((name, path))) => ("", name, path),
            (_, None) => ("", text, ""),
        };
        match (object_name(name), volume_path(&format!("/{path}"))) {
            (Ok(name), Ok(path)) => Ok(json!({"dataset": {"namespace": namespace, "name": name, "path": path}})),
            (Ok(_), Err(problem)) => bail!("{argument}: {problem}"),
            (Err(_), _) => {
                bail!(
                    "{argument}: write DATASET:PATH, pvc://NAME/PATH or s3://BUCKET/PATH; the copy runs in the cluster"
                )
            }
        }
    }

    /// Each option from the Secret, and its key.
    fn secret_options(&self) -> Vec<(String, String)> {
        let usual: &[&str] = if self.source.starts_with("hf://") { &[TOKEN] } else { &USUAL_KEYS };
        match self.secret {
            Some(_) if self.secret_option.is_empty() => {
                usual.iter().map(|key| (key.to_string(), key.to_string())).collect()
            }
            _ => self.secret_option.clone(),
        }
    }
}

fn is_bucket(side: &str) -> bool {
    side.split_once("://").is_some_and(|(scheme, _)| !["pvc", "dataset"].contains(&scheme))
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn spec(line: &str) -> anyhow::Result<Value> {
        Options::from_arg_matches(&Options::augment_args(Command::new("copy")).try_get_matches_from(line.split(' '))?)?
            .spec()
    }

    #[test]
    fn each_side_is_a_dataset_or_an_address() {
        let copy = spec("copy s3://b/a pics:x/y --secret keys --delete --exclude a --exclude b").unwrap();
        assert_eq!(copy["to"], json!({"dataset": {"namespace": "", "name": "pics", "path": "/x/y"}}));
        assert_eq!(
            copy["from"]["externalStorage"]["encryptOptions"][1]["valueFrom"]["secretKeyRef"]["key"],
            "secret-key"
        );
        assert_eq!(copy["options"], json!({"delete-dst": "true", "exclude": "a\nb"}));
        let copy = spec("copy dataset://lab/pics pvc://disk").unwrap();
        assert_eq!(copy["from"], json!({"dataset": {"namespace": "lab", "name": "pics", "path": "/"}}));
        for line in ["copy ./local pics", "copy pics:../x other", "copy pics pvc://disk --secret keys"] {
            assert!(spec(line).is_err(), "{line}");
        }
    }
}
