//! The ways to the same files that a benchmark compares.

use std::path::PathBuf;

use clap::ValueEnum;

use super::{Engine, alluxio};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Way {
    Disk,
    Native,
    /// Native, with `passthrough: off`
    NativeOff,
    Rclone,
    Juicefs,
    S3fs,
    #[value(skip)]
    Alluxio,
    /// Told that its sources never change, as the next two assume.
    #[value(skip)]
    AlluxioImmutable,
    #[value(skip)]
    AlluxioOwn,
    #[value(skip)]
    AlluxioFluid,
    /// An engine mounted by hand, with the options that Forebay gives it.
    #[value(skip)]
    ByHand,
    /// The same, with only the options that a cache needs.
    #[value(skip)]
    ByHandPlain,
}

impl Way {
    /// Of its Dataset or pod, and of its folders.
    pub fn name(self) -> &'static str {
        match self {
            Self::Disk => "disk",
            Self::Native => "native",
            Self::NativeOff => "native-off",
            Self::Rclone => "rclone",
            Self::Juicefs => "juicefs",
            Self::S3fs => "s3fs",
            Self::Alluxio => "alluxio",
            Self::AlluxioImmutable => "alluxio-immutable",
            Self::AlluxioOwn => "alluxio-own",
            Self::AlluxioFluid => "alluxio-fluid",
            Self::ByHand => "same",
            Self::ByHandPlain => "plain",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Disk => "Local disk",
            Self::Native => "Native",
            Self::NativeOff => "Native, passthrough off",
            Self::Rclone => "rclone",
            Self::Juicefs => "JuiceFS",
            Self::S3fs => "s3fs",
            Self::Alluxio => "Alluxio",
            Self::AlluxioImmutable => "Immutable",
            Self::AlluxioOwn => "Alluxio's defaults",
            Self::AlluxioFluid => "Fluid's defaults",
            Self::ByHand => "By hand, same options",
            Self::ByHandPlain => "By hand, its own defaults",
        }
    }

    /// `None` for those that have no Dataset.
    pub fn engine(self) -> Option<Engine> {
        match self {
            Self::Native | Self::NativeOff => Some(Engine::Native),
            Self::Juicefs => Some(Engine::Juicefs),
            Self::Alluxio | Self::AlluxioImmutable | Self::AlluxioOwn | Self::AlluxioFluid => Some(Engine::Alluxio),
            Self::Disk | Self::Rclone | Self::S3fs | Self::ByHand | Self::ByHandPlain => None,
        }
    }

    /// The runtime options that differ from the defaults.
    pub fn options(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::NativeOff => &[("passthrough", "off")],
            Self::AlluxioImmutable => &[alluxio::IMMUTABLE],
            Self::AlluxioOwn => alluxio::OWN_DEFAULTS,
            Self::AlluxioFluid => alluxio::FLUID_DEFAULTS,
            _ => &[],
        }
    }
}

/// A way that is ready for the reader.
pub struct Route {
    pub way: Way,
    /// Where the reader finds the folders `large` and `small`.
    pub root: PathBuf,
    /// One for each of those folders. The disk has none.
    pub servers: Vec<Server>,
}

pub struct Server {
    pub group: &'static str,
    /// As the reader sees it.
    pub cache: PathBuf,
    /// Its processes' folders in a `/proc`.
    pub processes: Vec<PathBuf>,
}

impl Route {
    pub fn server(&self, group: &str) -> Option<&Server> {
        self.servers.iter().find(|server| server.group == group)
    }
}
