//! Recording, finding and correcting Insights.

use futures::future::{OptionFuture, try_join_all};
use harness_proto::{
    Code, Result,
    ids::{InsightId, Version},
    insight::{self, Record, RecordType},
    limits,
    text::clip,
    v1,
};
use uuid::Uuid;

use crate::{
    convert::{parse, view},
    domain::{
        cross_team::Address,
        event::EventKind,
        insight::{EvidenceKind, Insight, InsightContent, Status},
        not_found,
        team::Team,
        work::WorkRef,
    },
    identity::Caller,
    service::{
        call::{About, Call, Person},
        requests::personal::CallerTx,
    },
    store::{self, Isolation, Page, Tx},
};

pub async fn record_insight(
    call: Call,
    asked: v1::RecordInsightRequest,
) -> Result<v1::RecordInsightResponse> {
    call.credential.require_insider()?;
    let supersedes = insight::check(&asked)?;
    call.personal_command(call.own_scope(About::Team).await?, async |caller| {
        let mut evidence: Vec<(EvidenceKind, String)> = Vec::new();
        for v1::InsightEvidence { kind, locator } in asked.evidence {
            let kind = parse::evidence_kind(kind)?.ok_or_else(|| parse::missing("kind of evidence"))?;
            let locator = if kind == EvidenceKind::Record { caller.cite(&locator).await? } else { locator };
            evidence.push((kind, locator));
        }
        let id = InsightId::generate();
        if let Some((original, seen)) = supersedes {
            let original = find(caller.db(), &original.to_string()).await?;
            original.check_correctable(seen)?;
            let team = authors_team(caller.db(), &original).await?;
            caller.send(original.announce_correction(id, &caller.who(), &asked.claim, team.as_ref()));
        }
        let lesson = InsightContent {
            claim: asked.claim,
            basis: parse::basis(asked.basis)?.ok_or_else(|| parse::missing("basis"))?,
            confidence: parse::confidence(asked.confidence)?.ok_or_else(|| parse::missing("confidence"))?,
            limitations: asked.limitations,
            evidence,
            author: caller.who(),
            supersedes,
            correction_reason: asked.correction_reason,
        };
        caller.record(EventKind::InsightRecorded, None, id.to_string());
        caller.db_mut().write(store::insight::insert(id, lesson));
        Ok(v1::RecordInsightResponse { insight: Some(shown(caller.db_mut(), id).await?) })
    })
    .await
}

pub async fn search_insights(
    call: Call,
    asked: v1::SearchInsightsRequest,
) -> Result<v1::SearchInsightsResponse> {
    let statuses: Vec<Status> = parse::each(asked.statuses, parse::insight_status)?;
    let statuses = if statuses.is_empty() { vec![Status::Current] } else { statuses };
    let text = limits::sized("the search", asked.text, limits::ENTRY_BYTES)?;
    let (tx, caller) = reader(&call).await?;
    let Page { items, has_more } = store::insight::search(&tx, &text, &statuses, asked.offset).await?;
    let insights =
        try_join_all(items.into_iter().map(|insight| shown_to(&tx, caller.as_ref(), insight))).await?;
    Ok(v1::SearchInsightsResponse { insights, has_more })
}

pub async fn get_insight(call: Call, asked: v1::GetInsightRequest) -> Result<v1::GetInsightResponse> {
    let (tx, caller) = reader(&call).await?;
    let insight = shown_to(&tx, caller.as_ref(), find(&tx, &asked.insight_id).await?).await?;
    Ok(v1::GetInsightResponse { insight: Some(insight) })
}

