//! The bound plan: a tree of a few operators, whose columns are ids.
//!
//! Most nodes pass on all of their input's columns and add their own, so no node says which ones to keep. A
//! [`Scope`](crate::scope::Scope) says which a query can name, and lowering drops those that nothing reads.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use unskew_plan::{FileFact, Parts};

use datafusion_catalog::TableProvider;
use datafusion_common::JoinType;
use unskew_functions::{Column, Expr, Op, SortKey};
use unskew_plan::python::{Callee, Mode};

#[derive(Clone)]
pub struct Plan {
    node: Arc<Node>,
    pub traits: Traits,
    /// What the job has asked for, until a node that Spark would shuffle for.
    pub parts: Option<Parts<Column>>,
    /// After a `repartition` without a count, for as long. Only `mapInPandas` and its like can tell.
    pub together: Option<Together>,
}

/// Which rows share a partition.
#[derive(Clone, PartialEq)]
pub enum Together {
    /// Those that agree in this hash of the keys.
    By(Column),
    /// Those of one task, since a Python function has had them brought together.
    InTasks,
}

impl Together {
    pub fn column(&self) -> Option<&Column> {
        if let Together::By(hash) = self { Some(hash) } else { None }
    }
}

/// What holds for a whole tree.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// The number of nodes, with a shared one counted at each use.
    pub size: usize,
    /// Whether it reads the row of an enclosing query.
    pub is_correlated: bool,
    pub is_volatile: bool,
    /// Whether two runs may differ, as a `LIMIT` without an order or a sum of doubles may.
    pub may_vary: bool,
    /// Whether it reads the previous round of a recursion that is still being defined.
    pub is_recursive: bool,
    /// How many of the [`FileFact`]s its rows can give.
    pub file_facts: usize,
}

pub enum Node {
    OneRow,
    /// It has a column for each of the table's.
    Scan {
        name: String,
        table: Arc<dyn TableProvider>,
        columns: Vec<Expr>,
        /// The same table, with a further column for each of its [`FileFact`]s.
        with_facts: Option<Arc<dyn TableProvider>>,
    },
    Compute(Plan, Vec<Definition>),
    /// Gives only these columns. With new ids for each use, one plan can stand in a query many times.
    Select(Plan, Vec<Definition>),
    Filter(Plan, Expr),
    /// A mark join adds the column that says whether a left row has a match.
    Join {
        left: Plan,
        right: Plan,
        kind: JoinType,
        condition: Option<Expr>,
        mark: Option<Column>,
    },
    /// Gives only its keys and aggregates.
    Aggregate {
        input: Plan,
        keys: Vec<Definition>,
        aggregates: Vec<Definition>,
    },
    Window(Plan, Vec<Definition>),
    /// Repeats each row for the elements of a generator's array.
    Generate(Plan, Definition),
    /// Gives only its own columns.
    Python(PythonStep),
    Sort(Plan, Vec<SortKey>),
    Limit {
        input: Plan,
        skip: usize,
        fetch: Option<usize>,
    },
    /// Gives only its own columns.
    Union {
        branches: Vec<Output>,
        columns: Vec<Expr>,
    },
    /// A plan that may stand in the tree several times. Where that is worth it or needed, it is computed once.
    Shared(Shared),
    Recursion(Recursion),
    /// The rows that a recursion's last round gave.
    PreviousRound {
        id: StepId,
        columns: Vec<Expr>,
    },
}

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub column: Column,
    pub value: Expr,
}

/// A plan, and the values that are taken from each of its rows.
#[derive(Clone)]
pub struct Output {
    pub plan: Plan,
    pub values: Vec<Expr>,
}

/// A Python function that turns rows into others.
pub struct PythonStep {
    pub input: Plan,
    pub callee: Arc<Callee>,
    pub mode: Mode,
    /// Each under the name that the function sees.
    pub arguments: Vec<(String, Expr)>,
    pub groups: Option<PythonGroups>,
    pub columns: Vec<Expr>,
}

pub struct PythonGroups {
    pub keys: Vec<Expr>,
    pub order: Vec<SortKey>,
}

pub struct Shared {
    pub id: StepId,
    pub rows: Output,
    /// Whether all uses must see the same rows.
    pub must_agree: bool,
}

