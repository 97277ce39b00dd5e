//! A PySpark script, from its syntax tree.

mod api;
mod outline;

use unskew_plan::Result;
use unskew_session::Session;

use self::api::Refusal;
use self::outline::{Fact, Used, Written};
use crate::judge::Judge;
use crate::report::{Kind, Place, Report};
use crate::sql::Text;
use crate::ways_round;

/// Fails only if there is no Python to read it with.
pub async fn check_python(session: &Session, file: &str, script: &[u8], report: &mut Report) -> Result<()> {
    let mut facts = outline::facts(script).await?;
    facts.sort_by_key(|fact| fact.line);
    let mut judge = Judge::new(session, file, report);
    // A function's body may use these above the line that defines them.
    for fact in &facts {
        match &fact.used {
            Used::OwnFunction { name } => judge.own_functions.insert(name.to_lowercase()),
            Used::OwnTable { name } => {
                judge.unknown_tables.insert(name.rsplit('.').next().unwrap_or(name).to_lowercase())
            }
            _ => false,
        };
    }
    let imports =
        |module| facts.iter().any(|it| matches!(&it.used, Used::Import { name } if api::is_within(name, module)));
    let is_pyspark = imports("pyspark");
    if is_pyspark {
        let unseen = "the columns, types and file options of DataFrames, and the modules that the script imports";
        judge.report.doubt(&Place::of_file(file), unseen);
    }
    for Fact { line, used } in facts {
        judge.used(Place { line: Some(line), ..Place::of_file(file) }, used, is_pyspark).await;
    }
    Ok(())
}

impl Judge<'_> {
    /// In a module that does not import PySpark, a `filter` or a `sql` may be another library's.
    async fn used(&mut self, place: Place, used: Used, is_pyspark: bool) {
        let text =
            |Written { sql, keeps_lines, is_partial }| Text { sql, start: place.clone(), keeps_lines, is_partial };
        match used {
            Used::Import { name } if api::is_within(&name, "pyspark.pandas") => {
                self.report.doubt(&place, "the pandas API, which builds its plans as it runs");
            }
            Used::Import { name } => self.refuse(&place, api::of_import(&name)),
            Used::Class { name } => self.refuse(&place, api::of_class(&name)),
            Used::Global { name } => self.refuse(&place, api::of_global(&name)),
            Used::Attribute { name, before, is_continued } => {
                let is_file_access = before.iter().any(|link| link == "read" || link == "write");
                if is_file_access && (name == "jdbc" || name == "xml") {
                    self.format(&place, &name);
                }
                self.refuse(&place, api::of_attribute(&name, &before, is_continued));
            }
            Used::Function { name } if api::is_client_function(&name) => {}
            Used::PossibleFunction { name } if ways_round::of_built_in(&name).is_none() => {}
            Used::Function { name } | Used::PossibleFunction { name } | Used::SqlFunction { name } => {
                self.function(&place, &name);
            }
            Used::Sql(written) => self.one_statement(&text(written), is_pyspark).await,
            Used::Expression(written) => {
                let is_partial = written.is_partial || !is_pyspark;
                self.expression(&text(Written { is_partial, ..written }));
            }
            Used::Type(written) => self.data_type(&text(written)),
            Used::Format { name } => self.format(&place, &name),
            Used::Path { path } => self.path(&place, &path),
            Used::Jar => self.report.block(&place, Kind::Api, "jars are not supported", ways_round::JVM_FUNCTION),
            Used::Setting { key, .. } if key == "spark.master" => {
                self.report.block(&place, Kind::Api, "spark.master is not supported", api::MASTER);
            }
            Used::Setting { key, value: Some(value) } => self.setting(&place, &key, &value),
            Used::Setting { key, value: None } => self.computed_setting(&place, &key),
            Used::Unknown { what } => self.report.doubt(&place, what),
            Used::SyntaxError { cause } => {
                let way_round = "Correct the script, or set PYSPARK_PYTHON to the Python that runs it.";
                self.report.block(&place, Kind::Syntax, cause, way_round);
            }
            Used::OwnFunction { .. } | Used::OwnTable { .. } => {}
        }
    }

    async fn one_statement(&mut self, text: &Text, is_pyspark: bool) {
        if is_pyspark && let [_, second, ..] = &text.statements()[..] {
            let message = "`spark.sql` takes one statement, and no script";
            self.report.block(&second.start, Kind::Syntax, message, "Call it once for each statement.");
        }
        self.script(text, &[]).await;
    }

    fn refuse(&mut self, place: &Place, refusal: Option<Refusal>) {
        if let Some(Refusal { message, way_round }) = refusal {
            self.report.block(place, Kind::Api, message, way_round);
        }
    }
}
