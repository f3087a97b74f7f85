//! The gRPC servers of each driver: CSI, and the registration that tells the kubelet where CSI is.

mod authority;
mod socket;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use forebay_api::{inline, names::CSI_DRIVER};
use futures::{FutureExt, future::try_join_all};
use prost::Message;
use tokio::sync::watch;
use tonic::{
    Status,
    body::Body,
    codegen::http::{Request, Response},
    server::Grpc,
    transport::Server,
};
use tonic_prost::ProstCodec;
use tower::service_fn;
use tracing::{error, info, warn};

use self::socket::Socket;
use crate::{Error, node::NodePlugin, proto::*};

/// How long clients get to hang up after the last answer.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// Serves the sockets until `shutdown`, then removes them.
pub async fn serve(plugin: Arc<NodePlugin>, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    // In this order, since the kubelet calls CSI as soon as it sees the registration socket.
    let sockets = [
        (CSI_DRIVER, Socket::listen(plugin.options().csi_socket())?),
        (inline::DRIVER, Socket::listen(plugin.options().inline_socket())?),
        (inline::DRIVER, Socket::listen(plugin.options().registration_socket(inline::DRIVER))?),
        (CSI_DRIVER, Socket::listen(plugin.options().registration_socket(CSI_DRIVER))?),
    ];
    info!(socket = %plugin.options().csi_socket().display(), "serving CSI");

    let (stop, stopping) = watch::channel(());
    let stopped = move || {
        let mut stopping = stopping.clone();
        async move { stopping.changed().map(drop).await }
    };
    let server = |(driver, socket): (&'static str, Socket)| {
        let plugin = plugin.clone();
        let call_stopped = stopped.clone();
        let service = service_fn(move |request| answer(plugin.clone(), driver, request, call_stopped()));
        Server::builder().serve_with_incoming_shutdown(service, socket, stopped())
    };
    let mut servers = pin!(try_join_all(sockets.map(server)));
    let served = tokio::select! {
        served = &mut servers => served.map(drop),
        () = shutdown => {
            drop(stop);
            let closed = tokio::time::timeout(SHUTDOWN_GRACE, servers).await;
            closed.map_or(Ok(()), |served| served.map(drop))
        }
    };
    served.map_err(|error| Error::Serve(error.into()))
}

async fn answer(
    plugin: Arc<NodePlugin>,
    driver: &'static str,
    request: Request<Body>,
    stopped: impl Future<Output = ()>,
) -> Result<Response<Body>, Infallible> {
    Ok(tokio::select! {
        response = route(&plugin, driver, request) => response,
        () = stopped => Status::unavailable("the CSI plugin is stopping").into_http(),
    })
}

async fn route(plugin: &NodePlugin, driver: &str, request: Request<Body>) -> Response<Body> {
    let options = plugin.options();
    let is_inline = driver == inline::DRIVER;
    match request.uri().path() {
        "/pluginregistration.Registration/GetInfo" => {
            let info = RegistrationInfo {
                kind: "CSIPlugin".into(),
                name: driver.into(),
                endpoint: if is_inline { options.inline_socket() } else { options.csi_socket() }.display().to_string(),
                supported_versions: vec!["1.0.0".into()],
            };
            reply(request, info).await
        }
        "/pluginregistration.Registration/NotifyRegistrationStatus" => call(request, log_registration).await,
        "/csi.v1.Identity/GetPluginInfo" => {
            let info = PluginInfo { name: driver.into(), vendor_version: env!("CARGO_PKG_VERSION").into() };
            reply(request, info).await
        }
        // Empty answers mean "no controller service" and "ready".
        "/csi.v1.Identity/GetPluginCapabilities" | "/csi.v1.Identity/Probe" => reply(request, Empty {}).await,
        "/csi.v1.Node/NodeGetInfo" => {
            let node_id = options.node_name.clone();
            reply(request, NodeInfo { node_id }).await
        }
        "/csi.v1.Node/NodeGetCapabilities" if is_inline => reply(request, Empty {}).await,
        "/csi.v1.Node/NodeGetCapabilities" => {
            let rpc = Some(NodeRpc::STAGE_UNSTAGE);
            let capabilities = vec![NodeCapability { rpc }];
            reply(request, NodeCapabilities { capabilities }).await
        }
        "/csi.v1.Node/NodePublishVolume" if is_inline => call(request, |r| plugin.publish_inline(r)).await,
        "/csi.v1.Node/NodeUnpublishVolume" if is_inline => call(request, |r| plugin.unpublish_inline(r)).await,
        "/csi.v1.Node/NodeStageVolume" => call(request, |r| plugin.stage(r)).await,
        "/csi.v1.Node/NodeUnstageVolume" => call(request, |r| plugin.unstage(r)).await,
        "/csi.v1.Node/NodePublishVolume" => call(request, |r| plugin.publish(r)).await,
        "/csi.v1.Node/NodeUnpublishVolume" => call(request, |r| plugin.unpublish(r)).await,
        other => Status::unimplemented(format!("{driver} has no {other}")).into_http(),
    }
}

async fn log_registration(status: RegistrationStatus) -> Result<(), Status> {
    if status.registered {
        info!("registered with the kubelet");
    } else {
        error!(reason = status.error, "the kubelet refused the plugin");
    }
    Ok(())
}

/// Answers a question whose answer is known beforehand.
async fn reply<Out>(request: Request<Body>, message: Out) -> Response<Body>
where
    Out: Message + Clone + 'static,
{
    let service = service_fn(|_| std::future::ready(Ok(tonic::Response::new(message.clone()))));
    let mut grpc = Grpc::new(ProstCodec::<Out, Empty>::default());
    grpc.unary(service, request).await
}

/// Runs a command, whose answer is empty.
async fn call<In, Done>(request: Request<Body>, handler: impl Fn(In) -> Done) -> Response<Body>
where
    In: Message + Default + 'static,
    Done: Future<Output = Result<(), Status>>,
{
    let method = request.uri().path().to_owned();
    let service = service_fn(|request: tonic::Request<In>| {
        handler(request.into_inner()).map(|done| {
            done.map(|()| tonic::Response::new(Empty {}))
                .inspect_err(|status| warn!(method, code = ?status.code(), "{}", status.message()))
        })
    });
    let mut grpc = Grpc::new(ProstCodec::<Empty, In>::default());
    grpc.unary(service, request).await
}
