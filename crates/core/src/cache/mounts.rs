//! Validates a Dataset's mounts, and merges their options.

use std::collections::BTreeMap;

use forebay_api::dataset::{EncryptOption, Mount, SecretKeyRef};
use forebay_api::limits::OPTIONS as MAX_OPTIONS;

use super::secrets::SECRETS_DIR;
use super::{Binding, limits};
use crate::Result;

/// Shared options are repeated for each mount, and no ConfigMap holds more than this.
const MAX_OPTION_BYTES: usize = 1 << 20;

/// One mount of a Dataset, validated.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// The mount as the user wrote it.
    pub mount: Mount,
    /// Where it appears in the volume: absolute, and with no `.`, `..` or doubled slash.
    pub path: String,
    /// The shared options and its own. The value of one from a Secret is its file's path in the pod.
    pub options: BTreeMap<String, String>,
    /// The Secret keys behind `options`, each with the field that names it.
    pub(super) secrets: Vec<(String, SecretKeyRef)>,
}

impl Source {
    /// The Secret and key behind an option, if it comes from one.
    pub fn secret(&self, option: &str) -> Option<(&str, &str)> {
        self.options.get(option)?.strip_prefix(SECRETS_DIR)?.strip_prefix('/')?.split_once('/')
    }

    /// The source's address, without a user, password or query.
    pub fn public_address(&self) -> String {
        self.public().mount_point
    }

    /// The mount with nothing that could be a credential, for status.
    pub(super) fn public(&self) -> Mount {
        let mut mount = self.mount.clone();
        mount.options.clear();
        mount.encrypt_options.clear();
        if let Some((scheme, rest)) = self.mount.mount_point.split_once("://") {
            let authority = rest.split(['/', '?']).next().unwrap_or(rest);
            // Keys often hold a slash, which makes their start look like a host and a port.
            let is_cut = authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
            let user_end = authority.rfind('@').or(rest.rfind('@').filter(|_| is_cut));
            let rest = &rest[user_end.map_or(0, |at| at + 1)..];
            let rest = rest.split('?').next().unwrap_or(rest);
            // The schema wants five characters.
            mount.mount_point = format!("{:/<5}", format!("{scheme}://{rest}"));
        }
        mount
    }
}

/// An absolute path without `.`, doubled or trailing slashes. The error says what is wrong with it.
pub fn clean_path(path: &str) -> Result<String, String> {
    let parts: Vec<&str> = path.split('/').filter(|it| !["", "."].contains(it)).collect();
    if !path.starts_with('/') {
        Err(format!("{path:?} is not absolute; start it with /"))
    } else if parts.contains(&"..") {
        Err(format!("{path:?} has '..'; write the path without it"))
    } else if path.contains(char::is_control) {
        Err(format!("{path:?} has a control character; remove it"))
    } else {
        Ok(format!("/{}", parts.join("/")))
    }
}

pub(super) fn sources(binding: &Binding) -> Result<Vec<Source>> {
    let mounts = &binding.dataset.spec.mounts;
    limits::check_dataset(&binding.dataset.spec).map_err(|(field, problem)| binding.invalid(field, problem))?;
    let (shared_secrets, mut option_bytes) = (shared_secrets(binding)?, 0);
    let mut sources: Vec<Source> = Vec::new();
    for (index, mount) in mounts.iter().enumerate() {
        let field = format!("spec.mounts[{index}]");
        let source = source(binding, &field, mount, &shared_secrets)?;
        option_bytes += source.options.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        if option_bytes > MAX_OPTION_BYTES {
            let problem = "the options of all mounts, each with the shared ones, are past the limit of 1 MiB; \
                move long values to Secrets, or split the Dataset";
            return Err(binding.invalid(format!("{field}.options"), problem));
        }
        if let Some(first) = sources.iter().position(|it| !mount.name.is_empty() && it.mount.name == mount.name) {
            let problem = format!("{:?} repeats the name of spec.mounts[{first}]; give each mount its own", mount.name);
            return Err(binding.invalid(format!("{field}.name"), problem));
        }
        if let Some(first) = sources.iter().position(|it| it.path == source.path) {
            let problem =
                format!("{:?} repeats the path of spec.mounts[{first}]; give each mount its own", source.path);
            return Err(binding.invalid(format!("{field}.path"), problem));
        }
        sources.push(source);
    }
    Ok(sources)
}

