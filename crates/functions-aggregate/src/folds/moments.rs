//! Statistics from central moments, which Welford's method updates and Pébay's formulas merge.
//!
//! A sum of squares would lose the variance of large values to rounding.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::Result;
use datafusion_expr::AggregateUDF;

use super::{Arguments, Fold, Rows, aggregator};

/// The first six take one double. The others take `y` and `x`, and pass over a row that lacks either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    VarSamp,
    VarPop,
    StddevSamp,
    StddevPop,
    Skewness,
    Kurtosis,
    CovarSamp,
    CovarPop,
    Corr,
    Slope,
    Intercept,
    RSquared,
    Sxx,
    Syy,
    Sxy,
}

impl Statistic {
    pub fn aggregator(self) -> Arc<AggregateUDF> {
        use Statistic::*;
        match self {
            VarSamp => aggregator::<Moments<Spread, 3>>("var_samp", self),
            VarPop => aggregator::<Moments<Spread, 3>>("var_pop", self),
            StddevSamp => aggregator::<Moments<Spread, 3>>("stddev_samp", self),
            StddevPop => aggregator::<Moments<Spread, 3>>("stddev_pop", self),
            Skewness => aggregator::<Moments<Shape, 5>>("skewness", self),
            Kurtosis => aggregator::<Moments<Shape, 5>>("kurtosis", self),
            CovarSamp => aggregator::<Moments<Pairs, 6>>("covar_samp", self),
            CovarPop => aggregator::<Moments<Pairs, 6>>("covar_pop", self),
            Corr => aggregator::<Moments<Pairs, 6>>("corr", self),
            Slope => aggregator::<Moments<Pairs, 6>>("regr_slope", self),
            Intercept => aggregator::<Moments<Pairs, 6>>("regr_intercept", self),
            RSquared => aggregator::<Moments<Pairs, 6>>("regr_r2", self),
            Sxx => aggregator::<Moments<Pairs, 6>>("regr_sxx", self),
            Syy => aggregator::<Moments<Pairs, 6>>("regr_syy", self),
            Sxy => aggregator::<Moments<Pairs, 6>>("regr_sxy", self),
        }
    }
}

/// `N` numbers that sum up some rows. The first is their count, and is not zero in `merge` and `finish`.
trait Formulas<const N: usize>: std::fmt::Debug + Send + Sync + 'static {
    fn add(sums: [f64; N], first: f64, last: f64) -> [f64; N];
    fn merge(a: [f64; N], b: [f64; N]) -> [f64; N];
    fn finish(statistic: Statistic, sums: [f64; N]) -> Result<Option<f64>>;
}

#[derive(Debug)]
struct Spread;

impl Formulas<3> for Spread {
    #[inline]
    fn add([count, mean, m2]: [f64; 3], value: f64, _: f64) -> [f64; 3] {
        let distance = value - mean;
        let step = distance / (count + 1.0);
        [count + 1.0, mean + step, m2 + distance * (distance - step)]
    }

    fn merge([n_a, mean_a, m2_a]: [f64; 3], [n_b, mean_b, m2_b]: [f64; 3]) -> [f64; 3] {
        let distance = mean_b - mean_a;
        let step = distance / (n_a + n_b);
        [n_a + n_b, mean_a + step * n_b, m2_a + m2_b + distance * step * n_a * n_b]
    }

    fn finish(statistic: Statistic, [count, _, m2]: [f64; 3]) -> Result<Option<f64>> {
        let of_sample = (count > 1.0).then(|| m2 / (count - 1.0));
        Ok(match statistic {
            Statistic::VarSamp => of_sample,
            Statistic::StddevSamp => of_sample.map(f64::sqrt),
            Statistic::StddevPop => Some((m2 / count).sqrt()),
            _ => Some(m2 / count),
        })
    }
}

#[derive(Debug)]
struct Shape;

impl Formulas<5> for Shape {
    #[inline]
    fn add([count, mean, m2, m3, m4]: [f64; 5], value: f64, _: f64) -> [f64; 5] {
        let distance = value - mean;
        let [count, mean, m2] = Spread::add([count, mean, m2], value, value);
        let step = distance / count;
        let distance2 = distance * distance;
        let step2 = step * step;
        let m3 = m3 - 3.0 * step * m2 + distance * (distance2 - step2);
        let m4 = m4 - 4.0 * step * m3 - 6.0 * step2 * m2 + distance * (distance * distance2 - step * step2);
        [count, mean, m2, m3, m4]
    }

    fn merge([n_a, mean_a, m2_a, m3_a, m4_a]: [f64; 5], [n_b, mean_b, m2_b, m3_b, m4_b]: [f64; 5]) -> [f64; 5] {
        let [count, mean, m2] = Spread::merge([n_a, mean_a, m2_a], [n_b, mean_b, m2_b]);
        let distance = mean_b - mean_a;
        let step = distance / count;
        let m3 =
            m3_a + m3_b + step * step * distance * n_a * n_b * (n_a - n_b) + 3.0 * step * (n_a * m2_b - n_b * m2_a);
        let m4 = m4_a
            + m4_b
            + step * step * step * distance * n_a * n_b * (n_a * n_a - n_a * n_b + n_b * n_b)
            + 6.0 * step * step * (n_a * n_a * m2_b + n_b * n_b * m2_a)
            + 4.0 * step * (n_a * m3_b - n_b * m3_a);
        [count, mean, m2, m3, m4]
    }

