//! One `SELECT`, from its list to its `QUALIFY`.

use unskew_plan::relation::{Distribution, LateralView, Step};
use unskew_plan::{Expr, ExprKind, Relation, RelationKind, Result, UNSUPPORTED_FEATURE};

use crate::conditions::TRAILING_COMMA_IN_SELECT;
use crate::parser::Parser;

pub(super) struct SelectList {
    pub items: Vec<Expr>,
    pub is_distinct: bool,
}

impl Parser<'_> {
    /// It has a source already if its `FROM` came first.
    pub(super) fn select(&mut self, source: Option<Relation>) -> Result<Relation> {
        let start = self.mark();
        let hints = self.hints();
        let SelectList { items, is_distinct } = self.select_list()?;
        let source = match source {
            Some(source) => source,
            None if self.eat("FROM") => self.sources()?,
            None => {
                reject_trailing_comma(&items)?;
                self.located(RelationKind::OneRow, start)
            }
        };
        let mut relation = self.lateral_views(source)?;
        relation = self.conditioned(relation, "WHERE", Step::Filter)?;

        let step = match self.after("GROUP BY", Self::grouping)? {
            Some(grouping) => Step::Aggregate { grouping, items },
            None if self.is("HAVING") => Step::Aggregate { grouping: Vec::new(), items },
            None => Step::Project(items),
        };
        relation = self.stepped(relation, step, start);
        relation = self.conditioned(relation, "HAVING", Step::Having)?;

        let windows = self.named_windows()?;
        relation = self.conditioned(relation, "QUALIFY", Step::Qualify)?;
        if is_distinct {
            relation = self.stepped(relation, Step::Distinct, start);
        }
        // Of several hints, the first counts.
        let asked = hints.into_iter().find(|hint| *hint != Distribution::Unchanged).filter(|_| !self.is("ORDER BY"));
        let steps = asked.map(Step::Distribute).into_iter().chain(windows);
        Ok(steps.fold(relation, |relation, step| self.stepped(relation, step, start)))
    }

    /// What `/*+ ... */` says after the `SELECT` that comes next. As in Spark, an unknown hint is passed over.
    fn hints(&self) -> Vec<Distribution> {
        let mut hints = Vec::new();
        for comment in self.gap_after(0).split("/*+").skip(1) {
            for call in comment.split("*/").next().unwrap_or_default().split_inclusive(')') {
                if let Ok(Expr { kind: ExprKind::Call(call), .. }) =
                    crate::parse_expression(call.trim_start().trim_start_matches(','), self.semantics)
                {
                    hints.push(Distribution::of_hint(
                        &call.name,
                        call.arguments.into_iter().map(|it| it.value).collect(),
                    ));
                }
            }
        }
        hints
    }

    pub(super) fn select_list(&mut self) -> Result<SelectList> {
        self.expect("SELECT")?;
        if self.is("TRANSFORM (") && self.ahead(self.past_parentheses(1)).is_any(&["USING", "ROW", "RECORDWRITER"]) {
            return Err(self.error(UNSUPPORTED_FEATURE, self.mark(), "TRANSFORM with a script is not supported"));
        }
        let is_distinct = self.eat_quantifier() == Some("DISTINCT");
        Ok(SelectList { items: self.list(Self::named_expression)?, is_distinct })
    }

    /// Adds the step for a clause that holds one condition, if it comes next.
    pub(super) fn conditioned(&mut self, input: Relation, keyword: &str, step: fn(Expr) -> Step) -> Result<Relation> {
        let start = self.mark();
        Ok(match self.after(keyword, Self::expression)? {
            Some(condition) => self.stepped(input, step(condition), start),
            None => input,
        })
    }

    pub(super) fn lateral_views(&mut self, mut input: Relation) -> Result<Relation> {
        while self.is("LATERAL VIEW") {
            let start = self.mark();
            let view = self.link(Self::lateral_view)?;
            input = self.stepped(input, Step::LateralView(Box::new(view)), start);
        }
        Ok(input)
    }

    /// As in Spark, the view of `LATERAL VIEW explode(a) AS b` is named `AS`.
    fn lateral_view(&mut self) -> Result<LateralView> {
        self.expect("LATERAL VIEW")?;
        let is_outer = self.eat("OUTER");
        let function = self.multipart_name()?;
        let generator = self.plain_call(function)?;
        let name = self.name()?;
        let has_columns = self.eat("AS") || self.is_column_alias();
        let columns = if has_columns { self.list(Self::name)? } else { Vec::new() };
        Ok(LateralView { generator, is_outer, name, columns })
    }
}

/// To the grammar, `SELECT a, FROM t` reads no table and gives its column `FROM` the alias `t`.
fn reject_trailing_comma(items: &[Expr]) -> Result<()> {
    if let [_, .., last] = items
        && let ExprKind::Name { parts, .. } = &last.unaliased().kind
        && matches!(&parts[..], [name] if name.eq_ignore_ascii_case("FROM"))
    {
        return Err(TRAILING_COMMA_IN_SELECT.error("the SELECT list has a comma before FROM").at(&last.position));
    }
    Ok(())
}
