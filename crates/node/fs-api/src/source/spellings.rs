//! The options that a mount may set, under rclone's names and those of other engines.
//!
//! This is a list of what is allowed: rclone has options that run programs, and a new release
//! may add more.

use super::{
    location::Backend,
    value::Kind::{self, Count, File, Flag, Json, Pem, Size, Text, Time, Url},
};

/// Certificates to trust; ours, not a backend option.
pub(super) const CA_CERT: &str = "ca_cert";
/// Whether an endpoint with no scheme speaks TLS; ours.
pub(super) const USE_TLS: &str = "use_tls";
/// JuiceFS's endpoint and bucket in one URL; ours.
pub(super) const BUCKET_URL: &str = "bucket_url";

/// rclone's name, the type, and other spellings as [`normalize`] leaves them.
type Row = (&'static str, Kind, &'static [&'static str]);

#[rustfmt::skip]
const EVERY_STORE: &[Row] = &[
    (CA_CERT, Pem, &["ca_crt", "ca_bundle", "cacert"]),
];

#[rustfmt::skip]
const S3: &[Row] = &[
    ("endpoint", Url, &["endpoint_url", "url"]),
    ("region", Text, &["region_name", "endpoint_region", "default_region"]),
    ("access_key_id", Text, &["accesskeyid", "access_key", "accesskey", "access", "akid",
        "credentials_access"]),
    ("secret_access_key", Text, &["secretaccesskey", "secret_key", "secretkey", "accesskeysecret",
        "access_key_secret", "access_secret", "secret", "aksecret", "credentials_secret"]),
    ("session_token", Text, &["sessiontoken", "securitytoken"]),
    ("force_path_style", Flag, &["path_style", "path_style_access", "disable_dns_buckets",
        "use_path_request_style"]),
    (USE_TLS, Flag, &["connection_ssl_enabled", "secure_http_enabled"]),
    (BUCKET_URL, Url, &["bucket"]),
    ("provider", Text, &[]), ("env_auth", Flag, &[]), ("v2_auth", Flag, &[]),
    ("role_arn", Text, &[]), ("role_session_name", Text, &[]), ("role_external_id", Text, &[]),
    ("role_session_duration", Time, &[]), ("requester_pays", Flag, &[]),
    ("acl", Text, &[]), ("storage_class", Text, &[]),
    ("server_side_encryption", Text, &[]), ("sse_kms_key_id", Text, &[]),
    ("sse_customer_algorithm", Text, &[]), ("sse_customer_key", Text, &[]),
    ("sse_customer_key_base64", Text, &[]),
    ("upload_cutoff", Size, &[]), ("chunk_size", Size, &[]), ("copy_cutoff", Size, &[]),
    ("upload_concurrency", Count, &[]), ("max_upload_parts", Count, &[]),
    ("list_chunk", Count, &[]), ("list_version", Count, &[]), ("list_url_encode", Flag, &[]),
    ("disable_checksum", Flag, &[]), ("disable_http2", Flag, &[]),
    ("directory_markers", Flag, &[]), ("directory_bucket", Flag, &[]),
    ("use_dual_stack", Flag, &[]), ("use_accelerate_endpoint", Flag, &[]),
    ("use_multipart_etag", Flag, &[]), ("use_multipart_uploads", Flag, &[]),
    ("use_unsigned_payload", Flag, &[]), ("use_data_integrity_protections", Flag, &[]),
    ("use_accept_encoding_gzip", Flag, &[]), ("sign_accept_encoding", Flag, &[]),
    ("use_x_id", Flag, &[]), ("might_gzip", Flag, &[]),
];

#[rustfmt::skip]
const GCS: &[Row] = &[
    ("service_account_file", File, &["credential_path", "auth_service_account_json_keyfile",
        "google_cloud_auth_service_account_json_keyfile", "key_file"]),
    ("service_account_credentials", Json, &[]),
    ("access_token", Text, &[]), ("env_auth", Flag, &[]), ("endpoint", Url, &[]),
    ("user_project", Text, &[]), ("object_acl", Text, &[]), ("bucket_policy_only", Flag, &[]),
    ("storage_class", Text, &[]), ("directory_markers", Flag, &[]),
];

#[rustfmt::skip]
const AZURE: &[Row] = &[
    ("account", Text, &["account_name", "accountname", "storage_account",
        "azurestorageaccountname"]),
    ("key", Text, &["account_key", "accountkey", "storage_key", "azurestorageaccountkey"]),
    ("tenant", Text, &["tenant_id"]),
    ("client_id", Text, &["account_oauth2_client_id"]),
    ("client_secret", Text, &["account_oauth2_client_secret"]),
    ("sas_url", Text, &[]), ("connection_string", Text, &[]), ("endpoint", Url, &[]),
    ("client_certificate_path", File, &[]), ("service_principal_file", File, &[]),
    ("env_auth", Flag, &[]), ("use_msi", Flag, &[]), ("msi_client_id", Text, &[]),
    ("msi_mi_res_id", Text, &[]), ("disable_instance_discovery", Flag, &[]),
    ("chunk_size", Size, &[]), ("upload_concurrency", Count, &[]), ("list_chunk", Count, &[]),
    ("access_tier", Text, &[]), ("disable_checksum", Flag, &[]), ("directory_markers", Flag, &[]),
];

#[rustfmt::skip]
const HTTP: &[Row] = &[
    ("headers", Text, &[]), ("no_slash", Flag, &[]), ("no_escape", Flag, &[]),
];

#[rustfmt::skip]
const HUB: &[Row] = &[
    ("token", Text, &["access_token"]), ("endpoint", Url, &[]),
];

/// What each engine puts before an option's name.
#[rustfmt::skip]
fn prefixes(store: Backend) -> &'static [&'static str] {
    match store {
        Backend::S3 => &["s3_", "s3a_", "aws_", "minio_", "oss_", "alluxio_underfs_s3_", "fs_s3_",
            "fs_s3a_", "fs_oss_", "fs_cos_", "fs_obs_"],
        Backend::Gcs => &["gcs_", "fs_gcs_", "fs_gs_"],
        Backend::Azure => &["azureblob_", "azure_", "fs_azure_"],
        Backend::Http => &["http_"],
        Backend::Hub => &["hf_", "huggingface_", "hugging_face_hub_"],
    }
}

/// Makes `--s3-chunk-size`, `s3.chunk.size` and `S3_CHUNK_SIZE` one spelling.
pub fn normalize(name: &str) -> String {
    name.trim_start_matches('-').to_ascii_lowercase().replace(['-', '.'], "_")
}

/// A normalized name without each prefix that it has, and then whole.
pub(super) fn stems(store: Backend, name: &str) -> impl Iterator<Item = &str> {
    prefixes(store).iter().filter_map(|prefix| name.strip_prefix(prefix)).chain([name])
}

/// rclone's name and the type of a mount's option, if this store has it.
pub fn find(store: Backend, spelling: &str) -> Option<(&'static str, Kind)> {
    let rows = match store {
        Backend::S3 => S3,
        Backend::Gcs => GCS,
        Backend::Azure => AZURE,
        Backend::Http => HTTP,
        Backend::Hub => HUB,
    };
    stems(store, &normalize(spelling)).find_map(|stem| {
        let mut rows = rows.iter().chain(EVERY_STORE);
        let (name, kind, _) = rows.find(|(name, _, others)| *name == stem || others.contains(&stem))?;
        Some((*name, *kind))
    })
}

/// Options with which rclone would start another program.
pub fn runs_a_program(spelling: &str) -> bool {
    let spelling = normalize(spelling);
    ["password_command", "metadata_mapper", "use_az", "shared_credentials_file"]
        .iter()
        .any(|name| spelling.ends_with(name))
}

/// Options whose value is kept out of messages even when it is not from a Secret.
#[rustfmt::skip]
pub(super) fn is_sensitive(name: &str) -> bool {
    matches!(name, "secret_access_key" | "session_token" | "sse_customer_key"
        | "sse_customer_key_base64" | "service_account_credentials" | "access_token" | "key"
        | "client_secret" | "sas_url" | "connection_string" | "headers" | "token")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_engines_spellings_are_understood() {
        #[rustfmt::skip]
        let cases: &[(Backend, &str, &[&str])] = &[
            (Backend::S3, "endpoint", &["alluxio.underfs.s3.endpoint", "fs.s3.endpoint",
                "fs.s3a.endpoint", "fs.oss.endpoint", "minio-url", "url", "--s3-endpoint"]),
            (Backend::S3, "region", &["alluxio.underfs.s3.region", "fs.s3.region", "AWS_REGION",
                "alluxio.underfs.s3.endpoint.region", "fs.s3a.endpoint.region"]),
            (Backend::S3, "access_key_id", &["aws.accessKeyId", "s3a.accessKeyId", "access-key",
                "fs.s3.accessKeyId", "fs.s3a.access.key", "minio-access-key", "AWS_ACCESS_KEY_ID"]),
            (Backend::S3, "secret_access_key", &["aws.secretKey", "fs.s3.accessKeySecret",
                "fs.s3a.secret.key", "secret-key", "minio-access-secret", "secret_access_key"]),
            (Backend::S3, "force_path_style", &["alluxio.underfs.s3.disable.dns.buckets",
                "fs.s3a.path.style.access"]),
            (Backend::Gcs, "service_account_file", &["fs.gcs.credential.path"]),
            (Backend::Azure, "key", &["fs.azure.account.key", "azurestorageaccountkey"]),
            (Backend::Http, CA_CERT, &["ca.crt", "ca-cert"]),
        ];
        for (store, name, spellings) in cases {
            for spelling in *spellings {
                assert_eq!(find(*store, spelling).map(|found| found.0), Some(*name), "{spelling}");
            }
        }
    }

    #[test]
    fn rclones_ways_into_its_global_settings_are_not_options() {
        for spelling in ["type", "global.password_command", "override.dump", "profile"] {
            assert_eq!(find(Backend::S3, spelling), None);
        }
        assert_eq!(find(Backend::Http, "url"), None);
    }
}
