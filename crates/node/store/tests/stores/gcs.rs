//! GCS against a real fake-gcs-server, which checks no credentials, and stand-ins that show them.

use std::process::Command;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use forebay_fs_api::store::{ErrorKind, Kind};
use forebay_testkit::{Shared, block_on, or_skip, programs};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::{Mount, Program, Response, Server, client, contract, rsa_key};

static GCS: Shared<Program> = Shared::new(|| {
    Program::start("fake-gcs-server", |folder, address| {
        std::fs::create_dir_all(folder.join("buckets/data"))?;
        let mut server = Command::new(programs::find("fake-gcs-server")?);
        server.args([
            "-scheme=http",
            "-backend=memory",
            "-data=buckets",
            "-host=127.0.0.1",
            "-port",
            &address.port().to_string(),
        ]);
        Ok(server)
    })
});

fn put(server: &Program, key: &str, content: Option<&[u8]>) {
    let (address, key) = (server.address, utf8_percent_encode(key, NON_ALPHANUMERIC));
    let request = match content {
        Some(content) => client("")
            .post(format!("http://{address}/upload/storage/v1/b/data/o?uploadType=media&name={key}"))
            .body(content.to_vec()),
        None => client("").delete(format!("http://{address}/storage/v1/b/data/o/{key}")),
    };
    block_on(async { request.send().await?.error_for_status() }).unwrap();
}

fn mount(server: &Program, root: &str) -> Mount {
    Mount::new(format!("gs://{root}")).option("endpoint", format!("http://{}", server.address))
}

#[test]
fn the_contract_holds() -> Result<()> {
    let Some(server) = GCS.get()? else { return Ok(()) };
    contract::holds(
        || mount(server, "data/contract").connect(),
        |path, content| put(server, &format!("contract/{path}"), content),
    );
    assert_eq!(mount(server, "absent").connect().lookup("file").unwrap_err().kind, ErrorKind::Invalid);
    Ok(())
}

#[test]
fn odd_keys_are_named_and_a_folder_wins_over_an_object() -> Result<()> {
    let Some(server) = GCS.get()? else { return Ok(()) };
    for key in ["a", "a/b", "x//y"] {
        put(server, &format!("odd/{key}"), Some(b"x"));
    }
    let source = mount(server, "data/odd").connect();
    assert_eq!(source.names(""), ["a", "a/", "x/"]);
    assert_eq!(source.names("x"), ["!x//"]);
    assert_eq!(source.all_names(), ["!x//y", "a", "a/b"]);
    assert_eq!(source.lookup("a")?, Some(Kind::Folder));
    Ok(())
}

#[test]
fn each_way_to_authenticate_sends_its_token_on_every_page() -> Result<()> {
    let Some(private_key) = or_skip(rsa_key())? else { return Ok(()) };
    let google = Server::start(|request| {
        let token = |token: &str| json!({"access_token": token, "expires_in": 3600});
        let answer = match request.path() {
            "/token" => token("of-key"),
            path if path.starts_with("/computeMetadata/") => token("of-metadata"),
            _ if request.parameter("pageToken").is_none() => json!({"kind": "storage#objects", "nextPageToken": "2"}),
            _ => json!({"kind": "storage#objects", "prefixes": ["last/"]}),
        };
        Response::new(200, answer.to_string())
    });
    let key = json!({"type": "service_account", "client_email": "me@p.test", "private_key": private_key, "token_uri": google.url() + "/token"});
    let mount = Mount::new("gs://b").option("endpoint", google.url()).option("user_project", "payer");
    let mount = mount.variable("GCE_METADATA_HOST", google.address.to_string());
    for (mount, authorization, requests) in [
        (mount.clone(), "", 2),
        (mount.clone().secret("access_token", "given"), "Bearer given", 2),
        (mount.clone().with_cloud_identity(), "Bearer of-metadata", 3),
        (mount.clone().secret("fs.gcs.credential.path", format!("{key:#}")), "Bearer of-key", 3),
        (mount.clone().secret("service_account_credentials", format!("{key:#}")), "Bearer of-key", 3),
    ] {
        let source = mount.connect();
        assert_eq!((source.names(""), source.requests()), (vec!["last/".into()], requests));
        let last = google.requests().pop().unwrap();
        assert_eq!(
            (last.header("authorization"), last.parameter("userProject")),
            (authorization, Some("payer".into()))
        );
    }
    let assertion = google.requests().iter().find_map(|request| request.parameter("assertion")).unwrap();
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(assertion.split('.').nth(1).unwrap())?)?;
    assert!(claims["iss"] == "me@p.test" && claims["scope"].as_str().unwrap().ends_with("read_only"), "{claims}");
    assert!(mount.secret("service_account_file", "CANARY").refusal().ends_with("must be a service account's JSON key"));
    Ok(())
}
