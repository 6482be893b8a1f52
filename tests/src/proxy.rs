//! A TCP proxy that fails as networks do: it goes silent without closing, or drops everything.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::{AbortHandle, JoinHandle},
};

use crate::{RUNTIME, block_on};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

pub struct Proxy {
    pub address: String,
    state: Arc<Mutex<State>>,
    acceptor: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    partitioned: bool,
    flows: Vec<Flow>,
}

/// One direction of one connection.
struct Flow {
    direction: Direction,
    stalled: watch::Sender<bool>,
    task: AbortHandle,
}

impl Proxy {
    pub fn to(server: &str) -> Self {
        Self::to_first_of(&[server.to_owned()])
    }

    /// A load balancer: each connection goes to the first of these that takes it.
    pub fn to_first_of(servers: &[String]) -> Self {
        let servers = servers.iter().map(|server| server.parse().unwrap()).collect();
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, state) = (listener.local_addr().unwrap().to_string(), Arc::default());
        Self { address, acceptor: RUNTIME.spawn(accept(listener, servers, Arc::clone(&state))), state }
    }

    /// Holds back whatever the open connections send this way, their closing included. New ones work.
    pub fn stall(&self, direction: Direction) {
        for flow in self.state.lock().unwrap().flows.iter().filter(|flow| flow.direction == direction) {
            flow.stalled.send_replace(true);
        }
    }

    /// Closes the open connections, losing what was held back.
    pub fn sever(&self) {
        self.state.lock().unwrap().flows.drain(..).for_each(|flow| flow.task.abort());
    }

    /// Closes the open connections, and every new one until [`Self::heal`].
    pub fn partition(&self) {
        self.state.lock().unwrap().partitioned = true;
        self.sever();
    }

    /// Lets everything through again, late bytes too.
    pub fn heal(&self) {
        let mut state = self.state.lock().unwrap();
        state.partitioned = false;
        for flow in &state.flows {
            flow.stalled.send_replace(false);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.sever();
    }
}

async fn accept(listener: TcpListener, servers: Vec<SocketAddr>, state: Arc<Mutex<State>>) {
    while let Ok((client, _)) = listener.accept().await {
        let Ok(server) = TcpStream::connect(&servers[..]).await else { continue };
        let mut state = state.lock().unwrap();
        if state.partitioned || client.set_nodelay(true).and(server.set_nodelay(true)).is_err() {
            continue;
        }
        let (client, server) = (client.into_split(), server.into_split());
        for (direction, from, to) in
            [(Direction::ToServer, client.0, server.1), (Direction::ToClient, server.0, client.1)]
        {
            let stalled = watch::Sender::new(false);
            let task = tokio::spawn(copy(from, to, stalled.subscribe())).abort_handle();
            state.flows.push(Flow { direction, stalled, task });
        }
    }
}

async fn copy(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut stalled: watch::Receiver<bool>) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        let flowing = stalled.wait_for(|stalled| !stalled).await.is_ok();
        if !flowing || length == 0 || to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}
