//! Writes through a writable mount of the native engine, and what a warm open costs there.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use forebay_bench_reader::content::Content;
use forebay_bench_reader::{Job, MIB, time_writers};
use forebay_testkit::Relay;

use super::client::Client;
use super::link::{BYTES_PER_SECOND, LATENCY};
use super::reader::Reader;
use super::report::percent_of_at_least;
use crate::table::{Table, grouped, verdict};

/// What the mount shows of the bucket.
pub const PREFIX: &str = "written";
const CHECKPOINT_BYTES: u64 = 2048 * MIB;
const SMALL_FILE_BYTES: u64 = 16 << 10;
const WRITERS: u64 = 16;
const FILES_OF_A_WRITER: u64 = 25;

/// A writable mount, and its way to the bucket.
pub struct Site<'a> {
    /// As the reader sees it.
    pub root: PathBuf,
    pub relay: &'a Relay,
    pub bucket: &'a str,
}

impl Site<'_> {
    /// Measures, and prints the table.
    pub fn measure(&self, reader: &mut Reader, shrink: u64) -> Result<()> {
        let mut table = Table::new(&format!("Writes, at {} MiB/s", BYTES_PER_SECOND >> 20));
        self.checkpoint(reader, CHECKPOINT_BYTES / shrink, &mut table)?;
        let mut last_files = Vec::new();
        for latency in [LATENCY, Duration::ZERO] {
            for (folders, layout) in [(WRITERS, "a folder each"), (1, "one folder")] {
                table.start_row(format!("Small files, {layout}, {} ms", latency.as_millis()));
                let top = format!("small-{folders}-{}", latency.as_millis());
                let key = |writer, file| format!("{top}/{:02}/{writer:02}-{file:02}", writer % folders);
                let files = |writer| (0..FILES_OF_A_WRITER.div_ceil(shrink)).map(|file| key(writer, file)).collect();
                let writers: Vec<_> = (0..WRITERS).map(files).collect();
                self.small_files(reader, &writers, latency, &mut table)?;
                last_files = writers.concat();
            }
        }
        self.warm_opens(reader, last_files, &mut table)?;
        table.print();
        Ok(())
    }

    fn checkpoint(&self, reader: &mut Reader, size: u64, table: &mut Table) -> Result<()> {
        let (seconds, _) = self.save(reader, &[vec!["checkpoint".into()]], size, LATENCY)?;
        let rate = size as f64 / seconds;
        table.start_row(format!("A checkpoint of {} MiB, {} ms", grouped((size / MIB) as f64), LATENCY.as_millis()));
        table.set("Native", Some(format!("{} MiB/s", grouped(rate / MIB as f64))));
        table.set("Share of the link or the client", Some(percent_of_at_least(rate / BYTES_PER_SECOND as f64, 0.9)));
        Ok(())
    }

    fn small_files(
        &self,
        reader: &mut Reader,
        writers: &[Vec<String>],
        latency: Duration,
        table: &mut Table,
    ) -> Result<()> {
        let mut clients = writers.iter().map(|_| self.connect()).collect::<Result<Vec<_>>>()?;
        let put = |client: &mut Client, key: &str| {
            client.put(&format!("plain/{key}"), &Content::of(key).bytes(0, SMALL_FILE_BYTES as usize))
        };
        let plain = self.throttled(latency, || time_writers(&mut clients, writers, put))?;
        let (native, requests) = self.save(reader, writers, SMALL_FILE_BYTES, latency)?;
        let files = writers.concat().len() as f64;
        let rate = |seconds: f64| Some(format!("{} files/s", grouped(files / seconds)));
        table.set("Native", rate(native));
        table.set("Share of the link or the client", Some(percent_of_at_least(plain / native, 0.8)));
        table.set("Plain client", rate(plain));
        table.set("Requests a file", Some(format!("{:.2}", requests as f64 / files)));
        Ok(())
    }

    fn warm_opens(&self, reader: &mut Reader, keys: Vec<String>, table: &mut Table) -> Result<()> {
        let opens = keys.len() as u64;
        let read = Job::Read { root: self.root.clone(), keys, size: SMALL_FILE_BYTES };
        reader.run(&read)?;
        let (_, requests) = self.counted(|| reader.time(&read))?;
        table.start_row("Warm reads of small files".into());
        let value = format!("{:.2}", requests as f64 / opens as f64);
        table.set("Requests a file", Some(verdict(&value, "1", requests <= opens)));
        Ok(())
    }

    /// Returns the seconds and the requests, once it has found every byte in the bucket.
    fn save(&self, reader: &mut Reader, writers: &[Vec<String>], size: u64, latency: Duration) -> Result<(f64, u64)> {
        let job = Job::Save { root: self.root.clone(), writers: writers.to_vec(), size };
        let folders = writers.iter().flatten().filter_map(|key| Some(self.root.join(key.rsplit_once('/')?.0)));
        reader.run(&Job::MakeFolders(folders.collect()))?;
        let (seconds, requests) = self.counted(|| self.throttled(latency, || reader.time(&job)))?;
        eprintln!("Wrote {} and the rest in {seconds:.1} s", writers[0][0]);
        let mut client = self.connect()?;
        writers.iter().flatten().try_for_each(|key| verify(&mut client, key, size))?;
        Ok((seconds, requests))
    }

    /// Adds the number of requests that `work` caused.
    fn counted(&self, work: impl FnOnce() -> Result<f64>) -> Result<(f64, u64)> {
        let settled = || {
            self.relay.await_quiet(5 * LATENCY);
            self.relay.requests()
        };
        let before = settled();
        Ok((work()?, settled() - before))
    }

    fn throttled<T>(&self, latency: Duration, work: impl FnOnce() -> T) -> T {
        self.relay.throttle(Some(BYTES_PER_SECOND));
        self.relay.delay(latency);
        let result = work();
        self.relay.throttle(None);
        self.relay.delay(Duration::ZERO);
        result
    }

    fn connect(&self) -> Result<Client> {
        Client::connect(self.relay, self.bucket)
    }
}

fn verify(client: &mut Client, key: &str, size: u64) -> Result<()> {
    const RANGE: u64 = 8 * MIB;
    let mut stored = Vec::new();
    for start in (0..size).step_by(RANGE as usize) {
        stored.clear();
        client.read(&format!("{PREFIX}/{key}"), start, RANGE, &mut stored)?;
        let is_right = stored == Content::of(key).bytes(start, RANGE.min(size - start) as usize);
        ensure!(is_right, "the bucket's {key} is wrong in the range from {start}");
    }
    Ok(())
}