/// The Secret keys of `sharedEncryptOptions`, which count even if there is no mount.
pub(super) fn shared_secrets(binding: &Binding) -> Result<Vec<(String, SecretKeyRef)>> {
    secrets(binding, "spec.sharedEncryptOptions", &binding.dataset.spec.shared_encrypt_options)
}

fn source(binding: &Binding, field: &str, mount: &Mount, shared_secrets: &[(String, SecretKeyRef)]) -> Result<Source> {
    if mount.mount_point.starts_with("dataset://") {
        let problem = "a dataset:// reference has no cache of its own; delete the runtime, and Forebay makes the \
            one that it needs";
        return Err(binding.invalid(format!("{field}.mountPoint"), problem));
    }
    let (part, path) = match mount.path.as_str() {
        "" => ("name", format!("/{}", mount.name)),
        path => ("path", path.into()),
    };
    let path = clean_path(&path).map_err(|problem| binding.invalid(format!("{field}.{part}"), problem))?;
    path_on_a_volume(&mount.mount_point).map_err(|problem| binding.invalid(format!("{field}.mountPoint"), problem))?;
    let own_secrets = secrets(binding, &format!("{field}.encryptOptions"), &mount.encrypt_options)?;

    let spec = &binding.dataset.spec;
    let mut options = BTreeMap::new();
    for (plain_field, plain, encrypted, keys) in [
        ("spec.sharedOptions".to_owned(), &spec.shared_options, &spec.shared_encrypt_options, shared_secrets),
        (format!("{field}.options"), &mount.options, &mount.encrypt_options, &own_secrets[..]),
    ] {
        // The FUSE pod would take such a value for a Secret's file.
        if let Some((name, _)) = plain.iter().find(|(_, value)| value.starts_with(&format!("{SECRETS_DIR}/"))) {
            let problem = format!("{name:?} points into {SECRETS_DIR}; name the Secret in encryptOptions instead");
            return Err(binding.invalid(plain_field, problem));
        }
        options.extend(plain.clone());
        let files = keys.iter().map(|(_, it)| format!("{SECRETS_DIR}/{}/{}", it.name, it.key));
        options.extend(encrypted.iter().map(|it| it.name.clone()).zip(files));
    }
    if options.len() > MAX_OPTIONS {
        let problem =
            format!("there are {} with the shared ones, and the limit is {MAX_OPTIONS}; remove some", options.len());
        return Err(binding.invalid(format!("{field}.options"), problem));
    }
    Ok(Source { mount: mount.clone(), path, options, secrets: own_secrets })
}

/// Checked for every engine, since some hand the address to a program that would follow it.
fn path_on_a_volume(address: &str) -> Result<(), String> {
    let in_claim = address.strip_prefix("pvc://").and_then(|it| it.find('/').map(|slash| &it[slash..]));
    address.strip_prefix("local://").or(in_claim).map_or(Ok(()), |path| clean_path(path).map(drop))
}

