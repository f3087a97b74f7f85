//! HTTPS, under whichever certificate is current when a connection is made.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::Listener;
use http::{HeaderValue, StatusCode, header};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::Context;
use crate::review::Review;
use crate::secret_path::{self, Accepted};

/// The API server takes objects of up to 3 MiB.
const MAX_BODY_BYTES: usize = 4 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(
    tcp: TcpListener,
    tls: watch::Receiver<Option<TlsAcceptor>>,
    paths: Accepted,
    context: Arc<Context>,
) -> io::Result<()> {
    let router = Router::new()
        .fallback(post(answer))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(paths, authenticate))
        .layer(middleware::map_response(close_connection));
    axum::serve(TlsListener { tcp, tls, handshakes: JoinSet::new() }, router.with_state(context)).await
}

async fn authenticate(State(paths): State<Accepted>, request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    if secret_path::is_accepted(&path, paths).await {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "only the API server may call this webhook").into_response()
    }
}

/// A connection that stayed open would bring calls to a replica that has left the Service, up to the moment it ends.
async fn close_connection(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

async fn answer(State(context): State<Arc<Context>>, body: Bytes) -> Result<impl IntoResponse, (StatusCode, String)> {
    let review: Review = serde_json::from_slice(&body)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("the body is no AdmissionReview: {error}")))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], review.answer(&context).await.to_string()))
}

struct TlsListener {
    tcp: TcpListener,
    tls: watch::Receiver<Option<TlsAcceptor>>,
    /// Side by side, so that a slow caller delays no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake(stream, self.tls.clone()));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()??, peer)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

/// A replica that has only just started makes its callers wait for its certificate, and does not turn them away.
async fn handshake(stream: TcpStream, mut tls: watch::Receiver<Option<TlsAcceptor>>) -> Option<TlsStream<TcpStream>> {
    stream.set_nodelay(true).ok()?;
    let acceptor = tls.wait_for(Option::is_some).await.ok()?.clone()?;
    acceptor.accept(stream).await.inspect_err(|error| tracing::debug!(%error, "a webhook handshake failed")).ok()
}
