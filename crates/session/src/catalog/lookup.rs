//! Gives the binder the rows behind each name of one statement.
//!
//! A table is opened once and a view is bound once, however often the statement names them. So all its scans of a table
//! see the same files, and a chain of views that each read the one before twice takes linear time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use unskew_binder::{Analyzed, Bound, Context, Found};
use unskew_engine::error_of;
use unskew_functions::Expr;
use unskew_plan::python::{Callee, Function};
use unskew_plan::relation::refuse_time_travel;
use unskew_plan::{Field, Position, Result, Semantics, UNSUPPORTED_FEATURE, fail};
use unskew_tables::catalog::{self, Body, Opened, TableName, View};
use unskew_tables::lake::LakeTable;
use unskew_tables::open_table;
use unskew_tables::{FileTable, Format, Manner, Source};

use super::conditions::TABLE_OR_VIEW_NOT_FOUND;
use super::conditions::{RECURSIVE_VIEW, VIEW_EXCEED_MAX_NESTED_DEPTH};
use super::names::table_name;
use super::state::{Address, TemporaryView, ViewRows};
use super::views::{as_declared, semantics_of};
use crate::columns::file_tables;
use crate::lake::Within;
use crate::session::{Functions, Session};

const MAX_VIEW_DEPTH: usize = 100;

type Options = [(String, String)];
/// A name, and the options that it is read with.
type Opening = (Address, Vec<(String, String)>);

/// The names that a statement has read.
#[derive(Clone, Default)]
pub struct Reads {
    /// The temporary views, variables and functions in its own text.
    pub temporaries: BTreeSet<Address>,
    /// Through views too.
    pub all: BTreeSet<Address>,
}

pub struct Lookup {
    session: Session,
    semantics: Arc<Semantics>,
    /// Tables of the warehouse, and views over files.
    tables: Mutex<HashMap<Opening, Bound>>,
    views: Mutex<HashMap<Address, Bound>>,
    /// The tables whose columns come from their files, by what was written to name them.
    files: Mutex<HashMap<String, Arc<FileTable>>>,
    reads: Mutex<Reads>,
}

/// Where a name is written: in the statement, or in a view.
struct Scope<'a> {
    lookup: &'a Lookup,
    database: &'a str,
    /// The temporary views and variables that it may see, if not all.
    temporaries: Option<&'a BTreeSet<Address>>,
    /// The views that are being bound, the outermost first.
    views: Vec<Address>,
}

impl Lookup {
    pub fn new(session: Session, semantics: Arc<Semantics>) -> Self {
        Self {
            session,
            semantics,
            tables: Mutex::default(),
            views: Mutex::default(),
            files: Mutex::default(),
            reads: Mutex::default(),
        }
    }

    /// The tables that were handed out, and whose columns come from their files.
    pub fn opened(&self) -> Vec<Arc<FileTable>> {
        self.files.lock().values().cloned().collect()
    }

    pub fn replace(&self, old: &Arc<FileTable>, new: Arc<FileTable>) {
        self.session.catalog.given.replace(old, &new);
        for files in self.files.lock().values_mut().filter(|files| Arc::ptr_eq(files, old)) {
            *files = Arc::clone(&new);
        }
        self.views.lock().clear();
    }

    pub fn reads(&self) -> Reads {
        self.reads.lock().clone()
    }

    fn scope(&self) -> Scope<'_> {
        Scope { lookup: self, database: &self.session.catalog.database, temporaries: None, views: Vec::new() }
    }

    fn scan(&self, name: &str, key: String, open: impl Future<Output = Result<Arc<FileTable>>>) -> Result<Bound> {
        let known = self.files.lock().get(&key).cloned();
        let files = known.map_or_else(|| wait(open), Ok)?;
        self.files.lock().insert(key, Arc::clone(&files));
        scan_files(name, files)
    }
}

