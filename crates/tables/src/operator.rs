//! What all of our operators share.

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{Partitioning, PlanProperties};

/// The properties of an operator that yields one partition in no known order.
pub fn single_partition(schema: SchemaRef) -> std::sync::Arc<PlanProperties> {
    let equivalences = EquivalenceProperties::new(schema);
    let partitioning = Partitioning::UnknownPartitioning(1);
    PlanProperties::new(equivalences, partitioning, EmissionType::Incremental, Boundedness::Bounded).into()
}

/// The members of `ExecutionPlan` that are the same for every operator with a `properties` field and the given
/// input fields, or a `[list]` of them. An operator with inputs also needs `Clone`.
/// No optimizer rule sees these operators' expressions.
#[macro_export]
macro_rules! operator_basics {
    (@named $name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn properties(&self) -> &::std::sync::Arc<::datafusion::physical_plan::PlanProperties> {
            &self.properties
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &::std::sync::Arc<dyn ::datafusion::physical_plan::PhysicalExpr>,
            ) -> Result<::datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> Result<::datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(::datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
    ($name:literal, [$inputs:ident]) => {
        $crate::operator_basics!(@named $name);

        fn children(&self) -> Vec<&::std::sync::Arc<dyn ExecutionPlan>> {
            self.$inputs.iter().collect()
        }

        fn with_new_children(
            self: ::std::sync::Arc<Self>,
            $inputs: Vec<::std::sync::Arc<dyn ExecutionPlan>>,
        ) -> Result<::std::sync::Arc<dyn ExecutionPlan>> {
            Ok(::std::sync::Arc::new(Self { $inputs, ..Self::clone(&self) }))
        }
    };
    ($name:literal $(, $input:ident)*) => {
        $crate::operator_basics!(@named $name);

        fn children(&self) -> Vec<&::std::sync::Arc<dyn ExecutionPlan>> {
            vec![$(&self.$input),*]
        }

        fn with_new_children(
            self: ::std::sync::Arc<Self>,
            children: Vec<::std::sync::Arc<dyn ExecutionPlan>>,
        ) -> Result<::std::sync::Arc<dyn ExecutionPlan>> {
            let Ok([$($input),*]): Result<[::std::sync::Arc<dyn ExecutionPlan>; _], _> = children.try_into() else {
                return ::datafusion::common::internal_err!("{} was given the wrong number of inputs", $name);
            };
            Ok(::std::sync::Arc::new(Self { $($input,)* ..Self::clone(&self) }))
        }
    };
}
