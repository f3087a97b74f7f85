//! Reads the bucket with no engine in between: a connection for each reader, and a signed GET for each range.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use forebay_bench_reader::{Workload, in_parallel};
use forebay_testkit::Relay;
use forebay_testkit::bytes::sha256;
use forebay_testkit::cluster::layout::{S3_ACCESS_KEY, S3_SECRET_KEY};
use ring::hmac;

/// More requests of one reader would take longer, and give the same rate.
const MOST_REQUESTS: usize = 32;

/// The seconds that the workload's readers need, with one request at a time each.
pub fn time(relay: &Relay, bucket: &str, workload: Workload) -> Result<f64> {
    let (pieces, readers) = (workload.pieces(), workload.pattern.readers());
    let sample = &pieces[..pieces.len().min(readers * MOST_REQUESTS)];
    let mut connections = (0..readers).map(|_| Connection::open(relay, bucket)).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    in_parallel(&mut connections, sample, |connection, piece| {
        ensure!(connection.read(&piece.key, piece.start, piece.length)? == piece.length, "{} is short", piece.key);
        Ok(())
    })?;
    Ok(began.elapsed().as_secs_f64() * pieces.len() as f64 / sample.len() as f64)
}

struct Connection {
    socket: BufReader<TcpStream>,
    host: String,
    bucket: String,
}

impl Connection {
    fn open(relay: &Relay, bucket: &str) -> Result<Self> {
        let socket = BufReader::with_capacity(1 << 17, TcpStream::connect(relay.address())?);
        Ok(Self { socket, host: relay.address().to_string(), bucket: bucket.into() })
    }

    /// Returns the number of bytes that came.
    fn read(&mut self, key: &str, start: u64, length: u64) -> Result<u64> {
        let (path, time) =
            (format!("/{}/{key}", self.bucket), jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string());
        let headers = format!("host:{}\nx-amz-content-sha256:UNSIGNED-PAYLOAD\nx-amz-date:{time}\n", self.host);
        let (authorization, end) = (sign(&path, &headers, &time), start + length - 1);
        let request =
            format!("GET {path} HTTP/1.1\n{headers}authorization:{authorization}\nrange:bytes={start}-{end}\n\n");
        self.socket.get_mut().write_all(request.replace('\n', "\r\n").as_bytes())?;
        let head: Vec<String> =
            (&mut self.socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        ensure!(head.first().is_some_and(|it| it.contains(" 206 ")), "GET {path}: {head:?}");
        Ok(io::copy(&mut (&mut self.socket).take(length), &mut io::sink())?)
    }
}

/// AWS Signature Version 4.
fn sign(path: &str, headers: &str, time: &str) -> String {
    const SIGNED: &str = "host;x-amz-content-sha256;x-amz-date";
    let scope = format!("{}/us-east-1/s3/aws4_request", &time[..8]);
    let request = sha256(format!("GET\n{path}\n\n{headers}\n{SIGNED}\nUNSIGNED-PAYLOAD").as_bytes());
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request}");
    let step = |key: Vec<u8>, part: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    };
    let signature = scope.split('/').chain([text.as_str()]).fold(format!("AWS4{S3_SECRET_KEY}").into_bytes(), step);
    let signature: String = signature.iter().map(|it| format!("{it:02x}")).collect();
    format!("AWS4-HMAC-SHA256 Credential={S3_ACCESS_KEY}/{scope}, SignedHeaders={SIGNED}, Signature={signature}")
}
