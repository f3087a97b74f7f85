//! A source with its Secrets read: the exact parameters of one rclone remote.

use std::{fs, io, path::Path};

use forebay_fs_api::source::{Backend, Parameters, Redactor, Resolved, s3_provider};

use crate::{
    error::{Error, Result},
    source::Source,
};

/// The options that a running backend can take anew, each with the value that stands for its absence.
///
/// Only these two backends have rclone's `set` command. What is not listed it reads once, or it decides where
/// the cached files come from.
#[rustfmt::skip]
pub(crate) fn live(store: Backend) -> &'static [(&'static str, &'static str)] {
    match store {
        Backend::S3 => &[("access_key_id", ""), ("secret_access_key", ""), ("session_token", ""),
            ("env_auth", "false"), ("role_arn", ""), ("role_session_name", ""), ("role_external_id", ""),
            ("requester_pays", "false"), ("storage_class", "")],
        Backend::Http => &[("headers", "")],
        Backend::Gcs | Backend::Azure | Backend::Hub => &[],
    }
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub source: Source,
    pub parameters: Parameters,
    pub ca_cert: Option<String>,
    secrets: Vec<String>,
}

impl Remote {
    pub(crate) fn resolve(source: &Source) -> Result<Self> {
        Self::resolve_with(source, |path| fs::read_to_string(path))
    }

    pub(crate) fn resolve_with(source: &Source, read: impl Fn(&Path) -> io::Result<String>) -> Result<Self> {
        let Resolved { mut parameters, ca_cert, secrets } = source.origin.resolve(|setting| {
            read(Path::new(&setting.value))
                .map_err(|cause| Error::new(format!("cannot read the Secret of {}: {cause}", setting.field)))
        })?;
        add_defaults(source, &mut parameters);
        Ok(Self { source: source.clone(), parameters, ca_cert, secrets })
    }

    pub(crate) fn hide_secrets(&self, redactor: &mut Redactor) {
        self.secrets.iter().for_each(|secret| redactor.add(secret));
    }

    /// Those that a running backend can take anew, the absent ones too.
    pub(crate) fn live_parameters(&self) -> Parameters {
        let value = |name, absent| self.parameters.get(name).map_or(absent, String::as_str).to_owned();
        live(self.source.origin.location.store).iter().map(|&(name, absent)| (name, value(name, absent))).collect()
    }

    pub(crate) fn with_live_parameters_of(&self, mut other: Self) -> Self {
        let mut parameters = self.parameters.clone();
        for (name, _) in live(self.source.origin.location.store) {
            parameters.remove(name);
            parameters.extend(other.parameters.remove_entry(name));
        }
        Self { parameters, secrets: other.secrets, ..self.clone() }
    }

    /// Names the place where the objects are.
    pub(crate) fn destination(&self) -> String {
        self.source.origin.identity_with(&self.parameters)
    }
}

