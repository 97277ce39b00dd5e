//! A DataFrame's messages as an unresolved plan.
//!
//! Most messages map to one step, and the binder gives their names a meaning. Three things are done here, because they
//! depend on the session: a source is opened once for each DataFrame, a cached DataFrame gets its cache, and `pivot`
//! without values queries them.

mod combine;
mod expression;
mod grouping;
mod literal;
mod local;
mod names;
mod parts;
mod python;
mod reshaping;
mod sampling;
mod sources;
mod statistics;
mod steps;
mod translator;
mod window;

use std::sync::Arc;
use unskew_plan::relation::Distribution;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use unskew_core::variables::Author;
use unskew_plan::relation::{DataFrameStep, Step};
use unskew_plan::{CallSite, PlanId, Position, Relation, Result, fail};

pub use self::literal::constant_at;
pub use self::sources::{SqlCommand, file_format};
pub use self::translator::{Observation, Outline, Texts, Translator, plan_id};
use crate::conditions::{INVALID, OPERATION_CANCELED, given, unsupported};
use crate::proto::{self, origin::Function, relation::RelType};
use crate::session::Session;

/// The codec limits a message's depth, but subqueries are named by their ids, and can repeat or contain themselves.
const MAX_DEPTH: usize = 1024;
const MAX_NODES: usize = 5_000_000;
/// An action wraps its DataFrame in at most this many steps.
const ACTION_STEPS: usize = 2;

impl Translator {
    pub fn new(
        session: Arc<Session>,
        engine: unskew_session::Session,
        texts: Texts,
        abandoned: CancellationToken,
    ) -> Result<Self> {
        Ok(Self {
            session,
            semantics: engine.semantics()?,
            engine,
            texts,
            runtime: Handle::current(),
            abandoned,
            reads_caches: true,
            references: Vec::new(),
            depth: 0,
            nodes: 0,
            outline: Outline::default(),
        })
    }

    pub fn into_outline(self) -> Outline {
        self.outline
    }

    pub fn relation(&mut self, message: &proto::Relation) -> Result<Relation> {
        let id = plan_id(message);
        if self.depth <= ACTION_STEPS {
            self.outline.outermost.extend(id);
        }
        let mut relation = self.nested(|translator| translator.step(message))?;
        if let Some(id) = id.filter(|_| self.reads_caches)
            && let Some(cache) = self.session.caches.scan(id)?
        {
            relation = relation.then(Step::DataFrame(DataFrameStep::Cached(cache.into_handle())));
        }
        // A message that adds no step, such as a hint, is still a DataFrame of its own.
        if relation.id.is_some() {
            relation = relation.then(Step::Distribute(Distribution::Unchanged));
        }
        let position = message.common.as_ref().and_then(|common| position(&common.origin));
        Ok(Relation { id, position: position.or(relation.position), kind: relation.kind })
    }

    /// For a plan that is only shown, since a cache is computed as soon as its scan is planned.
    pub fn relation_without_caches(&mut self, message: &proto::Relation) -> Result<Relation> {
        self.reads_caches = false;
        self.relation(message)
    }

    fn input(&mut self, message: &Option<Box<proto::Relation>>) -> Result<Relation> {
        self.relation(given(message)?)
    }

