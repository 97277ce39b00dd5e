//! The interactive shell. A statement runs when its line ends in `;`, and Ctrl-C stops it without leaving.

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use unskew::Session;
use unskew_tables::Receipt;

use crate::args::Sql;
use crate::live::Watcher;
use crate::logs::note;
use crate::script::run_script;
use crate::stop::{Stop, failure, interruptible};

pub async fn run(session: &mut Session, options: &Sql, watcher: &Watcher) -> Result<(), Stop> {
    let mut editor = DefaultEditor::new().map_err(|error| failure("cannot open the terminal", error))?;
    note("End a statement with ; and leave with Ctrl-D. SHOW TABLES; lists the tables.");
    let mut script = String::new();
    loop {
        match editor.readline(if script.is_empty() { "unskew> " } else { "     -> " }) {
            Ok(line) if script.is_empty() && matches!(line.trim().trim_end_matches(';'), "exit" | "quit") => {
                return Ok(());
            }
            Ok(line) if script.is_empty() && line.trim().is_empty() => {}
            Ok(line) => script += &(line + "\n"),
            Err(ReadlineError::Interrupted) => script.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failure("cannot read the terminal", error)),
        }
        if !script.trim_end().ends_with(';') {
            continue;
        }
        let script = std::mem::take(&mut script);
        let _ = editor.add_history_entry(script.trim_end());
        match interruptible(run_script(session, options, watcher, &script, &Receipt::default())).await {
            Ok(()) => {}
            Err(Stop::Failed(error)) => note(format_args!("error: {error}")),
            Err(Stop::Signal(2)) => note("stopped"),
            Err(stop) => return Err(stop),
        }
    }
}