impl unskew_binder::Catalog for Lookup {
    fn relation(&self, name: &[String], options: &Options, position: &Option<Position>) -> Result<Found> {
        self.scope().relation(name, options, position)
    }

    fn variable(&self, name: &[String]) -> Option<Expr> {
        self.scope().variable(name)
    }

    fn function(&self, name: &str) -> Option<Arc<Function>> {
        self.scope().function(name)
    }

    fn table_function(&self, name: &str) -> Option<Arc<Function>> {
        self.scope().table_function(name)
    }

    fn analyze(&self, callee: Callee, arguments: &[Expr], table_argument: Option<usize>) -> Result<Analyzed> {
        self.session.analyze_table_function(callee, arguments, table_argument)
    }
}

impl unskew_binder::Catalog for Scope<'_> {
    fn relation(&self, name: &[String], options: &Options, position: &Option<Position>) -> Result<Found> {
        self.find(name, options, position).map_err(|error| error.moved_to(position))
    }

    fn variable(&self, name: &[String]) -> Option<Expr> {
        let session = &self.lookup.session;
        let key = session.session_key(name)?;
        let variable = session.catalog.variables.get(&key)?;
        self.may_read(&Address::Variable(key)).then(|| variable.value.clone())
    }

    fn function(&self, name: &str) -> Option<Arc<Function>> {
        self.registered(&self.lookup.session.python.functions, name)
    }

    fn table_function(&self, name: &str) -> Option<Arc<Function>> {
        self.registered(&self.lookup.session.python.table_functions, name)
    }

    fn analyze(&self, callee: Callee, arguments: &[Expr], table_argument: Option<usize>) -> Result<Analyzed> {
        self.lookup.analyze(callee, arguments, table_argument)
    }
}

