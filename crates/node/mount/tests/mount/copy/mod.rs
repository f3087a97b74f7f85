//! `forebay-fs copy` between directories and a real MinIO.

mod failures;
mod safety;
mod updates;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use forebay_fs_api::copy::{Endpoint, Failure, Options, Plan, Report};
use forebay_testkit::bytes::random_hex;

use crate::machine::{FOREBAY_FS, Machine, Program, SECRET_KEY};

const MIB: usize = 1 << 20;

type Files = BTreeMap<String, Vec<u8>>;

/// A machine, on which `s3:PATH` names a path in its bucket, and any other text one in its directory.
struct Copies(Machine);

impl Copies {
    fn new(bucket: &str) -> Result<Option<Self>> {
        let Some(machine) = Machine::new(bucket)? else { return Ok(None) };
        machine.replace("secret", SECRET_KEY)?;
        Ok(Some(Self(machine)))
    }

    fn endpoint(&self, name: &str) -> Endpoint {
        match name.strip_prefix("s3:") {
            Some(path) => {
                Endpoint::Store { mount: self.0.mount_of(""), path: path.into(), trusts_any_certificate: false }
            }
            None => Endpoint::Directory { volume: self.0.path(""), path: name.into() },
        }
    }

    fn plan(&self, from: &str, to: &str, options: Options) -> Plan {
        Plan { from: self.endpoint(from), to: self.endpoint(to), options }
    }

    fn start(&self, plan: &Plan, arguments: &[&str]) -> Result<Program> {
        let name = format!("copy-{}", random_hex(4)?);
        self.0.replace(&format!("{name}.json"), serde_json::to_vec(plan)?)?;
        self.0.start(&name, self.0.command(FOREBAY_FS).args(["copy", &format!("--plan={name}.json")]).args(arguments))
    }

    fn copy_with(&self, from: &str, to: &str, options: Options) -> Result<Report> {
        succeeded(&self.start(&self.plan(from, to, options), &[])?)
    }

    fn copy(&self, from: &str, to: &str) -> Result<Report> {
        self.copy_with(from, to, Options::default())
    }

    /// Of a copy that no retry can help.
    fn failure(&self, plan: &Plan) -> Result<Failure> {
        let program = self.start(plan, &[])?;
        ensure!(program.wait()?.code() == Some(3), "{}", program.log()?);
        last_report(&program)?.failure.context("no failure")
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        if let Some(key) = name.strip_prefix("s3:") {
            return self.0.bucket.put(key, content);
        }
        let path = self.0.path(name);
        fs::create_dir_all(path.parent().context("no parent")?)?;
        Ok(fs::write(path, content)?)
    }

    fn files(&self, name: &str) -> Result<Files> {
        let Some(prefix) = name.strip_prefix("s3:") else { return read_tree(&self.0.path(name), "") };
        let keys = self.0.bucket.list()?;
        let keys = keys.iter().filter_map(|key| Some((key.strip_prefix(prefix)?.strip_prefix('/')?, key)));
        keys.map(|(path, key)| Ok((path.into(), self.0.bucket.get(key)?))).collect()
    }

    fn names(&self, name: &str) -> Result<String> {
        Ok(Vec::from_iter(self.files(name)?.into_keys()).join(" "))
    }
}

fn read_tree(directory: &Path, prefix: &str) -> Result<Files> {
    let mut files = Files::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            files.extend(read_tree(&entry.path(), &format!("{path}/"))?);
        } else {
            files.insert(path, fs::read(entry.path())?);
        }
    }
    Ok(files)
}

fn last_report(program: &Program) -> Result<Report> {
    let log = program.log()?;
    ensure!(!log.contains("CANARY"), "{log}");
    Report::last_in(&log).with_context(|| format!("no report in {log}"))
}

fn succeeded(program: &Program) -> Result<Report> {
    ensure!(program.wait()?.success(), "{}", program.log()?);
    last_report(program)
}

fn deleting() -> Options {
    Options { deletes: true, ..Options::default() }
}
