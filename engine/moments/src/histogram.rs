//! Pearson's chi-squared test on each sample's table of classes by values
//! (Moradi, Richter, Schneider and Standaert, TCHES 2018).

use crate::sample::Sample;

pub const BINS: usize = 64;
/// One class's counts of one sample.
pub type Histogram = [u32; BINS];
/// Neighbouring bins are pooled until each class expects this many traces in them. The usual 5 is
/// meant for levels such as 0.05; ours lie much further out in the tail.
const LEAST_EXPECTED: f64 = 20.0;
/// The samples that take all traces before the next ones do, so that their bins stay in the cache.
const STRIPE: usize = 128;

/// A value x goes to the bin `(x - low) * scale`, or the outermost one. `ranges` has `[low, scale]`.
pub fn add<T: Sample>(histograms: &mut [Histogram], ranges: &[[f64; 2]], traces: &[&[T]]) {
    let stripes = histograms.chunks_mut(STRIPE).zip(ranges.chunks(STRIPE));
    for (stripe, (histograms, ranges)) in stripes.enumerate() {
        for trace in traces {
            let values = trace[stripe * STRIPE..].iter().map(|&value| value.into());
            for ((bins, [low, scale]), value) in histograms.iter_mut().zip(ranges).zip(values) {
                let bin = ((value - low) * scale).max(0.0).min((BINS - 1) as f64) as u8;
                bins[usize::from(bin) % BINS] += u32::from(T::INTEGER || f64::is_finite(value));
            }
        }
    }
}

/// The statistic and its degrees of freedom, which are zero if all values share a pool.
pub fn chi_squared(classes: [&Histogram; 2]) -> (f64, u32) {
    let totals = classes.map(|bins| bins.iter().map(|&count| f64::from(count)).sum::<f64>());
    if totals.contains(&0.0) {
        return (0.0, 0);
    }
    let all = totals[0] + totals[1];
    let least = LEAST_EXPECTED * all / totals[0].min(totals[1]);
    let (mut statistic, mut pools, mut left, mut pool) = (0.0, 0, all, [0.0; 2]);
    for (&a, &b) in classes[0].iter().zip(classes[1]) {
        pool = [pool[0] + f64::from(a), pool[1] + f64::from(b)];
        let size = pool[0] + pool[1];
        if size >= least && (size == left || left - size >= least) {
            let excess = pool[0] * totals[1] - pool[1] * totals[0];
            statistic += excess * excess / (size * totals[0] * totals[1]);
            (pools, left, pool) = (pools + 1, left - size, [0.0; 2]);
        }
    }
    (statistic, pools.max(1) - 1)
}
