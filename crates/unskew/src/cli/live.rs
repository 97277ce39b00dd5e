//! The live page of `serve` and `sql`.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use unskew::{Error, Session};
use unskew_activity::{Activity, OPERATION_CANCELED};
use unskew_cluster::{Member, Members};
use unskew_session::{Asked, error_of};
use unskew_ui::{Executor, Executors, Server, Site};

use crate::args::Sql;
use crate::{Stop, failure, logs};

pub fn token(flag: Option<&String>) -> Option<String> {
    flag.cloned().or_else(|| std::env::var("SPARK_CONNECT_AUTHENTICATE_TOKEN").ok())
}

/// Only an address that was asked for must be free. Several servers on one machine need not all have a page.
pub async fn open(
    activity: &Arc<Activity>,
    address: Option<SocketAddr>,
    token: Option<String>,
    cluster: Option<&str>,
) -> Result<Option<Server>, Stop> {
    let is_local = address.is_none_or(|address| address.ip().is_loopback());
    if token.as_ref().map_or(!is_local, String::is_empty) {
        let cause = "the live page shows keys and cancels queries, so a --ui other than loopback needs a --token, \
                     which cannot be empty";
        return Err(Error::Setting(cause.to_owned()).into());
    }
    let site = Site { activity: Arc::clone(activity), token, executors: cluster.map(executors).transpose()? };
    match (site.serve(address).await, address) {
        (Ok(server), _) => {
            logs::info(format_args!("the live page is at http://{}", server.address));
            Ok(Some(server))
        }
        (Err(cause), Some(address)) => Err(failure(&format!("cannot serve the live page on {address}"), cause)),
        (Err(cause), None) => {
            logs::warning(format_args!("there is no live page, because {cause}; name an address with --ui"));
            Ok(None)
        }
    }
}

fn executors(cluster: &str) -> Result<Executors, Stop> {
    let members = Members::of_cluster(cluster)?;
    Ok(Arc::new(move || {
        let members = Arc::clone(&members);
        let executor = |Member { address, slots, version }| Executor { address, slots, version };
        async move { Ok(members.in_service().await.map_err(error_of)?.into_iter().map(executor).collect()) }.boxed()
    }))
}

/// Shows the statements of `unskew sql` on a page, if one was asked for.
pub struct Watcher {
    activity: Arc<Activity>,
    page: Option<Server>,
}

impl Watcher {
    pub async fn new(options: &Sql) -> Result<Self, Stop> {
        let activity = Arc::default();
        let page = match options.ui {
            Some(_) => {
                open(&activity, options.ui, token(options.token.as_ref()), options.setup.cluster.as_deref()).await?
            }
            None => None,
        };
        Ok(Self { activity, page })
    }

    pub async fn watch<T>(
        &self,
        session: &mut Session,
        sql: &str,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        if self.page.is_none() {
            return work(session).await;
        }
        let text: Arc<str> = sql.into();
        let texts = Box::new(move || vec![Arc::clone(&text)]);
        let asked = Asked { source: "unskew sql".to_owned(), action: None, texts, is_lazy: false };
        let subject = session.engine().subject(asked);
        // The page hears an error, and the caller the stop itself.
        let mut stopped = None;
        let work = async {
            work(session).await.map_err(|stop| match stopped.insert(stop) {
                Stop::Failed(failure) => failure.error().clone(),
                _ => OPERATION_CANCELED.error("nobody reads the rows"),
            })
        };
        let outcome = self.activity.watch(subject, work).await;
        outcome.map_err(|error| stopped.unwrap_or_else(|| error.into()))
    }
}
