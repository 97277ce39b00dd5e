//! `unskew doctor` and `unskew history`.

use futures::{StreamExt, stream};
use unskew::Error;
use unskew_diagnose::history::{History, Limits, Run};
use unskew_diagnose::report::Page;
use unskew_diagnose::text::printable;
use unskew_diagnose::{Application, Diagnosis};
use unskew_stores::Stores;

use crate::args::{self, Prose, Trends};
use crate::logs::note;
use crate::setup::stores;
use crate::stop::{Stop, failure};
use crate::{print, privacy, records};

const RUNS_READ_AT_ONCE: usize = 16;

pub async fn read_log(stores: &Stores, log: &str) -> Result<Application, Stop> {
    let scratch = unskew_tables::Scratch::new(&std::env::temp_dir(), "unskew-")
        .map_err(|error| failure("temporary folder", error))?;
    let path = unskew_tables::local_copy(stores, log, scratch.path()).await?;
    let read =
        tokio::task::spawn_blocking(move || Application::read(&path)).await.map_err(|error| failure(log, error))?;
    let application = read.map_err(|error| Error::Query(printable(&error.to_string())))?;
    application.warnings.iter().for_each(|warning| note(format_args!("warning: {}", printable(warning))));
    Ok(application)
}

pub async fn doctor(options: &args::Doctor) -> Result<(), Stop> {
    let stores = stores(&options.access).await?;
    let application = read_log(&stores, &options.log).await?;
    let baseline = match &options.baseline {
        Some(log) => Some(read_log(&stores, log).await?),
        None => None,
    };
    let diagnosis = Diagnosis::new(&application, baseline.as_ref(), options.max_imbalance);
    if let Some(path) = &options.records.report {
        records::write_page(&stores, path, &diagnosis.page(&application)).await?;
    }
    records::save(
        &stores,
        options.records.history.as_deref(),
        &Run::of_application(options.records.job.clone(), &application, &diagnosis),
    )
    .await?;
    print::text(match options.format {
        Prose::Table => diagnosis.text(),
        Prose::Json => records::json(&diagnosis)?,
    })
    .await?;
    let is_costly = |lost_ms| lost_ms >= 1000 * u64::from(options.max_lost_seconds);
    match diagnosis.findings.iter().find(|finding| options.check && finding.is_skew() && is_costly(finding.lost_ms)) {
        Some(finding) => Err(Stop::Found(finding.title())),
        None => Ok(()),
    }
}

/// Only the newest of the runs that `is_wanted` keeps its profile, because profiles are large.
async fn read_runs(
    stores: &Stores,
    folder: &str,
    is_wanted: impl Fn(&Run) -> bool,
) -> Result<(Vec<Run>, Option<Run>), Stop> {
    let files = unskew_tables::list_folder(stores, folder).await?.into_iter().filter(|file| file.ends_with(".json"));
    let read = |file: String| async move {
        let run = unskew_stores::read_file(stores, &file).await.map_err(|error| Error::from(error).to_string());
        (run.and_then(|json| Run::parse(&json)), file)
    };
    let mut read = stream::iter(files).map(read).buffered(RUNS_READ_AT_ONCE);
    let mut runs = Vec::new();
    let mut wanted = None::<Run>;
    while let Some((run, file)) = read.next().await {
        match run {
            Ok(mut run) => {
                privacy::clear_run(&mut run);
                if run.profile.is_some()
                    && is_wanted(&run)
                    && wanted.as_ref().is_none_or(|kept| kept.time_ms <= run.time_ms)
                {
                    wanted = Some(run.clone());
                }
                run.profile = None;
                runs.push(run);
            }
            Err(cause) => note(printable(&format!("warning: {file} is passed over: {}", privacy::message(&cause)))),
        }
    }
    Ok((runs, wanted))
}

pub async fn history(options: &args::History) -> Result<(), Stop> {
    let stores = stores(&options.access).await?;
    let is_of_job = |run: &Run| options.job.as_ref().is_none_or(|job| *job == run.job);
    let (mut runs, wanted) =
        read_runs(&stores, &options.dir, |run| is_of_job(run) && options.run.as_ref().is_none_or(|id| *id == run.id))
            .await?;
    runs.retain(is_of_job);
    if runs.is_empty() {
        let of_job = options.job.as_ref().map(|job| format!(" of the job {job}")).unwrap_or_default();
        return Err(failure(
            &options.dir,
            format!("there is no saved run{of_job}; commands save theirs with --history"),
        ));
    }
    if let Some(path) = &options.report {
        let profile = wanted
            .and_then(|run| run.profile)
            .ok_or_else(|| failure(&options.dir, "there is no such saved query to report"))?;
        records::write_page(&stores, path, &Page::of_query(profile)).await?;
    }
    let limits = Limits {
        jump: options.max_jump,
        new_key_share: options.max_share,
        time_limit_ms: options.time_limit,
        horizon_days: options.horizon_days,
    };
    let history = History::new(runs, &limits);
    print::text(match options.format {
        Trends::Table => history.text(),
        Trends::Json => records::json(&history)?,
        Trends::Prometheus => history.prometheus(),
    })
    .await?;
    match history.jobs.iter().filter(|job| !job.flags.is_empty()).count() {
        flagged if options.check && flagged > 0 => Err(Stop::Found(format!("{flagged} job(s) are flagged"))),
        _ => Ok(()),
    }
}
