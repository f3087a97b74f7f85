//! Finds Fluid, whose CRDs and CSI driver have the same names as Forebay's. The chart's crds.yaml does the same.

use std::fmt::{self, Display};

use forebay_api::names::CSI_DRIVER;
use k8s_openapi::api::storage::v1::CSIDriver;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};

use super::object::is_ours;
use crate::engines;

/// The objects that Fluid has under Forebay's names.
#[derive(Debug)]
pub struct Fluid(Vec<String>);

impl Fluid {
    pub fn cause(&self) -> String {
        format!("Fluid is installed, or left these behind: {}", self.0.join(", "))
    }
}

impl Display for Fluid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = self.cause();
        write!(f, "{cause}. Forebay needs the same names, and does not overwrite them. See docs/moving-from-fluid.md")
    }
}

pub async fn find(client: &Client) -> kube::Result<Option<Fluid>> {
    let mut found = Vec::new();
    let driver = Api::<CSIDriver>::all(client.clone()).get_metadata_opt(CSI_DRIVER).await?;
    if driver.is_some_and(|driver| !is_ours(&driver)) {
        found.push(format!("CSIDriver {CSI_DRIVER}"));
    }
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let names = engines::sources().map(|(_, crd)| format!("{}.{}", crd.resource.plural, crd.resource.group));
    for name in names.filter(|name| name.ends_with(".fluid.io")).collect::<Vec<_>>() {
        if crds.get_metadata_opt(&name).await?.is_some_and(|crd| !is_ours(&crd)) {
            found.push(format!("CustomResourceDefinition {name}"));
        }
    }
    Ok((!found.is_empty()).then_some(Fluid(found)))
}
