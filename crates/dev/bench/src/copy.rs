//! DataMigrate's copier beside `rclone copy`, between a local disk and two MinIO servers on loopback.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use forebay_testkit::{KeyedS3, S3, Sandbox, command, programs};
use serde_json::{Value, json};

use crate::table::{self, Table, grouped, median};

const CREDENTIALS: [&str; 2] = ["bench", "bench-secret"];
const BUCKET: &str = "bench";
const LARGE_FILES: usize = 4;
const SMALL_BYTES: usize = 16 << 10;
const FILES_PER_DIRECTORY: usize = 200;
/// The copier's default.
const TRANSFERS: &str = "32";

#[derive(clap::Args)]
pub struct Options {
    /// The size of each of the four large files, in MiB
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    large: u16,
    /// The number of small files, of 16 KiB each
    #[arg(long, default_value_t = 4000, value_parser = clap::value_parser!(u32).range(1..))]
    small: u32,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The `forebay-fs` to time
    #[arg(long, hide = true)]
    program: PathBuf,
}

#[derive(Clone, Copy)]
enum Tool {
    Forebay,
    Rclone,
    /// With as many files at once as the copier.
    TunedRclone,
}

const TOOLS: [(Tool, &str); 3] =
    [(Tool::Forebay, "forebay-fs copy"), (Tool::Rclone, "rclone copy"), (Tool::TunedRclone, "--transfers 32")];

/// A directory of the disk, or a prefix on one of the servers.
#[derive(Clone, Copy)]
enum Place<'a> {
    Disk(&'a str),
    Bucket(usize, &'a str),
}

struct Bench {
    program: PathBuf,
    disk: Sandbox,
    /// Two, so that rclone cannot leave the copy to the server.
    servers: [(KeyedS3, S3); 2],
}

pub fn run(options: &Options) -> Result<()> {
    let server = || -> Result<_> {
        let mut server = KeyedS3::at(Ipv4Addr::LOCALHOST)?;
        let s3 = server.accept_only(CREDENTIALS[0], CREDENTIALS[1])?;
        s3.bucket(BUCKET)?;
        Ok((server, s3))
    };
    let bench = Bench { program: options.program.clone(), disk: Sandbox::new()?, servers: [server()?, server()?] };
    let large_bytes = usize::from(options.large) << 20;
    let small_files = options.small as usize;
    let workloads = [
        ("large", LARGE_FILES, large_bytes, ((LARGE_FILES * large_bytes) >> 20) as f64, "MiB/s"),
        ("small", small_files, SMALL_BYTES, small_files as f64, "files/s"),
    ];
    let mut table = Table::new("Copy");
    for (name, files, bytes, amount, unit) in workloads {
        write_files(&bench.disk.dir().join(name), files, bytes)?;
        let original = Place::Disk(name);
        let uploaded = Place::Bucket(0, name);
        command::run(&mut bench.copy(Tool::TunedRclone, original, uploaded)?)?;
        for (direction, from, to) in [
            ("bucket to bucket", uploaded, Place::Bucket(1, "copy")),
            ("disk to bucket", original, Place::Bucket(1, "copy")),
            ("bucket to disk", uploaded, Place::Disk("copy")),
        ] {
            let mut rates = TOOLS.map(|_| Vec::new());
            for _ in 0..options.rounds {
                for ((tool, _), rates) in TOOLS.into_iter().zip(&mut rates) {
                    rates.push(amount / bench.time(tool, original, from, to)?);
                }
            }
            let rates = rates.map(median);
            table.start_row(format!("{} {name} files, {direction}", grouped(files as f64)));
            for ((_, title), rate) in TOOLS.into_iter().zip(rates) {
                table.set(title, Some(format!("{} {unit}", grouped(rate))));
            }
            let ratio = rates[0] / rates[1];
            table.set("To rclone copy", Some(table::verdict(&format!("{ratio:.2}"), "at least 1", ratio >= 1.0)));
        }
    }
    table.print();
    Ok(())
}

fn write_files(directory: &Path, files: usize, bytes: usize) -> Result<()> {
    let mut content = vec![0; bytes];
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let directory = directory.join((number / FILES_PER_DIRECTORY).to_string());
        fs::create_dir_all(&directory)?;
        random.fill(&mut content);
        fs::write(directory.join(number.to_string()), &content)?;
    }
    Ok(())
}

impl Bench {
    /// The seconds of one copy, until its data is on the disk. It is then compared with `original`, and removed.
    fn time(&self, tool: Tool, original: Place, from: Place, to: Place) -> Result<f64> {
        let disk = fs::File::open(self.disk.dir())?;
        let mut copy = self.copy(tool, from, to)?;
        rustix::fs::syncfs(&disk)?;
        let start = Instant::now();
        command::run(&mut copy)?;
        // The copier syncs each file, and rclone none.
        rustix::fs::syncfs(&disk)?;
        let seconds = start.elapsed().as_secs_f64();

        let compared = self.rclone("check", &[original, to])?.args(["--download", "--checkers=16"]).output()?;
        ensure!(compared.status.success(), "the copy differs: {}", String::from_utf8_lossy(&compared.stderr));
        command::run(self.rclone("purge", &[to])?.arg("--checkers=16"))?;
        Ok(seconds)
    }

    fn copy(&self, tool: Tool, from: Place, to: Place) -> Result<Command> {
        let mut command;
        match tool {
            Tool::Forebay => {
                let plan = self.disk.dir().join("plan.json");
                fs::write(&plan, json!({"from": self.endpoint(from), "to": self.endpoint(to)}).to_string())?;
                command = Command::new(&self.program);
                command.env_clear().arg("copy").arg("--plan").arg(plan);
            }
            Tool::Rclone => command = self.rclone("copy", &[from, to])?,
            Tool::TunedRclone => {
                command = self.rclone("copy", &[from, to])?;
                command.args(["--transfers", TRANSFERS, "--checkers", TRANSFERS]);
            }
        }
        Ok(command)
    }

    fn endpoint(&self, place: Place) -> Value {
        match place {
            Place::Disk(path) => json!({"directory": {"volume": self.disk.dir(), "path": path}}),
            Place::Bucket(server, path) => {
                let [id, secret] = CREDENTIALS;
                let options =
                    json!({"endpoint": self.servers[server].1.endpoint, "access-key": id, "secret-key": secret});
                json!({"store": {"mount": {"mountPoint": format!("s3://{BUCKET}"), "options": options}, "path": path}})
            }
        }
    }

    fn rclone(&self, verb: &str, places: &[Place]) -> Result<Command> {
        let mut rclone = Command::new(programs::find("rclone")?);
        rclone.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").args([verb, "--config="]);
        for (number, (_, s3)) in self.servers.iter().enumerate() {
            let settings = [
                ("TYPE", "s3"),
                ("PROVIDER", "Minio"),
                ("ENDPOINT", &s3.endpoint),
                ("ACCESS_KEY_ID", &s3.access_key),
                ("SECRET_ACCESS_KEY", &s3.secret_key),
            ];
            rclone.envs(settings.map(|(name, value)| (format!("RCLONE_CONFIG_SERVER{number}_{name}"), value)));
        }
        for place in places {
            match place {
                Place::Disk(path) => rclone.arg(self.disk.dir().join(path)),
                Place::Bucket(server, path) => rclone.arg(format!("server{server}:{BUCKET}/{path}")),
            };
        }
        Ok(rclone)
    }
}
