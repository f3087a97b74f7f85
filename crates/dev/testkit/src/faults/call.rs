//! What a request to the API server asks for.

use std::fmt;

use hyper::Method;
use hyper::http::request::Parts;

use super::Fault;

const CLUSTER_SCOPED: [&str; 8] = [
    "cacheruntimeclasses",
    "clusteroperators",
    "customresourcedefinitions",
    "namespaces",
    "nodeconfigs",
    "nodes",
    "persistentvolumes",
    "thinruntimeprofiles",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Write,
    /// A command or an HTTP request for an engine's pod.
    Engine,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    /// The plural.
    pub resource: String,
    /// The object's name, and what follows it in the path.
    pub rest: Vec<String>,
    pub query: Vec<(String, String)>,
    /// Which start of the operator it comes from, counting from 1.
    pub run: usize,
    pub fault: Option<Fault>,
    method: Method,
    /// Up to the resource, and limited to the operator's namespace.
    collection: String,
}

impl Call {
    pub(super) fn new(request: &Parts, namespace: &str) -> Self {
        let segments: Vec<&str> = request.uri.path().split('/').skip(1).collect();
        let (group, path) = segments.split_at(segments.len().min(if segments[0] == "api" { 2 } else { 3 }));
        let (namespace, resource, rest) = match path {
            ["namespaces", given, resource, rest @ ..] => (Some(*given), *resource, rest),
            [resource, rest @ ..] => (Some(namespace).filter(|_| !CLUSTER_SCOPED.contains(resource)), *resource, rest),
            [] => (None, "", path),
        };
        let scope = namespace.into_iter().flat_map(|name| ["namespaces", name]);
        let collection: Vec<&str> = group.iter().copied().chain(scope).chain([resource]).collect();
        let query: Vec<(String, String)> =
            form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let verb = match rest {
            [_, "exec" | "portforward", ..] => Verb::Engine,
            _ if request.method != Method::GET => Verb::Write,
            _ if query.iter().any(|(key, _)| key == "watch") => Verb::Watch,
            [] if !resource.is_empty() => Verb::List,
            _ => Verb::Get,
        };
        let token = request.headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        Self {
            verb,
            resource: resource.into(),
            rest: rest.iter().map(|part| (*part).into()).collect(),
            query,
            run: token.and_then(|text| text.parse().ok()).unwrap_or_default(),
            fault: None,
            method: request.method.clone(),
            collection: format!("/{}", collection.join("/")).trim_end_matches('/').into(),
        }
    }

    /// The value of a parameter of the query.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// What to ask the real server for.
    pub(super) fn uri(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(&self.query);
        if let Some(Fault::ListAt(version)) = &self.fault {
            query.extend_pairs([("resourceVersion", version.as_str()), ("resourceVersionMatch", "Exact")]);
        }
        format!("{}?{}", [std::slice::from_ref(&self.collection), &self.rest].concat().join("/"), query.finish())
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.verb == Verb::Write { self.method.to_string() } else { format!("{:?}", self.verb) };
        write!(f, "{verb} {} {}", self.resource, self.rest.join("/"))?;
        self.fault.iter().try_for_each(|fault| write!(f, " <- {fault:?}"))
    }
}
