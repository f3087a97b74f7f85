//! An `externalStorage` that is a bucket, a web directory or a repository.
//!
//! It acts only with the Secrets that it names. No option may select its pod's or node's identity, or name a file.

use std::collections::BTreeMap;
use std::net::IpAddr;

use forebay_api::dataset::SecretKeyRef;
use forebay_api::migrate::ExternalStorage;
use forebay_core::cache::secret_volume;
use forebay_fs_api::config::{ConfigError, MountConfig};
use forebay_fs_api::source::{Backend, Source, find_option};

/// The store's options that may be in `spec.options`. The others are credentials.
#[rustfmt::skip]
const PLAIN_OPTIONS: [&str; 30] = [
    "endpoint", "region", "use_tls", "provider", "force_path_style", "ca_cert", "account", "tenant", "client_id",
    "role_arn", "role_session_name", "role_session_duration", "requester_pays", "user_project", "acl", "object_acl",
    "bucket_policy_only", "storage_class", "access_tier", "server_side_encryption", "sse_kms_key_id", "list_chunk",
    "list_version", "list_url_encode", "v2_auth", "directory_bucket", "use_dual_stack", "use_accelerate_endpoint",
    "no_slash", "no_escape",
];
const IDENTITY_OPTIONS: [&str; 4] = ["env_auth", "use_msi", "msi_client_id", "msi_mi_res_id"];
const ENDPOINT: &str = "endpoint";
const MOUNT: &str = "spec.mounts[0]";

#[derive(Debug)]
pub(super) struct Bucket {
    /// Its address is that of the parent of `name`.
    pub mount: MountConfig,
    /// The last part of the address, which may be a file. It may be empty.
    pub name: String,
    /// The whole address, without the server's.
    pub address: String,
    pub takes_writes: bool,
    /// Each with the field that names it.
    pub secrets: Vec<(String, SecretKeyRef)>,
    pub ignored: Vec<String>,
}

impl Bucket {
    /// Takes its own options out of `options`. No error quotes the address, which may hold a password.
    pub fn parse(
        field: &str,
        storage: &ExternalStorage,
        options: &mut BTreeMap<String, String>,
    ) -> Result<Self, ConfigError> {
        let names = || options.keys().chain(storage.encrypt_options.iter().map(|option| &option.name));
        let has = |wanted| names().any(|name| find_option(Backend::S3, name).is_some_and(|(name, _)| name == wanted));
        let uri = &storage.uri;
        let (address, server) = match split_server(uri, has("use_tls")).filter(|_| !has(ENDPOINT)) {
            Some((address, server)) => (address, Some(server)),
            None => (uri.clone(), None),
        };
        let store = backend(&address).ok_or_else(|| {
            let schemes = "s3://, minio://, oss://, cos://, obs://, gs://, az://, hf://, https:// or pvc://";
            ConfigError::new(format!("{field}.uri"), format!("it must start with {schemes}"))
        })?;
        let mut mount = MountConfig { mount_point: address.clone(), ..MountConfig::default() };
        mount.options.extend(server.map(|server| (ENDPOINT.into(), server)));
        for (name, value) in options.extract_if(.., |name, _| find_option(store, name).is_some()) {
            let field = format!("spec.options.{name}");
            if !PLAIN_OPTIONS.contains(&meaning(&field, store, &name)?) {
                return Err(ConfigError::new(field, "move it to the externalStorage's encryptOptions"));
            }
            mount.options.insert(name, value);
        }
        let mut secrets = Vec::new();
        for (index, option) in storage.encrypt_options.iter().enumerate() {
            let field = format!("{field}.encryptOptions[{index}]");
            meaning(&field, store, &option.name)?;
            let key = option.value_from.as_ref().and_then(|source| source.secret_key_ref.clone());
            let needs = "it needs valueFrom.secretKeyRef, with the name of a Secret and one of its keys";
            let key = key.filter(|key| !key.name.is_empty() && !key.key.is_empty());
            let key = key.ok_or_else(|| ConfigError::new(&field, needs))?;
            if mount.secret_options.insert(usual_name(store, &option.name).into(), secret_file(&key).into()).is_some() {
                return Err(ConfigError::new(field, "its name is repeated; keep one"));
            }
            secrets.push((field, key));
        }

        let rename =
            |text: &str| text.replace(&format!("{MOUNT}.mountPoint"), &format!("{field}.uri")).replace(MOUNT, field);
        let source = Source::parse(0, &mount).map_err(|error| ConfigError::new(rename(&error.field), error.problem))?;
        let ignored = source.ignored_options().iter().map(|option| rename(option)).collect();
        let takes_writes = !matches!(store, Backend::Http | Backend::Hub);
        let (mount, name) = split_name(mount);
        Ok(Self { mount, name, address, takes_writes, secrets, ignored })
    }
}

/// Where the pod has the value.
pub(super) fn secret_file(key: &SecretKeyRef) -> String {
    format!("{}/{}", secret_volume("", &key.name).1.mount_path, key.key)
}

/// The option's own name, or nothing if the store has none such.
fn meaning(field: &str, store: Backend, spelling: &str) -> Result<&'static str, ConfigError> {
    let name = find_option(store, spelling).map_or("", |(name, _)| name);
    if IDENTITY_OPTIONS.contains(&name) {
        let fix = "a migration has no cloud identity; name credentials, or copy from a Dataset with a service account";
        return Err(ConfigError::new(field, fix));
    }
    Ok(name)
}

fn backend(address: &str) -> Option<Backend> {
    Some(match address.split_once("://")?.0.to_ascii_lowercase().as_str() {
        "s3" | "s3a" | "s3n" | "minio" | "oss" | "cos" | "cosn" | "obs" => Backend::S3,
        "gs" | "gcs" => Backend::Gcs,
        "az" | "azure" | "azureblob" | "wasb" | "wasbs" | "abfs" | "abfss" => Backend::Azure,
        "http" | "https" => Backend::Http,
        "hf" => Backend::Hub,
        _ => return None,
    })
}

