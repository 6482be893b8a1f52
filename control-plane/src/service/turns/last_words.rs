//! What Harness does in a managed member's name: it starts the turn's Work once the member has begun on it, and carries
//! out the report that the turn ends with. Nothing here refuses the daemon: what cannot be done is told to the member.

use harness_proto::{
    Code, Error, Result,
    ids::MembershipId,
    limits::LAST_WORDS_BYTES,
    report_form::{self, Reported},
    v1,
};

use crate::{
    convert::parse,
    domain::{
        alert,
        event::{EventKind, Subject},
        message::{self, Content, Draft},
        prompt::missing,
        team::Member,
        work::{self, State, Status, Submission, Verb, Work, candidate::Proposal},
    },
    service::call::{Dirty, TeamTx},
    store::{self, read_if, turn::Turn},
};

impl TeamTx {
    /// The turn's member, unless it has left or its run is over.
    fn member_in(&self, turn: &Turn) -> Option<Member> {
        self.team.member(turn.member).filter(|_| self.team.open_run() == Some(turn.run)).cloned()
    }

    /// Starts the turn's Work, or claims it if it was offered. If the rules do not allow that, it stays as it is.
    pub(crate) async fn take_up(&mut self, turn: &mut Turn, work: Work) -> Result<Work> {
        let may_claim = turn.charged.is_none();
        let Some(member) =
            self.member_in(turn).filter(|_| matches!(work.state, State::Open(Some(_))) || may_claim)
        else {
            return Ok(work);
        };
        let Ok(Some(change)) = work::apply(&self.team, &member, &work, Some(work.version), Verb::Claim)
        else {
            return Ok(work);
        };
        let started = self.carry_out((&member).into(), &work, change).await?;
        turn.charged = Some(started.id);
        // An edit since the prompt is still news to the member.
        match turn.seen == Some(work.version) {
            true => turn.seen = Some(started.version),
            false => self.db.write(store::turn::set_seen(self.team.id, member.id, turn.seen)),
        }
        Ok(started)
    }

    /// For a member that has been seen to act. Returns its Work, if that has only now been started.
    pub(super) async fn note_beginning(&mut self, turn: &mut Turn) -> Result<Option<Subject>> {
        let is_free =
            self.member_in(turn).is_some_and(|member| member.working_on.is_none()) && !turn.interrupt;
        let Some(work) = self.find_work(turn.current_work().filter(|_| is_free)).await? else {
            return Ok(None);
        };
        let work = self.take_up(turn, work).await?;
        // Somebody else was quicker to what it was offered, and two must not do one Work.
        if turn.charged.is_none() && work.state != State::Open(None) {
            self.interrupt(Some(turn.member));
            self.mark(Dirty::Node);
        }
        Ok(turn.charged.map(|_| (&work).into()))
    }

    /// For a turn that was completed. Returns what its member's next prompt is to say is missing.
    pub(super) async fn take_last_words(
        &mut self,
        turn: &mut Turn,
        ended: &v1::TurnEnded,
    ) -> Result<Option<String>> {
        let words = parse::storable(&ended.last_words, LAST_WORDS_BYTES);
        let report = report_form::result(&words).map(|result| (result, &*words));
        let dirty_files = ended.worktree.as_ref().map_or(&[][..], |found| &found.dirty_files);
        let mut work = self.find_work(turn.current_work()).await?;
        if let Some(open) = work.take_if(|work| work.status() == Status::Open) {
            let is_begun = report.is_some() || ended.committed || !dirty_files.is_empty();
            let has_asked =
                read_if(!is_begun, store::work::awaits_answer(&self.db, self.team.id, open.id)).await?;
            work = Some(if is_begun || has_asked { self.take_up(turn, open).await? } else { open });
        }
        let own = self.member_in(turn).zip(work.as_ref()).filter(|(member, work)| {
            work.is_owned_by(member) && matches!(work.status(), Status::Open | Status::InProgress)
        });
        let lacks = match (own, report) {
            (None, Some((Reported::Question, _)))
                if let Some(member) = self.member_in(turn).filter(|_| work.is_none()) =>
            {
                match self.ask(&member, None, &words).await {
                    Err(error) if is_refusal(&error) => None,
                    asked => return asked.map(|()| None),
                }
            }
            (None, _) => None,
            (Some((_, work)), None) => Some(missing::no_report(work.handle, dirty_files)),
            (Some((_, work)), Some((Reported::Partial, _))) => Some(missing::partial(work.handle)),
            (Some((_, work)), Some((result, _)))
                if turn.seen != Some(work.version) && result != Reported::Question =>
            {
                Some(missing::edited(work.handle))
            }
            (Some((member, work)), Some((result, report))) => {
                match self.act_on(&member, work, result, report, ended).await {
                    Ok(()) => return Ok(None),
                    Err(error) if is_refusal(&error) => Some(missing::refused(
                        work.handle,
                        ended.commit_failure.as_deref().unwrap_or(&error.message),
                    )),
                    Err(error) => return Err(error),
                }
            }
        };
        self.keep_words(turn, work.as_ref().map(Into::into), words).await?;
        Ok(lacks.map(|text| parse::storable(&text, LAST_WORDS_BYTES)))
    }