    fn finish(statistic: Statistic, [count, _, m2, m3, m4]: [f64; 5]) -> Result<Option<f64>> {
        Ok((m2 != 0.0).then(|| match statistic {
            Statistic::Skewness => count.sqrt() * m3 / (m2 * m2 * m2).sqrt(),
            _ => count * m4 / (m2 * m2) - 3.0,
        }))
    }
}

/// The count, the two means, and the sums of the products of the distances from them.
#[derive(Debug)]
struct Pairs;

impl Formulas<6> for Pairs {
    #[inline]
    fn add([count, mean_y, mean_x, syy, sxx, sxy]: [f64; 6], y: f64, x: f64) -> [f64; 6] {
        let count = count + 1.0;
        let dy = y - mean_y;
        let dx = x - mean_x;
        let mean_y = mean_y + dy / count;
        let mean_x = mean_x + dx / count;
        [count, mean_y, mean_x, syy + dy * (y - mean_y), sxx + dx * (x - mean_x), sxy + dy * (x - mean_x)]
    }

    fn merge(
        [n_a, y_a, x_a, syy_a, sxx_a, sxy_a]: [f64; 6],
        [n_b, y_b, x_b, syy_b, sxx_b, sxy_b]: [f64; 6],
    ) -> [f64; 6] {
        let [count, mean_y, syy] = Spread::merge([n_a, y_a, syy_a], [n_b, y_b, syy_b]);
        let [_, mean_x, sxx] = Spread::merge([n_a, x_a, sxx_a], [n_b, x_b, sxx_b]);
        [count, mean_y, mean_x, syy, sxx, sxy_a + sxy_b + (y_b - y_a) * ((x_b - x_a) / count) * n_a * n_b]
    }

    fn finish(statistic: Statistic, [count, mean_y, mean_x, syy, sxx, sxy]: [f64; 6]) -> Result<Option<f64>> {
        let scale = (syy * sxx).sqrt();
        Ok(match statistic {
            Statistic::CovarSamp => (count > 1.0).then(|| sxy / (count - 1.0)),
            Statistic::CovarPop => Some(sxy / count),
            Statistic::Corr => (count > 1.0 && scale != 0.0).then(|| sxy / scale),
            Statistic::Sxx => Some(sxx),
            Statistic::Syy => Some(syy),
            Statistic::Sxy => Some(sxy),
            _ if sxx == 0.0 => None,
            Statistic::Slope => Some(sxy / sxx),
            Statistic::Intercept => Some(mean_y - sxy / sxx * mean_x),
            _ if syy == 0.0 => Some(1.0),
            _ => Some((sxy / scale) * (sxy / scale)),
        })
    }
}

#[derive(Debug)]
struct Moments<F, const N: usize>(Statistic, std::marker::PhantomData<F>);

#[derive(Clone, Copy, Debug)]
struct Sums<const N: usize>([f64; N]);

impl<const N: usize> Default for Sums<N> {
    fn default() -> Self {
        Self([0.0; N])
    }
}

fn doubles(column: &ArrayRef) -> &[f64] {
    column.as_primitive::<Float64Type>().values()
}

impl<F: Formulas<N>, const N: usize> Fold for Moments<F, N> {
    type Kind = Statistic;
    type State = Sums<N>;

    fn result_type(_: Statistic, _: &[DataType]) -> DataType {
        DataType::Float64
    }

    fn state_types(_: Statistic, _: &[DataType]) -> Vec<DataType> {
        vec![DataType::Float64; N]
    }

    fn new(statistic: Statistic, _: &Arguments) -> Result<Self> {
        Ok(Self(statistic, std::marker::PhantomData))
    }

    fn update(&mut self, rows: &mut Rows<Sums<N>>, values: &[ArrayRef]) -> Result<()> {
        let first = doubles(&values[0]);
        let last = doubles(&values[values.len() - 1]);
        rows.each(values, |sums, row| sums.0 = F::add(sums.0, first[row], last[row]));
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Sums<N>>, states: &[ArrayRef]) -> Result<()> {
        let columns: [&[f64]; N] = std::array::from_fn(|index| doubles(&states[index]));
        rows.each(&[], |sums, row| {
            let other = columns.map(|column| column[row]);
            if other[0] > 0.0 {
                sums.0 = if sums.0[0] > 0.0 { F::merge(sums.0, other) } else { other };
            }
        });
        Ok(())
    }

    fn export(&self, states: &[Sums<N>]) -> Result<Vec<ArrayRef>> {
        let column = |index: usize| Float64Array::from_iter_values(states.iter().map(|sums| sums.0[index]));
        Ok((0..N).map(|index| Arc::new(column(index)) as ArrayRef).collect())
    }

    fn finish(&self, states: &[Sums<N>]) -> Result<ArrayRef> {
        let value = |sums: &Sums<N>| if sums.0[0] > 0.0 { F::finish(self.0, sums.0) } else { Ok(None) };
        Ok(Arc::new(states.iter().map(value).collect::<Result<Float64Array>>()?))
    }
}