    fn step(&mut self, message: &proto::Relation) -> Result<Relation> {
        let kind = given(&message.rel_type)?;
        self.outline.note(std::mem::discriminant(kind));
        match kind {
            RelType::Read(_) | RelType::Sql(_) => self.source(message),
            RelType::WithRelations(with) if sources::is_sql(with) => self.source(message),
            RelType::WithRelations(with) => self.with_references(with),
            RelType::LocalRelation(rows) => self.local_rows(rows),
            RelType::CachedLocalRelation(rows) => self.uploaded_rows(rows),
            RelType::ChunkedCachedLocalRelation(rows) => self.uploaded_chunks(rows),
            RelType::CachedRemoteRelation(checkpoint) => self.checkpoint(checkpoint),
            RelType::Range(range) => Ok(sources::range(range)),
            RelType::UnresolvedTableValuedFunction(call) => self.table_function(call),
            RelType::CommonInlineUserDefinedTableFunction(call) => self.python_table(call),
            RelType::Catalog(request) => self.created_table(request),

            RelType::Project(step) => self.project(step),
            RelType::WithColumns(step) => self.with_columns(step),
            RelType::WithColumnsRenamed(step) => self.rename(step),
            RelType::ToDf(step) => self.rename_all(step),
            RelType::Drop(step) => self.drop_columns(step),
            RelType::SubqueryAlias(step) => self.alias(step),
            RelType::Filter(step) => self.filter(step),
            RelType::Sort(step) => self.sort(step),
            RelType::Limit(step) => self.limit(step),
            RelType::Offset(step) => self.offset(step),
            RelType::Deduplicate(step) => self.deduplicate(step),
            RelType::FillNa(step) => self.fill_nulls(step),
            RelType::DropNa(step) => self.drop_nulls(step),
            RelType::Replace(step) => self.replace(step),
            RelType::Sample(step) => self.sample(step),
            RelType::Aggregate(step) => self.aggregate(step),
            RelType::Unpivot(step) => self.unpivot(step),
            RelType::Join(step) => self.join(step),
            RelType::LateralJoin(step) => self.lateral_join(step),
            RelType::SetOp(step) => self.set_operation(step),
            RelType::Hint(step) => self.hint(step),
            RelType::Repartition(step) => self.repartition(step),
            RelType::RepartitionByExpression(step) => self.repartition_by(step),
            RelType::ToSchema(step) => self.reconcile(step),
            RelType::Transpose(step) => self.transpose(step),
            RelType::Crosstab(step) => self.crosstab(step),
            RelType::Parse(step) => self.parse_records(step),
            RelType::CollectMetrics(step) => self.observe(step, plan_id(message)),
            RelType::Summary(step) => self.summary(step),
            RelType::Describe(step) => self.describe(step),
            RelType::Cov(step) => self.statistic_of_pair(&step.input, "covar_samp", [&step.col1, &step.col2], 0.0),
            RelType::Corr(step) if step.method.as_deref().is_some_and(|method| method != "pearson") => {
                unsupported("another correlation than Pearson's")
            }
            RelType::Corr(step) => self.statistic_of_pair(&step.input, "corr", [&step.col1, &step.col2], f64::NAN),
            RelType::ApproxQuantile(step) => self.quantiles(step),
            RelType::FreqItems(step) => self.frequent_items(step),
            RelType::SampleBy(step) => self.sample_by(step),
            RelType::MapPartitions(step) => self.map_partitions(step),
            RelType::GroupMap(step) => self.map_groups(step),
            RelType::CoGroupMap(step) => self.map_cogroups(step),

            RelType::ShowString(_) | RelType::HtmlString(_) | RelType::Tail(_) => {
                unsupported("show and tail within another DataFrame")
            }
            RelType::AsOfJoin(_) => unsupported("as-of joins"),
            RelType::NearestByJoin(_) => unsupported("nearestByJoin"),
            RelType::Zip(_) => unsupported("zip"),
            RelType::RelationChanges(_) => unsupported("reading a table's changes"),
            RelType::CommonInlineUserDefinedDataSource(_) => unsupported("Python data sources"),
            RelType::WithWatermark(_) | RelType::ApplyInPandasWithState(_) => unsupported("streaming"),
            RelType::MlRelation(_) => unsupported("ML"),
            RelType::Extension(_) | RelType::Unknown(_) => unsupported("extensions of Spark Connect"),
        }
    }

    fn with_references(&mut self, message: &proto::WithRelations) -> Result<Relation> {
        let outer = self.references.len();
        self.references.extend(message.references.iter().cloned().map(Arc::new));
        let root = self.input(&message.root);
        self.references.truncate(outer);
        root
    }

    fn referenced(&mut self, id: PlanId) -> Result<Relation> {
        let found = self.references.iter().rev().find(|reference| plan_id(reference) == Some(id)).cloned();
        let Some(reference) = found else { return fail!(INVALID, "a subquery's DataFrame is not part of the request") };
        self.relation(&reference)
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.nodes += 1;
        if self.depth >= MAX_DEPTH || self.nodes > MAX_NODES {
            return fail!(INVALID, "the plan is nested deeper than {MAX_DEPTH}, or has more than {MAX_NODES} parts");
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    /// SQL of the client's, with its `${variables}` filled in.
    fn text(&self, written: &str) -> Result<Arc<str>> {
        let text: Arc<str> = self.engine.substitute(written, Author::Client)?.into();
        self.texts.lock().push(Arc::clone(&text));
        Ok(text)
    }

    /// For a step whose plan depends on its input's columns. Reading the result in its place binds nothing twice.
    fn bind(&self, relation: &Relation) -> Result<unskew_session::Bound> {
        self.wait(self.engine.bind(relation))
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.runtime.block_on(self.abandoned.run_until_cancelled(work));
        outcome.unwrap_or_else(|| fail!(OPERATION_CANCELED, "the query was interrupted"))
    }
}

fn position(origin: &Option<proto::Origin>) -> Option<Position> {
    let Some(Function::PythonOrigin(origin)) = &origin.as_ref()?.function else { return None };
    Some(Position::Program(Arc::new(CallSite { method: origin.fragment.clone(), place: origin.call_site.clone() })))
}
