//! A storage account's address and its own secret, from a key, a SAS URL or a connection string.

use base64::prelude::{BASE64_STANDARD, Engine};
use forebay_fs_api::config::ConfigError;
use reqsign_azure_storage::StaticCredentialProvider;
use reqwest::Url;

use crate::http::address;
use crate::options::Options;

const PUBLIC_CLOUD: &str = "core.windows.net";

pub(super) struct Account {
    /// With no slash at its end.
    pub url: String,
    pub credential: Option<StaticCredentialProvider>,
}

impl Account {
    pub fn new(options: &Options) -> Result<Self, ConfigError> {
        if let Some(url) = options.url("sas_url")? {
            return Self::of_sas_url(&url, options.bucket()).map_err(|problem| options.error("sas_url", problem));
        }
        if let Some(text) = options.get("connection_string") {
            return Self::of_connection_string(text).map_err(|problem| options.error("connection_string", problem));
        }
        let name = options.get("account").unwrap_or_default();
        let url = match options.url("endpoint")? {
            Some(url) => address::base(&url),
            None => usual_url("https", name, PUBLIC_CLOUD).map_err(|problem| options.error("account", problem))?,
        };
        let credential = options.get("key").map(|key| shared_key(name, key)).transpose();
        Ok(Self { url, credential: credential.map_err(|problem| options.error("key", problem))? })
    }

    fn of_sas_url(url: &Url, container: &str) -> Result<Self, &'static str> {
        let token =
            url.query().filter(|query| query.contains("sig=")).ok_or("must be a whole SAS URL, with its sig")?;
        // An emulator has the account in its path.
        let account_parts =
            usize::from(url.domain().is_none_or(|host| !host.contains(".blob.") && !host.contains(".dfs.")));
        let mut parts: Vec<&str> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        if parts.last() == Some(&container) {
            parts.pop();
        }
        if parts.len() > account_parts {
            return Err("is for another container than the mountPoint names, or for one blob; correct either");
        }
        let origin = url.origin().ascii_serialization().replacen(".dfs.", ".blob.", 1);
        let url = parts.iter().fold(origin, |url, part| format!("{url}/{part}"));
        Ok(Self { url, credential: Some(StaticCredentialProvider::new_sas_token(token)) })
    }

    fn of_connection_string(text: &str) -> Result<Self, &'static str> {
        let pairs = || text.split(';').filter_map(|pair| pair.split_once('='));
        let get = |name: &str| pairs().find(|(key, _)| *key == name).map(|(_, value)| value.trim());
        let url = match (get("BlobEndpoint"), get("AccountName")) {
            (Some(url), _) => address::base(&Url::parse(url).map_err(|_| "has a BlobEndpoint that is no address")?),
            (_, Some(name)) => usual_url(
                get("DefaultEndpointsProtocol").unwrap_or("https"),
                name,
                get("EndpointSuffix").unwrap_or(PUBLIC_CLOUD),
            )?,
            _ => return Err("must have an AccountName or a BlobEndpoint, as the portal shows it"),
        };
        let credential = match (get("AccountName").zip(get("AccountKey")), get("SharedAccessSignature")) {
            (Some((name, key)), _) => shared_key(name, key)?,
            (_, Some(token)) => StaticCredentialProvider::new_sas_token(token.trim_start_matches('?')),
            _ => return Err("must have an AccountName with its AccountKey, or a SharedAccessSignature"),
        };
        Ok(Self { url, credential: Some(credential) })
    }
}

fn usual_url(scheme: &str, account: &str, cloud: &str) -> Result<String, &'static str> {
    if account.is_empty() || !account.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err("must name a storage account, in letters and digits; an address goes in the option \"endpoint\"");
    }
    Ok(format!("{scheme}://{account}.blob.{cloud}"))
}

fn shared_key(account: &str, key: &str) -> Result<StaticCredentialProvider, &'static str> {
    BASE64_STANDARD.decode(key).map_err(|_| "must hold the account's key in Base64, as the portal shows it")?;
    Ok(StaticCredentialProvider::new_shared_key(account, key))
}
