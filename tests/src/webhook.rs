//! A stand-in for a chat service's incoming webhook, on loopback.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
    routing::post,
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use crate::{RUNTIME, block_on, wait_for};

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Up,
    Failing,
    /// It holds each call until its health changes, and then fails it.
    Slow,
    /// It redirects each call to this port of 127.0.0.1.
    MovedTo(u16),
}

pub struct Webhook {
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    health: watch::Sender<Health>,
    /// Every call, and whether it succeeded.
    calls: Mutex<Vec<(Value, bool)>>,
}

impl Webhook {
    pub fn at(address: &str, health: Health) -> Self {
        let shared = Arc::new(Shared { health: watch::Sender::new(health), calls: Mutex::default() });
        let routes = Router::new().fallback(post(answer)).with_state(shared.clone());
        let serving = axum::serve(block_on(TcpListener::bind(address)).unwrap(), routes);
        Self { shared, server: RUNTIME.spawn(async { serving.await.unwrap() }) }
    }

    pub fn set(&self, health: Health) {
        self.shared.health.send_replace(health);
    }

    pub fn calls(&self) -> usize {
        self.shared.calls.lock().unwrap().len()
    }

    /// All that it has taken, once that is `count` or more.
    #[track_caller]
    pub fn wait_for_posts(&self, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} notifications"), || {
            let calls = self.shared.calls.lock().unwrap();
            let taken: Vec<Value> =
                calls.iter().filter(|(_, taken)| *taken).map(|(body, _)| body.clone()).collect();
            (taken.len() >= count).then_some(taken)
        })
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(State(shared): State<Arc<Shared>>, Json(body): Json<Value>) -> Response {
    let mut health = shared.health.subscribe();
    let is_up = *health.borrow() == Health::Up;
    shared.calls.lock().unwrap().push((body, is_up));
    health.wait_for(|health| *health != Health::Slow).await.ok();
    if let Health::MovedTo(port) = *health.borrow() {
        return Redirect::temporary(&format!("http://127.0.0.1:{port}/")).into_response();
    }
    if is_up { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }.into_response()
}
