//! Google Cloud Storage, through its JSON API. An object's version is its generation.

mod write;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use forebay_fs_api::config::ConfigError;
use forebay_fs_api::store::{Kind, Object};
use http::header::{ACCEPT_ENCODING, RANGE};
use http::{HeaderValue, Method, StatusCode};
use reqsign_core::{ProvideCredentialDyn, Signer};
use reqsign_google::{
    Credential, DefaultCredentialProvider, EnvCredentialProvider, RequestSigner, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider, TokenCredentialProvider,
};
use serde::Deserialize;
use serde_json::Value;

use self::write::Policy;
use super::{Bucket, Page, Query, seconds};
use crate::http::{Body, Http, Reply, Request, Result, Version, address, range_header};
use crate::identity::TokenServices;
use crate::options::Options;

const API: &str = "https://storage.googleapis.com/storage/v1/";
const READ_SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_only";
const WRITE_SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_write";
const UPLOADS_FOLDER: &str = ".forebay-uploads";
const OBJECT_FIELDS: &str = "name,size,generation,updated";
const PAGE_FIELDS: &str = "kind,nextPageToken,prefixes,items(name,size,generation,updated)";

type Provider = Arc<dyn ProvideCredentialDyn<Credential = Credential>>;

pub(crate) struct Gcs {
    http: Http,
    services: TokenServices,
    signer: Option<Signer<Credential>>,
    /// It gets no token until the first write.
    write_signer: Option<Signer<Credential>>,
    policy: Policy,
    /// The address of the bucket's objects.
    url: String,
    user_project: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    kind: String,
    next_page_token: Option<String>,
    prefixes: Option<Vec<String>>,
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct Item {
    name: String,
    size: String,
    generation: String,
    #[serde(default)]
    updated: String,
}

impl Item {
    fn into_file(self) -> Option<(String, Kind)> {
        let object =
            Object { size: self.size.parse().ok()?, version: self.generation, modified: seconds(&self.updated) };
        Some((self.name, Kind::File(object)))
    }
}

impl Gcs {
    pub fn new(options: &Options, http: Http) -> Result<Self, ConfigError> {
        let services = TokenServices::new(http.clone(), options.environment.clone());
        let signer = |scope| {
            let signer = RequestSigner::new("storage").with_scope(scope);
            Ok::<_, ConfigError>(
                provider(options, scope)?.map(|provider| Signer::new(services.context(), provider, signer)),
            )
        };
        let api = options.get("endpoint").unwrap_or(API);
        Ok(Self {
            signer: signer(READ_SCOPE)?,
            write_signer: signer(WRITE_SCOPE)?,
            policy: Policy::new(options, api),
            url: format!("{api}b/{}/o", address::component(options.bucket())),
            user_project: options.get("user_project").map(Into::into),
            http,
            services,
        })
    }

    fn request(&self, key: Option<&str>, parameters: &[(&str, Option<&str>)]) -> Result<Request> {
        let object = key.map(|key| format!("/{}", address::component(key))).unwrap_or_default();
        let query = address::query(&[parameters, &[("userProject", self.user_project.as_deref())]].concat());
        Request::new(Method::GET, &format!("{}{object}?{query}", self.url))
    }

    async fn send(&self, mut request: Request) -> Result<Reply> {
        if let Some(signer) = &self.signer {
            self.services.sign(signer, &mut request).await?;
        }
        self.http.send(request).await
    }
}

#[async_trait]
impl Bucket for Gcs {
    type Token = String;

    const UPLOADS_FOLDER: Option<&str> = Some(UPLOADS_FOLDER);

    async fn head(&self, key: &str) -> Result<Option<Kind>> {
        let reply = self.send(self.request(Some(key), &[("fields", Some(OBJECT_FIELDS))])?).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            reply.discard().await;
            return Ok(None);
        }
        let mut reply = reply.ok().await?;
        match reply.json::<Item>("an object's description").await?.into_file() {
            Some((name, file)) if name == key => Ok(Some(file)),
            _ => Err(reply.is_not("this object's description")),
        }
    }

    async fn page(&self, query: &Query, after: Option<&String>) -> Result<Page<String>> {
        let limit = query.limit.to_string();
        let parameters = [
            ("prefix", Some(query.prefix.as_str())),
            ("delimiter", query.delimiter()),
            ("maxResults", Some(&limit)),
            ("pageToken", after.map(String::as_str)),
            ("fields", Some(PAGE_FIELDS)),
            ("prettyPrint", Some("false")),
        ];
        let mut reply = self.send(self.request(None, &parameters)?).await?.ok().await?;
        let listing: Listing = reply.json("a listing").await?;
        let objects: Option<Vec<_>> = listing.items.into_iter().flatten().map(Item::into_file).collect();
        Ok(Page {
            objects: objects.filter(|_| listing.kind == "storage#objects").ok_or_else(|| reply.is_not("a listing"))?,
            prefixes: listing.prefixes.unwrap_or_default(),
            undecodable: Vec::new(),
            next: listing.next_page_token.filter(|token| !token.is_empty()),
        })
    }

    async fn get(&self, key: &str, object: &Object, range: Range<u64>) -> Result<Body> {
        let mut request =
            self.request(Some(key), &[("alt", Some("media")), ("ifGenerationMatch", Some(&object.version))])?;
        // Otherwise GCS unpacks an object that is stored compressed, and ignores the range.
        request.headers.extend([(RANGE, range_header(&range)?), (ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
        let reply = self.send(request).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Err(reply.into_changed().await);
        }
        let version = Version::compare(reply.header("x-goog-generation"), &object.version);
        reply.into_range(object, range, version).await
    }
}

/// `None` is anonymous.
fn provider(options: &Options, scope: &str) -> Result<Option<Provider>, ConfigError> {
    if let Some(key) = options.get("service_account_credentials") {
        return of_key(options, "service_account_credentials", key, scope).map(Some);
    }
    if let Some(key) = options.file("service_account_file")? {
        return of_key(options, "service_account_file", &key, scope).map(Some);
    }
    Ok(match options.get("access_token") {
        Some(token) => Some(Arc::new(TokenCredentialProvider::new(token))),
        None if !options.uses_cloud_identity() => None,
        // The default chain would go on to the node's account when this file fails.
        None if options.variable("GOOGLE_APPLICATION_CREDENTIALS").is_some() => {
            Some(Arc::new(EnvCredentialProvider::new()))
        }
        None => Some(Arc::new(DefaultCredentialProvider::new())),
    })
}

fn of_key(options: &Options, name: &str, key: &str, scope: &str) -> Result<Provider, ConfigError> {
    let json: Value = serde_json::from_str(key).unwrap_or_default();
    match json["type"].as_str() {
        Some("service_account") => {}
        Some("authorized_user") => return Ok(Arc::new(StaticCredentialProvider::new(key))),
        // The other types name files and addresses whose content would be sent wherever the key says.
        Some(_) => {
            return Err(options.error(
                name,
                "must be a service account's JSON key; for another kind, set GOOGLE_APPLICATION_CREDENTIALS and \
                 use the cloud identity",
            ));
        }
        None => return Err(options.error(name, "must be a service account's JSON key")),
    }
    let tokens =
        ServiceAccountTokenCredentialProvider::from_provider(StaticCredentialProvider::new(key)).with_scope(scope);
    Ok(Arc::new(match json["token_uri"].as_str() {
        Some(uri) => {
            tokens.with_token_uri(uri).map_err(|_| options.error(name, "has a token_uri that is no address"))?
        }
        None => tokens,
    }))
}
