//! The driver of one query. The other files each add the steps for one kind of operator.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use unskew_core::settings::Tuning;
use unskew_stores::Stores;

use crate::backend::Runner;
use crate::record::Record;

#[derive(Clone)]
pub struct Driver {
    pub(super) runner: Arc<dyn Runner>,
    pub(super) tuning: Tuning,
    pub(super) record: Arc<Record>,
    pub(super) stores: Arc<Stores>,
    pub(super) waits: Waits,
}

/// The last stages that one line of work has waited for. Its next stage cannot start before they have ended.
#[derive(Clone, Default)]
pub(super) struct Waits(Arc<Mutex<BTreeSet<u32>>>);

impl Waits {
    pub fn take(&self) -> BTreeSet<u32> {
        std::mem::take(&mut self.0.lock())
    }

    pub fn add(&self, stages: impl IntoIterator<Item = u32>) {
        self.0.lock().extend(stages);
    }
}
