//! Welch's t at orders 1 to 3, from exact integer power sums.
//!
//! Integer sums can be added in any order, so results do not depend on batches or threads.

use crate::statistic::{Variance, higher_order, ratio, shift};

/// The highest order of test on [`PowerSums`].
pub const MAX_ORDER: usize = 3;

/// One class's observations of one sample. Exact for |x| < 2^15 and up to 2^32 observations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PowerSums {
    pub count: u64,
    /// How many observations are independent; below `count` if a trace contributes several.
    pub independent: u64,
    /// The sums of x, x^2, ... A test of order d reads the first 2d.
    pub powers: [i128; 2 * MAX_ORDER],
}

impl PowerSums {
    /// The sums of independent observations.
    pub fn of(values: impl IntoIterator<Item = i16>) -> Self {
        let mut sums = Self::default();
        for value in values {
            sums.count += 1;
            let mut power = 1;
            for sum in &mut sums.powers {
                power *= i128::from(value);
                *sum += power;
            }
        }
        Self { independent: sums.count, ..sums }
    }

    /// `CM0` to `CM(highest)`.
    fn central(&self, highest: usize) -> [f64; 2 * MAX_ORDER + 1] {
        // Move to the integer nearest the mean first, so that floats never cancel large numbers.
        // Intermediate values may wrap; the results fit, and so are exact.
        let count = i128::from(self.count);
        let pivot = (2 * self.powers[0] + count).div_euclid(2 * count);
        let mut sums = [count; 2 * MAX_ORDER + 1];
        sums[1..].copy_from_slice(&self.powers);
        shift(&mut sums[..=highest], |high, low| high.wrapping_sub(low.wrapping_mul(pivot)));
        let mut moments = sums.map(|sum| sum as f64 / self.count as f64);
        let mean = moments[1];
        shift(&mut moments[..=highest], |high, low| high - low * mean);
        moments
    }
}

/// Welch's t; positive where the first class is larger. Each class needs two observations.
pub fn welch(order: usize, classes: &[PowerSums; 2], variance: Variance) -> f64 {
    let counts = [0, 1].map(|k| classes[k].independent as f64);
    if order == 1 {
        let (difference, variances) = first_order(classes, variance);
        return ratio(difference, variances, counts);
    }
    let [a, b] = classes.map(|class| class.central(2 * order));
    higher_order(order, [&a, &b], counts, variance)
}

fn first_order([a, b]: &[PowerSums; 2], variance: Variance) -> (f64, [f64; 2]) {
    let difference = a.powers[0] * i128::from(b.count) - b.powers[0] * i128::from(a.count);
    if difference == 0 {
        return (0.0, [0.0; 2]);
    }
    let variances = [a, b].map(|class| {
        let scaled = class.powers[1] * i128::from(class.count) - class.powers[0].pow(2);
        let divisor = class.count - u64::from(variance != Variance::Scalib);
        scaled as f64 / (class.count as f64 * divisor as f64)
    });
    (difference as f64 / (a.count as f64 * b.count as f64), variances)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CERTAIN;

    fn t(order: usize, a: &[i16], b: &[i16]) -> f64 {
        welch(order, &[a, b].map(|class| PowerSums::of(class.iter().copied())), Variance::Welch)
    }

    #[test]
    fn constant_classes_are_equal_or_a_certain_leak() {
        for order in 1..=MAX_ORDER {
            assert_eq!(t(order, &[5; 7], &[5; 9]), 0.0);
        }
        assert_eq!(t(1, &[5; 7], &[6; 9]), -CERTAIN);
        assert_eq!(t(2, &[4, 6, 4, 6], &[5; 9]), CERTAIN);
    }

    #[test]
    fn an_offset_changes_nothing() {
        let (a, b) = ([0, 1, 1, 2, 5, 3, 1, 0], [2, 2, 3, 0, 1, 4, 4]);
        for order in 1..=MAX_ORDER {
            let far = t(order, &a.map(|x| x + 30_000), &b.map(|x| x + 30_000));
            assert_eq!(far, t(order, &a, &b));
            assert_ne!(far, 0.0);
        }
    }

    #[test]
    fn a_few_outliers_do_not_survive_the_pooled_variance() {
        let bell: Vec<i16> = (0..256u32).map(|n| 2 * n.count_ones() as i16).collect();
        let classes = [[&bell[..], &[30, 30, 30, 30]].concat(), bell].map(PowerSums::of);
        assert!(welch(3, &classes, Variance::Welch) > 4.5);
        assert!(welch(3, &classes, Variance::Pooled) < 3.0);
    }

    #[test]
    fn three_outliers_a_class_raise_no_third_order_alarm() {
        let outliers = |value| [vec![value; 3], vec![0; 5000]].concat();
        assert!(t(3, &outliers(4), &outliers(-4)).abs() < 2.5);
    }
}
