use std::future::pending;
use std::sync::Arc;

use futures::FutureExt;
use unskew_core::progress::Progress;
use unskew_plan::{Error, Result};

use crate::registry::KEPT_QUERIES;
use crate::{Activity, Description, OPERATION_CANCELED, Outcome, Subject, carrying_current, note_run};

struct Lazy(bool);

impl Subject for Lazy {
    fn describe(&self) -> Description {
        Description::default()
    }

    fn describe_error(&self, error: &Error) -> String {
        error.condition().name.to_string()
    }

    fn is_lazy(&self) -> bool {
        self.0
    }
}

fn outcomes(activity: &Activity) -> Vec<Option<Outcome>> {
    activity.entries().iter().map(|entry| entry.ending().map(|ending| ending.outcome)).collect()
}

async fn endless() -> Result<()> {
    note_run(Progress::default);
    pending().await
}

#[tokio::test]
async fn a_panic_fails_its_query_and_no_other() {
    let activity = Activity::default();
    let mut other = activity.watch(Arc::new(Lazy(false)), endless()).boxed();
    assert!(other.as_mut().now_or_never().is_none());
    let error = activity.watch::<()>(Arc::new(Lazy(false)), async { panic!("a bug") }).await.unwrap_err();
    assert_eq!(error.condition().name, "INTERNAL_ERROR");
    assert_eq!(outcomes(&activity), [None, Some(Outcome::Failed)]);
    let metrics = activity.metrics().unwrap();
    assert!(metrics.contains("unskew_queries_total{outcome=\"failed\"} 1\n"), "{metrics}");
    assert!(metrics.contains("unskew_queries_running 1\n"), "{metrics}");

    activity.entries()[0].cancel();
    assert!(other.await.unwrap_err().is(&OPERATION_CANCELED));
    assert_eq!(outcomes(&activity), [Some(Outcome::Cancelled), Some(Outcome::Failed)]);
}

#[tokio::test]
async fn dropped_work_is_cancelled_and_its_session_let_go() {
    let activity = Activity::default();
    let subject = Arc::new(Lazy(false));
    assert!(activity.watch(Arc::clone(&subject) as _, endless()).now_or_never().is_none());
    assert_eq!(outcomes(&activity), [Some(Outcome::Cancelled)]);
    assert_eq!(activity.entries()[0].runs().len(), 1);
    assert_eq!(Arc::strong_count(&subject), 1);
}

#[tokio::test]
async fn a_lazy_query_is_listed_only_if_it_runs_a_plan_on_any_thread() {
    let activity = Activity::default();
    activity.watch(Arc::new(Lazy(true)), async { Ok(()) }).await.unwrap();
    assert_eq!(outcomes(&activity), []);
    let elsewhere = async {
        std::thread::spawn(carrying_current(|| note_run(Progress::default))).join().unwrap();
        Ok(())
    };
    activity.watch(Arc::new(Lazy(true)), elsewhere).await.unwrap();
    assert_eq!(outcomes(&activity), [Some(Outcome::Succeeded)]);
}

#[tokio::test]
async fn the_oldest_ended_queries_are_forgotten() {
    let activity = Activity::default();
    for _ in 0..=KEPT_QUERIES {
        activity.watch(Arc::new(Lazy(false)), async { Ok(()) }).await.unwrap();
    }
    assert!(activity.find(1).is_none() && activity.find(2).is_some());
}
