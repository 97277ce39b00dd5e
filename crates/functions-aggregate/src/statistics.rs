//! Variances, covariances, linear regression and the product.

use unskew_functions::{Call, Expr, Function, param};
use unskew_plan::{Result, Type};

use crate::building::reduced;
use crate::folds::moments::Statistic::{self, *};
use crate::folds::product::product;

pub fn functions() -> Vec<Function> {
    vec![
        of_values("var_samp", VarSamp, "The variance of a sample.").aliases(["variance"]),
        of_values("var_pop", VarPop, "The variance of a population."),
        of_values("stddev_samp", StddevSamp, "The standard deviation of a sample.").aliases(["stddev", "std"]),
        of_values("stddev_pop", StddevPop, "The standard deviation of a population."),
        of_values("skewness", Skewness, "The skewness of a population."),
        of_values("kurtosis", Kurtosis, "The excess kurtosis of a population."),
        of_pairs("covar_samp", CovarSamp, "The covariance of a sample of pairs."),
        of_pairs("covar_pop", CovarPop, "The covariance of a population of pairs."),
        of_pairs("corr", Corr, "Pearson's coefficient of correlation."),
        of_pairs("regr_slope", Slope, "The slope of the line of least squares."),
        of_pairs("regr_intercept", Intercept, "Where the line of least squares meets the y axis."),
        of_pairs("regr_r2", RSquared, "The coefficient of determination."),
        of_pairs("regr_sxx", Sxx, "The sum of the squared distances of `x` from its mean."),
        of_pairs("regr_syy", Syy, "The sum of the squared distances of `y` from its mean."),
        of_pairs("regr_sxy", Sxy, "The sum of the products of both distances from the means."),
        Function::aggregate("product", "The product, as a double. Spark has it for DataFrames only.")
            .takes([param("expr", Type::Double)])
            .uses(product())
            .build(|call| reduced(call, product(), call.arguments.clone(), Type::Double)),
    ]
}

fn of_values(name: &'static str, statistic: Statistic, summary: &'static str) -> Function {
    Function::aggregate(name, summary)
        .takes([param("expr", Type::Double)])
        .uses(statistic.aggregator())
        .build(move |call| build(call, statistic))
}

fn of_pairs(name: &'static str, statistic: Statistic, summary: &'static str) -> Function {
    of_values(name, statistic, summary).takes([param("y", Type::Double), param("x", Type::Double)])
}

fn build(call: &Call, statistic: Statistic) -> Result<Expr> {
    reduced(call, statistic.aggregator(), call.arguments.clone(), Type::Double)
}
