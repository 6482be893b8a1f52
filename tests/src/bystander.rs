//! Another program's web server on loopback, which keeps all that a browser sends it.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, Uri},
    response::Html,
};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{RUNTIME, block_on, free_address};

pub struct Bystander {
    pub url: String,
    heard: Arc<Mutex<Vec<(Uri, HeaderMap)>>>,
    server: JoinHandle<()>,
}

impl Bystander {
    pub fn start() -> Self {
        let (address, heard) = (free_address(), Arc::<Mutex<Vec<_>>>::default());
        let kept = heard.clone();
        let routes = Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
            kept.lock().unwrap().push((uri, headers));
            Html("<h1>Another program</h1>")
        });
        let serving = axum::serve(block_on(TcpListener::bind(&address)).unwrap(), routes);
        Self {
            url: format!("http://{address}"),
            heard,
            server: RUNTIME.spawn(async { serving.await.unwrap() }),
        }
    }

    /// Each request's address and headers.
    pub fn heard(&self) -> Vec<(Uri, HeaderMap)> {
        self.heard.lock().unwrap().clone()
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        self.server.abort();
    }
}
