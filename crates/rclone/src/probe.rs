//! Asks a store one cheap question, so that a wrong key or address fails with the store's own
//! words and not as an I/O error in some reader.

use std::time::Duration;

use forebay_fs_api::source::Backend;
use serde_json::{Value as Json, json};
use tokio::time::timeout;

use crate::{
    daemon::Api,
    error::{Error, Result},
    remote::Remote,
    vfs::create_remote,
};

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn probe(api: &Api, remote: &Remote) -> Result<()> {
    let steps = async {
        create(api, remote).await?;
        list(api, remote).await?;
        require_folder(api, remote).await
    };
    explained(remote, steps).await
}

/// One request. `is_new` says that the parameters are not those of the last probe.
pub(crate) async fn probe_again(api: &Api, remote: &Remote, is_new: bool) -> Result<()> {
    let steps = async {
        if is_new {
            create(api, remote).await?;
        }
        list(api, remote).await
    };
    explained(remote, steps).await
}

async fn explained(remote: &Remote, steps: impl Future<Output = Result<()>>) -> Result<()> {
    let cause = match timeout(PATIENCE, steps).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the store did not answer within a minute".to_owned(),
    };
    let advice = advice(remote, &cause).map(|advice| format!("{advice}: "));
    let source = remote.source.describe();
    Err(Error::new(format!("cannot list {source}: {}{cause}", advice.unwrap_or_default())))
}

/// A remote of its own, because rclone keeps a remote with the retry count of its first use.
fn name(remote: &Remote) -> String {
    format!("probe{}", remote.source.origin.index)
}

async fn create(api: &Api, remote: &Remote) -> Result<()> {
    let store = remote.source.origin.location.store;
    let mut parameters = remote.parameters.clone();
    parameters.remove("directory_markers");
    if store == Backend::Http {
        parameters.insert("no_head", "true".into());
    }
    create_remote(api, &name(remote), store.name(), json!(parameters)).await
}

async fn ask(api: &Api, method: &str, fs: String, path: &str) -> Result<Json> {
    let brief = json!({"noModTime": true, "noMimeType": true, "filesOnly": true});
    api.call(method, json!({"fs": fs, "remote": path, "opt": brief, "_config": {"LowLevelRetries": 2}})).await
}

async fn list(api: &Api, remote: &Remote) -> Result<()> {
    let (name, location) = (name(remote), &remote.source.origin.location);
    let (fs, folder) = match location.store {
        Backend::Http => (format!("{name}:"), ""),
        // An unused prefix needs the same rights as the real one, which may hold millions of keys.
        _ => (format!("{name}:{}/", location.root), ".forebay-probe"),
    };
    ask(api, "operations/list", fs, folder).await.map(drop)
}

async fn require_folder(api: &Api, remote: &Remote) -> Result<()> {
    let Some((bucket, prefix)) = remote.source.origin.location.root.split_once('/') else {
        return Ok(());
    };
    // A key that is confined to the prefix may not ask this, which is no fault.
    match ask(api, "operations/stat", format!("{}:{bucket}", name(remote)), prefix).await {
        Ok(found) if found["item"]["Size"].as_i64() > Some(0) => {
            Err(Error::new("it is one object; mount the folder that holds it"))
        }
        _ => Ok(()),
    }
}

fn advice(remote: &Remote, cause: &str) -> Option<&'static str> {
    let is_web = remote.source.origin.location.store == Backend::Http;
    let has = |name| remote.parameters.contains_key(name);
    let is_anonymous_s3 =
        remote.source.origin.location.store == Backend::S3 && !has("access_key_id") && !has("env_auth");
    [
        ("directory not found", !is_web, "the bucket does not exist"),
        ("directory not found", is_web, "the server has no index page there"),
        ("HTTP response to HTTPS client", true, "start the address with http://"),
        ("unknown authority", true, "give the server's CA as the option \"ca_cert\""),
        ("AccessDenied", is_anonymous_s3, "no keys are set; add them to encryptOptions, or set env_auth"),
    ]
    .into_iter()
    .find(|(sign, applies, _)| *applies && cause.contains(sign))
    .map(|(.., advice)| advice)
}
