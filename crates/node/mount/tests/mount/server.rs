//! A MinIO of one test's own, whose disk the test can look at.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::Result;
use forebay_testkit::{KeyedS3, Relay};

use crate::machine::{ACCESS_KEY, Machine, SECRET_KEY};

pub struct Server(pub KeyedS3);

impl Server {
    /// Moves the machine to a new bucket on a new server.
    pub fn start(machine: &mut Machine, variables: &'static [(&str, &str)]) -> Result<Self> {
        let mut server = KeyedS3::at(Ipv4Addr::LOCALHOST)?.with_variables(variables);
        let s3 = server.accept_only(ACCESS_KEY, SECRET_KEY)?;
        let address = s3.endpoint.trim_start_matches("http://").parse()?;
        machine.relay = Relay::start((Ipv4Addr::LOCALHOST, 0).into(), address)?;
        machine.bucket = s3.bucket("own")?;
        Ok(Self(server))
    }

    /// The multipart uploads that are neither finished nor aborted. MinIO's API lists only those of one key.
    pub fn uploads(&self) -> Result<usize> {
        let keys = fs::read_dir(self.0.data_dir().join(".minio.sys/multipart"))?;
        keys.map(|key| Ok(fs::read_dir(key?.path()).map_or(0, Iterator::count))).sum()
    }
}
