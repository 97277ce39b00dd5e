//! Neighbouring joins as relations and the conditions between them, without the order in which they were written.
//!
//! `a JOIN b ON a.x = b.x LEFT JOIN c ON b.y = c.y` has three relations, the equality of `a.x` and `b.x`, and an
//! attachment: `c` may be joined only by that left join, to any rows that hold `b`.
//!
//! Columns are numbered through all relations, and expressions here read them by those numbers.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;
use unskew_tables::only_compares;

use super::Join;
use crate::Plan;
use crate::driver::columns::{column_of, columns_in, renumbered};

/// Further joins form graphs of their own.
const MAX_JOINS: usize = 31;

/// A set of the graph's relations, with a bit for each.
pub type Members = u64;

pub fn is_within(part: Members, whole: Members) -> bool {
    part & !whole == 0
}

/// A test of inner joins, which holds wherever it is made.
pub struct Condition {
    pub test: PhysicalExprRef,
    pub members: Members,
    pub columns: Vec<usize>,
}

/// Two keys of inner joins. Each is one column.
pub struct Equality {
    pub keys: [PhysicalExprRef; 2],
    pub columns: [usize; 2],
    /// The same for all equalities that imply one between each other's keys.
    pub class: usize,
}

/// A join that must stay as it is, but may come earlier or later. Its right side is one relation.
pub struct Attachment {
    pub relation: Members,
    /// What its left side must hold.
    pub needs: Members,
    pub join_type: JoinType,
    pub null_equality: NullEquality,
    pub on: Vec<[PhysicalExprRef; 2]>,
    pub filter: Option<PhysicalExprRef>,
    /// The columns that it reads.
    pub columns: Vec<usize>,
    pub mark: Option<usize>,
}

/// A relation as it was written.
pub struct Leaf {
    pub plan: Plan,
    pub members: Members,
    pub columns: Vec<usize>,
}

pub struct Graph {
    /// All columns. Any may be NULL, because it may come to lie above an outer join.
    pub schema: Schema,
    /// The relation that each belongs to.
    pub owners: Vec<Members>,
    pub equalities: Vec<Equality>,
    pub conditions: Vec<Condition>,
    pub attachments: Vec<Attachment>,
    /// The columns of the result.
    pub output: Vec<usize>,
    pub output_schema: SchemaRef,
}

impl Graph {
    pub fn of(root: Join) -> Result<(Self, Vec<Leaf>)> {
        let output_schema = Arc::clone(&root.schema);
        let mut parts = Parts::default();
        let (output, _) = parts.add_join(root)?;
        let Parts { fields, owners, leaves, equalities, conditions, attachments, .. } = parts;
        let schema = Schema::new(fields);
        Ok((Self { schema, owners, equalities, conditions, attachments, output, output_schema }, leaves))
    }

    pub fn schema_of(&self, columns: &[usize]) -> Result<SchemaRef> {
        Ok(Arc::new(self.schema.project(columns)?))
    }

    /// Whether a relation may be joined only by its attachment.
    pub fn attachment_of(&self, members: Members) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.relation == members)
    }

    /// Whether a column is still read once some relations have been joined.
    pub fn is_needed(&self, column: usize, joined: Members) -> bool {
        let is_open = |members| !is_within(members, joined);
        let in_equality =
            |it: &Equality| it.columns.contains(&column) && it.columns.iter().any(|c| is_open(self.owners[*c]));
        self.output.contains(&column)
            || self.equalities.iter().any(in_equality)
            || self.conditions.iter().any(|it| is_open(it.members) && it.columns.contains(&column))
            || self.attachments.iter().any(|it| is_open(it.relation) && it.columns.contains(&column))
    }
}

#[derive(Default)]
struct Parts {
    fields: Vec<Field>,
    owners: Vec<Members>,
    leaves: Vec<Leaf>,
    joins: usize,
    equalities: Vec<Equality>,
    conditions: Vec<Condition>,
    attachments: Vec<Attachment>,
}

/// The columns that a node gives, and the relations beneath it.
type Added = (Vec<usize>, Members);

/// Whether only joins, and what can be moved among them, lie between a node and the next join. A full join pads both sides.
fn can_be_opened(node: &Plan) -> bool {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        projection.expr().iter().all(|column| column.expr.is::<Column>()) && can_be_opened(projection.input())
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        node.fetch().is_none() && can_move(filter.predicate()) && can_be_opened(filter.input())
    } else {
        Join::of(node).is_some_and(|join| join.join_type != JoinType::Full)
    }
}

/// A test that can fail must not meet rows that an earlier join would have dropped. With `a(1, 0)`, `b(2)` and `c(3)`,
/// `a JOIN b ON a.k = b.k JOIN c ON 1 / a.v = c.w` has no row, and would divide by zero if `c` came first.
fn can_move(test: &PhysicalExprRef) -> bool {
    only_compares(test) && split_conjunction(test).into_iter().all(|term| !collect_columns(term).is_empty())
}

