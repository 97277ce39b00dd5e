//! The live page of `serve` and `sql`.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use unskew::{Error, Session};
use unskew_activity::{Activity, OPERATION_CANCELED};
use unskew_cluster::{Member, Members, SchedulerUrl};
use unskew_session::{Asked, error_of};
use unskew_tls::Protocols;
use unskew_ui::{Executor, Executors, Server, Site};

use crate::args::{Setup, Sql};
use crate::logs;
use crate::stop::{Stop, failure};

pub fn token(flag: Option<&String>) -> Option<String> {
    flag.cloned().or_else(|| std::env::var("SPARK_CONNECT_AUTHENTICATE_TOKEN").ok())
}

/// Only an address that was asked for must be free. Several servers on one machine need not all have a page.
pub async fn open(
    activity: &Arc<Activity>,
    address: Option<SocketAddr>,
    token: Option<String>,
    setup: &Setup,
) -> Result<Option<Server>, Stop> {
    let is_local = address.is_none_or(|address| address.ip().is_loopback());
    if token.as_ref().map_or(!is_local, String::is_empty) {
        let cause = "the live page shows keys and cancels queries, so a --ui other than loopback needs a --token, \
                     which cannot be empty";
        return Err(Error::Setting(cause.to_owned()).into());
    }
    let executors = setup.cluster.as_ref().map(|url| executors(url, setup)).transpose()?;
    let site = Site { activity: Arc::clone(activity), token, executors };
    // The page's guard reads the header `Host`, which HTTP/2 does not have.
    let tls = setup.tls.acceptor(Protocols::Http1)?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    if !is_local && tls.is_none() {
        logs::warning("the live page and its token cross the network in the clear; give --tls-cert and --tls-key");
    }
    match (site.serve(address, tls).await, address) {
        (Ok(server), _) => {
            logs::info(format_args!("the live page is at {scheme}://{}", server.address));
            Ok(Some(server))
        }
        (Err(cause), Some(address)) => Err(failure(&format!("cannot serve the live page on {address}"), cause)),
        (Err(cause), None) => {
            logs::warning(format_args!("there is no live page, because {cause}; name an address with --ui"));
            Ok(None)
        }
    }
}

fn executors(url: &str, setup: &Setup) -> Result<Executors, Stop> {
    let members = Members::new(&SchedulerUrl::parse(url, setup.tls.network()?)?)?;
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
            Some(_) => open(&activity, options.ui, token(options.token.as_ref()), &options.setup).await?,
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
        let asked = Asked { source: "unskew sql".to_owned(), action: None, destination: None, texts, is_lazy: false };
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