pub struct Recursion {
    pub id: StepId,
    pub anchor: Output,
    /// Runs until it gives no rows.
    pub round: Output,
    pub previous_round: StepId,
    pub columns: Vec<Expr>,
    pub max_levels: Option<u64>,
    pub max_rows: Option<u64>,
}

/// Names a part of a query that may be run ahead of the rest. A part's id is greater than those of the parts it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(u64);

impl StepId {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Definition {
    pub fn new(name: &str, value: Expr) -> Self {
        Self { column: Column::new(name), value }
    }

    /// Under the name of the first column that the value reads.
    pub fn of(value: Expr) -> Self {
        let column = Column::new(value.columns().first().map_or("value", |column| column.name()));
        Self { column, value }
    }

    /// The column, as later nodes read it.
    pub fn reference(&self) -> Expr {
        Expr::column(self.column.clone(), self.value.data_type().clone(), self.value.nullable())
    }
}

impl From<Node> for Plan {
    fn from(node: Node) -> Self {
        let may_vary = matches!(node, Node::Aggregate { .. } | Node::Window(..) | Node::Limit { .. });
        let is_recursive = matches!(node, Node::PreviousRound { .. });
        let mut traits = Traits { size: 1, may_vary, is_recursive, ..Traits::default() };
        for input in node.inputs() {
            traits.size = traits.size.saturating_add(input.traits.size);
            traits.is_correlated |= input.traits.is_correlated;
            traits.is_volatile |= input.traits.is_volatile;
            traits.may_vary |= input.traits.may_vary;
            traits.is_recursive |= input.traits.is_recursive && !matches!(node, Node::Recursion(_));
        }
        for expr in node.expressions() {
            traits.is_correlated |= expr.has_outer();
            traits.is_volatile |= expr.is_volatile();
        }
        if let Node::Python(step) = &node {
            traits.is_volatile |= !step.callee.function.is_deterministic;
            // What it gives may depend on where its input is cut.
            traits.may_vary = true;
        }
        traits.may_vary |= traits.is_volatile;
        traits.file_facts = node.file_facts();
        Self { parts: node.parts(), together: node.together(), node: Arc::new(node), traits }
    }
}

impl Node {
    fn file_facts(&self) -> usize {
        match self {
            Node::Scan { with_facts: Some(table), .. } => {
                FileFact::ALL.iter().filter(|fact| table.schema().index_of(fact.column()).is_ok()).count()
            }
            Node::Aggregate { .. } | Node::Recursion(_) | Node::Python(_) => 0,
            Node::Join { left, kind: JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark, .. } => {
                left.traits.file_facts
            }
            _ => self.inputs().iter().map(|input| input.traits.file_facts).max().unwrap_or(0),
        }
    }

    fn parts(&self) -> Option<Parts<Column>> {
        let [input] = self.inputs()[..] else { return None };
        match self {
            // One part needs no shuffle.
            Node::Aggregate { .. } | Node::Window(..) | Node::Sort(..) | Node::Limit { .. } => {
                input.parts.as_ref().filter(|parts| parts.count() == 1).map(|_| Parts::Even(1))
            }
            Node::Python(PythonStep { groups: Some(_), .. }) => None,
            // Each part has become a task, and the next function is to see the same ones.
            Node::Python(_) => input.parts.as_ref().map(|parts| Parts::AtMost(parts.count())),
            _ => input.parts.clone(),
        }
    }

