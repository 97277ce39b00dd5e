//! `withField` and `dropFields`, which build a struct anew.

use unskew_functions::conditions::UNEXPECTED_INPUT_TYPE;
use unskew_functions::{Builder, Expr};
use unskew_plan::{Result, Type, fail};

use super::extraction::position_of;
use crate::conditions::CANNOT_DROP_ALL_FIELDS;

/// Sets the member at a path, or drops it. A struct that is NULL stays NULL.
pub fn update(builder: &Builder, owner: Expr, path: &[String], member: Option<Expr>) -> Result<Expr> {
    let (Type::Struct(fields), [name, deeper @ ..]) = (owner.data_type().clone(), path) else {
        return fail!(UNEXPECTED_INPUT_TYPE, "only a struct has fields to change, not {}", owner.data_type().sql());
    };
    builder.once(owner, |owner| {
        let member = match deeper {
            [] => member,
            _ => {
                let inner = builder.member(owner.clone(), position_of(name, &fields, &builder.semantics)?)?;
                Some(update(builder, inner, deeper, member)?)
            }
        };
        let is_meant = |own: &str| builder.semantics.same_name(own, name);
        let changed = member.iter().flat_map(|member| [name.as_str().into(), member.clone()]);
        let mut arguments = Vec::new();
        for (position, field) in fields.iter().enumerate() {
            if is_meant(&field.name) {
                arguments.extend(changed.clone());
            } else {
                arguments.extend([
                    field.name.as_str().into(),
                    builder.member(owner.clone(), position)?.with_nullable(field.nullable),
                ]);
            }
        }
        if !fields.iter().any(|field| is_meant(&field.name)) {
            arguments.extend(changed);
        }
        if arguments.is_empty() {
            return fail!(CANNOT_DROP_ALL_FIELDS, "a struct cannot lose its last field, `{name}`");
        }
        let rebuilt = builder.call("named_struct", arguments)?;
        if owner.nullable() { rebuilt.only_if(owner.not_null_test()) } else { Ok(rebuilt) }
    })
}
