//! The flags of `forebay up` that describe the pair.

use clap::builder::PossibleValuesParser;
use clap::value_parser;
use forebay_api::quantity;
use forebay_core::cache::clean_path;

use super::engine::Engine;
use crate::flags::object_name;

#[derive(clap::Args)]
pub struct Flags {
    /// The name of the Dataset, and of the PVC that pods use
    #[arg(value_parser = object_name)]
    pub name: String,

    /// Where the data is, such as s3://bucket/path, hf://ORG/MODEL[@REVISION], or dataset://NAMESPACE/NAME for another Dataset's
    #[arg(value_parser = address)]
    pub source: String,

    /// The cache engine; thin is a ThinRuntime on the native engine [default: that of the existing pair, else the first]
    #[arg(long)]
    #[arg(value_parser = PossibleValuesParser::new(Engine::names()))]
    pub engine: Option<String>,

    /// The cache on each node [default: 10Gi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub cache: Option<String>,

    /// The folder on each node that holds the cache [default: /var/lib/forebay/cache]
    #[arg(long, value_name = "DIR", value_parser = clean_path)]
    pub cache_path: Option<String>,

    /// How many nodes hold the cache, for an engine that has workers [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    pub workers: Option<u16>,

    /// The store's address, unless it is the cloud's own
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,

    /// The store's region
    #[arg(long)]
    pub region: Option<String>,

    /// The Secret that holds the store's keys; for hf://, a token under the key `token`
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub secret: Option<String>,

    /// Put $HF_TOKEN, or $AWS_ACCESS_KEY_ID, $AWS_SECRET_ACCESS_KEY and $AWS_SESSION_TOKEN, in the Secret NAME-credentials, and use that
    #[arg(long, conflicts_with = "secret")]
    pub secret_from_env: bool,

    /// Which keys of the Secret hold the key's id and its secret [default: access-key,secret-key]
    #[arg(long, value_name = "ID,SECRET", requires = "secret", value_parser = two)]
    pub secret_keys: Option<[String; 2]>,

    /// A mount option whose value is under KEY in the Secret, in place of --secret-keys. May be repeated
    #[arg(long, value_name = "OPTION=KEY", requires = "secret", conflicts_with = "secret_keys", value_parser = setting)]
    pub secret_option: Vec<(String, String)>,

    /// A mount option of the engine. May be repeated
    #[arg(long, value_name = "OPTION=VALUE", value_parser = setting)]
    pub option: Vec<(String, String)>,

    /// An option of the runtime, for its spec.fuse.options. May be repeated
    #[arg(long, value_name = "OPTION=VALUE", value_parser = setting)]
    pub runtime_option: Vec<(String, String)>,

    /// Let pods write
    #[arg(long)]
    pub writable: bool,
}

impl Flags {
    pub fn scheme(&self) -> &str {
        self.source.split("://").next().unwrap_or_default()
    }

    /// A reference shares its source's cache, so the operator makes its runtime.
    pub fn is_reference(&self) -> bool {
        self.scheme() == "dataset"
    }

    pub fn is_hub(&self) -> bool {
        self.scheme() == "hf"
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_address = text.split_once("://").is_some_and(|(scheme, rest)| !scheme.is_empty() && !rest.is_empty());
    is_address.then(|| text.into()).ok_or("write an address such as s3://bucket/path")
}

fn size(text: &str) -> Result<String, quantity::InvalidQuantity> {
    quantity::bytes(text).map(|_| text.into())
}

fn two(text: &str) -> Result<[String; 2], &'static str> {
    match text.split(',').collect::<Vec<_>>()[..] {
        [id, secret] if !id.is_empty() && !secret.is_empty() => Ok([id.into(), secret.into()]),
        _ => Err("write two keys, such as AWS_ACCESS_KEY_ID,AWS_SECRET_ACCESS_KEY"),
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("write a name, '=' and a value")
}
