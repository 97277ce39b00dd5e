//! A session's Python functions and artifacts, and the settings that their workers obey.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use tokio::runtime::Handle;
use unskew_binder::Analyzed;
use unskew_engine::BAD_SETTING;
use unskew_functions::Expr;
use unskew_plan::python::{Blob, Callee, Function, Invocation, Mode, Shape, TableLayout, Work};
use unskew_plan::{Field, Result, Semantics, SortKey, UNSUPPORTED_FEATURE, fail};
use unskew_python::{Analysis, ArgumentKind, Artifact, Call, Caller, Environment, Options, TaskName};
use unskew_sql::parse_expression;
use unskew_values::json_schema::{self, Fidelity};
use unskew_values::to_arrow;

use crate::catalog::Address;
use crate::session::{Python, Session};

unskew_plan::conditions! {
    ARTIFACT_ALREADY_EXISTS "42713" Runtime;
    TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON "38000" Analysis;
}

const BATCH_ROWS: &str = "spark.sql.execution.arrow.maxRecordsPerBatch";
const CASTS_SAFELY: &str = "spark.sql.execution.pandas.convertToArrowArraySafely";
const BINARY_AS_BYTES: &str = "spark.sql.execution.pyspark.binaryAsBytes";
const ASSIGNS_BY_NAME: &str = "spark.sql.legacy.execution.pandas.groupedMap.assignColumnsByName";
/// Switches that change only what Python functions see or give. A job without any may turn them on.
const REFUSED: [&str; 5] = [
    "spark.sql.execution.arrow.useLargeVarTypes",
    "spark.sql.execution.pythonUDF.pandas.intToDecimalCoercionEnabled",
    "spark.sql.execution.pythonUDF.pandas.preferIntExtensionDtype",
    "spark.sql.legacy.execution.pythonUDF.pandas.conversion.enabled",
    "spark.sql.legacy.execution.pythonUDTF.pandas.conversion.enabled",
];
const INTERPRETER: &str = "spark.sql.execution.pyspark.python";
const WORKER_VARIABLES: &str = "spark.executorEnv.";

impl Session {
    /// A copy for another client, whose functions run in workers of their own.
    pub fn for_new_client(&self) -> Self {
        let mut session = self.clone();
        session.python = Python::default();
        session
    }

    pub fn register_function(&mut self, function: Function) {
        let name = function.name.to_lowercase();
        self.note_change(&Address::Function(name.clone()));
        let functions = match function.shape {
            Shape::Table => &mut self.python.table_functions,
            _ => &mut self.python.functions,
        };
        Arc::make_mut(functions).insert(name, Arc::new(function));
    }

    pub fn registered_functions(&self) -> impl Iterator<Item = &str> {
        self.python.functions.keys().merge(self.python.table_functions.keys()).dedup().map(String::as_str)
    }

    pub fn add_artifact(&mut self, name: &str, content: Blob) -> Result<()> {
        Artifact::check_name(name)?;
        match self.python.artifacts.iter().find(|known| known.name == name) {
            Some(known) if known.content == content => {}
            Some(_) => return fail!(ARTIFACT_ALREADY_EXISTS, "the session has another artifact {name} already"),
            None => self.python.artifacts.push(Artifact { name: name.to_owned(), content }),
        }
        Ok(())
    }

    pub(crate) fn python_environment(&self) -> Result<Arc<Environment>> {
        let given = self.settings.given();
        let switch = |key: &str, default| match given.get(key).map(|value| value.trim().to_lowercase().parse()) {
            Some(Err(_)) => fail!(BAD_SETTING, "{key} must be true or false"),
            Some(Ok(value)) => Ok(value),
            None => Ok(default),
        };
        for key in REFUSED {
            if switch(key, false)? {
                return fail!(UNSUPPORTED_FEATURE, "Python functions are not supported with {key}");
            }
        }
        if given.contains_key(INTERPRETER) {
            return fail!(UNSUPPORTED_FEATURE, "{INTERPRETER} is not supported; start the server with PYSPARK_PYTHON");
        }
        let options = Options {
            zone: self.semantics()?.zone,
            casts_safely: switch(CASTS_SAFELY, true)?,
            binary_as_bytes: switch(BINARY_AS_BYTES, true)?,
            assigns_by_name: switch(ASSIGNS_BY_NAME, true)?,
            variables: given
                .iter()
                .filter_map(|(key, value)| Some((key.strip_prefix(WORKER_VARIABLES)?.to_owned(), value.clone())))
                .collect(),
        };
        let batch_rows = match given.get(BATCH_ROWS).map(|rows| rows.trim().parse::<i32>()) {
            Some(Err(_)) => return fail!(BAD_SETTING, "{BATCH_ROWS} must be a whole number"),
            Some(Ok(rows @ 1..)) => rows as usize,
            Some(Ok(_)) | None => usize::MAX,
        };
        Ok(Arc::new(Environment::new(&self.python.session, self.python.artifacts.clone(), options, batch_rows)))
    }

    /// Runs a table function's `analyze` in a worker of this process. It blocks, as binding does.
    pub(crate) fn analyze_table_function(
        &self,
        callee: Callee,
        arguments: &[Expr],
        table_argument: Option<usize>,
    ) -> Result<Analyzed> {
        let mut inputs = Vec::new();
        let mut constants = Vec::new();
        let mut kinds = Vec::new();
        for (place, argument) in arguments.iter().enumerate() {
            let kind = ArgumentKind { is_table: table_argument == Some(place), is_constant: argument.is_constant() };
            let value = match kind.is_constant {
                true => argument.evaluate()?,
                false => ScalarValue::try_new_null(&to_arrow(argument.data_type()))?,
            };
            inputs.push(Field::new(format!("_{place}"), argument.data_type().clone(), true));
            constants.push(value.to_array()?);
            kinds.push(kind);
        }
        let function = Function::clone(&callee.function);
        let invocations = vec![Invocation { callee: Arc::new(callee), arguments: (0..inputs.len()).collect() }];
        let work = Work { mode: Mode::Table { table_argument }, invocations, inputs, results: Vec::new() };
        let call = Arc::new(Call::new(Arc::new(work), self.python_environment()?));
        let caller = Caller::new(call, TaskName::default(), self.runtime.disk_manager.temp_dir_paths());
        let (analysis, pickle) = Handle::current().block_on(caller.analyze(&constants, &kinds)).map_err(|error| {
            let message = format!("`{}` could not be analyzed: {}", function.name, error.message());
            TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON.error(message)
        })?;
        parsed(analysis, Function { analysis: pickle, ..function }, &self.semantics()?)
    }
}

fn parsed(analysis: Analysis, function: Function, semantics: &Semantics) -> Result<Analyzed> {
    let Analysis { schema, is_single_partition, partition, order, select } = analysis;
    let parse = |text: &String| parse_expression(text, semantics);
    let partition: Vec<_> = partition.iter().map(parse).try_collect()?;
    let mut layout = TableLayout::default();
    if is_single_partition || !partition.is_empty() {
        layout.partition = Some(partition);
    }
    for key in order {
        layout.order.push(SortKey {
            value: parse(&key.text)?,
            is_descending: key.is_descending,
            nulls_first: key.nulls_first,
        });
    }
    let item =
        |(text, alias): &(String, String)| Ok(if alias.is_empty() { parse(text)? } else { parse(text)?.alias(alias) });
    let result = Some(json_schema::data_type(&schema, Fidelity::Exact)?.without_lengths());
    Ok(Analyzed {
        function: Function { result, ..function },
        layout,
        select: select.iter().map(item).collect::<Result<_>>()?,
    })
}