    async fn act_on(
        &mut self,
        member: &Member,
        work: &Work,
        result: Reported,
        report: &str,
        ended: &v1::TurnEnded,
    ) -> Result<()> {
        let version = Some(work.version);
        match result {
            Reported::Done => {
                if self.team.landing().is_some()
                    && (ended.worktree.is_none() || ended.commit_failure.is_some())
                {
                    return Err(
                        Code::WorkspaceDirty.because("its files could not be committed", "Commit them.")
                    );
                }
                let submission = Submission { summary: report.to_owned(), ..Submission::default() };
                let verb = Verb::Submit(Proposal {
                    submission,
                    worktree: ended.worktree.clone().map(parse::finding),
                });
                let Some(change) = work::apply(&self.team, member, work, version, verb)? else {
                    return Ok(());
                };
                self.carry_out(member.into(), work, change).await.map(drop)
            }
            Reported::Question if !alert::askable(&self.team, member.id).is_empty() => {
                self.ask(member, Some(work.into()), report).await
            }
            _ => {
                let on: Vec<String> =
                    report_form::blocked_on(report).iter().map(ToString::to_string).collect();
                self.block(member, work, version, report.to_owned(), &on).await.map(drop)
            }
        }
    }

    async fn ask(&mut self, member: &Member, work: Option<Subject>, words: &str) -> Result<()> {
        let (to, content) =
            (alert::askable(&self.team, member.id), Content::plain(report_form::question(words).to_owned()));
        self.send(member, &message::send(&self.team, member, Draft::question(&to, content, work), &[])?).await
    }

    /// Words that are no report go to those whose mail the turn brought, and who have heard nothing back. Otherwise
    /// they are an event, unless they can only be about mail, which is not for every member to read.
    async fn keep_words(&mut self, turn: &Turn, work: Option<Subject>, words: String) -> Result<()> {
        let Some(member) = self.team.member(turn.member).filter(|_| !words.is_empty()).cloned() else {
            return Ok(());
        };
        let senders = store::message::senders(&self.db, self.team.id, turn.deliveries.clone()).await?;
        let is_waiting = |id: &MembershipId| {
            *id != member.id
                && self.team.member(*id).is_some_and(|it| it.takes_mail() && it.session().is_none())
        };
        let to: Vec<MembershipId> = senders
            .iter()
            .filter(|(_, has_heard)| !has_heard)
            .filter_map(|(id, _)| *id)
            .filter(is_waiting)
            .collect();
        if !to.is_empty() {
            let note = Draft { work, ..Draft::new(&to, message::Kind::Progress, Content::plain(words)) };
            return self.send(&member, &message::send(&self.team, &member, note, &[])?).await;
        }
        if senders.iter().any(|(_, has_heard)| !has_heard) || senders.is_empty() || work.is_some() {
            self.record(&member.name, EventKind::MemberSaid, work, words);
        }
        Ok(())
    }
}

fn is_refusal(error: &Error) -> bool {
    !matches!(error.code, Code::Internal | Code::Unavailable)
}
