//! The definitions of t, for every kind of sums.
//!
//! Notation: `cm[k]` is a class's k-th central moment (Schneider and Moradi, ePrint 2015/207).

/// Stands for an infinite t (both variances zero, means apart), which JSON cannot hold.
pub const CERTAIN: f64 = 1e9;

/// Which variance goes under the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variance {
    /// Over n - 1 at order 1, and by the delta method from order 3.
    Welch,
    /// SCALib's: over n, with the estimated mean and spread taken as known.
    Scalib,
    /// As `Welch`, but from order 3 the variance is taken at the moments of both classes together.
    /// A class's own is far too small where it is short, or a few outliers make its skew; so a t
    /// counts as a leak only if this one agrees.
    Pooled,
}

/// Turns the moments of x into those of x - c, given `lower(high, low) = high - c * low`.
#[inline(always)]
pub fn shift<T: Copy>(moments: &mut [T], lower: impl Fn(T, T) -> T) {
    for done in 1..moments.len() {
        for k in (done..moments.len()).rev() {
            moments[k] = lower(moments[k], moments[k - 1]);
        }
    }
}

/// t, from a difference of means and each class's variance and count. NaN if a sum overflowed.
#[inline]
pub fn ratio(difference: f64, variances: [f64; 2], counts: [f64; 2]) -> f64 {
    if !(variances[0] + variances[1]).is_finite() {
        return f64::NAN;
    }
    let spread = variances[0].max(0.0) / counts[0] + variances[1].max(0.0) / counts[1];
    if difference == 0.0 { 0.0 } else { (difference / spread.sqrt()).clamp(-CERTAIN, CERTAIN) }
}

/// t from order 2, given `cm[0..=2 * order]` of each class.
#[inline]
pub fn higher_order(order: usize, cm: [&[f64]; 2], counts: [f64; 2], variance: Variance) -> f64 {
    // A standardised moment is undefined for a constant, and far from normal where a few outliers
    // make up the spread. The plain central moment is sound in both cases.
    let plain = order == 2
        || cm.iter().zip(counts).any(|(cm, count)| {
            let kurtosis = cm[4] / (cm[2] * cm[2]);
            let few_outliers = kurtosis > 20.0 && count / kurtosis < 50.0;
            cm[2] <= 0.0 || (few_outliers && variance != Variance::Scalib)
        });
    let [a, b] =
        cm.map(|cm| if plain { central(order, cm) } else { standardised(order, cm, variance) });
    // Equal moments from different counts may differ by rounding, which is no certain leak.
    let unit = if plain { power(cm[0][2].max(cm[1][2]).sqrt(), order) } else { 1.0 };
    let equal = (a.0 - b.0).abs() <= 1e-12 * a.0.abs().max(b.0.abs()).max(unit);
    let mut variances = [a.1, b.1];
    if variance == Variance::Pooled && !plain {
        let share = counts[0] / (counts[0] + counts[1]);
        let both: Vec<_> = cm[0].iter().zip(cm[1]).map(|(a, b)| b + share * (a - b)).collect();
        variances = [standardised(order, &both, variance).1; 2];
    }
    ratio(if equal { 0.0 } else { a.0 - b.0 }, variances, counts)
}

/// The d-th central moment, and the variance of its influence function, `x^d - d cm[d-1] x`.
fn central(d: usize, cm: &[f64]) -> (f64, f64) {
    let slope = if d == 2 { 0.0 } else { d as f64 * cm[d - 1] };
    (cm[d], cm[2 * d] - cm[d] * cm[d] + slope * (slope * cm[2] - 2.0 * cm[d + 1]))
}

/// The d-th standardised moment `m(d)`, and the variance of its influence function,
/// `z^d - d m(d-1) z - d/2 m(d) z^2`. The last two terms allow for the estimated mean and spread.
fn standardised(d: usize, cm: &[f64], variance: Variance) -> (f64, f64) {
    let deviation = cm[2].sqrt();
    let m = |k: usize| cm[k] / power(deviation, k);
    let moment = m(d);
    let known = m(2 * d) - moment * moment;
    if variance == Variance::Scalib {
        return (moment, known);
    }
    let (slope, bend) = (d as f64 * m(d - 1), d as f64 / 2.0 * moment);
    let added = slope * slope + bend * bend * (m(4) - 1.0) + 2.0 * slope * bend * m(3);
    (moment, known + added - 2.0 * (slope * m(d + 1) + bend * (m(d + 2) - moment)))
}

/// Unlike `powi`, this rounds the same way on every platform.
fn power(base: f64, exponent: usize) -> f64 {
    (0..exponent).fold(1.0, |product, _| product * base)
}
