//! Alluxio's published jars, and the Java and the libraries that they need.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use forebay_testkit::{command, programs};

use super::{Tools, conda, keep};

const POM: &str = include_str!("alluxio.xml");
const PACKAGES: &[&str] = &["libfuse=3.10.4", "libstdcxx=16.2.0", "maven=3.9.16", "openjdk=8.0.472"];
const LIBRARIES: &[&str] = &["libfuse3.so.3", "libgcc_s.so.1", "libiconv.so.2", "libstdc++.so.6"];
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies";
const FOLDER: &str = "share/alluxio";

/// The authorities that the host's own Java trusts, which include a company's proxy.
const HOST_TRUST_STORE: &str = "/etc/ssl/certs/java/cacerts";

/// Returns a folder with `jars`, `java` and `lib` in it.
pub fn install(tools: &Tools) -> Result<PathBuf> {
    let _lock = tools.lock()?;
    tools.provide("maven", &format!("{POM} {PACKAGES:?} {LIBRARIES:?}"), fetch)?;
    Ok(tools.dir().join(FOLDER))
}

fn fetch(scratch: &Path, output: &Path) -> Result<()> {
    let prefix = conda::create(&programs::find("micromamba")?, scratch, PACKAGES)?;
    let output = output.join(FOLDER);
    for library in LIBRARIES {
        keep(&prefix.join("lib").join(library), &output.join("lib"))?;
    }

    fs::write(scratch.join("pom.xml"), POM)?;
    let mut options = OsString::from("-XX:TieredStopAtLevel=1 ");
    if Path::new(HOST_TRUST_STORE).exists() {
        options.push(format!("-Djavax.net.ssl.trustStore={HOST_TRUST_STORE} "));
    }
    options.push(env::var_os("MAVEN_OPTS").unwrap_or_default());
    let mut maven = Command::new(prefix.join("bin/mvn"));
    maven.current_dir(scratch).env("JAVA_HOME", &prefix).env("MAVEN_OPTS", options);
    maven.args(["--batch-mode", "--quiet", "--strict-checksums", "-Dmaven.repo.local=repository"]);
    // There are hundreds of small files, and by default they come one by one.
    maven.args(["-Daether.dependencyCollector.impl=bf", "-Daether.dependencyCollector.bf.threads=12"]);
    maven.args(["-Dmaven.artifact.threads=12", COPY_JARS, "-DincludeScope=runtime", "-DoutputDirectory=jars"]);
    command::run(&mut maven)?;

    fs::rename(scratch.join("jars"), output.join("jars"))?;
    Ok(fs::rename(prefix.join("jre"), output.join("java"))?)
}