fn add_defaults(source: &Source, parameters: &mut Parameters) {
    let is_on = |name| parameters.get(name).is_some_and(|value| value != "false");
    // The `no_check` options keep rclone from creating a bucket that is not there.
    let defaults = match source.origin.location.store {
        Backend::S3 => {
            let provider = s3_provider(parameters.get("endpoint"), is_on("force_path_style"));
            vec![("provider", provider), ("no_check_bucket", "true")]
        }
        Backend::Gcs => {
            // With no credentials rclone would go looking for the metadata server.
            let ways = ["service_account_file", "service_account_credentials", "access_token", "env_auth"];
            let anonymous = if ways.into_iter().any(is_on) { "false" } else { "true" };
            // Buckets with uniform access, the usual kind, refuse an upload that has an ACL.
            let no_acl = if is_on("object_acl") { "false" } else { "true" };
            vec![("anonymous", anonymous), ("bucket_policy_only", no_acl), ("no_check_bucket", "true")]
        }
        Backend::Azure => vec![("no_check_container", "true")],
        Backend::Http | Backend::Hub => Vec::new(),
    };
    for (name, value) in defaults {
        parameters.entry(name).or_insert_with(|| value.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Mount;

    const KEY: &str = "/etc/fluid/secrets/s/key";

    fn resolve(url: &str, options: &[(&str, &str)], secret: &str) -> Result<Remote> {
        let options = options.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let mount = Mount { mount_point: url.into(), name: "m".into(), options, ..Mount::default() };
        Remote::resolve_with(&Source::new(0, mount, true)?, |_| Ok(secret.to_owned()))
    }

    fn parameter(url: &str, options: &[(&str, &str)], name: &str) -> Option<String> {
        resolve(url, options, "a b&c'd$e \n").unwrap().parameters.remove(name)
    }

    #[test]
    fn options_become_rclones_parameters() {
        type Options<'a> = &'a [(&'a str, &'a str)];
        let wasbs = "wasbs://c@me.blob.core.windows.net/";
        #[rustfmt::skip]
        let cases: &[(&str, Options, &str, Option<&str>)] = &[
            ("s3://b", &[("akId", "i"), ("akSecret", KEY)], "secret_access_key", Some("a b&c'd$e ")),
            ("s3://b", &[], "provider", Some("AWS")),
            ("oss://b", &[("fs.oss.endpoint", "oss-x.aliyuncs.com")], "provider", Some("Alibaba")),
            ("s3://b", &[("endpoint", "httpd:9000")], "endpoint", Some("https://httpd:9000")),
            ("s3://b", &[("endpoint", "h"), ("fs.s3a.connection.ssl.enabled", "false")],
                "endpoint", Some("http://h")),
            ("s3://b/p", &[("bucket", "http://h:9000/b")], "endpoint", Some("http://h:9000")),
            ("s3://b", &[("bucket", "https://b.s3.example")], "endpoint", Some("https://s3.example")),
            ("s3://b", &[("url", "http://h"), ("endpoint", "eu-1")], "region", Some("eu-1")),
            ("gs://b", &[("fs.gcs.credential.path", KEY)], "service_account_file", Some(KEY)),
            ("gs://b", &[("endpoint", "http://h")], "endpoint", Some("http://h/storage/v1/")),
            ("gs://b", &[("endpoint", "http://h/storage/v1/")], "endpoint", Some("http://h/storage/v1/")),
            (wasbs, &[("fs.azure.account.key.me.blob.core.windows.net", "k")], "key", Some("k")),
            (wasbs, &[("fs.azure.account.key.you.blob.core.windows.net", "k")], "key", None),
        ];
        for (url, options, name, value) in cases {
            assert_eq!(parameter(url, options, name).as_deref(), *value, "{url} {options:?}");
        }
    }

    #[test]
    fn the_machines_identity_is_used_only_when_asked_for() {
        assert_eq!(parameter("s3://b", &[], "env_auth"), None);
        assert_eq!(parameter("gs://b", &[("env_auth", "false")], "anonymous").unwrap(), "true");
        assert_eq!(parameter("gs://b", &[("env_auth", "true")], "anonymous").unwrap(), "false");
    }

    #[test]
    fn the_destination_follows_the_place_and_not_the_key() {
        let of = |url, options: &[_], secret| resolve(url, options, secret).unwrap().destination();
        let keys = [("endpoint", "http://h"), ("access-key", "i"), ("secret-key", KEY)];
        assert_eq!(of("s3://b/p", &keys, "old"), of("s3a://b/p/", &keys[..1], ""));
        assert_ne!(of("s3://b/p", &keys, "k"), of("s3://b/q", &keys, "k"));
        assert_ne!(of("s3://b/p", &keys, "k"), of("s3://b/p", &keys[1..], "k"));
        for (option, first, rotated, moved) in [
            ("sas_url", "https://a/c?sig=1", "https://a/c?sig=2", "https://z/c?sig=1"),
            ("connection_string", "AccountName=a;AccountKey=1", "AccountKey=2;AccountName=a", "AccountName=z"),
        ] {
            let of = |secret| resolve("az://c", &[(option, KEY)], secret).unwrap().destination();
            assert_eq!(of(first), of(rotated));
            assert_ne!(of(first), of(moved));
        }
    }

    #[test]
    fn a_bad_secret_is_named_and_not_quoted() {
        for secret in ["\n", "CANARY\n91c4"] {
            let error = resolve("s3://b", &[("region", KEY)], secret).err().unwrap().to_string();
            assert!(error.contains(r#"option "region" of spec.mounts[0]"#), "{error}");
            assert!(!error.contains("CANARY"), "{error}");
        }
    }
}
