//! A worker's metrics for Prometheus. vineyardd itself only writes them to its log.

use std::convert::Infallible;
use std::future::pending;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio::net::TcpListener;

use crate::plan::{Store, Usage};

pub(super) async fn serve(store: &Store) -> Result<Infallible> {
    let Some(port) = store.metrics_port else { return pending().await };
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    let listener = listener.with_context(|| format!("cannot serve metrics on port {port}"))?;
    let store = store.clone();
    let metrics = move || async move {
        store.usage().await.map(text).map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")))
    };
    axum::serve(listener, Router::new().route("/metrics", get(metrics))).await?;
    bail!("the metrics server has ended")
}

fn text(Usage { limit, used, spilled }: Usage) -> String {
    let gauges = [("memory_limit", limit), ("memory_usage", used), ("spilled", spilled)];
    gauges
        .map(|(name, bytes)| format!("# TYPE instances_{name}_bytes gauge\ninstances_{name}_bytes {bytes}\n"))
        .concat()
}
