//! How much a spec may hold. The CRDs and the operator refuse by the same numbers. Lengths are in characters.

pub const MOUNTS: usize = 256;
/// In any one list or map of options, and for a mount together with the shared ones.
pub const OPTIONS: usize = 256;
/// Of a mount, an option from a Secret, that Secret and its key.
pub const NAME: usize = 253;
/// An address, a path, or a list of paths or quotas.
pub const PATH: usize = 4096;
pub const LEVELS: usize = 16;
pub const ACCESS_MODES: usize = 16;
