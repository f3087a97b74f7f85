//! A source with its Secrets read.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{
    Backend, Setting, Source,
    spellings::{self, BUCKET_URL, CA_CERT, USE_TLS},
    value::Kind,
};
use crate::config::ConfigError;

/// Options by rclone's names, with checked values. A flag is `true` or `false`.
pub type Parameters = BTreeMap<&'static str, String>;

/// What [`Source::resolve`] found.
#[derive(Clone)]
pub struct Resolved {
    /// Those of the address too. An `endpoint` has its scheme.
    pub parameters: Parameters,
    /// Certificates to trust, in PEM.
    pub ca_cert: Option<String>,
    /// The values to keep out of messages.
    pub secrets: Vec<String>,
}

impl Source {
    /// Gets each Secret's file from `read`, and checks its value.
    pub fn resolve<E: From<ConfigError>>(&self, read: impl Fn(&Setting) -> Result<String, E>) -> Result<Resolved, E> {
        let mut parameters: Parameters = self.location.implied.iter().cloned().collect();
        let mut secrets = Vec::new();
        for (&name, setting) in &self.settings {
            let (field, mut value) = (&setting.field, setting.value.clone());
            if setting.is_secret_file {
                let content = read(setting)?;
                let content = content.trim_end_matches(['\r', '\n']);
                if content.is_empty() {
                    return Err(ConfigError::new(format!("the Secret of {field}"), "is empty; fill it in").into());
                }
                // A certificate is public, and its lines would only slow every log line down.
                if setting.kind != Kind::Pem {
                    secrets.push(content.to_owned());
                }
                if setting.kind != Kind::File {
                    value = content.to_owned();
                }
            } else if spellings::is_sensitive(name) {
                secrets.push(value.clone());
            }
            parameters.insert(name, setting.kind.canonical(&value).map_err(|fix| ConfigError::new(field, fix))?);
        }
        let ca_cert = parameters.remove(CA_CERT);
        self.complete_endpoint(&mut parameters);
        Ok(Resolved { parameters, ca_cert, secrets })
    }

    /// As [`identity_with`](Self::identity_with), with no I/O: a part of the address that is in a Secret counts as
    /// the name of its file.
    pub fn identity(&self) -> String {
        let mut parameters: Parameters = self.location.implied.iter().cloned().collect();
        for (&name, setting) in &self.settings {
            parameters.insert(name, setting.kind.canonical(&setting.value).unwrap_or_else(|_| setting.value.clone()));
        }
        self.complete_endpoint(&mut parameters);
        self.identity_with(&parameters)
    }

    /// Names the place where the objects are. It stays the same when a key or a tuning option
    /// changes, and is a digest because an address may come from a Secret.
    pub fn identity_with(&self, parameters: &Parameters) -> String {
        let get = |name| parameters.get(name).map_or("", String::as_str);
        let sas_address = get("sas_url").split('?').next().unwrap_or_default();
        let mut connection: Vec<&str> = (get("connection_string").split(';'))
            .filter(|part| ["AccountName=", "BlobEndpoint=", "EndpointSuffix="].iter().any(|n| part.starts_with(n)))
            .collect();
        connection.sort_unstable();
        let repository = ["repository", "revision"].into_iter().filter_map(|name| Some(parameters.get(name)?.as_str()));
        let parts = [self.location.store.name(), &self.location.root, sas_address];
        let mut digest = Sha256::new();
        for part in parts.into_iter().chain(["endpoint", "url", "account"].map(get)).chain(connection).chain(repository)
        {
            digest.update(part);
            digest.update([0]);
        }
        format!("{:x}", digest.finalize())
    }

    fn complete_endpoint(&self, parameters: &mut Parameters) {
        let scheme = match parameters.remove(USE_TLS).as_deref() {
            Some("false") => "http",
            _ => "https",
        };
        if let Some(url) = parameters.remove(BUCKET_URL) {
            let bucket = self.location.root.split('/').next().unwrap_or_default();
            let endpoint = match url.strip_suffix(&format!("/{bucket}")) {
                Some(endpoint) if !endpoint.ends_with('/') => endpoint.to_owned(),
                _ => url.replacen(&format!("://{bucket}."), "://", 1),
            };
            parameters.entry("endpoint").or_insert(endpoint);
        }
        if let Some(endpoint) = parameters.get_mut("endpoint").filter(|url| !url.contains("://")) {
            *endpoint = format!("{scheme}://{endpoint}");
        }
        // Google's client takes the address of the API, to which it adds relative paths.
        if let Some(endpoint) = parameters.get_mut("endpoint").filter(|_| self.location.store == Backend::Gcs) {
            endpoint.push_str(if endpoint.matches('/').count() > 2 { "/" } else { "/storage/v1/" });
        }
    }
}

/// rclone's name for the vendor, which decides the addressing style and the listing call.
pub fn s3_provider(endpoint: Option<&String>, path_style: bool) -> &'static str {
    // Most named vendors override `force_path_style`.
    if path_style {
        return "Other";
    }
    let Some(endpoint) = endpoint else {
        return "AWS";
    };
    let host = endpoint.split('/').nth(2).and_then(|authority| authority.split(':').next());
    [
        (".amazonaws.com", "AWS"),
        (".amazonaws.com.cn", "AWS"),
        (".aliyuncs.com", "Alibaba"),
        (".myqcloud.com", "TencentCOS"),
        (".myhuaweicloud.com", "HuaweiOBS"),
        (".r2.cloudflarestorage.com", "Cloudflare"),
        ("storage.googleapis.com", "GCS"),
    ]
    .into_iter()
    .find(|(suffix, _)| host.is_some_and(|host| host.ends_with(suffix)))
    .map_or("Other", |(_, provider)| provider)
}
