//! `harness member message`, and `harness team-run send`.

use clap::{Args, Subcommand};
use harness_proto::{Result, v1};

use crate::{
    context::Context,
    input::{Body, Scope, words_of},
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// Send mail to members. It never enters a turn that is running, and never changes Work.
    Send(Send),
    /// Answer a Message, which also acknowledges it.
    Reply {
        /// A handle such as M57, or an id.
        #[arg(long, value_name = "M")]
        message_id: String,
        #[command(flatten)]
        mail: Mail,
    },
    /// Ask the Host to choose; a Host asks the owners. Your Work waits until the answer comes.
    RequestDecision {
        /// One of the choices.
        #[arg(long, required = true, value_name = "TEXT")]
        option: Vec<String>,
        /// The choice that you would make.
        #[arg(long, value_name = "OPTION")]
        recommend: Option<String>,
        /// Somebody else to ask.
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        to: Vec<String>,
        #[command(flatten)]
        mail: Mail,
    },
    /// Say that you have seen a Message. That does not say that you agree.
    Ack(Which),
    /// Show one Message in full, and how far it has come with each recipient.
    Show(Which),
    /// List your mail, sent and received; for the Host and the owners, the whole Team's.
    List {
        /// Only the conversation about this Work, or with this correlation id.
        #[arg(long, visible_alias = "work-id", value_name = "ID")]
        correlation_id: Option<String>,
        /// Only Messages after this event.
        #[arg(long, default_value_t = 0, value_name = "N")]
        after_seq: i64,
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(Args)]
pub struct Send {
    /// Members, `host` or `all`.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', required_unless_present = "causation_id")]
    to: Vec<String>,
    /// The conversation that it belongs to [default: that of its cause, or its Work's].
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// The Message that it replies to.
    #[arg(long, value_name = "ID")]
    causation_id: Option<String>,
    #[command(flatten)]
    mail: Mail,
}

#[derive(Args)]
pub struct Mail {
    #[command(flatten)]
    body: Body,
    /// note, question, answer, progress, blocker, handoff, review_request, review_result, control or broadcast.
    #[arg(long, value_parser = words_of("MessageKind"))]
    kind: Option<i32>,
    /// The Work that it is about; empty for your current Work.
    #[arg(long, value_name = "W")]
    work_id: Option<String>,
    /// You will wait for an answer.
    #[arg(long)]
    response_required: bool,
    /// How soon it is repeated if it is not acknowledged: low, normal or high.
    #[arg(long, value_parser = words_of("Urgency"))]
    urgency: Option<i32>,
    /// What you want back: action, context or review.
    #[arg(long, value_name = "WHAT", value_parser = words_of("DesiredResponse"))]
    desired_response: Option<i32>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct Which {
    /// A handle such as M57, or an id.
    #[arg(long, value_name = "M", required_unless_present = "message")]
    message_id: Option<String>,
    /// The same, without the flag.
    #[arg(value_name = "M", conflicts_with = "message_id")]
    message: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Send(send) => send.run(context).await,
            Self::Reply { message_id: causation_id, mail } => {
                mail.send(context, v1::SendMessageRequest { causation_id, ..Default::default() }).await
            }
            Self::RequestDecision { option: options, recommend, to, mail } => {
                let recommended = recommend.unwrap_or_default();
                let request = v1::SendMessageRequest { to, options, recommended, ..Default::default() };
                Mail { response_required: true, ..mail }.send(context, request).await
            }
            Self::Ack(which) => {
                let (scope, message_id) = which.split(context);
                let request =
                    v1::AcknowledgeMessageRequest { scope, message_id, idempotency_key: context.key() };
                let message = context.call(request).await?.message.unwrap_or_default();
                context.out.show(&message, |message| format!("Acknowledged {}.", message.handle()))?;
                if message.awaits_answer {
                    context.out.hint(format!(
                        "{} is still waiting for `harness member message reply --message-id {} --body TEXT`.",
                        message.from,
                        message.handle()
                    ));
                }
                Ok(())
            }
            Self::Show(which) => {
                let (scope, message_id) = which.split(context);
                let reply = context.read(v1::GetMessageRequest { scope, message_id }).await?;
                context.out.show(&reply.message.unwrap_or_default(), render::message)
            }
            Self::List { correlation_id, after_seq, scope } => {
                let (scope, correlation_id) = (scope.resolve(context), correlation_id.unwrap_or_default());
                let all =
                    context.read_all(v1::ListMessagesRequest { scope, correlation_id, after_seq }).await?;
                context.out.show(&all, |all| render::messages(&all.messages))
            }
        }
    }
}

impl Send {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (correlation_id, causation_id) =
            (self.correlation_id.unwrap_or_default(), self.causation_id.unwrap_or_default());
        let request =
            v1::SendMessageRequest { to: self.to, correlation_id, causation_id, ..Default::default() };
        self.mail.send(context, request).await
    }
}

impl Mail {
    /// `rest` has what is particular to the command.
    async fn send(self, context: &Context, rest: v1::SendMessageRequest) -> Result<()> {
        let request = v1::SendMessageRequest {
            scope: self.scope.resolve(context),
            idempotency_key: context.key(),
            to: rest.to.iter().map(|name| name.trim().to_owned()).collect(),
            kind: self.kind.unwrap_or_default(),
            body: self.body.read()?,
            work: self.work_id,
            urgency: self.urgency.unwrap_or_default(),
            desired_response: self.desired_response.unwrap_or_default(),
            response_required: self.response_required,
            ..rest
        };
        let message = context.call(request).await?.message.unwrap_or_default();
        context.out.show(&message, render::sent)?;
        if message.awaits_answer && context.has_envelope() {
            context.out.hint("End your turn when you can do no more. The answer will wake you.");
        }
        Ok(())
    }
}

impl Which {
    fn split(self, context: &Context) -> (Option<v1::Scope>, String) {
        (self.scope.resolve(context), self.message_id.or(self.message).unwrap_or_default())
    }
}
