//! One call of a function: its arguments are matched to the parameters and converted, and then it is built.

use std::ops::Deref;

use datafusion_common::ScalarValue;
use unskew_plan::{Error, Result, Type, fail};

use crate::builder::Builder;
use crate::conditions::*;
use crate::expr::{Expr, Generated, Op};
use crate::function::{Function, Nulls};
use crate::modifiers::Modifiers;
use crate::parameter::{Accepts, Parameter, Presence};

#[derive(Clone, Debug)]
pub struct Argument {
    /// In place of a lambda, any value.
    pub value: Expr,
    /// `name => value`
    pub name: Option<String>,
    /// The alias, or the name of the column or field that it reads. `struct` names its members so.
    pub label: Option<String>,
}

impl From<Expr> for Argument {
    fn from(value: Expr) -> Self {
        Self { value, name: None, label: None }
    }
}

/// Binds a call's lambdas, which the function can ask for only once it knows what it will pass to them.
pub trait Lambdas {
    /// How many parameters the argument at a position has. One that was not written as a lambda has none.
    fn arity(&self, position: usize) -> Option<usize>;

    /// Each parameter has a type, and may be nullable.
    fn bind(&mut self, position: usize, parameters: &[(Type, bool)]) -> Result<Expr>;
}

/// What a function [builds](Function::build) its expression from. It is also a [`Builder`].
pub struct Call<'a> {
    builder: &'a Builder<'a>,
    pub function: &'a Function,
    /// Converted for their parameters, and with the defaults.
    pub arguments: Vec<Expr>,
    pub labels: Vec<Option<String>>,
    pub modifiers: Modifiers,
    lambdas: Option<&'a mut dyn Lambdas>,
}

impl<'a> Deref for Call<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        self.builder
    }
}

impl Builder<'_> {
    /// A plain call of a function of the registry.
    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Expr>) -> Result<Expr> {
        let arguments = arguments.into_iter().map(Argument::from).collect();
        self.apply(self.registry.find(name)?, arguments, Modifiers::default(), None)
    }

    pub fn apply<'a>(
        &'a self,
        function: &'a Function,
        arguments: Vec<Argument>,
        modifiers: Modifiers,
        lambdas: Option<&'a mut dyn Lambdas>,
    ) -> Result<Expr> {
        modifiers.check(function)?;
        let arguments = in_parameter_order(function, arguments)?;
        let labels = arguments.iter().map(|argument| argument.label.clone()).collect();
        let arguments = arguments.into_iter().map(|argument| argument.value).collect();
        let mut call = Call { builder: self, function, arguments, labels, modifiers, lambdas };
        call.convert_arguments()?;
        match &function.build {
            Some(build) => build(&mut call),
            None => call.run(function.result.as_ref().unwrap_or_else(|| call.type_of(0)).clone()),
        }
    }
}

impl Call<'_> {
    pub fn argument(&self, index: usize) -> Expr {
        self.arguments[index].clone()
    }

    pub fn type_of(&self, index: usize) -> &Type {
        self.arguments[index].data_type()
    }

    /// The function's own kernel on the arguments as they now are.
    pub fn run(&self, result: Type) -> Result<Expr> {
        let Some(kernel) = self.function.kernel else {
            return Err(Error::internal(format!("{} has no kernel", self.function.name)));
        };
        let is_any_nullable = self.arguments.iter().any(Expr::nullable);
        let nullable = match self.function.nulls {
            Nulls::Propagated => is_any_nullable,
            Nulls::Always => true,
            Nulls::Never => false,
            Nulls::UnlessAnsi => is_any_nullable || !self.semantics.is_ansi,
        };
        self.kernel(kernel, self.arguments.clone(), result, nullable)
    }

    /// Converts an argument as if its parameter accepted this.
    pub fn convert(&mut self, index: usize, accepts: impl Into<Accepts>) -> Result<()> {
        let accepts = accepts.into();
        let Some(to) = accepts.conversion(self.type_of(index), &self.semantics) else {
            return Err(self.wrong_type(index, &accepts));
        };
        self.arguments[index] = self.cast(self.argument(index), &to)?;
        Ok(())
    }

    pub fn wrong_type(&self, index: usize, wanted: &impl std::fmt::Display) -> Error {
        let name = self.function.name;
        let given = self.type_of(index).sql();
        UNEXPECTED_INPUT_TYPE.error(format!("argument {} of `{name}` must be {wanted}, not {given}", index + 1))
    }

    pub fn wrong_count(&self) -> Error {
        wrong_count(self.function, self.arguments.len())
    }

    /// The value of an argument that must be constant.
    pub fn constant(&self, index: usize) -> Result<ScalarValue> {
        self.check_constant(index)?;
        self.arguments[index].evaluate()
    }

    /// Binds the lambda at a position, and puts it among the arguments. It may leave out all but `least` parameters.
    pub fn lambda(&mut self, index: usize, parameters: &[(Type, bool)], least: usize) -> Result<Expr> {
        let Some(lambdas) = &mut self.lambdas else {
            return Err(Error::internal(format!("{} was called without its lambda", self.function.name)));
        };
        let arity = lambdas.arity(index).unwrap_or(least);
        if !(least..=parameters.len()).contains(&arity) {
            let name = self.function.name;
            let most = parameters.len();
            return fail!(NUM_ARGS_MISMATCH, "the lambda has {arity} parameter(s), and `{name}` passes {most}");
        }
        self.arguments[index] = lambdas.bind(index, &parameters[..arity])?;
        Ok(self.argument(index))
    }

    /// A generator's result: a row for each element of an array. With `is_outer`, an empty array gives a row of NULLs.
    pub fn generate(&self, array: Expr, columns: Generated, is_outer: bool) -> Result<Expr> {
        let Type::Array { element, contains_null } = array.data_type().clone() else {
            return Err(Error::internal(format!("{} generates no array", self.function.name)));
        };
        Ok(Expr::new(Op::Generate(array, columns, is_outer), Type::clone(&element), contains_null || is_outer))
    }

    fn check_constant(&self, index: usize) -> Result<()> {
        if !self.arguments[index].is_constant() {
            return fail!(NON_FOLDABLE_INPUT, "argument {} of `{}` must be a constant", index + 1, self.function.name);
        }
        Ok(())
    }

    fn convert_arguments(&mut self) -> Result<()> {
        let parameters = &self.function.parameters;
        for index in 0..self.arguments.len() {
            let parameter = &parameters[index.min(parameters.len() - 1)];
            let given = self.type_of(index);
            if !parameter.converts && *given != Type::Null && !parameter.accepts.takes(given) {
                return Err(self.wrong_type(index, &parameter.accepts));
            }
            self.convert(index, parameter.accepts.clone())?;
            if parameter.must_be_constant {
                self.check_constant(index)?;
            }
        }
        Ok(())
    }
}

