//! `harness who` and `harness send`: finding somebody in any Team, and writing to them.

use clap::Args;
use harness_proto::{Result, v1};

use crate::{
    context::Context,
    input::{Body, Scope},
    output::render,
};

#[derive(Args)]
pub struct Who {
    /// Any words [default: list everyone].
    topic: Vec<String>,
}

impl Who {
    pub async fn run(self, context: &Context) -> Result<()> {
        let first = v1::WhoRequest { topic: self.topic.join(" "), ..Default::default() };
        context.out.show(&context.read_all(first).await?, |all| render::parties(&all.matches))
    }
}

#[derive(Args)]
#[group(id = "address", required = true, multiple = false)]
pub struct Address {
    /// An agent: its id, TEAM/NAME, or a name that only one has.
    #[arg(long, value_name = "ID")]
    to_agent: Option<String>,
    /// A person.
    #[arg(long, value_name = "NAME")]
    to_person: Option<String>,
    /// The one agent on this Node.
    #[arg(long, value_name = "NAME")]
    to_node: Option<String>,
}

impl Address {
    /// Unless it is meant `personally`, a person's name stands for their agent.
    pub fn resolve(self, personally: bool) -> v1::Address {
        let name = self.to_person.unwrap_or_default();
        let (person, agent_of) = if personally { (name, String::new()) } else { (String::new(), name) };
        v1::Address {
            agent: self.to_agent.unwrap_or_default(),
            node: self.to_node.unwrap_or_default(),
            person,
            agent_of,
        }
    }
}

#[derive(Args)]
pub struct Send {
    #[command(flatten)]
    to: Address,
    /// With --to-person: to them, even if they have an agent.
    #[arg(long, requires = "to_person")]
    personally: bool,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    scope: Scope,
}

impl Send {
    pub async fn run(self, context: &Context) -> Result<()> {
        let request = v1::SendDirectRequest {
            scope: self.scope.resolve(context),
            idempotency_key: context.key(),
            to: Some(self.to.resolve(self.personally)),
            body: self.body.read()?,
        };
        context.out.show(&context.call(request).await?, |sent| {
            format!("Sent {} to {}: {}.", sent.id, sent.to, render::route(sent.delivery()))
        })
    }
}
