//! A mount's `mountPoint`: which kind of store, and where in it.

/// The protocol of a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// S3 and its compatibles.
    S3,
    /// Google Cloud Storage.
    Gcs,
    /// Azure Blob Storage.
    Azure,
    /// A web server with index pages.
    Http,
    /// The Hugging Face Hub, which only the native engine reads.
    Hub,
}

impl Backend {
    /// rclone's name for the backend, which is also the prefix of its flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Gcs => "gcs",
            Self::Azure => "azureblob",
            Self::Http => "http",
            Self::Hub => "hf",
        }
    }
}

/// A parsed `mountPoint`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// What speaks to it.
    pub store: Backend,
    /// `bucket` or `bucket/prefix`; a folder of a repository; empty for a web server.
    pub root: String,
    /// Backend options that the URL itself states.
    pub implied: Vec<(&'static str, String)>,
    /// The scheme names a vendor other than AWS, so that AWS is no default.
    pub needs_endpoint: bool,
}

pub(super) const SCHEMES: &str = "must start with s3://, gs://, az://, wasbs://, abfss://, https:// or \
                       http://; other sources need a ThinRuntimeProfile of their own";
const USER_INFO: &str = "must not hold a user name or key; move them to encryptOptions";

impl Location {
    /// Of a bucket or a web folder. The error never quotes the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        if url.contains(char::is_control) {
            return Err("must not hold control characters");
        }
        let (scheme, rest) = url.split_once("://").ok_or(SCHEMES)?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => Self::bucket(Backend::S3, authority, path),
            "minio" | "oss" | "cos" | "cosn" | "obs" => {
                Ok(Self { needs_endpoint: true, ..Self::bucket(Backend::S3, authority, path)? })
            }
            "gs" | "gcs" => Self::bucket(Backend::Gcs, authority, path),
            "az" | "azure" | "azureblob" => Self::bucket(Backend::Azure, authority, path),
            "wasb" | "wasbs" | "abfs" | "abfss" => Self::hadoop_azure(authority, path),
            scheme @ ("http" | "https") => Self::web(scheme, authority, path),
            _ => Err(SCHEMES),
        }
    }

    fn bucket(store: Backend, bucket: &str, prefix: &str) -> Result<Self, &'static str> {
        if bucket.contains('@') {
            return Err(USER_INFO);
        }
        if !is_host_like(bucket.strip_prefix('$').unwrap_or(bucket)) {
            return Err("must name a bucket after ://; a server's address goes in the option \
                        \"endpoint\"");
        }
        let mut root = vec![bucket];
        root.extend(prefix.split('/').filter(|part| !part.is_empty()));
        if root.iter().any(|part| matches!(*part, "." | "..")) {
            return Err("must not hold . or .. as a folder; write the prefix out");
        }
        Ok(Self { store, root: root.join("/"), implied: Vec::new(), needs_endpoint: false })
    }

    fn hadoop_azure(authority: &str, prefix: &str) -> Result<Self, &'static str> {
        const FORM: &str = "must have the form wasbs://CONTAINER@ACCOUNT.blob.core.windows.net/";
        let (container, host) = authority.split_once('@').ok_or(FORM)?;
        let (account, service) = host.split_once('.').ok_or(FORM)?;
        // A Data Lake account serves the same files on its blob address.
        let cloud = match service.split_once('.') {
            Some(("blob" | "dfs", cloud)) if is_host_like(host) => cloud,
            _ => return Err(FORM),
        };
        Ok(Self {
            implied: vec![("account", account.to_owned()), ("endpoint", format!("https://{account}.blob.{cloud}"))],
            ..Self::bucket(Backend::Azure, container, prefix)?
        })
    }

    fn web(scheme: &str, authority: &str, path: &str) -> Result<Self, &'static str> {
        check_authority(authority)?;
        if path.contains(['?', '#']) {
            return Err("must be a folder's address, with no query or fragment; a token goes in \
                        the option \"headers\"");
        }
        let url = format!("{scheme}://{authority}/{path}");
        Ok(Self {
            store: Backend::Http,
            root: String::new(),
            implied: vec![("url", format!("{}/", url.trim_end_matches('/')))],
            needs_endpoint: false,
        })
    }
}

fn is_host_like(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

/// Accepts `host`, `host:port` and `[v6]:port`.
pub(super) fn check_authority(authority: &str) -> Result<(), &'static str> {
    if authority.contains('@') {
        return Err(USER_INFO);
    }
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    let v6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    if is_host_like(host) || v6.is_some_and(|v6| v6.parse::<std::net::Ipv6Addr>().is_ok()) {
        Ok(())
    } else {
        Err("must name a server as HOST or HOST:PORT")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_found_under_every_scheme() {
        for (url, store, root) in [
            ("s3://b", Backend::S3, "b"),
            ("S3A://b//x/y/", Backend::S3, "b/x/y"),
            ("oss://b/day=1 0:0/a@b?", Backend::S3, "b/day=1 0:0/a@b?"),
            ("gs://b/x", Backend::Gcs, "b/x"),
            ("az://$web/x", Backend::Azure, "$web/x"),
        ] {
            let location = Location::parse(url).unwrap();
            assert_eq!((location.store, location.root.as_str()), (store, root));
        }
    }

    #[test]
    fn a_data_lake_url_gives_the_account_and_its_blob_address() {
        let location = Location::parse("abfss://c@acct.dfs.core.windows.net/x").unwrap();
        assert_eq!(location.root, "c/x");
        assert_eq!(location.implied[0].1, "acct");
        assert_eq!(location.implied[1].1, "https://acct.blob.core.windows.net");
    }

    #[test]
    fn a_web_address_always_names_a_folder() {
        for (url, folder) in [("https://h.example/a", "https://h.example/a/"), ("http://[::1]:80", "http://[::1]:80/")]
        {
            assert_eq!(Location::parse(url).unwrap().implied[0].1, folder);
        }
    }

    #[test]
    fn what_is_no_folder_of_a_known_store_is_refused() {
        for url in [
            "",
            "bucket/x",
            "hdfs://n/x",
            "s3://",
            "s3:///x",
            "s3://minio:9000/b",
            "s3://b/../c",
            "s3://key:se/cret@b",
            "s3://b/a\nb",
            "wasbs://c/x",
            "https://user:pw@h/",
            "https://user:p/w@h/",
            "https://h/x?token=1",
        ] {
            assert!(Location::parse(url).is_err(), "{url:?}");
        }
    }
}
