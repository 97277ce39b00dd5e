//! Ranks in two steps where only the first rows of each key are kept.
//!
//! A row among the first three of its key is also among the first three of its key and salt. So those are found first,
//! in many tasks, and only they are ranked again.

use std::ops::ControlFlow;

use itertools::Itertools;
use sqlparser::ast::*;
use unskew_core::units::count;
use unskew_sql::written;

use super::salter::Salter;
use super::{spread, tree};
use crate::{Result, refusal};

/// The reader of a subquery keeps no row whose `column` is above `most`.
pub struct Limit {
    column: Ident,
    most: u64,
}

fn limit(condition: &Expr, owner: &Ident) -> Option<Limit> {
    use BinaryOperator::*;
    let (column, bound) = match condition {
        Expr::BinaryOp { left, op: Eq | Lt | LtEq, right } if tree::path(left).is_some() => (left, right),
        Expr::BinaryOp { left, op: Eq | Gt | GtEq, right } => (right, left),
        Expr::Between { expr, negated: false, high, .. } => (expr, high),
        _ => return None,
    };
    let (column, qualifiers) = tree::path(column)?.split_last()?;
    let most =
        bound.to_string().parse().ok().filter(|_| qualifiers.iter().all(|qualifier| tree::same(qualifier, owner)))?;
    Some(Limit { column: column.clone(), most })
}

pub fn limits_on(reader: &Select, relation: &TableFactor) -> Vec<Limit> {
    if matches!(relation, TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } if !alias.columns.is_empty())
    {
        return Vec::new();
    }
    let mut conditions = reader.selection.iter().cloned().collect_vec();
    for mut join in
        reader.from.iter().flat_map(|tables| &tables.joins).filter(|join| join.relation == *relation).cloned()
    {
        match tree::kind(&mut join.join_operator) {
            // WHERE cannot see this side, so its names are another relation's.
            Some((kind, _)) if kind.only_filters => return Vec::new(),
            Some((kind, JoinConstraint::On(on))) if !kind.keeps_unmatched[1] => conditions.push(on.clone()),
            _ => {}
        }
    }
    let owner = tree::name_of(relation).cloned().unwrap_or_else(|| Ident::new(""));
    conditions.iter().flat_map(tree::conjuncts).filter_map(|condition| limit(condition, &owner)).collect()
}

/// There are none unless the query reads the table expression just once.
pub fn limits_on_cte(query: &Query, cte: &Cte) -> Vec<Limit> {
    struct Readers<'a>(&'a Ident, usize, Vec<Limit>);
    impl Readers<'_> {
        fn is_named(&self, name: &ObjectName) -> bool {
            name.0.iter().all(|part| part.as_ident().is_some_and(|part| tree::same(part, self.0)))
        }
    }
    impl Visitor for Readers<'_> {
        type Break = ();

        fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
            self.1 += usize::from(self.is_named(name));
            ControlFlow::Continue(())
        }

        fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
            for relation in select.from.iter().flat_map(tree::relations) {
                if matches!(relation, TableFactor::Table { name, .. } if self.is_named(name)) {
                    self.2 = limits_on(select, relation);
                }
            }
            ControlFlow::Continue(())
        }
    }
    let mut readers = Readers(&cte.alias.name, 0, Vec::new());
    let _ = query.visit(&mut readers);
    if readers.1 == 1 && cte.alias.columns.is_empty() { readers.2 } else { Vec::new() }
}

/// An item of a select list that is a rank, of which only the first few are kept.
struct Ranking<'a> {
    function: &'a ObjectName,
    spec: &'a WindowSpec,
    /// Its place in the list.
    position: usize,
    name: Ident,
    most: u64,
}

impl<'a> Ranking<'a> {
    fn find(select: &Select, call: &'a Function, spec: &'a WindowSpec, limits: &[Limit]) -> Option<Self> {
        if !["row_number", "rank", "dense_rank"].contains(&tree::function_name(call).as_str()) {
            return None;
        }
        select.projection.iter().enumerate().find_map(|(position, item)| match item {
            SelectItem::ExprWithAlias { expr: Expr::Function(own), alias } if own == call => {
                let limit = limits.iter().find(|limit| tree::same(&limit.column, alias))?;
                Some(Self { function: &call.name, spec, position, name: alias.clone(), most: limit.most })
            }
            _ => None,
        })
    }