fn secrets(binding: &Binding, field: &str, options: &[EncryptOption]) -> Result<Vec<(String, SecretKeyRef)>> {
    let secret = |(index, option): (usize, &EncryptOption)| {
        if options[..index].iter().any(|it| it.name == option.name) {
            return Err(
                binding.invalid(format!("{field}[{index}].name"), format!("{:?} is repeated; keep one", option.name))
            );
        }
        let field = format!("{field}[{index}].valueFrom.secretKeyRef");
        match option.value_from.as_ref().and_then(|it| it.secret_key_ref.clone()) {
            Some(key) if !key.name.is_empty() && !key.key.is_empty() => Ok((field, key)),
            _ => Err(binding.invalid(field, "it needs the name of a Secret and one of its keys")),
        }
    };
    options.iter().enumerate().map(secret).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::binding;

    fn from_secret(option: &str, key: &str) -> Value {
        json!([{"name": option, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}}])
    }

    #[test]
    fn a_mounts_own_options_beat_the_shared_ones() {
        let mount = json!({"mountPoint": "s3://b", "name": "train", "options": {"a": "own", "id": "own"},
            "encryptOptions": from_secret("b", "own")});
        let spec = json!({"mounts": [mount], "sharedOptions": {"a": "shared", "b": "shared", "c": "a b&c'd$e"},
            "sharedEncryptOptions": from_secret("id", "shared")});
        let source = binding(spec).unwrap().sources.remove(0);
        assert_eq!(source.path, "/train");
        assert_eq!(
            json!(source.options),
            json!({"a": "own", "b": "/etc/fluid/secrets/keys/own", "c": "a b&c'd$e", "id": "own"})
        );
    }

    #[test]
    fn bad_mounts_name_their_field() {
        let first = json!({"mountPoint": "s3://b", "name": "a"});
        for (fields, expected) in [
            (json!({"name": "a", "path": "/b"}), "name: \"a\" repeats the name of spec.mounts[0]"),
            (json!({"path": "//a/."}), "path: \"/a\" repeats the path of spec.mounts[0]"),
            (json!({"path": "b"}), "path: \"b\" is not absolute"),
            (json!({"path": "/b/../.."}), "path: \"/b/../..\" has '..'"),
            (json!({"name": ".."}), "name: \"/..\" has '..'"),
            (json!({"name": "b\n"}), "name: \"/b\\n\" has a control character"),
            (json!({"mountPoint": "dataset://lab/other"}), "mountPoint: a dataset:// reference has no cache"),
            (json!({"encryptOptions": [{"name": "id"}]}), "encryptOptions[0].valueFrom.secretKeyRef: it needs"),
            (json!({"options": {"id": "/etc/fluid/secrets/x/y"}}), "options: \"id\" points into"),
        ] {
            let mut second = json!({"mountPoint": "s3://c"});
            second.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let error = binding(json!({"mounts": [first, second]})).unwrap_err().to_string();
            assert!(error.starts_with(&format!("Dataset lab/pics: spec.mounts[1].{expected}")), "{error}");
        }
    }

    #[test]
    fn too_many_mounts_are_refused() {
        let mounts = |count: usize| {
            (0..count).map(|n| json!({"mountPoint": "s3://b", "name": format!("m{n}")})).collect::<Value>()
        };
        assert!(binding(json!({"mounts": mounts(256)})).is_ok());
        assert!(binding(json!({"mounts": mounts(257)})).unwrap_err().to_string().contains("the limit is 256"));
    }

    #[test]
    fn shared_options_count_once_for_each_mount() {
        let mounts: Value = (0..256).map(|n| json!({"mountPoint": "s3://b", "name": format!("m{n}")})).collect();
        let shared = |bytes: usize| binding(json!({"mounts": mounts, "sharedOptions": {"a": "x".repeat(bytes - 1)}}));
        assert!(shared(4096).is_ok());
        assert!(shared(4097).unwrap_err().to_string().contains("spec.mounts[255].options: the options of all mounts"));
    }

    #[test]
    fn status_shows_no_credentials() {
        let mount =
            json!({"mountPoint": "https://me:CANARY@host/a@b?sig=CANARY", "name": "web", "options": {"key": "CANARY"}});
        let source = binding(json!({"mounts": [mount]})).unwrap().sources.remove(0);
        assert_eq!(json!(source.public()), json!({"mountPoint": "https://host/a@b", "name": "web"}));
        for (address, shown) in
            [("s3://ID:CAN/AR?Y@bucket/x", "s3://bucket/x"), ("hdfs://name:80/a@b", "hdfs://name:80/a@b")]
        {
            assert_eq!(
                binding(json!({"mounts": [{"mountPoint": address}]})).unwrap().sources[0].public_address(),
                shown
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_clean_path_stays_inside_and_is_final(path in "/[a./ ]{0,12}") {
            match clean_path(&path) {
                Ok(clean) => {
                    prop_assert!(clean == "/" || clean.split('/').skip(1).all(|it| !["", ".", ".."].contains(&it)));
                    prop_assert_eq!(clean_path(&clean), Ok(clean));
                }
                Err(_) => prop_assert!(path.split('/').any(|it| it == "..")),
            }
        }
    }
}
