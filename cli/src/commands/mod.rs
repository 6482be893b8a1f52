//! The commands, a file for each noun.

mod backlog;
pub mod console;
pub mod control;
mod directory;
mod doctor;
mod follow;
mod gc;
pub mod grants;
pub mod inbox;
mod init;
pub mod insight;
mod launch;
mod member;
mod message;
mod node;
mod notify;
mod person;
mod project;
mod provider;
mod reference;
mod replica;
mod report;
pub mod request;
mod roster;
pub mod run;
mod runner;
mod server;
mod session;
mod space;
mod succession;
mod take;
pub mod team;
pub mod ticket;
pub mod work;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use harness_proto::Result;

use crate::{claude, context::Context, demo, mcp, stack, telemetry::Part};

/// Runs coding agents, people and CI runners as durable Teams across machines.
#[derive(Parser)]
#[command(
    name = "harness",
    version,
    after_help = "New here? `harness demo` shows a Team at work, and needs no model key."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document.
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Make a repeat of this command return the first result instead of acting again.
    #[arg(long, global = true, value_name = "KEY", help_heading = "Global options")]
    pub idempotency_key: Option<String>,
    /// Act as the member that `harness join` gave this token for.
    #[arg(
        long,
        global = true,
        env = "HARNESS_MEMBER_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN",
        help_heading = "Global options"
    )]
    pub member_token: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch a scripted Team work through a night in a sample repository. It needs no model key, and leaves your own state alone.
    Demo(demo::Demo),
    /// Have a Team carry out an objective in this repository. It starts whatever is missing, and follows the run
    /// until it is over or needs you.
    Run(launch::Launch),
    /// Read what your Teams have done since you last took a result: what needs you, and where to look.
    Report(report::Report),
    /// Make a new branch here of what has landed, with one commit for each Work.
    Take(take::Take),
    /// Read everything that needs you, across your Teams.
    Inbox(inbox::Everywhere),
    /// Open the Team Console in your browser, with a link that works once.
    Console(console::Open),
    /// Start PostgreSQL, a control plane and a Node on this machine, and log in. It starts only what is missing.
    Up(stack::Up),
    /// Stop what `harness up` started. Nothing is deleted.
    Down,
    /// Check everything that Harness needs on this machine, and say how to fix what is wrong.
    Doctor(doctor::Doctor),
    /// Write a harness.toml for this repository: the checks that every submission must pass.
    Init(init::Init),
    /// Free the worktrees, branches and refs of Work that was taken or cancelled.
    Gc(gc::Gc),
    /// Teams and their rosters.
    #[command(subcommand)]
    Team(team::Command),
    /// A Team's runs.
    #[command(subcommand)]
    TeamRun(run::Command),
    /// The board; short for `harness team-run work`.
    #[command(subcommand)]
    Work(work::Command),
    /// What a member does: take up Work, submit it, and read and send mail.
    #[command(subcommand)]
    Member(member::Command),
    /// Find the people and agents, in any Team, who know about a topic.
    Who(directory::Who),
    /// Send plain text to one person or agent in any Team. It wakes nobody, and carries no authority.
    Send(directory::Send),
    /// Questions, authorizations and delegations.
    #[command(subcommand)]
    Request(Box<request::Command>),
    /// Lessons with evidence, for whoever comes later.
    #[command(subcommand)]
    Insight(insight::Command),
    /// Hear of what needs you, on your desktop or by a webhook.
    #[command(subcommand)]
    Notify(notify::Command),
    /// Tickets, by which external agents and CI runners join a Team.
    #[command(subcommand)]
    Ticket(ticket::Command),
    /// Join a Team as an external member, with a ticket.
    Join(ticket::Join),
    /// Leave the Team that you joined. Your Work returns to the board.
    Leave,
    /// Be a CI runner: take what is meant for a ci member, run a command on it, and report.
    Runner(runner::Runner),
    /// Serve Harness's tools to an agent, over MCP on standard input and output.
    Mcp,
    /// Teach your own agent to host a Team and to work in one.
    #[command(subcommand)]
    Skill(claude::skill::Command),
    /// Have Claude Code told of unread mail before it stops.
    #[command(subcommand)]
    Hook(claude::hook::Command),
    /// The agents' sessions on the Nodes that you operate.
    #[command(subcommand)]
    Session(session::Command),
    /// Take a member's keyboard: open its provider's own interface on its session and worktree.
    Attach(session::Which),
    /// The programs that may run agents on this machine.
    #[command(subcommand)]
    Provider(provider::Command),
    /// The folders that Teams on this machine may work in.
    #[command(subcommand)]
    Project(project::Command),
    /// Machines.
    #[command(subcommand)]
    Node(node::Command),
    /// People.
    #[command(subcommand)]
    Person(person::Command),
    /// Spend a person's invitation, and keep the login in HARNESS_HOME.
    Login(person::Join),
    /// The Execution Spaces that you have logged in to.
    #[command(subcommand)]
    Space(space::Command),
    /// Say who your credential names.
    Whoami,
    /// Set up and run a control plane on your own PostgreSQL.
    #[command(subcommand)]
    Server(server::Command),
    /// Print the script that completes these commands in a shell.
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder.
    Man { folder: PathBuf },
}

impl Command {
    /// Which part of Harness it is, if it runs until it is stopped.
    pub fn service(&self) -> Option<Part> {
        match self {
            Self::Server(server::Command::Run(run)) => {
                Some(Part::ControlPlane { is_scraped: run.is_scraped() })
            }
            Self::Node(node::Command::Run) => Some(Part::Daemon),
            _ => None,
        }
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Demo(demo) => demo.run(context).await,
            Self::Run(launch) => launch.run(context).await,
            Self::Report(report) => report.run(context).await,
            Self::Take(take) => take.run(context).await,
            Self::Gc(gc) => gc.run(context).await,
            Self::Inbox(inbox) => inbox.run(context).await,
            Self::Console(open) => open.run(context).await,
            Self::Up(up) => up.run(context).await,
            Self::Down => stack::down(context).await,
            Self::Team(command) => command.run(context).await,
            Self::TeamRun(command) => command.run(context).await,
            Self::Work(command) => command.run(context).await,
            Self::Member(command) => command.run(context).await,
            Self::Who(who) => who.run(context).await,
            Self::Send(send) => send.run(context).await,
            Self::Request(command) => command.run(context).await,
            Self::Insight(command) => command.run(context).await,
            Self::Notify(command) => command.run(context).await,
            Self::Ticket(command) => command.run(context).await,
            Self::Join(join) => join.run(context).await,
            Self::Leave => ticket::run_leave(context).await,
            Self::Runner(runner) => runner.run(context).await,
            Self::Mcp => mcp::serve(context).await,
            Self::Skill(command) => command.run(context),
            Self::Hook(command) => command.run(context).await,
            Self::Doctor(doctor) => doctor.run(context).await,
            Self::Init(init) => init.run(context).await,
            Self::Session(command) => command.run(context).await,
            Self::Attach(which) => which.attach(context).await,
            Self::Provider(command) => command.run(context).await,
            Self::Project(command) => command.run(context).await,
            Self::Node(command) => command.run(context).await,
            Self::Person(command) => command.run(context).await,
            Self::Login(join) => space::login(join, context).await,
            Self::Space(command) => command.run(context),
            Self::Whoami => person::whoami(context).await,
            Self::Server(command) => command.run(context).await,
            Self::Completions { shell } => reference::completions(shell, context),
            Self::Man { folder } => reference::man(&folder, context),
        }
    }
}