impl Scope<'_> {
    fn find(&self, name: &[String], options: &Options, position: &Option<Position>) -> Result<Found> {
        let session = &self.lookup.session;
        if let Some(address) = session.temporary_address(name)
            && let Some(view) = session.catalog.view(&address)
            && self.may_read(&address)
        {
            refuse_time_travel(address.last_part(), options)?;
            let rows = self.temporary_view(&address, &view, options, position)?;
            return Ok(Found { qualifier: address.qualifier(), rows });
        }
        let given = session.given_name(name, self.database);
        let is_path = matches!(name, [_, path] if path.contains('/'));
        if given.is_none()
            && !is_path
            && let Some(within) = session.table_within(name, self.database)?
        {
            let rows = self.catalog_table(&within, options)?;
            return Ok(Found { qualifier: within.full_name(), rows });
        }
        if let Some(table) = given.or_else(|| table_name(name, self.database).ok())
            && let Some(rows) = self.table(&table, options, position)?
        {
            let address = Address::Table(table);
            let qualifier = address.qualifier();
            self.lookup.reads.lock().all.insert(address);
            return Ok(Found { qualifier, rows });
        }
        match self.files_at(name, options)? {
            Some(rows) => Ok(Found { qualifier: name.to_vec(), rows }),
            None => Err(wait(session.not_found(name, self.database))),
        }
    }

    /// Whether this text sees a temporary view or a variable, which then counts as read.
    fn may_read(&self, address: &Address) -> bool {
        if self.temporaries.is_some_and(|seen| !seen.contains(address)) {
            return false;
        }
        let mut reads = self.lookup.reads.lock();
        reads.all.insert(address.clone());
        if self.views.is_empty() {
            reads.temporaries.insert(address.clone());
        }
        true
    }

    fn registered(&self, functions: &Functions, name: &str) -> Option<Arc<Function>> {
        let name = name.to_lowercase();
        let function = functions.get(&name)?;
        self.may_read(&Address::Function(name)).then(|| Arc::clone(function))
    }

    fn temporary_view(
        &self,
        address: &Address,
        view: &TemporaryView,
        options: &Options,
        position: &Option<Position>,
    ) -> Result<Bound> {
        if let Some(rows) = self.known(address, options) {
            return Ok(rows);
        }
        let rows = match &view.rows {
            ViewRows::Sql { view: text, temporaries } => {
                return self.sql_view(address, text, &view.columns, temporaries, position);
            }
            ViewRows::Bound(rows) => {
                file_tables(rows).iter().try_for_each(|files| wait(catalog::refresh(files)))?;
                rows.clone()
            }
            ViewRows::Files(source) => {
                let mut source = source.clone();
                options.iter().for_each(|(name, value)| source.options.set(name, value));
                scan_as(address, wait(self.lookup.session.open_files(source))?, &view.columns)?
            }
        };
        self.lookup.tables.lock().insert((address.clone(), options.to_vec()), rows.clone());
        Ok(rows)
    }

    fn table(&self, name: &TableName, options: &Options, position: &Option<Position>) -> Result<Option<Bound>> {
        let session = &self.lookup.session;
        if session.catalog.given.has(name) {
            let context = session.context(Manner::Detect)?;
            if !options.is_empty() {
                return self.given_with_options(&context, name, options).map(Some);
            }
            return self
                .lookup
                .scan(&name.table, name.to_string(), session.catalog.given.open(&context, name))
                .map(Some);
        }
        let address = Address::Table(name.clone());
        if let Some(rows) = self.known(&address, options) {
            return Ok(Some(rows));
        }
        if !options.is_empty()
            && let Some(entry) = wait(session.warehouse()?.entry(name))?
            && entry.table().is_none_or(|table| table.logged_format().is_none())
        {
            refuse_time_travel(&name.table, options)?;
        }
        let opened = wait(session.warehouse()?.open(&session.context(Manner::Spark)?, name, options))?;
        let Some(Opened { entry, files }) = opened else { return Ok(None) };
        if let Body::View(view) = &entry.body {
            return self.sql_view(&address, view, &entry.columns, &BTreeSet::new(), position).map(Some);
        }
        let rows = files.map(|files| scan_as(&address, files, &entry.columns)).transpose()?;
        if let Some(rows) = &rows {
            self.lookup.tables.lock().insert((address, options.to_vec()), rows.clone());
        }
        Ok(rows)
    }

    /// Only a table with a log takes options after its name, as of which version it is read.
    fn given_with_options(
        &self,
        context: &unskew_tables::Context,
        name: &TableName,
        options: &Options,
    ) -> Result<Bound> {
        let session = &self.lookup.session;
        let mut source = Source::parse(session.catalog.given.source(name)?).map_err(error_of)?;
        if wait(session.lake_at(&source.paths.concat(), source.format))?.is_none() {
            refuse_time_travel(&name.table, options)?;
            return fail!(UNSUPPORTED_FEATURE, "the options of {} go after its path, not after its name", name.table);
        }
        options.iter().for_each(|(name, value)| source.options.set(name, value));
        self.lookup.scan(&name.table, format!("{name} {options:?}"), async {
            open_table(context, source).await.map_err(error_of)
        })
    }

    fn catalog_table(&self, within: &Within, options: &Options) -> Result<Bound> {
        let name = within.table_name();
        let address = Address::Table(name.clone());
        self.lookup.reads.lock().all.insert(address.clone());
        if let Some(rows) = self.known(&address, options) {
            return Ok(rows);
        }
        let context = self.lookup.session.context(Manner::Spark)?;
        let open = async {
            let address = within.catalog.address(&within.name).map_err(error_of)?;
            let found =
                LakeTable::open(&context, &address, options.iter().cloned().collect()).await.map_err(error_of)?;
            let Some(table) = found else {
                self.lookup.session.refuse_part_of_table(within).await?;
                return fail!(TABLE_OR_VIEW_NOT_FOUND, "there is no table {}", within.full_name().join("."));
            };
            Ok(FileTable::of_lake(table))
        };
        self.lookup.scan(&name.table, format!("{name} {options:?}"), open)
    }

    /// The rows that `CACHE TABLE` has kept, or that this statement has read before.
    fn known(&self, address: &Address, options: &Options) -> Option<Bound> {
        if let Some(Some(kept)) = self.lookup.session.catalog.cached.get(address).filter(|_| options.is_empty()) {
            self.lookup.reads.lock().all.extend(kept.names.iter().cloned());
            return Some(kept.rows.clone());
        }
        let table = self.lookup.tables.lock().get(&(address.clone(), options.to_vec())).cloned();
        table.or_else(|| self.lookup.views.lock().get(address).filter(|_| options.is_empty()).cloned())
    }

    fn sql_view(
        &self,
        address: &Address,
        view: &View,
        columns: &[Field],
        temporaries: &BTreeSet<Address>,
        position: &Option<Position>,
    ) -> Result<Bound> {
        if self.views.contains(address) {
            return fail!(RECURSIVE_VIEW, "the view {address} reads itself");
        }
        if self.views.len() >= MAX_VIEW_DEPTH {
            return fail!(VIEW_EXCEED_MAX_NESTED_DEPTH, "the view {address} lies within {MAX_VIEW_DEPTH} others");
        }
        let lookup = self.lookup;
        let views = self.views.iter().chain([address]).cloned().collect();
        let scope = Scope { lookup, database: &view.database, temporaries: Some(temporaries), views };
        let semantics = Arc::new(semantics_of(view, &lookup.semantics)?);
        let query = unskew_sql::parse_query(&view.text, &semantics)?;
        let context =
            Context { registry: &lookup.session.registry, semantics, catalog: &scope, position: position.clone() };
        let rows = as_declared(address, unskew_binder::bind(&query, &context)?, view, columns, &context)?;
        lookup.views.lock().insert(address.clone(), rows.clone());
        Ok(rows)
    }

    /// ``parquet.`path` ``, which is read as `spark.read` would.
    fn files_at(&self, name: &[String], options: &Options) -> Result<Option<Bound>> {
        let [format, path] = name else { return Ok(None) };
        let format = match Format::of_provider(format) {
            Ok(format) => format,
            Err(error) if error.is(&UNSUPPORTED_FEATURE) && path.contains(['/', '.']) => return Err(error),
            Err(_) => return Ok(None),
        };
        if !format.has_log() {
            refuse_time_travel(path, options)?;
        }
        let key = format!("{name:?} {options:?}");
        let options = options.iter().cloned().collect();
        let source = Source { paths: vec![path.clone()], format: Some(format), schema: None, options };
        self.lookup.scan("files", key, self.lookup.session.open_files(source)).map(Some)
    }
}

