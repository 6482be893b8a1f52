//! A person's notifiers, and handing a Node what its desktop is to show.

use harness_proto::{
    Code, Result,
    ids::PersonId,
    limits,
    text::{one_line, web_address},
    v1,
};

use crate::{
    convert::{parse, view},
    service::call::Call,
    store::{self, Tx, notification::Notifier},
};

const MOST_NOTIFIERS: usize = 10;

pub async fn add_notifier(call: Call, request: v1::AddNotifierRequest) -> Result<v1::AddNotifierResponse> {
    // A name is looked up only for a person, and outside the transaction. A repeat still gets its receipt.
    call.connect_as_person().await?;
    let reachable = match web_address(&request.url) {
        Some(url) => call.service.egress.check(&url).await,
        None => Ok(()),
    };
    call.space_command(async |mut tx, person| {
        let (url, node) = if request.node.is_empty() {
            let url = web_address(&limits::sized("the URL", request.url.clone(), limits::ENTRY_BYTES)?)
                .ok_or_else(|| {
                    Code::InvalidArgument
                        .because("that is not an HTTP(S) URL", "Give a webhook's whole URL, or `desktop`.")
                })?;
            reachable.clone()?;
            (Some(url.to_string()), None)
        } else {
            let node = store::node::find(&tx, &request.node).await?;
            node.require_operator(person.id, "be notified on its desktop")?;
            (None, Some(node.id))
        };
        let is_it = |it: &&Notifier| it.url == url && it.node.as_ref().map(|(id, _)| *id) == node;
        let known = store::notification::notifiers(&tx, person.id).await?;
        if !known.iter().any(|it| is_it(&it)) {
            limits::at_most(&person.name, known.len() + 1, MOST_NOTIFIERS, "notifiers")?;
            tx.write(store::notification::add(person.id, url.clone(), node));
            tx.write(store::team::touch_rosters(person.id));
            tx.flush().await?;
        }
        let notifier =
            store::notification::notifiers(&tx, person.id).await?.iter().find(is_it).map(view::notifier);
        Ok((tx, v1::AddNotifierResponse { notifier }))
    })
    .await
}

pub async fn list_notifiers(call: Call, _: v1::ListNotifiersRequest) -> Result<v1::ListNotifiersResponse> {
    let (mut tx, person) = call.connect_as_person().await?;
    Ok(v1::ListNotifiersResponse { notifiers: shown(&mut tx, person.id).await? })
}

pub async fn remove_notifier(
    call: Call,
    request: v1::RemoveNotifierRequest,
) -> Result<v1::RemoveNotifierResponse> {
    call.space_command(async |mut tx, person| {
        let (named, url) = (&request.notifier, web_address(&request.notifier).map(String::from));
        let mut known = store::notification::notifiers(&tx, person.id).await?;
        known.retain(|it| {
            let v1::Notifier { id, kind, target, .. } = view::notifier(it);
            [id, kind, target].contains(named) || (url.is_some() && it.url == url)
        });
        let [only] = &known[..] else {
            let cause = format!("that names {} of your notifiers, and not one", known.len());
            return Err(Code::NotFound.because(cause, "Give an id from `harness notify list`."));
        };
        tx.write(store::notification::remove(person.id, Some(only.id)));
        tx.write(store::team::touch_rosters(person.id));
        let notifiers = shown(&mut tx, person.id).await?;
        Ok((tx, v1::RemoveNotifierResponse { notifiers }))
    })
    .await
}

pub async fn resend_notifications(
    call: Call,
    request: v1::ResendNotificationsRequest,
) -> Result<v1::ResendNotificationsResponse> {
    call.space_command(async |mut tx, person| {
        if request.test && store::notification::notifiers(&tx, person.id).await?.is_empty() {
            return Err(Code::NotFound.because(
                "you have no notifier",
                "Add one with `harness notify add desktop`, or a webhook's URL.",
            ));
        }
        tx.write(store::notification::resend(person.id));
        let test = format!("This is how Harness will tell {} that something needs them.", person.name);
        tx.write_all(request.test.then(|| store::notification::queue(person.id, &test)));
        let notifiers = shown(&mut tx, person.id).await?;
        Ok((tx, v1::ResendNotificationsResponse { notifiers }))
    })
    .await
}

pub async fn take_notifications(
    call: Call,
    request: v1::TakeNotificationsRequest,
) -> Result<v1::TakeNotificationsResponse> {
    let ((node, _), mut tx) = (call.credential.daemon()?, call.service.db.connect().await?);
    call.credential.verify(&tx).await?;
    if let Some(id) = request.shown_id {
        let error = request.error.map(|error| one_line(&parse::storable(&error, 500)));
        tx.write(store::notification::settle(id.parse()?, Some(node), error));
        tx.flush().await?;
    }
    let next = store::notification::claim(&tx, Some(node), 1).await?.pop();
    let (id, text) = next.map(|next| (next.id.to_string(), next.text)).unzip();
    Ok(v1::TakeNotificationsResponse { id, text: text.unwrap_or_default() })
}

/// With the transaction's own writes in it.
async fn shown(tx: &mut Tx, person: PersonId) -> Result<Vec<v1::Notifier>> {
    tx.flush().await?;
    Ok(store::notification::notifiers(tx, person).await?.iter().map(view::notifier).collect())
}
