//! A relation that has been bound, as sessions keep it.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion_catalog::{MemTable, TableProvider};
use unskew_functions::{Column, Expr};
use unskew_plan::{Error, Field, Handle, Relation, RelationKind, Result};
use unskew_plan::{Parts, Type};
use unskew_values::{arrow_field, conform};

use crate::program::Program;
use crate::scope::{Attribute, Rows, Scope};
use crate::subqueries::visit_with_subqueries;
use crate::tree::{Definition, Node};

/// It needs nothing around it, so any number of queries may read it.
#[derive(Clone)]
pub struct Bound(pub(crate) Rows);

impl Bound {
    /// `fields` has Spark's type for each column of the table.
    pub fn scan(name: &str, table: Arc<dyn TableProvider>, fields: Vec<Field>) -> Result<Bound> {
        Self::scan_files(name, table, fields, None)
    }

    /// `with_facts` is the same table, with a further column for each [`FileFact`](unskew_plan::FileFact) that it knows.
    pub fn scan_files(
        name: &str,
        table: Arc<dyn TableProvider>,
        fields: Vec<Field>,
        with_facts: Option<Arc<dyn TableProvider>>,
    ) -> Result<Bound> {
        if table.schema().fields().len() != fields.len() {
            return Err(Error::internal(format!("the columns of {name} do not match its schema")));
        }
        let attribute = |field: Field| {
            let value = Expr::column(Column::new(&field.name), field.data_type.without_lengths(), field.nullable);
            let declared = (field.data_type != *value.data_type()).then_some(field.data_type);
            Attribute { declared, metadata: field.metadata, ..Attribute::new(&field.name, value) }
        };
        let scope = Scope(fields.into_iter().map(attribute).collect());
        Ok(Bound(Rows {
            plan: Node::Scan { name: name.to_owned(), table, columns: scope.values(), with_facts }.into(),
            scope,
        }))
    }

    pub fn rows(fields: Vec<Field>, batches: Vec<RecordBatch>) -> Result<Bound> {
        // DataFusion wants each column to have a name of its own.
        let numbered =
            fields.iter().enumerate().map(|(index, field)| arrow_field(field).with_name(format!("c{index}")));
        let schema = Arc::new(Schema::new(numbered.collect::<Vec<_>>()));
        let mut conformed = Vec::new();
        for batch in batches {
            let columns = batch.columns().iter().zip(schema.fields());
            let columns = columns.map(|(column, field)| conform(column, field.data_type())).collect::<Result<_>>()?;
            let length = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            conformed.push(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &length)?);
        }
        Self::scan("rows", Arc::new(MemTable::try_new(schema, vec![conformed])?), fields)
    }

    pub fn fields(&self) -> Vec<Field> {
        self.0.scope.shown().map(Attribute::field).collect()
    }

    /// The fields to store. A `char` or `varchar` column that was only passed on is still one.
    pub fn declared_fields(&self) -> Vec<Field> {
        let field = |column: &Attribute| match &column.declared {
            Some(declared) if declared.without_lengths() == *column.data_type() => {
                Field { data_type: declared.clone(), ..column.field() }
            }
            _ => column.field(),
        };
        self.0.scope.shown().map(field).collect()
    }

    pub fn columns(&self) -> Vec<Expr> {
        self.0.scope.values()
    }

    /// Other columns, computed from [`columns`](Self::columns).
    pub fn project(&self, columns: Vec<(String, Expr)>) -> Bound {
        let mut definitions = Vec::new();
        let mut attributes = Vec::new();
        for (name, value) in columns {
            let source = self.0.scope.shown().find(|attribute| attribute.value == value);
            let definition = Definition::new(&name, value);
            attributes.push(Attribute {
                declared: source.and_then(|source| source.declared.clone()),
                metadata: source.and_then(|source| source.metadata.clone()),
                ..Attribute::of(&definition)
            });
            definitions.push(definition);
        }
        Bound(Rows { plan: self.0.plan.clone().compute(definitions), scope: Scope(attributes) })
    }

    /// The parts that a write is to make. If a column numbers them, the rows have that as their last.
    pub fn with_parts(&self) -> (Bound, Option<Parts<usize>>) {
        let mut rows = self.0.clone();
        let place = rows.scope.shown().count();
        let parts = rows.plan.parts.clone();
        if let Some(column) = parts.as_ref().and_then(Parts::column) {
            rows.scope.0.push(Attribute::new("part", Expr::column(column.clone(), Type::Int, false)));
        }
        (Bound(rows), parts.map(|parts| parts.renamed(|_| Some(place))))
    }

    /// The same rows, whose columns may be named after these parts.
    pub fn qualified(&self, qualifier: Vec<String>) -> Bound {
        Bound(Rows { plan: self.0.plan.clone(), scope: self.0.scope.qualified(qualifier) })
    }

    pub fn into_handle(self) -> Handle {
        Handle::new(self)
    }

    pub fn into_relation(self) -> Relation {
        RelationKind::Bound(self.into_handle()).into()
    }

    /// All that it scans, also in subqueries.
    pub fn tables(&self) -> Vec<Arc<dyn TableProvider>> {
        let mut tables = Vec::new();
        visit_with_subqueries(&self.0.plan, &mut |plan| {
            if let Node::Scan { table, .. } = plan.node() {
                tables.push(Arc::clone(table));
            }
        });
        tables
    }

    pub fn program(&self) -> Result<Program> {
        Program::new(self.0.output())
    }
}
