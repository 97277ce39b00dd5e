//! `unskew serve`.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use unskew::Session;
use unskew_diagnose::history::Run;
use unskew_tls::Protocols;

use crate::args::Serve;
use crate::stop::Stop;
use crate::{live, logs, records};

pub async fn run(session: &mut Session, options: &Serve) -> Result<(), Stop> {
    let history = options.history.clone();
    let stores = session.engine().stores();
    let recorder = move |job: String, profile| {
        let history = history.clone();
        let stores = Arc::clone(&stores);
        let saved = async move { records::save(&stores, history.as_deref(), &Run::of_query(job, profile)).await };
        // The query has succeeded, so a history that cannot be written is no reason to fail it.
        saved
            .map(|outcome| {
                if let Err(Stop::Failed(error)) = outcome {
                    logs::warning(error)
                }
            })
            .boxed()
    };
    let activity = Arc::default();
    let token = live::token(options.token.as_ref());
    let _page = match options.no_ui {
        true => None,
        false => live::open(&activity, options.ui, token.clone(), &options.setup).await?,
    };
    let tls = options.setup.tls.acceptor(Protocols::Http2)?;
    if tls.is_none() && !options.bind.ip().is_loopback() {
        logs::warning("queries, rows and the token cross the network in the clear; give --tls-cert and --tls-key");
    }
    if options.setup.tls.tls_ca.is_some() && options.setup.cluster.is_none() {
        logs::warning("--tls-ca is only for a --cluster; clients are asked for the --token, and not for a certificate");
    }
    let url = format!("sc://{}{}", options.bind, if tls.is_some() { "/;use_ssl=true" } else { "" });
    let options = unskew_connect::Options {
        bind: options.bind,
        token,
        tls,
        activity,
        session_timeout: Duration::from_millis(options.session_timeout as u64),
        recorder: Arc::new(recorder),
    };
    logs::info(format_args!("unskew serve starting; set SPARK_REMOTE={url}"));
    Ok(unskew_connect::serve(session.engine().clone(), options).await?)
}
