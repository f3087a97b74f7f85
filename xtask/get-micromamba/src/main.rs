//! `get-micromamba FILE` writes a pinned micromamba from conda-forge to FILE.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bzip2::read::BzDecoder;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use ring::digest::{SHA256, digest};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

const PACKAGE: &str = "micromamba-2.9.0-0.tar.bz2";
const X86_64_SHA256: &str = "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd";
const AARCH64_SHA256: &str = "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f";

fn main() -> Result<()> {
    let destination = env::args_os().nth(1).context("usage: get-micromamba FILE")?;
    let package = download()?;
    for entry in tar::Archive::new(BzDecoder::new(&package[..])).entries()? {
        let mut entry = entry?;
        if entry.path()? == Path::new("bin/micromamba") {
            entry.unpack(destination)?;
            return Ok(());
        }
    }
    bail!("{PACKAGE} holds no bin/micromamba")
}

fn download() -> Result<Vec<u8>> {
    let (subdir, expected) = match env::consts::ARCH {
        "x86_64" => (Subdir::Linux64, X86_64_SHA256),
        "aarch64" => (Subdir::LinuxAarch64, AARCH64_SHA256),
        other => bail!("no micromamba is pinned for {other}: put one on PATH"),
    };
    let config = ChannelConfig::default_with_root_dir(env::current_dir()?);
    let url = Channel::from_str("conda-forge", &config)?.platform_url(subdir).join(PACKAGE)?;

    #[expect(deprecated, reason = "the alternative, aws-lc, would take long to compile")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // The system's roots, so that a company's own CA is trusted.
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent: Agent = Agent::config_builder().tls_config(tls).build().into();
    let response = agent.get(url.as_str()).call();
    let package = response.with_context(|| format!("fetching {url}"))?.body_mut().read_to_vec()?;

    let checksum = digest(&SHA256, &package);
    let checksum: String = checksum.as_ref().iter().map(|b| format!("{b:02x}")).collect();
    ensure!(checksum == expected, "{url} has the checksum {checksum}, not {expected}");
    Ok(package)
}
