//! Runs each sqllogictest script in `tests/sql` on stock DataFusion and on unskew.
//!
//! Besides SQL, a script may say `APPLIED rule` or `DECLINED rule` about the query before.

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use unskew::{Error, Profile, Session};

use crate::harness::{Bench, applied, cells, run, stage_of};

crate::on_both_backends!(scripts_pass);

enum Engine {
    Stock(datafusion::prelude::SessionContext),
    Unskew(Box<Session>, Profile),
}

#[async_trait]
impl AsyncDB for Engine {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let rows = match (self, sql.split_once(' ').unwrap_or_default()) {
            (Engine::Stock(_), ("SET" | "APPLIED" | "DECLINED", _)) => Vec::new(),
            (Engine::Stock(context), _) => cells(&context.sql(sql).await?.collect().await?),
            (Engine::Unskew(_, profile), (verdict @ ("APPLIED" | "DECLINED"), rule)) => {
                stage_of(profile, rule);
                if applied(profile, rule) != (verdict == "APPLIED") {
                    return Err(Error::Query(format!("{}{:?}", profile.plan, stage_of(profile, rule).decisions)));
                }
                Vec::new()
            }
            (Engine::Unskew(session, last), _) => {
                let (rows, profile) = run(session, sql).await?;
                *last = profile;
                rows
            }
        };
        Ok(DBOutput::Rows { types: Vec::new(), rows })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        if matches!(self, Engine::Stock(_)) { "datafusion" } else { "unskew" }
    }
}

async fn scripts_pass(bench: Bench) {
    let bench = &bench.with_fact_and_dimension(10_000).await;
    let scripts = crate::servers::files_under(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql").as_ref());
    assert!(!scripts.is_empty());
    for script in scripts {
        for is_stock in [true, false] {
            let connect = || async move {
                let session = Box::new(bench.session().await);
                Ok(if is_stock {
                    Engine::Stock(bench.stock.clone())
                } else {
                    Engine::Unskew(session, Profile::default())
                })
            };
            Runner::new(connect)
                .run_file_async(&script)
                .await
                .unwrap_or_else(|error| panic!("{}", error.display(false)));
        }
    }
}
