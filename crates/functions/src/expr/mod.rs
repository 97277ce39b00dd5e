//! An expression whose names are resolved and whose type is known.

mod constructors;
mod lower;
mod op;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion_common::ScalarValue;
use unskew_plan::{Result, Type};

pub use self::constructors::scalar_of;
pub use self::lower::Leaves;
pub use self::op::{Aggregate, Aggregator, Column, Frame, Generated, Op, SortKey, Window};

/// Cheap to clone, hash and compare. Nullability is no part of its identity, because an outer join changes it.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Node>);

#[derive(Debug)]
struct Node {
    op: Op,
    data_type: Type,
    nullable: bool,
    /// What follows sums up the whole tree, so that no question about it needs a walk.
    hash: u64,
    size: usize,
    holds: Holds,
}

/// The kinds of operation that occur in a tree.
#[derive(Clone, Copy, Debug, Default)]
struct Holds {
    column: bool,
    outer: bool,
    variable: bool,
    row_id: bool,
    aggregate: bool,
    window: bool,
    subquery: bool,
    generator: bool,
    kernel: bool,
    python: bool,
    nondeterministic: bool,
}

impl Holds {
    fn of(op: &Op) -> Self {
        Self {
            column: matches!(op, Op::Column(_)),
            outer: matches!(op, Op::Outer(_)),
            variable: matches!(op, Op::Variable(_)),
            row_id: matches!(op, Op::RowId),
            aggregate: matches!(op, Op::GroupingId(_)) || matches!(op, Op::Aggregate(call) if call.window.is_none()),
            window: matches!(op, Op::Aggregate(call) if call.window.is_some()),
            subquery: matches!(op, Op::Subquery { .. }),
            generator: matches!(op, Op::Generate(..)),
            kernel: matches!(op, Op::Kernel { .. }),
            python: matches!(op, Op::Python { .. }),
            nondeterministic: matches!(op, Op::Python { callee, .. } if !callee.function.is_deterministic),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            column: self.column || other.column,
            outer: self.outer || other.outer,
            variable: self.variable || other.variable,
            row_id: self.row_id || other.row_id,
            aggregate: self.aggregate || other.aggregate,
            window: self.window || other.window,
            subquery: self.subquery || other.subquery,
            generator: self.generator || other.generator,
            kernel: self.kernel || other.kernel,
            python: self.python || other.python,
            nondeterministic: self.nondeterministic || other.nondeterministic,
        }
    }
}

impl Expr {
    pub fn new(op: Op, data_type: Type, nullable: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        op.hash(&mut hasher);
        let children = op.children();
        let size = children.iter().fold(1, |size: usize, child| size.saturating_add(child.size()));
        let holds = children.iter().fold(Holds::of(&op), |holds, child| holds.and(child.0.holds));
        Self(Arc::new(Node { op, data_type, nullable, hash: hasher.finish(), size, holds }))
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn data_type(&self) -> &Type {
        &self.0.data_type
    }

    pub fn nullable(&self) -> bool {
        self.0.nullable
    }

    pub fn with_nullable(&self, nullable: bool) -> Self {
        if nullable == self.nullable() {
            return self.clone();
        }
        Self::new(self.op().clone(), self.data_type().clone(), nullable)
    }

    /// The number of operations.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The value of a literal as it was written. `CAST(1 AS INT)` is constant, but no literal.
    pub fn as_literal(&self) -> Option<&ScalarValue> {
        if let Op::Literal(value) = self.op() { Some(value) } else { None }
    }

    pub fn as_column(&self) -> Option<&Column> {
        if let Op::Column(column) = self.op() { Some(column) } else { None }
    }

    /// Whether the value is known before any row is read.
    pub fn is_constant(&self) -> bool {
        let Holds { column, outer, variable, row_id, aggregate, window, subquery, generator, python, .. } =
            self.0.holds;
        if column || outer || row_id || aggregate || window || subquery || generator || python {
            return false;
        }
        !variable || self.free_leaves().is_empty()
    }

    /// Whether equal rows may have different values.
    pub fn is_volatile(&self) -> bool {
        self.0.holds.row_id || self.0.holds.nondeterministic
    }

    /// Whether the value depends on the row's place, as a random number does.
    pub fn has_row_id(&self) -> bool {
        self.0.holds.row_id
    }

    /// Apart from aggregates.
    pub fn has_python(&self) -> bool {
        self.0.holds.python
    }

    pub fn has_column(&self) -> bool {
        self.0.holds.column
    }

    pub fn has_outer(&self) -> bool {
        self.0.holds.outer
    }

    /// Apart from those over a window.
    pub fn has_aggregate(&self) -> bool {
        self.0.holds.aggregate
    }

    pub fn has_window(&self) -> bool {
        self.0.holds.window
    }

    pub fn has_subquery(&self) -> bool {
        self.0.holds.subquery
    }

    pub fn has_generator(&self) -> bool {
        self.0.holds.generator
    }

    /// Only kernels raise errors.
    pub fn may_fail(&self) -> bool {
        self.0.holds.kernel
    }

    /// Visits the tree from its root. `Break` passes over an expression's children.
    #[recursive::recursive]
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Expr) -> ControlFlow<()>) {
        if visitor(self).is_continue() {
            for child in self.op().children() {
                child.visit(visitor);
            }
        }
    }

    /// Replaces the topmost parts for which `replace` has a replacement.
    #[recursive::recursive]
    pub fn replace(&self, replace: &mut dyn FnMut(&Expr) -> Result<Option<Expr>>) -> Result<Expr> {
        match replace(self)? {
            Some(replacement) => Ok(replacement),
            None => self.map_children(&mut |child| child.replace(replace)),
        }
    }

    /// The same operation on other operands of the same types.
    pub fn map_children(&self, change: &mut dyn FnMut(&Expr) -> Result<Expr>) -> Result<Expr> {
        let mut op = self.op().clone();
        let mut has_changed = false;
        let mut nullable = self.nullable();
        let propagates_nulls = op.may_propagate_nulls();
        for child in op.children_mut() {
            let changed = change(child)?;
            has_changed |= !Arc::ptr_eq(&changed.0, &child.0);
            nullable |= propagates_nulls && changed.nullable() && !child.nullable();
            *child = changed;
        }
        Ok(if has_changed { Self::new(op, self.data_type().clone(), nullable) } else { self.clone() })
    }

    /// The columns of its own relation that the expression reads.
    pub fn columns(&self) -> Vec<&Column> {
        let mut columns = Vec::new();
        self.visit(&mut |part| {
            columns.extend(part.as_column());
            if part.has_column() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        columns
    }

    fn is_member_of_column(&self) -> bool {
        matches!(self.op(), Op::Member(owner, _) if owner.as_column().is_some() || owner.is_member_of_column())
    }

    /// What the expression takes from outside itself, each once. Of a struct, that is only the members that it reads.
    pub fn free_leaves(&self) -> Vec<Expr> {
        let mut leaves: Vec<Expr> = Vec::new();
        let mut add = |leaf: &Expr| {
            if !leaves.contains(leaf) {
                leaves.push(leaf.clone());
            }
        };
        self.visit(&mut |part| {
            match part.op() {
                Op::Lambda { parameters, body } => {
                    body.free_leaves().iter().filter(|leaf| !parameters.contains(leaf)).for_each(&mut add);
                }
                op if op.is_leaf() || part.is_member_of_column() => add(part),
                _ => return ControlFlow::Continue(()),
            }
            ControlFlow::Break(())
        });
        leaves
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.hash == other.0.hash && self.data_type() == other.data_type() && self.op() == other.op())
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}
