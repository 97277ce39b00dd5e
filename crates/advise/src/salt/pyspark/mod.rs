//! Salts DataFrame code: measures tables as `keys` does, and prints a Python function that spreads their hot keys.

mod code;
mod join;

use itertools::Itertools;
use serde::Serialize;
use sqlparser::ast::{Expr, OrderByExpr};
use sqlparser::parser::Parser;
use unskew_session::Session;
use unskew_sql::written;

use self::code::Function;
pub use self::join::JoinType;
use super::notes::Note;
use super::probe::Rows;
use super::salter::Salter;
use super::spread::{self, Hot};
use super::{VOLATILE, tree};
use crate::{Result, Source, refusal};

const AGGREGATE_DOCUMENTATION: &str = r#"rows.groupBy(*keys).agg(...), in two stages. Without aggregates, it counts.

    Example: salted_aggregate(rows, total=("sum", "amount"), users=("count_distinct", "user_id"))"#;

const TOP_DOCUMENTATION: &str = "The first `top` rows of each key, found in two steps.

    With F.rank or F.dense_rank as `rank`, ties stay. `rank_as` names a column for the rank.";

/// What the job does with a table's rows.
pub enum Operation {
    Join { right: Source, how: JoinType },
    Aggregate,
    Top { rows: u64, order_by: String },
}

/// Serialised, this is the JSON of `unskew salt --language pyspark`.
#[derive(Serialize)]
pub struct Program {
    version: u32,
    pub code: String,
    pub notes: Vec<Note>,
}

/// A table and its key, ready to be measured.
struct Keyed {
    rows: Rows,
    keys: Vec<Expr>,
    /// The keys as SQL.
    operands: Vec<String>,
}

impl Keyed {
    fn of(source: &Source) -> Result<Self> {
        let keys = source.keys()?;
        if let Some(name) = VOLATILE.iter().find(|name| tree::calls(&keys, &[**name])) {
            return refusal(format!("the key calls {name}(), whose values would change if it were salted"));
        }
        let rows = Rows {
            from: source.relation.clone(),
            relations: vec![tree::relation(&source.relation)?],
            filters: source.condition()?.iter().map(ToString::to_string).collect(),
        };
        Ok(Self { rows, operands: keys.iter().map(tree::operand).collect(), keys })
    }
}

pub async fn salt(session: &mut Session, table: &Source, operation: &Operation) -> Result<Program> {
    let mut salter = Salter::new(session);
    let table = Keyed::of(table)?;
    let function = match operation {
        Operation::Join { right, how } => salter.join_function(&[table, Keyed::of(right)?], *how).await?,
        Operation::Aggregate => salter.aggregate_function(&table).await?,
        Operation::Top { rows, order_by } => salter.top_function(&table, *rows, order_by).await?,
    };
    if let Some(doubt) = salter.doubts.first().filter(|_| salter.notes.iter().all(|note| !note.applied)) {
        return refusal(format!("{}: {}", doubt.subject, doubt.message));
    }
    let notes = [salter.notes, salter.doubts].concat();
    Ok(Program { version: 1, code: function.print(&notes), notes })
}

impl Salter<'_> {
    async fn aggregate_function(&mut self, table: &Keyed) -> Result<Function> {
        let hot = self.hot_among(&table.rows, &table.operands).await?;
        Ok(Function {
            imports: "",
            signature: "salted_aggregate(rows, /, **aggregates)",
            documentation: AGGREGATE_DOCUMENTATION,
            variables: self.group_variables(table, &hot, "the aggregate").await?,
            body: code::AGGREGATE.to_owned(),
        })
    }

    async fn top_function(&mut self, table: &Keyed, rows: u64, order_by: &str) -> Result<Function> {
        let order = written::parse(order_by, |parser| parser.parse_comma_separated(Parser::parse_order_by_expr))?;
        self.check_order(&order, &table.rows.from).await?;
        let mut hot = self.hot_among(&table.rows, &table.operands).await?;
        for key in &mut hot {
            key.limit_salts_to_rank(rows);
        }
        let mut variables = self.group_variables(table, &hot, "the window").await?;
        variables.push(("order", code::list(order.iter().map(code::ordering).collect::<Result<Vec<_>>>()?)));
        variables.push(("top", rows.to_string()));
        Ok(Function {
            imports: "Window\nfrom pyspark.sql import ",
            signature: "salted_top(rows, rank=F.row_number, rank_as=None)",
            documentation: TOP_DOCUMENTATION,
            variables,
            body: code::TOP.to_owned(),
        })
    }

    /// The order is never run here, so only its columns must be known.
    async fn check_order(&mut self, order: &[OrderByExpr], from: &str) -> Result<()> {
        for key in order {
            if let Some(name) = VOLATILE.iter().find(|name| tree::calls(key, &[**name])) {
                return refusal(format!("the order calls {name}(), which would rank the rows anew in each step"));
            }
            for column in tree::paths(key).iter().filter(|_| !tree::has_inner_scope(key)) {
                self.columns(&format!("SELECT {column} FROM {from}")).await?;
            }
        }
        Ok(())
    }

    async fn group_variables(
        &mut self,
        table: &Keyed,
        hot: &[Hot],
        subject: &str,
    ) -> Result<Vec<(&'static str, String)>> {
        let has_floats = !hot.is_empty() && self.hashed(&table.rows, hot).await?.has_floats;
        if !hot.is_empty() {
            let message = format!("{}. Nothing is copied, and there is one more shuffle", spread::describe(hot));
            self.notes.push(Note { subject: subject.to_owned(), applied: true, message });
        }
        let entries: Vec<_> = hot.iter().map(|key| code::hot_key(&key.value, &[key.salts])).try_collect()?;
        Ok(vec![
            ("keys", code::columns(&table.keys)?),
            ("hot_keys", code::hot_keys(&entries)),
            ("hashes_floats", code::flag(has_floats)),
        ])
    }
}
