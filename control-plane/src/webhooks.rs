//! Sends people's notifications to their webhooks. Every replica runs it, apart from any command.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use harness_proto::text::root_cause;
use reqwest::{Client, redirect::Policy};
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::sleep};
use tracing::debug;

use crate::store::{
    Db,
    notification::{self, CLAIM, Notification},
};

/// How late a notification can be. Each tick is one query.
const TICK: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 64;

pub async fn run(db: &Db) -> Infallible {
    let (client, mut sending) = (OnceCell::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(()) = sending.next() => {}
            () = sleep(TICK) => {}
        }
        match async { notification::claim(&db.connect().await?, None, AT_ONCE - sending.len()).await }.await {
            Ok(due) => sending.extend(due.into_iter().map(|notification| send(db, &client, notification))),
            Err(error) => debug!(%error, "cannot see which notifications are due"),
        }
    }
}

async fn send(db: &Db, client: &OnceCell<Client>, Notification { id, url, text }: Notification) {
    let build = async || Client::builder().redirect(Policy::none()).timeout(CLAIM / 3).build();
    let posted = async {
        let request = client.get_or_try_init(build).await?.post(url.unwrap_or_default());
        request.header("idempotency-key", id.to_string()).json(&payload(&text)).send().await
    };
    // Neither the URL, which is a secret, nor the body of an answer is ever shown.
    let error = match posted.await.map_err(reqwest::Error::without_url) {
        Ok(answer) if answer.status().is_success() => None,
        Ok(answer) => Some(format!("it answered {}", answer.status())),
        Err(error) => Some(root_cause(&error)),
    };
    if let Err(error) = db.execute(notification::settle(id, None, error)).await {
        debug!(%error, "a notification will be sent again");
    }
}

/// Slack makes mentions and links of `<…>`, and its imitators of a bare `@`, which a zero-width space spoils.
fn payload(text: &str) -> Value {
    let inert =
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}");
    json!({"text": inert, "mrkdwn": false, "parse": "none", "link_names": false, "unfurl_links": false, "unfurl_media": false})
}