/// JuiceFS calls all stores' credentials the same.
fn usual_name(store: Backend, name: &str) -> &str {
    match (store, name) {
        (Backend::S3, "token") => "session_token",
        (Backend::Azure, "access-key") => "account",
        (Backend::Azure, "secret-key") => "key",
        _ => name,
    }
}

/// JuiceFS writes the server into the address, as `HOST:PORT/BUCKET` or `BUCKET.HOST`. Returns the two apart.
///
/// Unless an option decides on TLS, MinIO and IP addresses get none, as there.
fn split_server(uri: &str, has_tls_option: bool) -> Option<(String, String)> {
    let (scheme, rest) = uri.split_once("://").filter(|_| backend(uri) == Some(Backend::S3))?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host);
    let is_local = scheme == "minio" || host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let is_s3 = scheme.starts_with("s3");
    let names_server = |host: &str| !is_s3 || host.starts_with("s3.") || host.starts_with("s3-");
    let (address, server) = match authority.split_once('.') {
        _ if authority.contains('@') => return None,
        Some((bucket, server)) if !is_local && names_server(server) => (format!("s3://{bucket}/{path}"), server),
        _ if is_local || host != authority => (format!("s3://{path}"), authority),
        _ => return None,
    };
    Some((address, format!("{}{server}", if is_local && !has_tls_option { "http://" } else { "" })))
}

fn split_name(mount: MountConfig) -> (MountConfig, String) {
    let split = mount.mount_point.rsplit_once('/').filter(|(_, name)| !matches!(*name, "" | "." | ".."));
    let split = split.map(|(parent, name)| (MountConfig { mount_point: parent.into(), ..mount.clone() }, name.into()));
    split.filter(|(parent, _)| Source::parse(0, parent).is_ok()).unwrap_or((mount, String::new()))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn parse(uri: &str, options: &[(&str, &str)], secrets: &[&str]) -> Result<Bucket, ConfigError> {
        let secret = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": name}}});
        let storage = json!({"uri": uri, "encryptOptions": secrets.iter().map(secret).collect::<Vec<_>>()});
        let mut options = options.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Bucket::parse("spec.from.externalStorage", &from_value(storage).unwrap(), &mut options)
    }

    #[test]
    fn an_address_is_read_as_a_mounts_or_as_juicefs_writes_it() {
        for (uri, parent, name, server) in [
            ("s3://b/a/c", "s3://b/a", "c", ""),
            ("s3://my.bucket", "s3://my.bucket", "", ""),
            ("s3://b.s3.us-east-2.amazonaws.com/a/", "s3://b/a/", "", "s3.us-east-2.amazonaws.com"),
            ("oss://b.oss-cn-beijing.aliyuncs.com/a", "s3://b", "a", "oss-cn-beijing.aliyuncs.com"),
            ("minio://minio.storage.svc:9000/b/a", "s3://b", "a", "http://minio.storage.svc:9000"),
            ("s3://10.0.0.1/b", "s3://b", "", "http://10.0.0.1"),
            ("s3://store.example:9000/b", "s3://b", "", "store.example:9000"),
            ("hf://org/model", "hf://org/model", "", ""),
        ] {
            let bucket = parse(uri, &[], &[]).unwrap();
            let endpoint = bucket.mount.options.get(ENDPOINT).map_or("", String::as_str);
            assert_eq!((&*bucket.mount.mount_point, &*bucket.name, endpoint), (parent, name, server));
        }
        assert_eq!(parse("minio://b/a", &[(ENDPOINT, "http://m")], &[]).unwrap().address, "minio://b/a");
    }

    #[test]
    fn credentials_come_only_from_secrets() {
        let bucket = parse("s3://b", &[], &["access-key", "secret-key", "token", "COLOUR"]).unwrap();
        assert_eq!(bucket.mount.secret_options["session_token"].to_str(), Some("/etc/fluid/secrets/keys/token"));
        assert_eq!(bucket.ignored, [r#"option "COLOUR" of spec.from.externalStorage"#]);
        for (uri, option, secret, expected) in [
            ("minio://id:CANARY@host/b", "region", "x", "spec.from.externalStorage.uri: must not hold a user"),
            ("minio://id:CANARY/x@host/b", "region", "x", "spec.from.externalStorage"),
            ("local:///CANARY", "region", "x", "uri: it must start with"),
            ("s3://b", "secret-key", "x", "spec.options.secret-key: move it"),
            ("gs://b", "service_account_file", "x", "spec.options.service_account_file: move it"),
            ("s3://b", "env-auth", "x", "no cloud identity"),
            ("az://c", "account", "use_msi", "encryptOptions[0]: a migration has no cloud identity"),
        ] {
            let error = parse(uri, &[(option, "CANARY")], &[secret]).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("CANARY"), "{error}");
        }
    }

    #[test]
    fn any_address_is_parsed_or_refused() {
        let pieces = ["b", ".", "/", ":", "9000", "@", "s3.", "..", "é", "[", "]", "%2F"];
        for seed in 0..500_usize {
            let digest = forebay_controller::digest(&seed.to_string());
            let rest: String = digest.bytes().take(6).map(|byte| pieces[usize::from(byte) % pieces.len()]).collect();
            let uri = format!("{}://{rest}", ["s3", "minio", "oss", "https"][seed % 4]);
            if let Ok(bucket) = parse(&uri, &[], &[]) {
                assert!(Source::parse(0, &bucket.mount).is_ok() && !bucket.name.contains('/'), "{uri}");
            }
        }
    }
}
