//! Python functions, and the steps that apply them to whole batches or groups.

use std::sync::Arc;

use unskew_plan::python::{Apply, Blob, Form, Function, Shape, TableArgument, TableLayout};
use unskew_plan::relation::Step;
use unskew_plan::{Call, ExprKind, Relation, RelationKind, Result, Type, fail};

use super::translator::Translator;
use crate::conditions::{INVALID, given, unsupported};
use crate::proto::common_inline_user_defined_function::Function as Language;
use crate::proto::common_inline_user_defined_table_function::Function as TableLanguage;
use crate::proto::data_type::Kind;
use crate::proto::{self, CommonInlineUserDefinedFunction, CommonInlineUserDefinedTableFunction};
use crate::types;

/// PySpark's `PythonEvalType`.
fn kind_of(eval_type: i32) -> Result<(Shape, Form)> {
    Ok(match eval_type {
        100 => (Shape::Scalar, Form::Pickled),
        101 => (Shape::Scalar, Form::Objects),
        200 => (Shape::Scalar, Form::Pandas),
        201 => (Shape::GroupMap, Form::Pandas),
        202 | 203 => (Shape::Aggregate, Form::Pandas),
        204 => (Shape::ScalarIterator, Form::Pandas),
        205 => (Shape::Map, Form::Pandas),
        206 => (Shape::CogroupMap, Form::Pandas),
        207 => (Shape::Map, Form::Arrow),
        209 => (Shape::GroupMap, Form::Arrow),
        210 => (Shape::CogroupMap, Form::Arrow),
        215 => (Shape::GroupMapIterator, Form::Arrow),
        216 => (Shape::GroupMapIterator, Form::Pandas),
        217 => (Shape::AggregateIterator, Form::Pandas),
        250 => (Shape::Scalar, Form::Arrow),
        251 => (Shape::ScalarIterator, Form::Arrow),
        252 | 253 => (Shape::Aggregate, Form::Arrow),
        254 => (Shape::AggregateIterator, Form::Arrow),
        300 => (Shape::Table, Form::Pickled),
        301 => (Shape::Table, Form::Objects),
        302 => (Shape::Table, Form::Arrow),
        208 | 211..=214 => return unsupported("streaming"),
        other => return unsupported(format!("a Python function of the kind {other}")),
    })
}

impl Translator {
    pub fn python_function(&self, message: &CommonInlineUserDefinedFunction) -> Result<Function> {
        let Language::PythonUdf(python) = given(&message.function)? else {
            return unsupported("Java and Scala functions");
        };
        let (shape, form) = kind_of(python.eval_type)?;
        Ok(Function {
            name: message.function_name.clone(),
            shape,
            form,
            pickle: Blob(python.command.clone()),
            python_version: python.python_ver.clone(),
            result: Some(self.result_type(given(&python.output_type)?)?),
            is_deterministic: message.deterministic,
            analysis: Blob::default(),
        })
    }

    pub fn python_table_function(&self, message: &CommonInlineUserDefinedTableFunction) -> Result<Function> {
        let TableLanguage::PythonUdtf(python) = given(&message.function)?;
        let (shape, form) = kind_of(python.eval_type)?;
        Ok(Function {
            name: message.function_name.clone(),
            shape,
            form,
            pickle: Blob(python.command.clone()),
            python_version: python.python_ver.clone(),
            result: python.return_type.as_ref().map(|result| self.result_type(result)).transpose()?,
            is_deterministic: message.deterministic,
            analysis: Blob::default(),
        })
    }

    fn result_type(&self, message: &proto::DataType) -> Result<Type> {
        let result = match &message.kind {
            Some(Kind::Unparsed(text)) => types::parse(&text.data_type_string, &self.semantics)?,
            _ => types::from_proto(message, &self.semantics)?,
        };
        if result != result.without_lengths() {
            return unsupported("char and varchar in a Python function's result");
        }
        Ok(result)
    }

    pub(super) fn python_call(&mut self, message: &CommonInlineUserDefinedFunction) -> Result<ExprKind> {
        let python = Some(Arc::new(self.python_function(message)?));
        let call = self.call(&message.function_name, &message.arguments)?;
        Ok(ExprKind::Call(Box::new(Call { python, is_distinct: message.is_distinct, ..call })))
    }

    pub(super) fn python_table(&mut self, message: &CommonInlineUserDefinedTableFunction) -> Result<Relation> {
        let python = Some(Arc::new(self.python_table_function(message)?));
        let call = self.call(&message.function_name, &message.arguments)?;
        Ok(RelationKind::Function(Box::new(Call { python, ..call })).into())
    }

    pub(super) fn table_argument(&mut self, rows: Relation, message: &proto::SubqueryExpression) -> Result<ExprKind> {
        let mut layout = TableLayout::default();
        if let Some(options) = &message.table_arg_options {
            if options.with_single_partition() || !options.partition_spec.is_empty() {
                layout.partition = Some(self.expressions(&options.partition_spec)?);
            }
            layout.order = self.sort_keys(&options.order_spec)?;
        }
        if layout.partition.is_none() && !layout.order.is_empty() {
            return fail!(INVALID, "a table's orderBy needs partitionBy or withSinglePartition");
        }
        Ok(ExprKind::Table(Box::new(TableArgument { rows, layout })))
    }

    pub(super) fn map_partitions(&mut self, message: &proto::MapPartitions) -> Result<Relation> {
        if message.profile_id.is_some() {
            return unsupported("resource profiles");
        }
        let input = self.input(&message.input)?;
        let apply = Apply { is_barrier: message.is_barrier(), ..self.applying(&message.func)? };
        Ok(input.then(Step::Python(Box::new(apply))))
    }

    pub(super) fn map_groups(&mut self, message: &proto::GroupMap) -> Result<Relation> {
        if !message.sorting_expressions.is_empty() || message.initial_input.is_some() {
            return unsupported("Scala's mapGroups, and streaming");
        }
        let input = self.input(&message.input)?;
        let keys = self.expressions(&message.grouping_expressions)?;
        Ok(input.then(Step::Python(Box::new(Apply { keys, ..self.applying(&message.func)? }))))
    }

    pub(super) fn map_cogroups(&mut self, message: &proto::CoGroupMap) -> Result<Relation> {
        if !message.input_sorting_expressions.is_empty() || !message.other_sorting_expressions.is_empty() {
            return unsupported("Scala's cogroupSorted");
        }
        let input = self.input(&message.input)?;
        let keys = self.expressions(&message.input_grouping_expressions)?;
        let other = (self.input(&message.other)?, self.expressions(&message.other_grouping_expressions)?);
        Ok(input.then(Step::Python(Box::new(Apply { keys, other: Some(other), ..self.applying(&message.func)? }))))
    }

    /// The function takes all of the input's columns, whatever its own arguments say.
    fn applying(&mut self, function: &Option<CommonInlineUserDefinedFunction>) -> Result<Apply> {
        let function = Arc::new(self.python_function(given(function)?)?);
        self.outline.note(&function.name);
        Ok(Apply { function, keys: Vec::new(), other: None, is_barrier: false })
    }
}
