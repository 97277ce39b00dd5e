//! The `unskew` command.

mod advise;
mod args;
mod check;
mod cluster;
mod demo;
mod diagnose;
mod failure;
mod json_log;
mod live;
mod logs;
mod print;
mod privacy;
mod progress;
mod records;
mod script;
#[cfg(feature = "serve")]
mod serve;
mod setup;
mod shell;
mod sql;
mod stop;
mod tls;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};
use self::logs::note;
use self::setup::{builder, in_session};
use self::stop::{Stop, failure, interruptible};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The driver recurses as deeply as a plan is nested.
const STACK_BYTES: usize = 256 << 20;

fn main() {
    let command = Cli::parse().command;
    let work = move || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES / 4).enable_all().build();
        let runtime = runtime.unwrap_or_else(|error| exit(Err(failure("cannot start", error))));
        exit(runtime.block_on(run(command)))
    };
    let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(|thread| thread.join());
    std::process::exit(1);
}

async fn run(command: Command) -> Result<(), Stop> {
    privacy::hide_values(command.redacts_keys());
    if let Some(options) = command.logging() {
        logs::start(options);
    }
    match command {
        Command::Demo(demo) => {
            let mut session = builder(&demo.machine).build()?;
            let outcome = interruptible(demo::run(&mut session, &demo)).await;
            session.close().await;
            outcome
        }
        Command::Sql(options) => in_session(&options.setup, async |session| sql::run(session, &options).await).await,
        Command::Check(options) => {
            in_session(&options.setup, async |session| interruptible(check::run(session, &options)).await).await
        }
        Command::Keys(options) => {
            in_session(&options.setup, async |session| interruptible(advise::keys(session, &options)).await).await
        }
        Command::Salt(options) => {
            in_session(&options.setup, async |session| interruptible(advise::salt(session, &options)).await).await
        }
        #[cfg(feature = "serve")]
        Command::Serve(options) => {
            in_session(&options.setup, async |session| interruptible(serve::run(session, &options)).await).await
        }
        #[cfg(not(feature = "serve"))]
        Command::Serve { .. } => {
            Err(failure("this build has no `serve`", "install with pip, or build with --features serve"))
        }
        Command::Doctor(options) => interruptible(diagnose::doctor(&options)).await,
        Command::History(options) => diagnose::history(&options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "unskew", &mut script);
            print::text(script).await
        }
        Command::Scheduler(options) => interruptible(cluster::scheduler(options)).await,
        // Ballista takes the signals itself, and tells the scheduler that the executor is leaving.
        Command::Executor(options) => cluster::executor(options).await,
    }
}

fn exit(outcome: Result<(), Stop>) -> ! {
    std::process::exit(match outcome {
        Ok(()) | Err(Stop::PipeClosed) => 0,
        Err(Stop::Signal(number)) => 128 + number,
        Err(Stop::Found(finding)) => {
            note(format_args!("check failed: {finding}"));
            3
        }
        Err(Stop::Failed(error)) => {
            logs::error(&error);
            if error.is_about_setting { 2 } else { 1 }
        }
    })
}