impl Parts {
    fn add(&mut self, node: &Plan) -> Result<Added> {
        if self.joins >= MAX_JOINS || !can_be_opened(node) {
            return Ok(self.add_leaf(node));
        }
        if let Some(join) = Join::of(node) {
            return self.add_join(join);
        }
        let (columns, members) = self.add(node.children()[0])?;
        let kept = if let Some(filter) = node.downcast_ref::<FilterExec>() {
            self.add_conditions(&self.numbered(filter.predicate(), &columns)?);
            filter.projection().as_deref().map(<[usize]>::to_vec)
        } else {
            let input = node.children()[0].schema();
            node.downcast_ref::<ProjectionExec>()
                .map(|it| it.expr().iter().filter_map(|c| column_of(&c.expr, &input)).collect())
        };
        Ok((kept.map_or(columns.clone(), |kept| kept.into_iter().map(|index| columns[index]).collect()), members))
    }

    fn add_column(&mut self, field: &Field, owner: Members) -> usize {
        self.fields.push(field.clone().with_nullable(true));
        self.owners.push(owner);
        self.fields.len() - 1
    }

    fn add_leaf(&mut self, node: &Plan) -> Added {
        let members = 1 << self.leaves.len();
        let columns = node.schema().fields().iter().map(|field| self.add_column(field, members)).collect_vec();
        self.leaves.push(Leaf { plan: Arc::clone(node), members, columns: columns.clone() });
        (columns, members)
    }

    fn add_join(&mut self, join: Join) -> Result<Added> {
        self.joins += 1;
        let is_mirrored = join.kind().status[0].is_none() && join.kind().status[1].is_some();
        let join = if is_mirrored { join.swapped(join.inputs.each_ref()) } else { join }.with_distinct_keys()?;
        let tests = join.on.iter().flatten().chain(join.filter.iter().map(|filter| filter.expression()));
        let is_safe = tests.into_iter().all(can_move);
        let has_plain_keys =
            join.on.iter().all(|key| (0..2).all(|side| column_of(&key[side], &join.inputs[side].schema()).is_some()));
        let is_free = join.join_type == JoinType::Inner
            && join.null_equality == NullEquality::NullEqualsNothing
            && is_safe
            && has_plain_keys;

        let (left, left_members) = match join.join_type {
            JoinType::Full => self.add_leaf(&join.inputs[0]),
            _ => self.add(&join.inputs[0])?,
        };
        let (right, right_members) = if is_free { self.add(&join.inputs[1])? } else { self.add_leaf(&join.inputs[1]) };
        let key = |key: &[PhysicalExprRef; 2]| Ok([self.numbered(&key[0], &left)?, self.numbered(&key[1], &right)?]);
        let on: Vec<_> = join.on.iter().map(key).collect::<Result<_>>()?;
        let filter = join.filter.as_ref().map(|filter| {
            let origins = filter.column_indices().iter();
            let read = origins.map(|it| if it.side == JoinSide::Left { left[it.index] } else { right[it.index] });
            self.numbered(filter.expression(), &read.collect_vec())
        });
        let filter = filter.transpose()?;

        let is_marking = join.join_type == JoinType::LeftMark;
        let mark = is_marking.then(|| self.add_column(&Field::new("mark", DataType::Boolean, false), right_members));
        if is_free {
            for keys in on {
                self.add_equality(keys);
            }
            filter.iter().for_each(|filter| self.add_conditions(filter));
        } else {
            let columns = columns_in(on.iter().flatten().chain(&filter));
            let read = self.members_of(&columns) & left_members;
            let needs = if is_safe && read != 0 { read } else { left_members };
            let Join { join_type, null_equality, .. } = join;
            self.attachments.push(Attachment {
                relation: right_members,
                needs,
                join_type,
                null_equality,
                on,
                filter,
                columns,
                mark,
            });
        }
        let shown =
            left.into_iter().chain(right.into_iter().filter(|_| join.kind().has_pairs)).chain(mark).collect_vec();
        Ok((join.projection.iter().map(|index| shown[*index]).collect(), left_members | right_members))
    }

    fn add_equality(&mut self, keys: [PhysicalExprRef; 2]) {
        let class = self.equalities.len();
        let shares_key = |other: &&Equality| other.keys.iter().any(|key| keys.contains(key));
        let merged = self.equalities.iter().filter(shares_key).map(|other| other.class).collect_vec();
        for other in self.equalities.iter_mut().filter(|other| merged.contains(&other.class)) {
            other.class = class;
        }
        self.equalities.push(Equality { columns: keys.each_ref().map(|key| columns_in([key])[0]), keys, class });
    }

    fn add_conditions(&mut self, tests: &PhysicalExprRef) {
        for test in split_conjunction(tests) {
            let columns = columns_in([test]);
            self.conditions.push(Condition { test: Arc::clone(test), members: self.members_of(&columns), columns });
        }
    }

    fn members_of(&self, columns: &[usize]) -> Members {
        columns.iter().fold(0, |members, column| members | self.owners[*column])
    }

    /// An expression on a node's columns, which have these numbers in the graph.
    fn numbered(&self, expr: &PhysicalExprRef, columns: &[usize]) -> Result<PhysicalExprRef> {
        renumbered(expr, |index| Ok(Column::new(self.fields[columns[index]].name(), columns[index])))
    }
}
