//! Kills, and bytes that are damaged on their way.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use forebay_fs_api::copy::{Endpoint, Options};
use forebay_testkit::bytes::random;
use forebay_testkit::eventually;

use super::{Copies, MIB, last_report, succeeded};
use crate::server::Server;

#[test]
fn a_killed_copy_leaves_no_partial_file_and_is_resumed() -> Result<()> {
    let Some(mut copies) = Copies::new("killed")? else { return Ok(()) };
    let server = Server::start(&mut copies.0, &[])?;
    copies.write("a/small", "small")?;
    copies.write("a/large", random(24 * MIB)?)?;
    for (from, to) in [("a", "s3:b"), ("s3:b", "c")] {
        copies.copy(&format!("{from}/small"), to)?;
        let slowly = Options { bytes_per_second: Some(MIB as u64), ..Options::default() };
        let copier = copies.start(&copies.plan(from, to, slowly), &[])?;
        eventually("the large file to be begun", || {
            ensure!(server.uploads()? == 1 || copies.names(to)?.starts_with(".forebay-copy-"));
            Ok(())
        })?;
        if to == "c" {
            copier.kill()?;
            assert!(copies.names(to)?.ends_with(" small") && !copies.0.path("c/large").exists());
        } else {
            assert_eq!(copier.terminate()?.code(), Some(1));
            assert_eq!(last_report(&copier)?.failure.map(|failure| failure.reason).as_deref(), Some("Stopped"));
            assert_eq!((server.uploads()?, &*copies.names(to)?), (0, "small"));
        }
        let report = copies.copy(from, to)?;
        assert_eq!((report.copied.files, report.unchanged.files), (1, 1));
    }
    assert!(copies.files("c")? == copies.files("a")?);
    Ok(())
}

const CONTENT: &[u8] = b"~~ the content of the file ~~";

/// A proxy that damages [`CONTENT`] the first time it passes, and then sets `has_damaged`.
fn damaging_proxy(server: SocketAddr, has_damaged: Arc<AtomicBool>) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let pump = move |mut from: TcpStream, mut to: TcpStream| {
        let has_damaged = has_damaged.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let found = buffer[..length].windows(CONTENT.len()).position(|window| window == CONTENT);
                if let Some(start) = found.filter(|_| !has_damaged.swap(true, Ordering::SeqCst)) {
                    buffer[start] = b'!';
                }
                to.write_all(&buffer[..length])?;
            }
            to.shutdown(Shutdown::Write)
        });
    };
    std::thread::spawn(move || -> std::io::Result<()> {
        loop {
            let client = listener.accept()?.0;
            let upstream = TcpStream::connect(server)?;
            pump(client.try_clone()?, upstream.try_clone()?);
            pump(upstream, client);
        }
    });
    Ok(address)
}

#[test]
fn damaged_bytes_never_reach_the_destination() -> Result<()> {
    let Some(copies) = Copies::new("damaged")? else { return Ok(()) };
    copies.write("a/file", CONTENT)?;
    for (from, to) in [("a", "s3:b"), ("s3:b", "c")] {
        let has_damaged = Arc::new(AtomicBool::new(false));
        let proxy = damaging_proxy(copies.0.relay.address(), has_damaged.clone())?;
        let mut plan = copies.plan(from, to, Options::default());
        for side in [&mut plan.from, &mut plan.to] {
            if let Endpoint::Store { mount, .. } = side {
                mount.options.insert("endpoint".into(), format!("http://{proxy}"));
            }
        }
        assert_eq!(succeeded(&copies.start(&plan, &[])?)?.copied.bytes, CONTENT.len() as u64);
        assert!(has_damaged.load(Ordering::SeqCst));
        assert_eq!(copies.files(to)?["file"], CONTENT);
    }
    Ok(())
}

#[test]
fn an_encrypted_objects_etag_is_not_taken_for_damage() -> Result<()> {
    const KMS: &[(&str, &str)] = &[
        ("MINIO_KMS_SECRET_KEY", "key:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
        ("MINIO_KMS_AUTO_ENCRYPTION", "on"),
    ];
    let Some(mut copies) = Copies::new("encrypted")? else { return Ok(()) };
    let _server = Server::start(&mut copies.0, KMS)?;
    for name in ["a/1", "a/2", "a/3"] {
        copies.write(name, random(MIB)?)?;
    }
    copies.copy("a", "s3:b")?;
    copies.copy_with("s3:b", "c", Options { threads: Some(1), ..Options::default() })?;
    assert!(copies.files("c")? == copies.files("a")?);
    // Only the first is read twice.
    assert_eq!(copies.0.relay.traffic().downloaded / MIB as u64, 4);
    assert_eq!(copies.copy("a", "s3:b")?.unchanged.files, 3);
    Ok(())
}