fn wrong_count(function: &Function, given: usize) -> Error {
    WITHOUT_SUGGESTION.error(format!("`{}` cannot take {given} argument(s); it is {}", function.name, function.usage()))
}

/// Puts named arguments in their places, and defaults in the places left.
fn in_parameter_order(function: &Function, arguments: Vec<Argument>) -> Result<Vec<Argument>> {
    let parameters = &function.parameters;
    let given = arguments.len();
    let has_names = arguments.iter().any(|argument| argument.name.is_some());
    let is_variadic = parameters.last().is_some_and(|last| matches!(last.presence, Presence::Repeated));
    let mut places = if has_names { by_name(function, arguments)? } else { arguments.into_iter().map(Some).collect() };
    if places.len() > parameters.len() && !is_variadic {
        return Err(wrong_count(function, given));
    }
    places.resize(places.len().max(parameters.len()), None);
    for (place, Parameter { name, presence, .. }) in places.iter_mut().zip(parameters).filter(|(at, _)| at.is_none()) {
        match presence {
            Presence::Default(default) => *place = Some(Expr::literal(default)?.into()),
            Presence::Optional | Presence::Repeated => {}
            Presence::Required if has_names => {
                return fail!(REQUIRED_PARAMETER_NOT_FOUND, "`{}` needs a value for `{name}`", function.name);
            }
            Presence::Required => return Err(wrong_count(function, given)),
        }
    }
    Ok(places.into_iter().flatten().collect())
}

fn by_name(function: &Function, arguments: Vec<Argument>) -> Result<Vec<Option<Argument>>> {
    let called = function.name;
    if !function.takes_names {
        return fail!(NAMED_PARAMETERS_NOT_SUPPORTED, "`{called}` takes its arguments by position only");
    }
    let positional = arguments.iter().take_while(|argument| argument.name.is_none()).count();
    let mut places = vec![None; function.parameters.len().max(positional)];
    for (index, argument) in arguments.into_iter().enumerate() {
        let place = match &argument.name {
            None if index < positional => index,
            None => {
                return fail!(UNEXPECTED_POSITIONAL_ARGUMENT, "in `{called}`, an unnamed argument follows a named one");
            }
            Some(name) => match function.parameters.iter().position(|parameter| parameter.name == name) {
                None => return fail!(UNRECOGNIZED_PARAMETER_NAME, "{} has no parameter `{name}`", function.usage()),
                Some(place) if place < positional => {
                    return fail!(BOTH_POSITIONAL_AND_NAMED, "`{called}` is given `{name}` by position and by name");
                }
                Some(place) if places[place].is_some() => {
                    return fail!(DOUBLE_NAMED_ARGUMENT_REFERENCE, "`{called}` is given `{name}` twice");
                }
                Some(place) => place,
            },
        };
        places[place] = Some(argument);
    }
    Ok(places)
}
