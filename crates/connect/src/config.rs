//! `spark.conf`.

use unskew_core::privacy::REDACTED;
use unskew_plan::{Result, fail};

use crate::conditions::SQL_CONF_NOT_FOUND;
use crate::proto::KeyValue;
use crate::proto::config_request::operation::OpType;
use crate::session::Session;

const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// What the client asks for on its own. Local rows above the cache threshold are uploaded, and the others travel within
/// the plan.
const DEFAULTS: [(&str, &str); 19] = [
    ("spark.sql.execution.arrow.pyspark.selfDestruct.enabled", "false"),
    ("spark.sql.execution.arrow.useLargeVarTypes", "false"),
    ("spark.sql.execution.pandas.convertToArrowArraySafely", "true"),
    ("spark.sql.execution.pandas.inferPandasDictAsMap", "false"),
    ("spark.sql.execution.pandas.structHandlingMode", "legacy"),
    ("spark.sql.execution.pyspark.binaryAsBytes", "true"),
    ("spark.sql.execution.pythonUDF.arrow.enabled", "true"),
    ("spark.sql.execution.pythonUDTF.arrow.enabled", "true"),
    ("spark.sql.pyspark.inferNestedDictAsStruct.enabled", "false"),
    ("spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled", "false"),
    ("spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled", "false"),
    ("spark.sql.repl.eagerEval.enabled", "false"),
    ("spark.sql.repl.eagerEval.maxNumRows", "20"),
    ("spark.sql.repl.eagerEval.truncate", "20"),
    ("spark.sql.session.localRelationBatchOfChunksSizeBytes", "1073741824"),
    ("spark.sql.session.localRelationCacheThreshold", "8388608"),
    ("spark.sql.session.localRelationChunkSizeBytes", "16777216"),
    ("spark.sql.session.localRelationChunkSizeRows", "10000"),
    ("spark.sql.session.localRelationSizeLimit", "3221225472"),
];

#[derive(Default)]
pub struct Answer {
    pub pairs: Vec<KeyValue>,
    pub warnings: Vec<String>,
}

pub async fn answer(session: &Session, operation: &OpType) -> Result<Answer> {
    let engine = session.fork();
    let given = engine.settings().given();
    let pair = |key: &str, value| KeyValue { key: key.to_owned(), value };
    let pairs = match operation {
        OpType::Set(asked) => return session.change(async |engine| set(engine, &asked.pairs)).await,
        OpType::Unset(asked) => {
            session.change(async |engine| asked.keys.iter().for_each(|key| engine.reset(key))).await;
            Vec::new()
        }
        OpType::Get(asked) => {
            let found = |key: &String| match value(&engine, key) {
                None => fail!(SQL_CONF_NOT_FOUND, "{key} is not set"),
                value => Ok(pair(key, value)),
            };
            asked.keys.iter().map(found).collect::<Result<_>>()?
        }
        OpType::GetOption(asked) => asked.keys.iter().map(|key| pair(key, value(&engine, key))).collect(),
        OpType::GetWithDefault(asked) => {
            let found = |KeyValue { key, value: default }: &KeyValue| {
                pair(key, if given.contains_key(key) { value(&engine, key) } else { default.clone() })
            };
            asked.pairs.iter().map(found).collect()
        }
        OpType::GetAll(asked) => {
            let found = |key: &String| Some(pair(key.strip_prefix(asked.prefix())?, value(&engine, key)));
            given.keys().filter_map(found).collect()
        }
        OpType::IsModifiable(asked) => {
            asked.keys.iter().map(|key| pair(key, Some(value(&engine, key).is_some().to_string()))).collect()
        }
    };
    Ok(Answer { pairs, warnings: Vec::new() })
}

/// `builder.config` asks for refusals to be mere warnings. They are errors all the same, because the job would go on
/// with other answers than it asked for. The other settings of the request hold.
fn set(engine: &mut unskew_session::Session, pairs: &[KeyValue]) -> Result<Answer> {
    let mut warnings = Vec::new();
    let mut refusal = None;
    for KeyValue { key, value } in pairs {
        let value = value.as_deref().unwrap_or_default();
        if let Ok(Some(warning)) = engine.settings().clone().set(key, value) {
            warnings.push(warning);
        }
        refusal = refusal.or(engine.set(key, value).err());
    }
    refusal.map_or(Ok(Answer { pairs: Vec::new(), warnings }), Err)
}

fn value(engine: &unskew_session::Session, key: &str) -> Option<String> {
    let settings = engine.settings();
    if key == TIME_ZONE && !settings.given().contains_key(key) {
        return engine.semantics().ok().map(|semantics| semantics.zone.to_string());
    }
    let value = settings.get(key).or_else(|| Some(DEFAULTS.iter().find(|(name, _)| *name == key)?.1))?;
    Some(if settings.secrets().is_credential(key, value) { REDACTED } else { value }.to_owned())
}
