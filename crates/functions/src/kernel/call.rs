//! One call of a kernel, as a function of DataFusion's.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, ScalarValue};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use unskew_plan::Result;
use unskew_values::{conform, to_arrow};

use super::inputs::Inputs;
use super::portable::{Cache, KernelCall, Portable};
use super::{Closure, Kernel};

impl KernelCall {
    pub fn new(kernel: Kernel, portable: Portable, closures: Vec<Closure>) -> Self {
        Self { kernel, layout: to_arrow(&portable.result), portable, closures, cache: Cache::default() }
    }

    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }

    fn run(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ColumnarValue> {
        // A constant's error must not be raised for rows that are not there.
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.layout)));
        }
        let is_constant = arguments.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let inputs = Inputs::new(self, arguments, if is_constant { 1 } else { rows })?;
        let result = conform(&(self.kernel.run)(&inputs)?, &self.layout)?;
        if is_constant {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}

impl ScalarUDFImpl for KernelCall {
    fn name(&self) -> &str {
        self.kernel.name
    }

    /// Each column has an alias, so nothing reads this. Spelling the arguments would cost a walk at each level.
    fn schema_name(&self, _: &[Expr]) -> datafusion_common::Result<String> {
        Ok(self.kernel.name.to_owned())
    }

    /// The binder has checked the arguments.
    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        &ANY
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion_common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.layout.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        let result = self.run(&call.args, call.number_rows);
        result.map_err(|error| DataFusionError::External(error.at(&self.portable.position).raised()))
    }
}

impl PartialEq for KernelCall {
    fn eq(&self, other: &Self) -> bool {
        self.kernel == other.kernel && self.portable == other.portable && self.closures == other.closures
    }
}

impl Eq for KernelCall {}

/// It must cover all that tells two calls apart. DataFusion takes calls with the same name, arguments and hash for a
/// common subexpression, and would compute `transform(a, x -> x + 1)` in place of `transform(a, x -> x + 2)`.
impl Hash for KernelCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.hash(state);
        self.portable.hash(state);
        self.closures.hash(state);
    }
}
