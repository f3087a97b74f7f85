//! Asks a store one cheap question, so that a wrong key or address fails with the store's own
//! words and not as an I/O error in some reader.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::{
    daemon::Daemon,
    error::{Error, Result},
    location::Store,
    remote::Remote,
    vfs::create_remote,
};

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn probe(daemon: &Daemon, remote: &Remote) -> Result<()> {
    let cause = match timeout(PATIENCE, ask(daemon, remote)).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the store did not answer within a minute".to_owned(),
    };
    let advice = advice(remote, &cause).map(|advice| format!("{advice}: "));
    let source = remote.source.describe();
    Err(Error::new(format!("cannot list {source}: {}{cause}", advice.unwrap_or_default())))
}

async fn ask(daemon: &Daemon, remote: &Remote) -> Result<()> {
    let location = &remote.source.location;
    // A remote of its own, because rclone keeps a remote with the retry count of its first use.
    let name = format!("probe{}", remote.source.index);
    let impatient = json!({"LowLevelRetries": 2});
    let mut parameters = remote.parameters.clone();
    parameters.remove("directory_markers");
    let (fs, folder) = if location.store == Store::Http {
        parameters.insert("no_head", "true".into());
        (format!("{name}:"), "")
    } else {
        // An unused prefix needs the same rights as the real one, which may hold millions of keys.
        (format!("{name}:{}/", location.root), ".forebay-probe")
    };
    create_remote(daemon, &name, location.store.backend(), json!(parameters)).await?;
    let brief = json!({"noModTime": true, "noMimeType": true, "filesOnly": true});
    let list = json!({"fs": fs, "remote": folder, "opt": brief, "_config": impatient});
    daemon.call("operations/list", list).await?;

    let Some((bucket, prefix)) = location.root.split_once('/') else {
        return Ok(());
    };
    let fs = format!("{name}:{bucket}");
    let stat = json!({"fs": fs, "remote": prefix, "opt": brief, "_config": impatient});
    // A key that is confined to the prefix may not ask this, which is no fault.
    match daemon.call("operations/stat", stat).await {
        Ok(found) if found["item"]["Size"].as_i64() > Some(0) => {
            Err(Error::new("it is one object; mount the folder that holds it"))
        }
        _ => Ok(()),
    }
}

fn advice(remote: &Remote, cause: &str) -> Option<&'static str> {
    let is_web = remote.source.location.store == Store::Http;
    let has = |name| remote.parameters.contains_key(name);
    let is_anonymous_s3 = remote.source.location.store == Store::S3 && !has("access_key_id") && !has("env_auth");
    [
        ("directory not found", !is_web, "the bucket does not exist"),
        ("directory not found", is_web, "the server has no index page there"),
        ("HTTP response to HTTPS client", true, "start the address with http://"),
        ("unknown authority", true, "give the server's CA as the option \"ca_cert\""),
        ("AccessDenied", is_anonymous_s3, "no keys are set; add them to encryptOptions"),
    ]
    .into_iter()
    .find(|(sign, applies, _)| *applies && cause.contains(sign))
    .map(|(.., advice)| advice)
}
