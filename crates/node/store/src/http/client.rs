//! The HTTP clients' settings.

use std::time::Duration;

use forebay_fs_api::config::ConfigError;
use reqwest::{Client, NoProxy, Proxy, redirect};

use super::tls;
use crate::options::Options;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// S3 closes a connection that has been idle for about 20 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// A client that uses the environment's proxies, and one that uses none.
pub(super) fn pair(options: &Options) -> Result<(Client, Client), ConfigError> {
    let tls = tls::config(options.ca_cert(), &options.access).map_err(|problem| options.error("ca_cert", problem))?;
    let build = |proxies: Vec<Proxy>| {
        // With no ALPN it speaks HTTP/1.1, so that each range in flight has a connection to itself.
        let builder = Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .user_agent(concat!("forebay/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .no_proxy();
        let built = proxies.into_iter().fold(builder, reqwest::ClientBuilder::proxy).build();
        built.map_err(|cause| options.error("ca_cert", format!("no HTTP client can be made: {cause}")))
    };
    Ok((build(proxies(options)?)?, build(Vec::new())?))
}

fn proxies(options: &Options) -> Result<Vec<Proxy>, ConfigError> {
    let variable = |name: &str| options.variable(name).or_else(|| options.variable(&name.to_ascii_lowercase()));
    let exceptions = variable("NO_PROXY").and_then(NoProxy::from_string);
    let mut proxies = Vec::new();
    for name in ["HTTPS_PROXY", "HTTP_PROXY"] {
        let Some(address) = variable(name) else { continue };
        let address = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let is_http = address.starts_with("http://") || address.starts_with("https://");
        let proxy = if name == "HTTPS_PROXY" { Proxy::https(address) } else { Proxy::http(address) };
        let proxy = proxy.ok().filter(|_| is_http).ok_or_else(|| {
            ConfigError::new(format!("the variable {name}"), "must be an address that starts with http:// or https://")
        })?;
        proxies.push(proxy.no_proxy(exceptions.clone()));
    }
    Ok(proxies)
}
