//! The tables of broadcast sides that an executor has built, which it keeps from one task to the next.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use unskew_engine::operators::BuiltParts;

/// No executor is told that a stage has ended, so it frees a table that no task has used for this long.
const IDLE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Shelf {
    by_id: Mutex<HashMap<u128, Weak<BuiltParts>>>,
    /// The tables of the last tasks that had any, and when each task ended.
    recent: Mutex<VecDeque<(Instant, Vec<Arc<BuiltParts>>)>>,
}

/// The tables of one task.
#[derive(Debug)]
pub struct Tables {
    shelf: Arc<Shelf>,
    used: Mutex<Vec<Arc<BuiltParts>>>,
}

impl Tables {
    pub fn new(shelf: &Arc<Shelf>) -> Arc<Self> {
        Arc::new(Self { shelf: Arc::clone(shelf), used: Mutex::default() })
    }

    pub fn get(&self, id: u128, parts: usize) -> Arc<BuiltParts> {
        let mut by_id = self.shelf.by_id.lock();
        by_id.retain(|_, table| table.strong_count() > 0);
        let table = by_id.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| BuiltParts::new(parts));
        by_id.insert(id, Arc::downgrade(&table));
        self.used.lock().push(Arc::clone(&table));
        table
    }

    /// Keeps them for later tasks, in place of those of the task that ended so many tasks ago.
    pub fn keep(&self, tasks: usize) {
        let used = std::mem::take(&mut *self.used.lock());
        if used.is_empty() {
            return;
        }
        let mut recent = self.shelf.recent.lock();
        recent.push_front((Instant::now(), used));
        recent.truncate(tasks);
        let shelf = Arc::clone(&self.shelf);
        tokio::spawn(async move {
            tokio::time::sleep(IDLE).await;
            shelf.recent.lock().retain(|(ended, _)| ended.elapsed() < IDLE);
        });
    }
}
