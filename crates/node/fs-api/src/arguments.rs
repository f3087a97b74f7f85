//! The command line of `forebay mount`. `forebay` shows and checks it, and hands it to `forebay-fs`.

use std::path::PathBuf;

use crate::units;

/// What `--help` says below the flags.
pub const AFTER_HELP: &str = "\
Unless a flag gives keys, these variables do:
  s3://  AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN
  gs://  GOOGLE_APPLICATION_CREDENTIALS
  az://  AZURE_STORAGE_KEY, AZURE_STORAGE_CONNECTION_STRING
  hf://  HF_TOKEN
AWS_ENDPOINT_URL, AWS_REGION, AZURE_STORAGE_ACCOUNT and HF_ENDPOINT are read too.

Examples:
  forebay mount s3://bucket/pics ~/pics --cache 50Gi
  forebay mount s3://bucket/results ~/results --writable
  forebay mount hf://ORG/MODEL ~/model --secret-option token=$HOME/hub-token";

/// A source, and how to mount it.
#[derive(Clone, Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct MountArguments {
    /// Where the data is, such as s3://bucket/path, hf://ORG/MODEL or https://host/folder/
    pub url: String,

    /// An empty folder to show it in. It is made if it is missing
    pub dir: PathBuf,

    /// Let programs change the bucket. A file is in the store when its close or fsync returns
    #[arg(long)]
    pub writable: bool,

    /// The most disk space for the cache
    #[arg(long, value_name = "SIZE", default_value = "10Gi", value_parser = units::size)]
    pub cache: u64,

    /// The folder that holds the cache [default: one for each source, in $XDG_CACHE_HOME/forebay/mounts]
    #[arg(long, value_name = "DIR")]
    pub cache_path: Option<PathBuf>,

    /// The store's address, unless it is the cloud's own
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,

    /// The store's region
    #[arg(long)]
    pub region: Option<String>,

    /// An option of the store, as in a Dataset's mount. May be repeated
    #[arg(long, value_name = "OPTION=VALUE")]
    pub option: Vec<String>,

    /// An option of the store whose value is in FILE, such as a key. Edits of FILE apply at once. May be repeated
    #[arg(long, value_name = "OPTION=FILE")]
    pub secret_option: Vec<String>,

    /// An option of the file system, as in a runtime's spec.fuse.options. May be repeated
    #[arg(long, value_name = "OPTION=VALUE")]
    pub runtime_option: Vec<String>,

    /// With no keys, use the cloud's own chain: its profile files, then this machine's identity
    #[arg(long)]
    pub cloud_identity: bool,

    /// Take no keys from the environment
    #[arg(long, conflicts_with = "cloud_identity")]
    pub anonymous: bool,

    /// Let all users of this machine read the mount. Needs root
    #[arg(long)]
    pub allow_other: bool,

    /// Mount even if the source cannot be read now, and serve what is cached
    #[arg(long)]
    pub no_check: bool,
}
