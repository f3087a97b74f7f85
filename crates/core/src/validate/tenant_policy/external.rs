//! The tenant policy for a store, a PVC or a node's directory that an operation names by itself.

use forebay_api::names::reason::NOT_ALLOWED;
use forebay_controller::{Error, ObjectId, Result};

use crate::settings::Settings;
use crate::settings::pattern::Patterns;

impl Settings {
    /// Checks a node's directory like one that a runtime's pod mounts.
    #[doc(hidden)]
    pub fn check_tenant_host_path(&self, object: &ObjectId, field: &str, path: &str) -> Result<()> {
        let Some(policy) = self.tenant_policy.as_ref() else { return Ok(()) };
        let namespace = &object.namespace;
        if policy.trusted_namespaces.allow(namespace, namespace) || policy.host_paths.allow(path, namespace) {
            return Ok(());
        }
        Err(refusal(object, field, &format!("the node's folder {path}"), "hostPaths"))
    }

    /// Checks it like a Dataset's mount. An option has no value if that is in one of `secrets`.
    #[doc(hidden)]
    pub fn check_tenant_storage(
        &self,
        object: &ObjectId,
        field: &str,
        address: &str,
        options: &[(&str, Option<&str>)],
        secrets: &[&str],
    ) -> Result<()> {
        let allows = |patterns: &Patterns, text: &str| patterns.allow(text, &object.namespace);
        let Some(policy) = self.tenant_policy.as_ref() else { return Ok(()) };
        if allows(&policy.trusted_namespaces, &object.namespace) {
            return Ok(());
        }
        let is_option_allowed = |(name, value): &(&str, Option<&str>)| {
            let is_pair_allowed = |value| allows(&policy.mount_options, &format!("{name}={value}"));
            !name.contains('=') && (allows(&policy.mount_options, name) || value.is_some_and(is_pair_allowed))
        };
        let (what, list) = if !allows(&policy.sources, address) {
            (address.to_owned(), "sources")
        } else if let Some((name, _)) = options.iter().find(|option| !is_option_allowed(option)) {
            (format!("option {name:?}, or its value,"), "mountOptions")
        } else if let Some(name) = secrets.iter().find(|name| !allows(&policy.secrets, name)) {
            (format!("Secret {name}"), "secrets")
        } else {
            return Ok(());
        };
        Err(refusal(object, field, &what, list))
    }
}

fn refusal(object: &ObjectId, field: &str, what: &str, list: &str) -> Error {
    let problem = format!(
        "{field}: {what} is not allowed in this namespace; use another, \
         or ask the administrator to allow it in the tenant policy's `{list}`"
    );
    Error::stalled_on(NOT_ALLOWED, object, problem)
}