/// The files' rows in the declared columns. Partition folders that nobody declared may have moved or added some.
fn scan_as(address: &Address, files: Arc<FileTable>, columns: &[Field]) -> Result<Bound> {
    let declared = |found: Field| columns.iter().find(|column| column.name == found.name).cloned().unwrap_or(found);
    let fields: Vec<Field> = files.fields().into_iter().map(declared).collect();
    let rows = Bound::scan_files(address.last_part(), files.provider(), fields.clone(), Some(files.with_facts()))?;
    if fields == columns {
        return Ok(rows);
    }
    let values = rows.columns();
    let value_of = |column: &Field| {
        let (_, value) = fields.iter().zip(&values).find(|(field, _)| field.name == column.name)?;
        Some((column.name.clone(), value.clone()))
    };
    Ok(rows.project(columns.iter().filter_map(value_of).collect()))
}

/// The binder runs on a thread of its own, which may block.
fn wait<F: Future>(work: F) -> F::Output {
    Handle::current().block_on(work)
}

/// All the rows of some files. As in Spark, NULL may turn up anywhere in them.
pub fn scan_files(name: &str, files: Arc<FileTable>) -> Result<Bound> {
    let fields = files.fields().iter().map(Field::as_nullable).collect();
    Bound::scan_files(name, files.provider(), fields, Some(files.with_facts()))
}