    fn is_used_in(&self, projection: &Vec<SelectItem>) -> bool {
        tree::any(projection, |expr| matches!(expr, Expr::Identifier(name) if tree::same(name, &self.name)))
    }
}

impl Salter<'_> {
    pub(super) async fn window(&mut self, query: &mut Query, limits: &[Limit]) -> Result<Option<String>> {
        let text = query.to_string();
        let is_cut = query.order_by.is_some() || query.limit_clause.is_some();
        let select = tree::select(query)?;
        let calls = tree::window_calls(&select.projection);
        let is_grouped = tree::is_grouped(select);
        let Some((call, WindowType::WindowSpec(spec))) = calls.first().filter(|_| !is_grouped) else { return Ok(None) };
        if spec.partition_by.is_empty() {
            return Ok(None);
        }
        self.name_relations(select);
        let keys = spec.partition_by.iter().map(tree::operand).collect_vec();
        let (rows, mut hot) = self.hot_groups(select, &keys).await?;
        if hot.is_empty() {
            return Ok(None);
        }
        let subject = spread::describe(&hot);
        let refuse = |reason: &str| refusal(format!("{subject} is hot, but {reason}"));
        let Some(ranking) = Ranking::find(select, call, spec, limits) else {
            return refuse(
                "a window needs all of a key's rows, unless it is a rank of which its one reader keeps only the first few",
            );
        };
        let names = self.columns(&text).await?.into_iter().map(|(name, _)| name).collect_vec();
        if calls.len() > 1
            || is_cut
            || select.distinct.is_some()
            || select.qualify.is_some()
            || !names.iter().map(|name| name.to_lowercase()).all_unique()
        {
            return refuse(
                "its SELECT also has another window, DISTINCT, QUALIFY, ORDER BY, LIMIT or two columns of one name",
            );
        }
        if tree::calls(&select.projection, &tree::GENERATORS) || ranking.is_used_in(&select.projection) {
            return refuse("its SELECT also explodes an array, or uses the rank's name");
        }
        for key in &mut hot {
            key.limit_salts_to_rank(ranking.most);
        }
        let salt = self.spread(&rows, &hot).await?;
        *query = self.rank_twice(select, &ranking, &salt, &names)?;
        let kept = count(hot.iter().map(|key| key.rows.min(key.salts.saturating_mul(ranking.most))).sum());
        let subject = spread::describe(&hot);
        Ok(Some(format!(
            "{subject}. Nothing is copied, and about {kept} of their rows are ranked again in one more shuffle"
        )))
    }

    /// Makes `select` rank by key and salt, and gives the query around it, which shows the columns `names`.
    fn rank_twice(&mut self, select: &mut Select, ranking: &Ranking, salt: &str, names: &[String]) -> Result<Query> {
        let Ranking { function, spec, position, name: rank, most } = ranking;
        let keys = spec.partition_by.iter().map(tree::operand).join(", ");
        let order = spec.order_by.iter().join(", ");
        let first_rank = format!("{function}() OVER (PARTITION BY {keys}, {salt} ORDER BY {order}) AS {rank}");
        select.projection[*position] = tree::items(&first_rank)?.remove(0);

        // The second ranking sees only what the first shows, so its keys and order are carried as columns.
        let mut carried = WindowSpec::clone(spec);
        for expr in carried.partition_by.iter_mut().chain(carried.order_by.iter_mut().map(|key| &mut key.expr)) {
            let alias = Ident::new(self.fresh("key"));
            let expr = std::mem::replace(expr, Expr::Identifier(alias.clone()));
            select.projection.push(SelectItem::ExprWithAlias { expr, alias });
        }
        let shown = |name: &String| match tree::same(&Ident::new(name), rank) {
            true => format!("{function}() OVER ({carried}) AS {rank}"),
            false => written::name(name),
        };
        let listed = names.iter().map(shown).join(", ");
        let second = format!("SELECT {listed} FROM ({select}) {} WHERE {rank} <= {most}", self.fresh("firsts"));
        Ok(*written::parse(&second, sqlparser::parser::Parser::parse_query)?)
    }
}
