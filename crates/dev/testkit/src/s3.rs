//! Buckets and objects of an S3 server on this machine, through the rclone program.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{command, programs};

#[derive(Clone)]
pub struct S3 {
    pub endpoint: String,
    pub access_key: String,
    pub secret_key: String,
}

pub struct Bucket {
    server: S3,
    name: String,
}

impl S3 {
    /// Makes the bucket if it does not exist.
    pub fn bucket(&self, name: &str) -> Result<Bucket> {
        command::run(&mut self.rclone("mkdir", name)?)?;
        Ok(Bucket { server: self.clone(), name: name.into() })
    }

    pub fn buckets(&self) -> Result<Vec<String>> {
        let listing = command::run(self.rclone("lsf", "")?.arg("--dir-slash=false"))?;
        Ok(listing.lines().map(String::from).collect())
    }

    /// The manifest of a Secret with this server's `access-key` and `secret-key`.
    pub fn secret(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name},
            "stringData": {"access-key": self.access_key, "secret-key": self.secret_key},
        })
    }

    fn rclone(&self, verb: &str, path: &str) -> Result<Command> {
        self.rclone_from(verb, None, path)
    }

    fn rclone_from(&self, verb: &str, source: Option<&Path>, path: &str) -> Result<Command> {
        let mut rclone = Command::new(programs::find("rclone")?);
        rclone
            .arg(verb)
            .args(source)
            .arg(format!(":s3:{path}"))
            .args(["--config=", "--retries=1", "--low-level-retries=2"])
            // None of the user's own credentials, profiles or proxies may apply.
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("RCLONE_S3_PROVIDER", "Minio")
            .env("RCLONE_S3_ENDPOINT", &self.endpoint)
            .env("RCLONE_S3_ACCESS_KEY_ID", &self.access_key)
            .env("RCLONE_S3_SECRET_ACCESS_KEY", &self.secret_key);
        Ok(rclone)
    }
}

impl Bucket {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let content = content.as_ref();
        let mut rcat = self.rclone("rcat", key)?;
        rcat.args(["--size", &content.len().to_string()]);
        command::pipe(&mut rcat, content).map(drop)
    }

    /// Puts each file under `folder` at its path there.
    pub fn put_folder(&self, folder: &Path) -> Result<()> {
        let mut copy = self.server.rclone_from("copy", Some(folder), &self.name)?;
        command::run(copy.args(["--transfers=16", "--no-check-dest", "--s3-no-head"])).map(drop)
    }

    /// Fails if there is no such object.
    pub fn get(&self, key: &str) -> Result<Vec<u8>> {
        // `cat` alone would take a missing key for an empty folder.
        let exists = self.list()?.iter().any(|listed| listed == key);
        ensure!(exists, "bucket {} has no object {key}", self.name);
        command::pipe(&mut self.rclone("cat", key)?, &[])
    }

    /// Puts each of these objects that exists at its key under `folder`.
    pub fn get_files(&self, keys: &[String], folder: &Path) -> Result<()> {
        let mut copy = self.server.rclone("copy", &self.name)?;
        copy.arg(folder).args(["--files-from-raw=-", "--no-traverse", "--transfers=8"]);
        command::pipe(&mut copy, keys.join("\n").as_bytes()).map(drop)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        command::run(&mut self.rclone("deletefile", key)?).map(drop)
    }

    /// Every key, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut lsf = self.server.rclone("lsf", &self.name)?;
        let listing = command::run(lsf.args(["--recursive", "--files-only"]))?;
        let mut keys: Vec<_> = listing.lines().map(String::from).collect();
        keys.sort();
        Ok(keys)
    }

    fn rclone(&self, verb: &str, key: &str) -> Result<Command> {
        self.server.rclone(verb, &format!("{}/{key}", self.name))
    }
}
