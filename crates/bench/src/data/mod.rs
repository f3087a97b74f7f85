//! The data path, on real nodes, with a bucket behind a throttle.

mod alluxio;
mod bucket;
pub mod first_byte;
mod mounts;
pub mod reader;
pub mod recovery;
mod scene;
pub mod throughput;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Engine {
    Rclone,
    Juicefs,
    Alluxio,
}