    fn together(&self) -> Option<Together> {
        match self {
            Node::Compute(input, _) | Node::Select(input, _) | Node::Filter(input, _) | Node::Generate(input, _) => {
                input.together.clone()
            }
            Node::Shared(shared) => shared.rows.plan.together.clone(),
            Node::Python(PythonStep { input, groups: None, .. }) => input.together.as_ref().map(|_| Together::InTasks),
            _ => None,
        }
    }

    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Node::OneRow | Node::Scan { .. } | Node::PreviousRound { .. } => Vec::new(),
            Node::Compute(input, _)
            | Node::Select(input, _)
            | Node::Filter(input, _)
            | Node::Aggregate { input, .. }
            | Node::Window(input, _)
            | Node::Generate(input, _)
            | Node::Python(PythonStep { input, .. })
            | Node::Sort(input, _)
            | Node::Limit { input, .. } => vec![input],
            Node::Join { left, right, .. } => vec![left, right],
            Node::Union { branches, .. } => branches.iter().map(|branch| &branch.plan).collect(),
            Node::Shared(shared) => vec![&shared.rows.plan],
            Node::Recursion(recursion) => vec![&recursion.anchor.plan, &recursion.round.plan],
        }
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Node::Compute(_, definitions) | Node::Select(_, definitions) | Node::Window(_, definitions) => {
                definitions.iter().map(|definition| &definition.value).collect()
            }
            Node::Aggregate { keys, aggregates, .. } => {
                keys.iter().chain(aggregates).map(|definition| &definition.value).collect()
            }
            Node::Filter(_, condition) => vec![condition],
            Node::Join { condition, .. } => condition.iter().collect(),
            Node::Generate(_, element) => vec![&element.value],
            Node::Python(step) => step.expressions(),
            Node::Sort(_, keys) => keys.iter().map(|key| &key.value).collect(),
            Node::Union { branches, .. } => branches.iter().flat_map(|branch| &branch.values).collect(),
            Node::Recursion(recursion) => recursion.anchor.values.iter().chain(&recursion.round.values).collect(),
            Node::OneRow | Node::Scan { .. } | Node::Limit { .. } | Node::Shared(_) | Node::PreviousRound { .. } => {
                Vec::new()
            }
        }
    }
}

impl PythonStep {
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut values: Vec<_> = self.arguments.iter().map(|(_, value)| value).collect();
        if let Some(PythonGroups { keys, order }) = &self.groups {
            values.extend(keys.iter().chain(order.iter().map(|key| &key.value)));
        }
        values
    }
}

impl Plan {
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Independent columns share a node, so that a hundred `withColumn` steps make one projection.
    pub fn compute(self, definitions: Vec<Definition>) -> Plan {
        if definitions.is_empty() {
            return self;
        }
        if let Node::Compute(input, earlier) = self.node()
            && input.parts == self.parts
            && input.together == self.together
        {
            let read: HashSet<_> = definitions.iter().flat_map(|definition| definition.value.columns()).collect();
            let defined: HashSet<_> = definitions.iter().map(|definition| &definition.column).collect();
            if !earlier.iter().any(|earlier| read.contains(&earlier.column) || defined.contains(&earlier.column)) {
                return Node::Compute(input.clone(), [&earlier[..], &definitions].concat()).into();
            }
        }
        Node::Compute(self, definitions).into()
    }

    pub fn in_parts(self, parts: Option<Parts<Column>>) -> Plan {
        Plan { parts, together: None, ..self }
    }

    /// Rows that were together stay so.
    pub fn in_at_most(self, parts: u32) -> Plan {
        Plan { parts: Some(Parts::AtMost(parts)), ..self }
    }

    pub fn together_by(self, hash: Column) -> Plan {
        Plan { together: Some(Together::By(hash)), ..self }
    }

    pub fn placed_like(self, other: &Plan) -> Plan {
        Plan { parts: other.parts.clone(), together: other.together.clone(), ..self }
    }

    pub fn filter(self, tests: Vec<Expr>) -> Plan {
        if tests.is_empty() { self } else { Node::Filter(self, Expr::all(tests)).into() }
    }

    pub fn join(self, kind: JoinType, right: Plan, tests: Vec<Expr>) -> Plan {
        let condition = (!tests.is_empty()).then(|| Expr::all(tests));
        Node::Join { left: self, right, kind, condition, mark: None }.into()
    }

    pub fn aggregate(self, keys: Vec<Definition>, aggregates: Vec<Definition>) -> Plan {
        Node::Aggregate { input: self, keys, aggregates }.into()
    }

    pub fn limit(self, skip: usize, fetch: Option<usize>) -> Plan {
        Node::Limit { input: self, skip, fetch }.into()
    }

    /// Allows the plan to be computed once for all its uses.
    pub fn shared(self, must_agree: bool) -> Plan {
        let rows = Output { values: self.columns(), plan: self };
        Node::Shared(Shared { id: StepId::next(), rows, must_agree }).into()
    }

