//! A task's memory, of which a partial aggregate gets only what the processor's cache holds.
//!
//! Refused more, it hands its groups on and starts afresh. Hot groups still shrink to a row each time, and the others
//! are merged after the shuffle, in buckets that fit the cache too.

use std::fmt::{Display, Formatter};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::Plan;
use crate::operators::least_row_bytes;

/// Wide groups get more, or an aggregate by a few thousand long names would shrink nothing.
const PARTIAL_AGGREGATE_BYTES: RangeInclusive<usize> = 4 << 20..=32 << 20;
/// The bytes grow with the square of a group's width beyond this, because its strings lie outside that width.
const NARROW_GROUP_BYTES: usize = 32;

#[derive(Debug)]
pub struct TaskPool {
    shared: FairSpillPool,
    partial_aggregate_bytes: usize,
    has_refused: AtomicBool,
}

impl TaskPool {
    pub fn new(bytes: usize, plan: &Plan) -> Self {
        let (least, most) = PARTIAL_AGGREGATE_BYTES.into_inner();
        let partial_aggregate_bytes =
            (least / NARROW_GROUP_BYTES.pow(2)).saturating_mul(widest_group(plan).pow(2)).clamp(least, most);
        Self { shared: FairSpillPool::new(bytes), partial_aggregate_bytes, has_refused: AtomicBool::new(false) }
    }
}

fn widest_group(plan: &Plan) -> usize {
    let own = if plan.is::<AggregateExec>() { least_row_bytes(&plan.schema()) as usize } else { 0 };
    plan.children().first().map_or(0, |input| widest_group(input)).max(own)
}

impl Display for TaskPool {
    fn fmt(&self, f: &mut Formatter) -> std::fmt::Result {
        self.shared.fmt(f)
    }
}

impl MemoryPool for TaskPool {
    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let is_outgrown = reservation.size() > self.partial_aggregate_bytes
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
