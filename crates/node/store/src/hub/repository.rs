//! The Hub's HTTP API for one repository.

use std::ops::Range;

use forebay_fs_api::config::ConfigError;
use forebay_fs_api::store::{ErrorKind, Kind, Object};
use http::header::{AUTHORIZATION, RANGE};
use http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;

use super::commit::Commit;
use crate::bucket::seconds;
use crate::http::{Body, Http, Reply, Request, Result, Version, address, range_header};
use crate::options::Options;

const HUB: &str = "https://huggingface.co";

pub(super) struct Repository {
    http: Http,
    /// Where its revisions and trees are.
    api: String,
    /// Where its files are.
    files: String,
    revision: String,
    headers: HeaderMap,
}

/// Paths from the repository's root, and the address of the next page.
type Tree = (Vec<(String, Kind)>, Option<String>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    sha: String,
    last_modified: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Item {
    Directory { path: String },
    File { path: String, size: u64, oid: String, lfs: Option<LargeFile> },
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

impl Repository {
    pub fn new(options: &Options, http: Http) -> Result<Self, ConfigError> {
        let hub = options.url("endpoint")?.as_ref().map_or(HUB.into(), address::base);
        let name = options.get("repository").unwrap_or_default();
        let mut headers = HeaderMap::new();
        if let Some(token) = options.get("token") {
            headers.insert(AUTHORIZATION, options.header("token", &format!("Bearer {}", token.trim()))?);
        }
        Ok(Self {
            http,
            api: format!("{hub}/api/{name}"),
            files: format!("{hub}/{}/resolve", name.strip_prefix("models/").unwrap_or(name)),
            revision: options.get("revision").unwrap_or_default().into(),
            headers,
        })
    }

    /// The commit that the revision names now.
    pub async fn resolve(&self) -> Result<Commit> {
        let url =
            format!("{}/revision/{}?expand=sha&expand=lastModified", self.api, address::component(&self.revision));
        let mut reply = self.ok(self.http.send(self.request(Method::GET, &url)?).await?).await?;
        let Revision { sha, last_modified } = reply.json("a revision").await?;
        if !is_hash(&sha) {
            return Err(reply.is_not("a revision"));
        }
        Ok(Commit::new(sha, last_modified.as_deref().map_or(0, seconds)))
    }

    pub fn tree_url(&self, commit: &Commit, folder: &str, is_recursive: bool) -> String {
        let url = address::join(&format!("{}/tree/{}", self.api, commit.id), &address::path(folder).to_string());
        if is_recursive { url + "?recursive=true" } else { url }
    }

    /// `None` if the commit has no such folder.
    pub async fn tree(&self, commit: &Commit, url: &str) -> Result<Option<Tree>> {
        let reply = self.http.send(self.request(Method::GET, url)?).await?;
        if reply.header("x-error-code") == Some("EntryNotFound") {
            reply.discard().await;
            return Ok(None);
        }
        let mut reply = self.ok(reply).await?;
        let mut items = Vec::new();
        for item in reply.json::<Vec<Item>>("a listing").await? {
            items.push(match item {
                Item::Directory { path } => (path, Kind::Folder),
                Item::File { path, size, oid, lfs } => {
                    let object = Object { size, version: lfs.map_or(oid, |lfs| lfs.oid), modified: commit.time };
                    if !is_hash(&object.version) {
                        let cause = "the Hub hides this repository's content ids; give a \"token\" that may read it";
                        return Err(reply.error(ErrorKind::Denied, cause));
                    }
                    commit.remember(&path, &object);
                    (path, Kind::File(object))
                }
            });
        }
        Ok(Some((items, next_page(&reply, url)?)))
    }

    pub async fn head(&self, commit: &Commit, path: &str) -> Result<Option<Object>> {
        // A large file's redirect describes it, and the server that it leads to has other ETags.
        let is_described = |reply: &Reply| reply.header("x-linked-size").and(reply.header("x-linked-etag")).is_some();
        let reply = self.http.send_until(self.file_request(Method::HEAD, commit, path)?, is_described).await?;
        if reply.status() == StatusCode::NOT_FOUND
            && reply.header("x-error-code").is_none_or(|code| code == "EntryNotFound")
        {
            return Ok(None);
        }
        let reply = if is_described(&reply) { reply } else { self.ok(reply).await? };
        let size = reply.header("x-linked-size").and_then(|size| size.parse().ok()).or(reply.length());
        let version = reply.header("x-linked-etag").map(|etag| etag.trim_matches('"')).or(reply.etag());
        match size.zip(version.filter(|version| is_hash(version) && is_of(commit, &reply))) {
            Some((size, version)) => Ok(Some(Object { size, version: version.into(), modified: commit.time })),
            None => Err(reply.is_not("a file of this commit")),
        }
    }

    pub async fn get(&self, commit: &Commit, path: &str, object: &Object, range: Range<u64>) -> Result<Body> {
        let mut request = self.file_request(Method::GET, commit, path)?;
        request.headers.insert(RANGE, range_header(&range)?);
        let names_other = |reply: &Reply| {
            !is_of(commit, reply)
                || reply.header("x-linked-etag").is_some_and(|etag| etag.trim_matches('"') != object.version)
        };
        let reply = self.http.send_until(request, names_other).await?;
        if names_other(&reply) {
            return Err(reply.is_not("the file of this commit"));
        }
        reply.into_range(object, range, Version::Same).await
    }

    fn request(&self, method: Method, url: &str) -> Result<Request> {
        Ok(Request { headers: self.headers.clone(), ..Request::new(method, url)? })
    }

    fn file_request(&self, method: Method, commit: &Commit, path: &str) -> Result<Request> {
        self.request(method, &format!("{}/{}/{}", self.files, commit.id, address::path(path)))
    }

    /// The Hub answers alike for a private repository and for a mistyped one.
    async fn ok(&self, reply: Reply) -> Result<Reply> {
        reply.ok().await.map_err(|mut error| {
            if error.kind == ErrorKind::Denied {
                error.message += "; check the repository's name, and that the option \"token\" may read it";
            }
            error
        })
    }
}

fn is_hash(text: &str) -> bool {
    text.len() >= 40 && text.chars().all(|c| c.is_ascii_hexdigit())
}

fn is_of(commit: &Commit, reply: &Reply) -> bool {
    reply.header("x-repo-commit").is_none_or(|id| id == commit.id)
}

/// Only the query of the link is taken: a mirror's may name the Hub itself, which must not get the mirror's token.
fn next_page(reply: &Reply, url: &str) -> Result<Option<String>> {
    let links = reply.header("link").unwrap_or_default().split('<').filter_map(|link| link.split_once('>'));
    let Some((target, _)) = links.into_iter().find(|(_, relation)| relation.replace('"', "").contains("rel=next"))
    else {
        return Ok(None);
    };
    let next = target.split_once('?').map(|(_, query)| format!("{}?{query}", url.split('?').next().unwrap_or(url)));
    next.filter(|next| next != url).map(Some).ok_or_else(|| reply.invalid("the listing does not say where it goes on"))
}
