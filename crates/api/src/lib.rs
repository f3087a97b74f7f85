//! Forebay's Dataset API, and the types and names that its runtimes share.
//!
//! Nothing here talks to a cluster. Each engine's crate owns its runtime's resource type and builds
//! it from the parts in [`spec`] and [`status`].

pub mod backup;
mod condition;
mod crd;
pub mod dataset;
pub mod grant;
mod identity;
pub mod inline;
#[doc(hidden)]
pub mod limits;
pub mod load;
pub mod migrate;
pub mod names;
pub mod operation;
pub mod pod_spec;
pub mod process;
mod resource;
mod rules;
pub mod spec;
pub mod status;

pub use backup::DataBackup;
pub use condition::Condition;
pub use crd::{definition, installable};
pub use dataset::Dataset;
#[doc(inline)]
pub use forebay_quantity as quantity;
pub use identity::{Identity, Naming};
pub use load::DataLoad;
pub use migrate::DataMigrate;
pub use process::DataProcess;
pub use resource::{ManagedResource, ObservedStatus};
pub use rules::SharedRules;

/// Declares structs of the API: camel-case names, and empty values left out as Go's `omitempty` does.
///
/// Mark a required field with `#[serde_with(skip_apply)]`.
#[doc(hidden)]
#[macro_export]
macro_rules! api_structs {
    ($($item:item)*) => {$(
        #[::serde_with::apply(
            Option => #[serde(default, skip_serializing_if = "Option::is_none")],
            Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
            BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")],
            String => #[serde(default, skip_serializing_if = "String::is_empty")],
            bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")],
        )]
        #[derive(Clone, Debug, Default, PartialEq, ::serde::Serialize, ::serde::Deserialize, ::schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        $item
    )*};
}
