//! Operations on a Dataset's data, for every cache engine.
//!
//! `lifecycle/` has all that they share: waiting for the Dataset and for `runAfter`, Once and Cron, the TTL, following
//! the Job, and status. Each kind implements `DataOperation` in a folder of its own, as DataLoad does in `load/`.

mod backup;
mod lifecycle;
mod load;
mod migrate;
mod process;

use forebay_core::cache::{EngineHandle, Settings};
use forebay_core::catalog::Target;

use self::backup::Backup;
pub use self::lifecycle::step::Step;
use self::lifecycle::{Lifecycle, OperationEngine};
use self::load::Load;
pub use self::load::NODES_LEFT_OUT;
use self::migrate::Migrate;
pub use self::migrate::validate_migration;
use self::process::Process;

/// Adds an engine for each kind of operation, on the Datasets that `engines` serve. `image` is Forebay's own.
pub fn install(target: &mut Target, engines: Vec<EngineHandle>, image: &str, settings: &Settings) {
    let is_preview = matches!(target, Target::Preview(_));
    let lifecycle = Lifecycle { engines, settings: settings.clone(), is_preview };
    target.add(OperationEngine::new(Load::new(image, settings.clone()), &lifecycle));
    target.add(OperationEngine::new(Migrate { image: image.into() }, &lifecycle));
    target.add(OperationEngine::new(Backup::new(image), &lifecycle));
    target.add(OperationEngine::new(Process, &lifecycle));
}
