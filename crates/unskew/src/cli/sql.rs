//! `unskew sql`: runs a script, and keeps what was asked for of each query.

use std::io::IsTerminal;

use unskew::Session;
use unskew_tables::Receipt;

use crate::args::{Mode, Sql};
use crate::live::Watcher;
use crate::logs::note;
use crate::script::run_script;
use crate::setup::{read_script, settle_writes};
use crate::shell;
use crate::stop::{Stop, interruptible};

pub async fn run(session: &mut Session, options: &Sql) -> Result<(), Stop> {
    let watcher = Watcher::new(options).await?;
    if options.script.sql.is_none() && options.script.file.is_none() && std::io::stdin().is_terminal() {
        return shell::run(session, options, &watcher).await;
    }
    let stores = session.engine().stores();
    let receipt = Receipt::default();
    let running =
        async { run_script(session, options, &watcher, &read_script(&stores, &options.script).await?, &receipt).await };
    let Err(stop) = interruptible(running).await else { return Ok(()) };
    settle_writes().await;
    // A scheduler repeats a run that failed, which would write the rows again.
    match stop {
        Stop::Signal(_) if receipt.is_signed() => note("warning: the signal came too late to stop the write"),
        Stop::Failed(error) if receipt.is_signed() && matches!(options.mode, Mode::Append) => {
            note(format_args!("warning: the rows were appended, but what followed failed: {error}"));
        }
        stop => return Err(stop),
    }
    Ok(())
}
