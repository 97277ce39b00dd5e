//! Reads only those fields of a struct that a query uses.
//!
//! For `SELECT s.a FROM t WHERE s.b.c > 0`, a scan of `s: struct<a, b: struct<c, d>, e>` yields `struct<a, b: struct<c>>`.
//! Fields are taken by name, so the expressions above the scan stay as they are.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::exec::ScanExec;
use super::reader::{Decoder, Reader};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct NarrowStructs;

impl PhysicalOptimizerRule for NarrowStructs {
    fn name(&self) -> &str {
        "narrow_structs"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let narrowed = plan.transform_down(|node| {
            // These pass on nothing but what their expressions give.
            if !node.is::<ProjectionExec>() && !node.is::<AggregateExec>() {
                return Ok(Transformed::no(node));
            }
            Ok(with_narrower_input(&node, Uses::default())?.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(narrowed?.data)
    }
}

/// `None` unless only filters lie between the node and a scan that can be narrowed. `uses` are those of the nodes above.
fn with_narrower_input(node: &Plan, mut uses: Uses) -> Result<Option<Plan>> {
    let input = node.children()[0];
    if !input.is::<FilterExec>() && !input.is::<ScanExec>() {
        return Ok(None);
    }
    node.apply_expressions(&mut |expr| uses.add(expr))?;
    let narrower = match input.downcast_ref::<ScanExec>() {
        Some(scan) => narrower_scan(scan, uses)?,
        None => with_narrower_input(input, uses)?,
    };
    narrower.map(|input| replace_children_if_necessary(Arc::clone(node), vec![input])).transpose()
}

fn narrower_scan(scan: &ScanExec, mut uses: Uses) -> Result<Option<Plan>> {
    let Reader { decoder, schema, stored, filter, .. } = &*scan.reader;
    // Which fields of text are parsed decides which records are malformed.
    if !matches!(decoder, Decoder::Parquet(_)) {
        return Ok(None);
    }
    if let Some(filter) = filter {
        uses.add(filter)?;
    }
    let reader = Reader {
        schema: uses.narrow_columns(schema),
        stored: uses.narrow_columns(stored),
        ..Reader::clone(&scan.reader)
    };
    if reader.schema == *schema {
        return Ok(None);
    }
    Ok(Some(Arc::new(ScanExec::new(reader, scan.splits().to_vec()))))
}

/// What is used of a row or a struct.
#[derive(Default)]
struct Uses {
    is_whole: bool,
    fields: HashMap<String, Uses>,
}

impl Uses {
    fn add(&mut self, expr: &PhysicalExprRef) -> Result<TreeNodeRecursion> {
        expr.apply(|part| {
            let Some(path) = path(part) else { return Ok(TreeNodeRecursion::Continue) };
            let used = path.into_iter().fold(&mut *self, |uses, name| uses.fields.entry(name.to_owned()).or_default());
            used.is_whole = true;
            Ok(TreeNodeRecursion::Jump)
        })
    }

    fn narrow_columns(&self, schema: &Schema) -> SchemaRef {
        Arc::new(Schema::new(schema.fields().iter().map(|column| self.narrow(column)).collect::<Fields>()))
    }

    fn narrow(&self, field: &FieldRef) -> FieldRef {
        match (self.fields.get(field.name()), field.data_type()) {
            (Some(uses), DataType::Struct(parts)) if !uses.is_whole => {
                let used = parts.iter().filter(|part| uses.fields.contains_key(part.name()));
                let narrower = DataType::Struct(used.map(|part| uses.narrow(part)).collect());
                Arc::new(field.as_ref().clone().with_data_type(narrower))
            }
            _ => Arc::clone(field),
        }
    }
}

/// The names in `column` or `column.field.field`.
fn path(expr: &PhysicalExprRef) -> Option<Vec<&str>> {
    if let Some(column) = expr.downcast_ref::<Column>() {
        return Some(vec![column.name()]);
    }
    let access = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(expr.as_ref())?;
    let (column, fields) = access.args().split_first()?;
    let mut path = vec![column.downcast_ref::<Column>()?.name()];
    for field in fields {
        path.push(field.downcast_ref::<Literal>()?.value().try_as_str()??);
    }
    Some(path)
}
