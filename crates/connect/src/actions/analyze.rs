//! Questions about a DataFrame that run nothing.

use std::collections::BTreeSet;
use unskew_plan::{Field, PlanId, Result, SPARK_VERSION, fail};
use unskew_session::on_large_stack;

use crate::conditions::{INVALID, given, unsupported};
use crate::proto::analyze_plan_request::Analyze;
use crate::proto::analyze_plan_response::{self as reply, Result as Reply};
use crate::proto::{self, plan::OpType, relation::RelType};
use crate::request::Request;
use crate::translate::{Translator, plan_id};
use crate::types;

pub async fn analyze(request: &Request, question: &Analyze) -> Result<Reply> {
    let caches = &request.session.caches;
    Ok(match question {
        Analyze::Schema(asked) => {
            Reply::Schema(reply::Schema { schema: Some(types::schema_to_proto(&fields(request, &asked.plan).await?)) })
        }
        Analyze::TreeString(asked) => {
            let levels = usize::try_from(asked.level()).ok().filter(|levels| *levels > 0).unwrap_or(usize::MAX);
            let tree_string = types::tree(&fields(request, &asked.plan).await?, levels);
            Reply::TreeString(reply::TreeString { tree_string })
        }
        Analyze::Explain(asked) => {
            let plan = explain(request, root(&asked.plan)?).await?;
            Reply::Explain(reply::Explain { explain_string: format!("== Physical Plan ==\n{plan}") })
        }
        Analyze::DdlParse(asked) => {
            let text = asked.ddl_string.clone();
            let semantics = request.engine.semantics()?;
            let parsed = on_large_stack(move || types::parse(&text, &semantics)).await?;
            Reply::DdlParse(reply::DdlParse { parsed: Some(types::to_proto(&parsed)) })
        }
        Analyze::JsonToDdl(asked) => {
            let fields = types::parse_fields(&asked.json_string, &request.engine.semantics()?)?;
            Reply::JsonToDdl(reply::JsonToDdl { ddl_string: types::ddl(&fields) })
        }
        Analyze::SparkVersion(_) => Reply::SparkVersion(reply::SparkVersion { version: SPARK_VERSION.to_owned() }),
        Analyze::IsStreaming(_) => Reply::IsStreaming(reply::IsStreaming { is_streaming: false }),
        // PySpark also asks this to have a DataFrame checked.
        Analyze::IsLocal(asked) => {
            fields(request, &asked.plan).await?;
            let is_local = matches!(root(&asked.plan)?.rel_type, Some(RelType::LocalRelation(_)));
            Reply::IsLocal(reply::IsLocal { is_local })
        }
        Analyze::Persist(asked) => {
            let id = id(&asked.relation)?;
            if caches.level(id).is_none() {
                let usual = proto::StorageLevel {
                    use_disk: true,
                    use_memory: true,
                    deserialized: true,
                    replication: 1,
                    use_off_heap: false,
                };
                caches.persist(id, request.query(given(&asked.relation)?).await?, asked.storage_level.unwrap_or(usual));
            }
            Reply::Persist(reply::Persist {})
        }
        Analyze::Unpersist(asked) => {
            caches.unpersist(id(&asked.relation)?);
            Reply::Unpersist(reply::Unpersist {})
        }
        Analyze::GetStorageLevel(asked) => {
            let none = proto::StorageLevel { replication: 1, ..Default::default() };
            let storage_level = Some(caches.level(id(&asked.relation)?).unwrap_or(none));
            Reply::GetStorageLevel(reply::GetStorageLevel { storage_level })
        }
        Analyze::InputFiles(asked) => {
            let relation = request.translate(root(&asked.plan)?, Translator::relation_without_caches).await?;
            let mut files = BTreeSet::new();
            for table in request.bind(&relation).await?.tables() {
                files.extend(table.files()?);
            }
            Reply::InputFiles(reply::InputFiles { files: files.into_iter().collect() })
        }
        Analyze::SameSemantics(_) | Analyze::SemanticHash(_) => return unsupported("sameSemantics and semanticHash"),
    })
}

fn root(plan: &Option<proto::Plan>) -> Result<&proto::Relation> {
    match given(&given(plan)?.op_type)? {
        OpType::Root(relation) => Ok(relation),
        OpType::Command(_) => fail!(INVALID, "only a DataFrame can be analysed"),
        OpType::CompressedOperation(_) => unsupported("compressed plans"),
    }
}

fn id(relation: &Option<proto::Relation>) -> Result<PlanId> {
    plan_id(given(relation)?).ok_or_else(|| INVALID.error("the DataFrame has no id"))
}

async fn fields(request: &Request, plan: &Option<proto::Plan>) -> Result<Vec<Field>> {
    Ok(request.query(root(plan)?).await?.fields())
}

/// After an action, the plan as it ran.
async fn explain(request: &Request, message: &proto::Relation) -> Result<String> {
    let executed = request.session.executed.lock().get(plan_id(message));
    if let Some(plan) = executed {
        return Ok(plan.to_string());
    }
    let relation = request.translate(message, Translator::relation_without_caches).await?;
    request.bind(&relation).await?.first_plan().await
}
