//! A task's memory, of which a partial aggregate gets only what the processor's cache holds.
//!
//! Refused more, it hands its groups on and starts afresh. Hot groups still shrink to a row each time, and the others
//! are merged after the shuffle, in buckets that fit the cache too.

use std::fmt::{Display, Formatter};
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

const PARTIAL_AGGREGATE_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct TaskPool {
    shared: FairSpillPool,
    has_refused: AtomicBool,
}

impl TaskPool {
    pub fn new(bytes: usize) -> Self {
        Self { shared: FairSpillPool::new(bytes), has_refused: AtomicBool::new(false) }
    }
}

impl Display for TaskPool {
    fn fmt(&self, f: &mut Formatter) -> std::fmt::Result {
        self.shared.fmt(f)
    }
}

impl MemoryPool for TaskPool {
    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let is_outgrown = reservation.size() > PARTIAL_AGGREGATE_BYTES
            && reservation.consumer().name().starts_with("PartialHashAggregate");
        // An aggregate fails if it is also refused what its emptied table needs.
        if is_outgrown && !self.has_refused.swap(true, Ordering::Relaxed) {
            return resources_err!("a partial aggregate has outgrown the cache");
        }
        self.has_refused.store(false, Ordering::Relaxed);
        self.shared.try_grow(reservation, additional)
    }

    fn name(&self) -> &str {
        self.shared.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shared.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shared.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.shared.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.shared.shrink(reservation, shrink);
    }

    fn reserved(&self) -> usize {
        self.shared.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.shared.memory_limit()
    }
}
