//! What a session knows beside the warehouse.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use unskew_binder::Bound;
use unskew_functions::Expr;
use unskew_plan::Field;
use unskew_tables::catalog::{DEFAULT_DATABASE, Properties, TableName, View};
use unskew_tables::{Source, lake};

use super::given::GivenTables;

pub const CATALOG: &str = "spark_catalog";
pub const GLOBAL_DATABASE: &str = "global_temp";

/// A name in full, in the spelling under which it is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    Temporary(String),
    Global(String),
    Table(TableName),
    Variable(String),
    Function(String),
}

pub struct TemporaryView {
    pub columns: Vec<Field>,
    pub comment: Option<String>,
    pub rows: ViewRows,
}

#[derive(Clone)]
pub enum ViewRows {
    /// Bound whenever it is read. It sees only the temporary views and variables that it named when it was made.
    Sql {
        view: View,
        temporaries: BTreeSet<Address>,
    },
    /// A DataFrame's are bound once, so the view may replace one that it reads.
    Bound(Bound),
    Files(Source),
}

#[derive(Clone)]
pub struct Variable {
    pub value: Expr,
    pub default: Option<unskew_plan::Expr>,
}

/// The rows of a view that were computed for `CACHE TABLE`, and what they were computed from.
#[derive(Clone)]
pub struct Kept {
    pub rows: Bound,
    pub names: BTreeSet<Address>,
    pub source: Bound,
}

type Views = BTreeMap<String, Arc<TemporaryView>>;

/// A copy changes its own views and variables. Only the global views are common to all copies.
#[derive(Clone)]
pub struct Catalog {
    pub(crate) database: Arc<str>,
    views: Arc<Views>,
    global_views: Arc<Mutex<Views>>,
    pub(crate) given: GivenTables,
    pub(crate) others: Catalogs,
    pub(crate) variables: Arc<BTreeMap<String, Variable>>,
    pub(super) cached: Arc<BTreeMap<Address, Option<Kept>>>,
    pub(super) changed_paths: Arc<BTreeSet<String>>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            database: DEFAULT_DATABASE.into(),
            views: Arc::default(),
            global_views: Arc::default(),
            given: GivenTables::default(),
            others: Default::default(),
            variables: Arc::default(),
            cached: Arc::default(),
            changed_paths: Arc::default(),
        }
    }
}

impl Catalog {
    pub fn database(&self) -> Arc<str> {
        Arc::clone(&self.database)
    }

    pub fn view(&self, address: &Address) -> Option<Arc<TemporaryView>> {
        match address {
            Address::Temporary(name) => self.views.get(name).cloned(),
            Address::Global(name) => self.global_views.lock().get(name).cloned(),
            Address::Table(_) | Address::Variable(_) | Address::Function(_) => None,
        }
    }

    /// Changes the views among which an address belongs, under its name there.
    pub fn change_views<T>(&mut self, address: &Address, change: impl FnOnce(&mut Views, &str) -> T) -> T {
        match address {
            Address::Global(name) => change(&mut self.global_views.lock(), name),
            other => change(Arc::make_mut(&mut self.views), other.last_part()),
        }
    }

    pub fn view_names(&self) -> Vec<String> {
        self.views.keys().cloned().collect()
    }

    pub fn global_view_names(&self) -> Vec<String> {
        self.global_views.lock().keys().cloned().collect()
    }
}

impl Address {
    pub fn last_part(&self) -> &str {
        match self {
            Address::Temporary(name) | Address::Global(name) | Address::Variable(name) | Address::Function(name) => {
                name
            }
            Address::Table(name) => &name.table,
        }
    }

    pub fn database(&self) -> Option<&str> {
        match self {
            Address::Global(_) => Some(GLOBAL_DATABASE),
            Address::Table(name) => Some(&name.database),
            Address::Temporary(_) | Address::Variable(_) | Address::Function(_) => None,
        }
    }

    /// What may stand before the name of one of its columns.
    pub fn qualifier(&self) -> Vec<String> {
        if let Address::Table(TableName { database, table }) = self
            && database.contains('.')
        {
            return database.split_terminator('.').chain([table.as_str()]).map(str::to_owned).collect();
        }
        let catalog = matches!(self, Address::Table(_)).then_some(CATALOG);
        [catalog, self.database(), Some(self.last_part())].into_iter().flatten().map(str::to_owned).collect()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.database() {
            Some(database) => write!(f, "{database}.{}", self.last_part()),
            None => f.write_str(self.last_part()),
        }
    }
}

#[derive(Clone, Default)]
pub struct Catalogs {
    /// By their settings. A server's keep their tokens from one statement to the next.
    pub(crate) connected: Arc<Mutex<HashMap<(String, Properties), lake::Catalog>>>,
    /// Those whose secrets a client has from its server, and must not send elsewhere.
    pub(crate) sealed: Arc<BTreeSet<String>>,
}
