//! One list and watch, kept going, that tells the operator's health how it fares.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use kube::api::ApiResource;
use kube::client::Body;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::Wire;
use crate::Error;
use crate::health::Duty;

/// A watch can open and break at once. After a failure, it counts as mended only if it lasts this long.
const PROBATION: Duration = Duration::from_secs(1);
const RELIST_PAUSE: Duration = Duration::from_millis(500);

/// Never returns.
pub(super) async fn feed(
    client: &Client,
    resource: &ApiResource,
    config: watcher::Config,
    mut duty: Duty,
    mut handle: impl FnMut(Event<Wire>),
) {
    let opened = Arc::new(Notify::new());
    let api = Api::all_with(announcing(client.clone(), opened.clone()), resource);
    let mut events = std::pin::pin!(watcher(api, config));
    let mut proven_at = None;
    loop {
        tokio::select! {
            biased;
            () = opened.notified() => match duty.is_failing() {
                true => proven_at = Some(Instant::now() + PROBATION),
                false => duty.succeeded(),
            },
            () = sleep_until(proven_at.unwrap_or_else(Instant::now)), if proven_at.is_some() => {
                proven_at = None;
                duty.succeeded();
            }
            event = events.next() => match event {
                Some(Ok(event)) => handle(event),
                Some(Err(error)) => {
                    // It may have opened in the same step in which it broke.
                    opened.notified().now_or_never();
                    proven_at = None;
                    let pause = match error {
                        // The server no longer has that version. A new list follows, and decides.
                        watcher::Error::WatchError(status) if status.code == 410 => RELIST_PAUSE,
                        _ => duty.failed(explain(&format!("watching {}", resource.plural), error)),
                    };
                    sleep(pause).await;
                }
                None => return,
            },
        }
    }
}

/// kube's watcher says when a watch fails, but not when one opens.
fn announcing(client: Client, opened: Arc<Notify>) -> Client {
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, opened) = (client.clone(), opened.clone());
        async move {
            let is_watch = request.uri().query().is_some_and(|it| it.split('&').any(|it| it == "watch=true"));
            let response = client.send(request).await?;
            if is_watch && response.status().is_success() {
                opened.notify_one();
            }
            Ok::<_, kube::Error>(response)
        }
    });
    Client::new(service, "")
}

pub(crate) fn explain(action: &str, error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
            Error::from_api(action, &cause).to_string()
        }
        WatchError(status) => format!("{action}: {}", status.message),
        other => format!("{action}: {other}"),
    }
}
