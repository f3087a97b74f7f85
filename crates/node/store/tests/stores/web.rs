//! Web folders against rclone's web server, and against servers with other habits.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use forebay_fs_api::store::{ErrorKind, Kind};
use forebay_testkit::{or_skip, programs};

use crate::support::{Mount, Program, Response, Server, contract};

const DATE: &str = "Mon, 01 Jan 2024 00:00:00 GMT";

#[test]
fn the_contract_holds() -> Result<()> {
    let server = Program::start("rclone", |folder, address| {
        fs::create_dir_all(folder.join("site/my data"))?;
        let mut rclone = Command::new(programs::find("rclone")?);
        rclone.args([
            "serve",
            "http",
            "site",
            "--config=",
            "--dir-cache-time=0",
            "--user=me",
            "--pass=word",
            "--addr",
            &address.to_string(),
        ]);
        Ok(rclone)
    });
    let Some(server) = or_skip(server)? else { return Ok(()) };
    let anonymous = Mount::new(format!("http://{}/my data", server.address));
    let mount = anonymous.clone().secret("headers", "Authorization,Basic bWU6d29yZA==");
    assert_eq!(anonymous.connect().list("").unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(mount.connect().list("")?, []);

    // This server's only version is a date in whole seconds.
    let writes = AtomicU64::new(0);
    let put = |path: &str, content: Option<&[u8]>| {
        let path = server.sandbox.dir().join("site/my data").join(path);
        let Some(content) = content else { return fs::remove_file(path).unwrap() };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        File::open(path)
            .unwrap()
            .set_modified(SystemTime::now() + Duration::from_secs(writes.fetch_add(1, Relaxed)))
            .unwrap();
    };
    contract::holds(|| mount.connect(), put);
    assert_eq!(mount.connect().list("mistyped").unwrap_err().kind, ErrorKind::Invalid);
    Ok(())
}

#[test]
fn a_failing_head_is_an_error_and_not_a_missing_file() {
    for (response, kind) in [
        (Response::new(503, ""), ErrorKind::Unavailable),
        (Response::new(403, ""), ErrorKind::Denied),
        (Response::html("Back soon.").with("etag", "\"page\""), ErrorKind::Invalid),
    ] {
        let server = Server::start(move |request| match request.path() {
            "/" => Response::html(r#"<a href="good.bin"></a><a href="bad.bin"></a>"#),
            "/good.bin" => Response::new(200, "x").with("last-modified", DATE),
            _ => response.clone(),
        });
        let source = Mount::new(server.url()).connect();
        assert_eq!((source.list("").unwrap_err().kind, source.lookup("bad.bin").unwrap_err().kind), (kind, kind));
    }
}

#[test]
fn a_notice_or_a_login_form_is_no_index_whatever_it_links_to() {
    let server = Server::start(|request| match request.path() {
        "/dead/" => Response::html(r#"Back soon. <a href="status">Status</a>"#),
        "/pages/" | "/pages/status.html" => {
            Response::html(r#"Back soon. <a href="status.html">Status</a>"#).with("etag", "1")
        }
        "/guarded/" => Response::new(302, "").with("location", "/login/"),
        "/login/" => Response::html(r#"<form></form><a href="help/">Help</a>"#),
        _ => Response::new(404, ""),
    });
    for folder in ["dead", "pages", "guarded"] {
        let error = Mount::new(server.url()).connect().list(folder).unwrap_err();
        assert!(error.message.starts_with("the reply is not a folder's index page"), "{folder}: {error}");
    }
}

#[test]
fn folders_dead_links_and_files_with_no_version_are_told_apart() {
    let server = Server::start(|request| match request.path() {
        "/" => Response::html(
            &["moved", "direct", "dead", "live", "page.html"].map(|name| format!("<a href={name}>")).concat(),
        ),
        "/moved" => Response::new(301, "").with("location", "/moved/"),
        "/direct" | "/direct/" | "/moved/" | "/slashed/" => Response::html("<h1>Index of /</h1>"),
        "/live" => Response::new(200, "made anew for each request"),
        "/page.html" => Response::html("<p>").with("last-modified", DATE),
        _ => Response::new(404, ""),
    });
    let source = Mount::new(server.url()).connect();
    assert_eq!(source.names(""), ["!live", "direct/", "moved/", "page.html"]);
    for (path, kind) in
        [("moved", Some(Kind::Folder)), ("direct", Some(Kind::Folder)), ("slashed", Some(Kind::Folder)), ("dead", None)]
    {
        let before = source.requests();
        assert_eq!(source.lookup(path).unwrap(), kind, "{path}");
        assert!(source.requests() - before <= 2);
    }
    assert_eq!(source.lookup("live").unwrap_err().kind, ErrorKind::Invalid);
    assert_eq!(
        Mount::new(server.url()).option("no_slash", "true").connect().lookup("page.html").unwrap(),
        Some(Kind::Folder)
    );
}

#[test]
fn a_change_is_noticed_by_whichever_version_the_server_gives() {
    for (header, old, new) in [
        ("etag", "\"1\"", "\"2\""),
        ("etag", "W/\"1\"", "W/\"2\""),
        ("last-modified", DATE, "Tue, 02 Jan 2024 00:00:00 GMT"),
    ] {
        let changes = Arc::new(AtomicU64::new(0));
        let changed = changes.clone();
        // It ignores conditions.
        let server = Server::start(move |request| {
            Response::range(request, "text").with(header, [old, new][changed.load(Relaxed) as usize])
        });
        let source = Mount::new(server.url()).connect();
        let object = source.object("file");
        assert_eq!(source.read("file", &object, 1..3).unwrap(), b"ex");
        changes.store(1, Relaxed);
        assert_eq!(source.read("file", &object, 1..3).unwrap_err().kind, ErrorKind::Changed);
    }
}

#[test]
fn plain_http_goes_through_the_proxy_with_its_password() {
    let proxy = Server::start(|_| Response::html("<h1>Index of /</h1>"));
    let mount =
        Mount::new("http://files.test/data").variable("HTTP_PROXY", format!("http://me:word@{}", proxy.address));
    assert_eq!(mount.connect().list("").unwrap(), []);
    let request = &proxy.requests()[0];
    assert_eq!(
        (request.path(), request.header("proxy-authorization")),
        ("http://files.test/data/", "Basic bWU6d29yZA==")
    );
}
