//! AWS's Signature Version 2, for old stores that know no other. reqsign lacks it.

use std::collections::BTreeMap;
use std::time::Duration;

use http::header::{AUTHORIZATION, DATE};
use http::request::Parts;
use percent_encoding::percent_decode_str;
use reqsign_aws_v4::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Result, SignRequest, hash};

/// The parameters of these requests that are signed, in their order.
const SUBRESOURCES: [&str; 3] = ["partNumber", "uploadId", "uploads"];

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
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let mut text = format!("{}\n{}\n{}\n{date}\n", request.method, header("content-md5"), header("content-type"));
        let sorted: BTreeMap<_, _> = request.headers.iter().map(|(name, value)| (name.as_str(), value)).collect();
        for (name, value) in sorted.into_iter().filter(|(name, _)| name.starts_with("x-amz-")) {
            text.extend([name, ":", value.to_str()?, "\n"]);
        }
        text.extend([&self.bucket, request.uri.path()]);
        let pairs = request.uri.query().unwrap_or_default().split('&').map(|pair| pair.trim_end_matches('='));
        let signed = pairs.filter(|pair| pair.split('=').next().is_some_and(|name| SUBRESOURCES.contains(&name)));
        for (place, pair) in signed.enumerate() {
            text.extend([if place == 0 { "?" } else { "&" }, &percent_decode_str(pair).decode_utf8_lossy()]);
        }
        let signature = hash::base64_hmac_sha1(keys.secret_access_key.as_bytes(), text.as_bytes());
        request.headers.insert(DATE, date.parse()?);
        request.headers.insert(AUTHORIZATION, format!("AWS {}:{signature}", keys.access_key_id).parse()?);
        Ok(())
    }
}