pub async fn decide_insight(
    call: Call,
    asked: v1::DecideInsightRequest,
) -> Result<v1::DecideInsightResponse> {
    if !call.credential.is_in_person() {
        return Err(
            Code::NotAuthorized.because("only a person decides a correction", "Ask an owner of the Team.")
        );
    }
    let call = call.keyed_to(&asked.insight_id);
    call.space_command(async |mut tx, person| {
        let (id, seen) = find(&tx, &asked.insight_id).await?.lesson.supersedes.ok_or_else(|| {
            Code::InvalidTransition.because(
                "that Insight corrects no other, so there is nothing to decide",
                "Name a correction.",
            )
        })?;
        store::insight::lock(&tx, id).await?;
        let (correction, original) = (find(&tx, &asked.insight_id).await?, find(&tx, &id.to_string()).await?);
        check_decider(&tx, &person, &original).await??;
        correction.check_version(asked.expected_version.map(Version))?;
        correction.require(Status::Proposed, "It has been decided already.")?;
        if asked.accept {
            original.check_correctable(seen)?;
            tx.write(store::insight::set_status(id, Status::Superseded, None));
        }
        let status = if asked.accept { Status::Current } else { Status::Rejected };
        tx.write(store::insight::set_status(correction.id, status, Some(person.name.to_string())));
        tx.write(store::cross_team::withdraw(correction.id.0));
        let insight = Some(shown(&mut tx, correction.id).await?);
        Ok((tx, v1::DecideInsightResponse { insight }))
    })
    .await
}

/// With the caller, if that is a person and no agent on their login.
async fn reader(call: &Call) -> Result<(Tx, Option<Person>)> {
    call.credential.require_insider()?;
    let tx = call.service.db.connect().await?;
    let begun = tx.begin(Isolation::Snapshot, store::search::forbid_bitmaps()).await?;
    let person = match futures::try_join!(begun, call.credential.verify(&tx))?.1 {
        Caller::Person { id, name, admin } if call.credential.is_in_person() => {
            Some(Person { id, name, admin })
        }
        _ => None,
    };
    Ok((tx, person))
}

/// The inner result is the ruling.
async fn check_decider(tx: &Tx, person: &Person, original: &Insight) -> Result<Result<()>> {
    let (decider, team) =
        (Address::person(person.id, person.name.clone(), None), authors_team(tx, original).await?);
    Ok(if person.admin { Ok(()) } else { original.check_decider(&decider, team.as_ref()) })
}

async fn shown_to(tx: &Tx, person: Option<&Person>, insight: Insight) -> Result<v1::Insight> {
    let decidable = match person.zip(insight.lesson.supersedes).filter(|_| insight.status == Status::Proposed)
    {
        Some((person, (original, _))) => {
            check_decider(tx, person, &find(tx, &original.to_string()).await?).await?.is_ok()
        }
        None => false,
    };
    Ok(v1::Insight { decidable, ..view::insight(insight) })
}

impl CallerTx<'_> {
    /// The locator of a record that exists, with an id in place of a handle.
    async fn cite(&self, locator: &str) -> Result<String> {
        let (Record { kind, id, version }, tx) = (Record::parse(locator)?, self.db());
        let id: Option<Uuid> = match (kind, id.parse(), self.team()) {
            (RecordType::Work, Ok(handle @ WorkRef::Handle(_)), Some(team)) => {
                store::work::summaries(tx, team.id, &[handle]).await?.first().map(|(link, _)| link.id.0)
            }
            _ => id.parse().ok(),
        };
        let latest = store::insight::version_of(tx, kind, id.unwrap_or_default()).await?;
        match id.zip(latest) {
            Some((id, latest)) if (Version(1)..=latest).contains(&version) => {
                Ok(format!("{kind}:{id}@{version}"))
            }
            found => {
                let has = found.map(|(_, latest)| format!(": it is at version {latest}")).unwrap_or_default();
                Err(Code::NotFound.because(
                    format!("the record {:?} does not exist{has}", clip(locator, 200)),
                    "Give the id of one that does, and a version that it has had. A Work's handle needs --team.",
                ))
            }
        }
    }
}

async fn find(tx: &Tx, id: &str) -> Result<Insight> {
    let missing = || not_found("there is no Insight", id, "See `harness insight search`.");
    store::insight::find(tx, id.parse().map_err(|_| missing())?).await?.ok_or_else(missing)
}

async fn authors_team(tx: &Tx, insight: &Insight) -> Result<Option<Team>> {
    OptionFuture::from(insight.lesson.author.team().map(|team| store::team::get(tx, team))).await.transpose()
}

/// With the transaction's own writes in it.
async fn shown(tx: &mut Tx, id: InsightId) -> Result<v1::Insight> {
    tx.flush().await?;
    find(tx, &id.to_string()).await.map(view::insight)
}