    /// Every column that it gives.
    #[recursive::recursive]
    pub fn columns(&self) -> Vec<Expr> {
        let after = |mut columns: Vec<Expr>, added: &[Definition]| {
            columns.extend(added.iter().map(Definition::reference));
            columns
        };
        match self.node() {
            Node::OneRow => Vec::new(),
            Node::Scan { columns, .. } | Node::Union { columns, .. } | Node::PreviousRound { columns, .. } => {
                columns.clone()
            }
            Node::Recursion(recursion) => recursion.columns.clone(),
            Node::Python(step) => step.columns.clone(),
            Node::Shared(shared) => shared.rows.values.clone(),
            Node::Compute(input, added) | Node::Window(input, added) => after(input.columns(), added),
            Node::Generate(input, element) => after(input.columns(), std::slice::from_ref(element)),
            Node::Select(_, selected) => after(Vec::new(), selected),
            Node::Aggregate { keys, aggregates, .. } => after(after(Vec::new(), keys), aggregates),
            Node::Filter(input, _) | Node::Sort(input, _) | Node::Limit { input, .. } => input.columns(),
            Node::Join { left, right, kind, mark, .. } => {
                let mut columns = left.columns();
                match (kind, mark) {
                    (_, Some(mark)) => columns.push(Expr::column(mark.clone(), unskew_plan::Type::Boolean, false)),
                    (JoinType::LeftSemi | JoinType::LeftAnti, _) => {}
                    _ => columns.extend(right.columns()),
                }
                columns
            }
        }
    }

    /// What a column is computed from, if that is done in this node or in a chain of single inputs beneath it.
    pub fn definition_of(&self, column: &Column) -> Option<&Expr> {
        let mut plan = self;
        loop {
            if let Node::Compute(_, definitions) = plan.node()
                && let Some(definition) = definitions.iter().find(|definition| definition.column == *column)
            {
                return Some(&definition.value);
            }
            let [input] = plan.node().inputs()[..] else { return None };
            plan = input;
        }
    }

    /// Whether a column is plainly a constant under another name.
    #[recursive::recursive]
    pub fn is_constant(&self, column: &Column) -> bool {
        match self.node() {
            Node::Compute(input, definitions) | Node::Select(input, definitions) => {
                match definitions.iter().find(|definition| definition.column == *column) {
                    Some(Definition { value, .. }) => {
                        value.is_constant() || value.as_column().is_some_and(|source| input.is_constant(source))
                    }
                    None => input.is_constant(column),
                }
            }
            Node::Shared(shared) => shared.rows.plan.is_constant(column),
            _ => false,
        }
    }

    /// Visits the nodes from the root. `Break` passes over a node's inputs.
    #[recursive::recursive]
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Plan) -> ControlFlow<()>) {
        if visitor(self).is_continue() {
            for input in self.node().inputs() {
                input.visit(visitor);
            }
        }
    }

    /// What it reads from enclosing queries.
    pub fn outer_references(&self) -> HashSet<Column> {
        let mut found = HashSet::new();
        self.visit(&mut |plan| {
            if !plan.traits.is_correlated {
                return ControlFlow::Break(());
            }
            for expr in plan.node().expressions() {
                expr.visit(&mut |part| {
                    if let Op::Outer(parameter) = part.op() {
                        found.insert(parameter.clone());
                    }
                    if part.has_outer() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                });
            }
            ControlFlow::Continue(())
        });
        found
    }
}

impl Output {
    /// The same rows under new ids, for one more use of the plan.
    pub fn renamed(&self) -> Output {
        let selected: Vec<_> = self.values.iter().cloned().map(Definition::of).collect();
        let values = selected.iter().map(Definition::reference).collect();
        Output { plan: Node::Select(self.plan.clone(), selected).into(), values }
    }

    /// Allows the rows to be computed once for all their uses. The values must be columns.
    pub fn shared(self, must_agree: bool) -> Output {
        let values = self.values.clone();
        Output { plan: Node::Shared(Shared { id: StepId::next(), rows: self, must_agree }).into(), values }
    }
}
