//! Walks a plan for the functions and tables that it names. Binding would stop at the first that is missing.

use unskew_plan::changes::{Action, ChangeRows};
use unskew_plan::relation::{Distribution, GroupingElement, JoinCriteria, Pipe, RelationKind, Step};
use unskew_plan::{Call, Expr, ExprKind, Position, Relation, SortKey, Window};

pub struct Mention<'a, Name: ?Sized> {
    pub name: &'a Name,
    pub position: &'a Option<Position>,
}

#[derive(Default)]
pub struct Mentions<'a> {
    pub functions: Vec<Mention<'a, str>>,
    pub table_functions: Vec<Mention<'a, str>>,
    pub tables: Vec<Mention<'a, [String]>>,
}

impl<'a> Mentions<'a> {
    pub fn relation(&mut self, relation: &'a Relation) {
        let position = &relation.position;
        match &relation.kind {
            RelationKind::Table { name, .. } => self.tables.push(Mention { name, position }),
            RelationKind::Values(rows) => self.all(rows.iter().flatten()),
            RelationKind::Function(call) => {
                self.table_functions.push(Mention { name: &call.name, position });
                self.operands(call);
            }
            RelationKind::Join(join) => {
                self.relation(&join.left);
                self.relation(&join.right);
                if let JoinCriteria::On(condition) = &join.criteria {
                    self.expr(condition);
                }
            }
            RelationKind::SetOperation(operation) => {
                self.relation(&operation.left);
                self.relation(&operation.right);
            }
            RelationKind::Step(input, step) => {
                self.relation(input);
                self.step(step, position);
            }
            // The others do not come from SQL, or hold nothing.
            _ => {}
        }
    }

    pub fn changes(&mut self, changes: &'a ChangeRows) {
        if let Some(common_tables) = &changes.common_tables {
            self.step(common_tables, &None);
        }
        if let Some((source, condition)) = &changes.rules.source {
            self.relation(source);
            self.expr(condition);
        }
        for clause in &changes.rules.clauses {
            self.all(&clause.condition);
            if let Action::Assign(assignments) = &clause.action {
                self.all(assignments.iter().map(|(_, value)| value));
            }
        }
    }

    pub fn expr(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::Call(call) => {
                self.functions.push(Mention { name: &call.name, position: &expr.position });
                self.operands(call);
            }
            ExprKind::Alias { value, .. } | ExprKind::Cast { value, .. } | ExprKind::Lambda { body: value, .. } => {
                self.expr(value);
            }
            ExprKind::Extract { value, key } => self.all([&**value, &**key]),
            ExprKind::Subquery(query) | ExprKind::Exists(query) => self.relation(query),
            ExprKind::InSubquery { values, query } => {
                self.all(values);
                self.relation(query);
            }
            _ => {}
        }
    }

    pub fn all(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        for expr in exprs {
            self.expr(expr);
        }
    }

    fn step(&mut self, step: &'a Step, position: &'a Option<Position>) {
        match step {
            Step::Project(items) | Step::Pipe(Pipe::Select(items) | Pipe::Extend(items)) => self.all(items),
            Step::Filter(value)
            | Step::Having(value)
            | Step::Qualify(value)
            | Step::Limit(value)
            | Step::Offset(value) => {
                self.expr(value);
            }
            Step::Aggregate { grouping, items } => {
                self.grouping(grouping);
                self.all(items);
            }
            Step::Sort(keys) | Step::Distribute(Distribution::InRanges { keys, .. }) => self.sort_keys(keys),
            Step::Distribute(Distribution::Hashed { keys, .. }) => self.all(keys),
            Step::With { tables, .. } => tables.iter().for_each(|table| self.relation(&table.query)),
            Step::Windows(windows) => windows.iter().for_each(|(_, window)| self.window(window)),
            Step::LateralView(view) => {
                self.functions.push(Mention { name: &view.generator.name, position });
                self.operands(&view.generator);
            }
            Step::Pivot(pivot) => self.all(pivot.aggregates.iter().chain(&pivot.values)),
            Step::Pipe(Pipe::Set(assignments)) => self.all(assignments.iter().map(|(_, value)| value)),
            Step::Pipe(Pipe::Aggregate { keys, items }) => self.all(keys.iter().chain(items)),
            _ => {}
        }
    }

    fn grouping(&mut self, elements: &'a [GroupingElement]) {
        for element in elements {
            match element {
                GroupingElement::Key(key) => self.expr(key),
                GroupingElement::Keys(keys) => self.all(keys),
                GroupingElement::Rollup(sets) | GroupingElement::Cube(sets) => self.all(sets.iter().flatten()),
                GroupingElement::Sets { sets, keys } => {
                    self.grouping(sets);
                    self.all(keys);
                }
            }
        }
    }

    fn operands(&mut self, call: &'a Call) {
        self.all(call.arguments.iter().map(|argument| &argument.value).chain(&call.filter));
        self.sort_keys(&call.within_group);
        if let Some(window) = &call.over {
            self.window(window);
        }
    }

    fn window(&mut self, window: &'a Window) {
        if let Window::Defined(window) = window {
            self.all(&window.partition_by);
            self.sort_keys(&window.order_by);
        }
    }

    fn sort_keys(&mut self, keys: &'a [SortKey]) {
        self.all(keys.iter().map(|key| &key.value));
    }
}
