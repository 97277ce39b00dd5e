//! The state of translating one request, and what it notes on the way.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use unskew_plan::{PlanId, Relation, Semantics};

use crate::proto;
use crate::session::Session;

/// The SQL that a request held, from which an error quotes.
pub type Texts = Arc<Mutex<Vec<Arc<str>>>>;

pub struct Translator {
    pub(super) session: Arc<Session>,
    pub(super) engine: unskew_session::Session,
    pub(super) semantics: Semantics,
    pub(super) texts: Texts,
    pub(super) runtime: Handle,
    /// Cancelled once nobody waits for the result.
    pub(super) abandoned: CancellationToken,
    pub(super) reads_caches: bool,
    /// The DataFrames that subqueries may name, the innermost last.
    pub(super) references: Vec<Arc<proto::Relation>>,
    pub(super) depth: usize,
    pub(super) nodes: usize,
    pub(super) outline: Outline,
}

/// What a query's profile is filed under.
#[derive(Default)]
pub struct Outline {
    /// The DataFrames on which the user may have called the action.
    pub outermost: Vec<PlanId>,
    pub observations: Vec<Observation>,
    shape: DefaultHasher,
}

/// What `observe` asks for.
pub struct Observation {
    pub name: String,
    pub id: Option<PlanId>,
    /// One row.
    pub metrics: Relation,
}

impl Outline {
    /// The same for plans that differ only in their literals and paths.
    pub fn shape(&self) -> u32 {
        self.shape.finish() as u32
    }

    pub(crate) fn note(&mut self, feature: impl Hash) {
        feature.hash(&mut self.shape);
    }
}

pub fn plan_id(message: &proto::Relation) -> Option<PlanId> {
    message.common.as_ref()?.plan_id
}
