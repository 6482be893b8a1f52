//! Sends people's notifications to their webhooks. Every replica runs it, apart from any command.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use harness_proto::text::root_cause;
use reqwest::{Client, Url};
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::sleep};
use tracing::debug;

use crate::{
    egress::{self, Egress},
    store::{
        Db,
        notification::{self, CLAIM, Notification},
    },
};

/// How late a notification can be. Each tick is one query.
const TICK: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 64;

pub async fn run(db: &Db, egress: &Egress) -> Infallible {
    let (client, mut sending) = (OnceCell::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(()) = sending.next() => {}
            () = sleep(TICK) => {}
        }
        match async { notification::claim(&db.connect().await?, None, AT_ONCE - sending.len()).await }.await {
            Ok(due) => {
                sending.extend(due.into_iter().map(|notification| send(db, egress, &client, notification)))
            }
            Err(error) => debug!(%error, "cannot see which notifications are due"),
        }
    }
}

async fn send(db: &Db, egress: &Egress, client: &OnceCell<Client>, notification: Notification) {
    let error = post(egress, client, &notification).await.err();
    if let Err(error) = db.execute(notification::settle(notification.id, None, error)).await {
        debug!(%error, "a notification will be sent again");
    }
}

/// An error shows neither the URL, which is a secret, nor the body of an answer.
async fn post(egress: &Egress, client: &OnceCell<Client>, notification: &Notification) -> Result<(), String> {
    let Notification { id, url, text } = notification;
    let url = Url::parse(url.as_deref().unwrap_or_default()).map_err(|error| error.to_string())?;
    egress.check(&url).await.map_err(|error| egress::explain(&error))?;
    let posted = async {
        let client = client.get_or_try_init(async || egress.client().timeout(CLAIM / 3).build()).await?;
        client.post(url).header("idempotency-key", id.to_string()).json(&payload(text)).send().await
    };
    match posted.await.map_err(|error| root_cause(&error.without_url()))?.status() {
        status if status.is_success() => Ok(()),
        status if status.is_redirection() => {
            Err(format!("it answered {status}, and no redirect is followed"))
        }
        status => Err(format!("it answered {status}")),
    }
}

/// Slack makes mentions and links of `<…>`, and its imitators of a bare `@`, which a zero-width space spoils.
fn payload(text: &str) -> Value {
    let inert =
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('@', "@\u{200b}");
    json!({"text": inert, "mrkdwn": false, "parse": "none", "link_names": false, "unfurl_links": false, "unfurl_media": false})
}
