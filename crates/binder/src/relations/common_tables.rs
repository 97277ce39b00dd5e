//! `WITH`. Each table is bound once, and each use of it gets columns of its own.

use std::cell::RefCell;

use unskew_plan::relation::CommonTable;
use unskew_plan::{Result, fail};

use super::steps::alias;
use crate::binder::{Binder, CommonTables, Meaning};
use crate::conditions::INVALID_RECURSIVE_CTE;
use crate::scope::Rows;

impl Binder<'_> {
    /// Binds the tables, and then what may read them.
    pub(super) fn with_tables(
        &self,
        written: &[CommonTable],
        is_recursive: bool,
        reader: &dyn Fn(&Binder) -> Result<Rows>,
    ) -> Result<Rows> {
        let known = CommonTables { enclosing: self.common_tables, tables: RefCell::default() };
        let binder = Binder { common_tables: Some(&known), ..*self };
        for table in written {
            let rows = match is_recursive {
                true => binder.recursive_query(&table.query, table)?,
                false => alias(binder.relation(&table.query)?, None, &None, &table.columns)?,
            };
            known.tables.borrow_mut().push((table.name.clone(), Meaning::Rows(rows.shared())));
        }
        reader(&binder)
    }

    pub(super) fn common_table(&self, name: &str) -> Result<Option<Rows>> {
        for known in std::iter::successors(self.common_tables, |known| known.enclosing) {
            let tables = known.tables.borrow();
            let Some((_, meaning)) = tables.iter().rev().find(|(known, _)| self.semantics().same_name(known, name))
            else {
                continue;
            };
            return match meaning {
                Meaning::Unfinished => {
                    fail!(INVALID_RECURSIVE_CTE, "`{name}` must be a UNION ALL whose first part does not read `{name}`")
                }
                Meaning::Rows(rows) => Ok(Some(rows.copy())),
            };
        }
        Ok(None)
    }
}
