//! `unskew scheduler` and `unskew executor`.

use std::sync::Arc;

use unskew_cluster::{ExecutorOptions, SchedulerUrl, run_executor, run_scheduler};
use unskew_engine::resources::Resources;
use unskew_session::FunctionCodec;

use crate::args::{Executor, Scheduler};
use crate::logs;
use crate::stop::Stop;

pub async fn scheduler(Scheduler { bind, tls, .. }: Scheduler) -> Result<(), Stop> {
    let network = tls.for_server(bind)?;
    logs::info(format_args!("unskew scheduler starting on {bind}"));
    Ok(run_scheduler(bind, network).await?)
}

pub async fn executor(options: Executor) -> Result<(), Stop> {
    let Executor { scheduler, bind, advertise, slots, work_dir, memory_limit, allow_python, tls, .. } = options;
    let scheduler = SchedulerUrl::parse(&scheduler, tls.for_server(bind)?)?;
    let resources = Resources::new(slots, memory_limit, work_dir)?;
    let scratch = resources.scratch.path().to_owned();
    logs::info(format_args!("unskew executor starting on {bind}"));
    let functions = Arc::new(FunctionCodec::new(unskew_library::registry()));
    let options =
        ExecutorOptions { scheduler, bind, host: advertise, resources, functions, allows_python: allow_python };
    let outcome = run_executor(options).await;
    let _ = std::fs::remove_dir_all(scratch);
    Ok(outcome?)
}
