//! Runs parts of a query that do not depend on each other at the same time, and keeps track of what waits for what.

use futures::{StreamExt, TryStreamExt, stream};

use super::state::{Driver, Waits};

/// More would hold more memory, and fill no more slots.
const PARTS_AT_ONCE: usize = 16;

impl Driver {
    /// Gives each part a driver of its own. The results are in the parts' order, and the first failure stops the others.
    pub async fn together<P, T, E, F>(&self, parts: Vec<P>, work: impl Fn(Driver, P) -> F) -> Result<Vec<T>, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let before = self.waits.take();
        let mut running = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let waits = Waits::default();
            waits.add(before.clone());
            let outcome = work(Driver { waits: waits.clone(), ..self.clone() }, part);
            running.push(async move { Ok((index, outcome.await?, waits)) });
        }
        if running.is_empty() {
            self.waits.add(before);
        }
        let mut done: Vec<_> = stream::iter(running).buffer_unordered(PARTS_AT_ONCE).try_collect().await?;
        done.sort_by_key(|(index, ..)| *index);
        done.iter().for_each(|(.., waits)| self.waits.add(waits.take()));
        Ok(done.into_iter().map(|(_, outcome, _)| outcome).collect())
    }
}
