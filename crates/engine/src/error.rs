//! DataFusion's errors as ours.

use datafusion::common::DataFusionError;
use unskew_plan::{Class, Condition, Error};

/// A setting, a flag or an option has a value that cannot be used. Spark has no one name for that.
pub const BAD_SETTING: Condition = Condition::new("", "F0000", Class::IllegalArgument);
/// The data, the machine or the cluster made something fail.
pub const FAILURE: Condition = Condition::unnamed(Class::Spark);

const MAX_FEATURE_LETTERS: usize = 300;

/// The cause, without the layers that passed it on.
pub fn error_of(error: DataFusionError) -> Error {
    if let Some(own) = Error::within(&error) {
        return own;
    }
    match error.find_root() {
        DataFusionError::Configuration(cause) => BAD_SETTING.error(cause),
        DataFusionError::Plan(cause) => Condition::unnamed(Class::Analysis).error(cause.trim_end()),
        DataFusionError::ResourcesExhausted(cause) => {
            FAILURE.error(format!("the memory limit is too low for this query: {cause}"))
        }
        DataFusionError::NotImplemented(feature) => {
            let feature: String = feature.chars().take(MAX_FEATURE_LETTERS).collect();
            unskew_plan::UNSUPPORTED_FEATURE.error(format!("not supported: {feature}"))
        }
        DataFusionError::ExecutionJoin(cause) if cause.is_panic() => {
            Error::internal(format!("the query hit a bug; please report it: {cause}"))
        }
        root => FAILURE.error(root.message().trim_end()),
    }
}

/// An error of ours on its way through DataFusion. [`error_of`] gives it back.
pub fn raised(error: Error) -> DataFusionError {
    DataFusionError::External(error.raised())
}
