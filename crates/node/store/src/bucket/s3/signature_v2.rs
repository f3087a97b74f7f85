//! AWS's Signature Version 2, for old stores that know no other. reqsign lacks it.

use std::collections::BTreeMap;
use std::time::Duration;

use http::header::{AUTHORIZATION, DATE};
use http::request::Parts;
use reqsign_aws_v4::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Result, SignRequest, hash};

/// For requests with no body and no subresource.
#[derive(Debug)]
pub(super) struct SignatureV2 {
    /// What the signed resource has before the request's path.
    bucket: String,
}

impl SignatureV2 {
    pub fn new(bucket_in_host: Option<&str>) -> Self {
        Self { bucket: bucket_in_host.map(|bucket| format!("/{bucket}")).unwrap_or_default() }
    }
}

impl SignRequest for SignatureV2 {
    type Credential = Credential;

    async fn sign_request(
        &self,
        _: &Context,
        request: &mut Parts,
        keys: Option<&Credential>,
        _: Option<Duration>,
    ) -> Result<()> {
        let Some(keys) = keys else { return Ok(()) };
        if let Some(token) = &keys.session_token {
            request.headers.insert("x-amz-security-token", token.parse()?);
        }
        let date = Timestamp::now().format_http_date();
        let mut text = format!("{}\n\n\n{date}\n", request.method);
        let sorted: BTreeMap<_, _> = request.headers.iter().map(|(name, value)| (name.as_str(), value)).collect();
        for (name, value) in sorted.into_iter().filter(|(name, _)| name.starts_with("x-amz-")) {
            text.extend([name, ":", value.to_str()?, "\n"]);
        }
        text.extend([&self.bucket, request.uri.path()]);
        let signature = hash::base64_hmac_sha1(keys.secret_access_key.as_bytes(), text.as_bytes());
        request.headers.insert(DATE, date.parse()?);
        request.headers.insert(AUTHORIZATION, format!("AWS {}:{signature}", keys.access_key_id).parse()?);
        Ok(())
    }
}
