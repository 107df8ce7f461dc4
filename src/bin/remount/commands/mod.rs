//! One module for each command.

mod doctor;
mod harness;
mod models;
mod reply;
mod route;
mod run;
mod session;
mod status;
mod stream;
mod turns;

use clap::CommandFactory;

use crate::{
    args::{Cli, Command, Cooldown, Harness, Route, Session},
    exit::{Exit, Result},
    host::Host,
    terminal,
};

pub(crate) async fn dispatch(Cli { command, common }: Cli) -> Result {
    let mut host = Host::new(common)?;
    let exit = match command {
        Command::Run(args) => run::run(&mut host, args).await,
        Command::Turns => turns::list(&mut host).await,
        Command::Resume(args) => turns::resume(&mut host, args).await,
        Command::Route(Route::Test(args)) => route::test(&mut host, args).await,
        Command::Harness(Harness::List { detail }) => harness::list(&mut host, detail),
        Command::Models(args) => models::show(&mut host, args),
        Command::Status(args) => status::show(&mut host, args).await,
        Command::Session(Session::List) => session::list(&mut host).await,
        Command::Session(Session::Show { id }) => session::show(&mut host, &id).await,
        Command::Session(Session::Reset { id }) => session::reset(&mut host, &id).await,
        Command::Cooldown(Cooldown::Clear) => status::clear_pauses(&mut host).await,
        Command::Doctor(args) => doctor::examine(&mut host, args).await,
        Command::Schema => terminal::write_json(&remount::Config::json_schema()).map(|()| Exit::Success),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "remount", &mut script);
            terminal::write(script).map(|()| Exit::Success)
        }
    };
    host.close().await;
    exit
}
