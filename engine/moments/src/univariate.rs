//! Power sums of every sample, about a pivot near its mean.
//!
//! The pivot keeps an offset from cancelling, and leaves sums of integers exact up to 2^53.
//! Each sum takes its traces one by one, in order, so it does not depend on how they are batched.

use crate::lanes::{Kernel, Lanes, bias, dispatch, prefetch};
use crate::sample::Sample;
use crate::statistic::{Variance, higher_order, ratio, shift};
use crate::vectors::Vectors;

pub const MAX_ORDER: usize = 6;
const MAX_POWER: usize = 2 * MAX_ORDER;

/// Samples lie in blocks of this many. A block has a line of pivots, and one for each power from 0.
pub const BLOCK: usize = 16;
type Line = [f64; BLOCK];
/// The lowest and the highest value of each sample of a block.
pub type Extremes = [Line; 2];
/// The traces added to a block while its sums are in registers.
const GROUP: usize = 16;
/// The blocks that take all traces before the next ones do, so that their sums stay in the cache.
const STRIPE: usize = 384;
/// The first pivot is the first trace, which may be an outlier. It moves at these counts.
const RECENTRE_AT: [u64; 3] = [1 << 6, 1 << 12, 1 << 18];

/// The shape of one class's sums, which start as zeros.
#[derive(Clone, Copy, Debug)]
pub struct Univariate {
    samples: usize,
    order: usize,
}

/// One sample of one class.
#[derive(Clone, Copy)]
struct Column {
    pivot: f64,
    /// `sums[k]` is the sum of `(x - pivot)^k`.
    sums: [f64; MAX_POWER + 1],
}

impl Univariate {
    pub fn new(samples: usize, order: usize) -> Option<Self> {
        (1..=MAX_ORDER).contains(&order).then_some(Self { samples, order })
    }

    pub fn samples(self) -> usize {
        self.samples
    }

    pub fn order(self) -> usize {
        self.order
    }

    /// The length of a class's sums.
    pub fn size(self) -> usize {
        self.samples.div_ceil(BLOCK) * (self.powers() + 2) * BLOCK
    }

    /// The orders past 3 share one kernel.
    fn powers(self) -> usize {
        if self.order <= 3 { 2 * self.order } else { MAX_POWER }
    }

    /// Adds traces to a class that has `seen` of them. Integers may follow only whole numbers.
    ///
    /// `extremes` is empty, or has an entry for each block. They are widened here, where the
    /// traces are in the cache anyway.
    pub fn add<T: Sample>(
        self,
        vectors: Vectors,
        (sums, extremes): (&mut [f64], &mut [Extremes]),
        seen: u64,
        traces: &[&[T]],
    ) {
        let next = RECENTRE_AT.into_iter().find(|&count| count > seen);
        let room = next.map_or(usize::MAX, |count| (count - seen) as usize);
        let (now, later) = traces.split_at(room.min(traces.len()));
        match self.powers() {
            2 => dispatch(vectors, Fold::<T, 2> { sums, extremes, traces: now }),
            4 => dispatch(vectors, Fold::<T, 4> { sums, extremes, traces: now }),
            6 => dispatch(vectors, Fold::<T, 6> { sums, extremes, traces: now }),
            _ => dispatch(vectors, Fold::<T, MAX_POWER> { sums, extremes, traces: now }),
        }
        if now.len() == room {
            for sample in 0..self.samples {
                let mut column = self.column(sums, sample);
                let offset = column.offset();
                let whole = column.pivot.fract() == 0.0 && column.sums[1].fract() == 0.0;
                let offset = if whole { offset.round_ties_even() } else { offset };
                column.move_to(column.pivot + offset, self.powers());
                self.store(sums, sample, &column);
            }
            self.add(vectors, (sums, extremes), seen + room as u64, later);
        }
    }

    pub fn merge(self, sums: &mut [f64], other: &[f64]) {
        for sample in 0..self.samples {
            let (mut large, mut small) = (self.column(sums, sample), self.column(other, sample));
            if large.sums[0] < small.sums[0] {
                std::mem::swap(&mut large, &mut small);
            }
            small.move_to(large.pivot, self.powers());
            large.sums.iter_mut().zip(small.sums).for_each(|(sum, more)| *sum += more);
            self.store(sums, sample, &large);
        }
    }

    /// A sample's count, mean, and variance over n.
    pub fn describe(self, sums: &[f64], sample: usize) -> [f64; 3] {
        let column = self.column(sums, sample);
        [column.sums[0], column.pivot + column.offset(), column.central(2)[2].max(0.0)]
    }

    /// Positive where the first class is larger, and NaN unless each has two values.
    pub fn t(self, classes: [&[f64]; 2], sample: usize, order: usize, variance: Variance) -> f64 {
        // Known bounds unroll the loops over the powers, for the usual case.
        match (self.order, order) {
            (1, 1) => Self { order: 1, ..self }.t_of(classes, sample, 1, variance),
            _ => self.t_of(classes, sample, order, variance),
        }
    }

    #[inline(always)]
    fn t_of(self, classes: [&[f64]; 2], sample: usize, order: usize, variance: Variance) -> f64 {
        let [a, b] = [self.column(classes[0], sample), self.column(classes[1], sample)];
        let counts = [a.sums[0], b.sums[0]];
        if counts[0] < 2.0 || counts[1] < 2.0 {
            return f64::NAN;
        }
        let cm = [a.central(2 * order), b.central(2 * order)];
        if order > 1 {
            return higher_order(order, [&cm[0], &cm[1]], counts, variance);
        }
        let lost = f64::from(variance != Variance::Scalib);
        let variances = [0, 1].map(|k| cm[k][2] * counts[k] / (counts[k] - lost));
        ratio((a.pivot - b.pivot) + (a.offset() - b.offset()), variances, counts)
    }

    fn start(self, sample: usize) -> usize {
        sample / BLOCK * (self.powers() + 2) * BLOCK + sample % BLOCK
    }

    #[inline(always)]
    fn column(self, sums: &[f64], sample: usize) -> Column {
        let start = self.start(sample);
        let mut column = Column { pivot: sums[start], sums: [0.0; MAX_POWER + 1] };
        for k in 0..=self.powers() {
            column.sums[k] = sums[start + (k + 1) * BLOCK];
        }
        column
    }

    fn store(self, sums: &mut [f64], sample: usize, column: &Column) {
        let start = self.start(sample);
        sums[start] = column.pivot;
        for k in 0..=self.powers() {
            sums[start + (k + 1) * BLOCK] = column.sums[k];
        }
    }
}

impl Column {
    /// From the pivot to the mean.
    fn offset(&self) -> f64 {
        self.sums[1] / self.sums[0].max(1.0)
    }

    fn move_to(&mut self, pivot: f64, highest: usize) {
        let distance = pivot - self.pivot;
        shift(&mut self.sums[..=highest], |high, low| high - low * distance);
        self.pivot = pivot;
    }

    #[inline(always)]
    fn central(&self, highest: usize) -> [f64; MAX_POWER + 1] {
        let (mut moments, offset) = (self.sums, self.offset());
        moments[..=highest].iter_mut().for_each(|sum| *sum /= self.sums[0].max(1.0));
        shift(&mut moments[..=highest], |high, low| high - low * offset);
        moments
    }
}

struct Fold<'a, T, const POWERS: usize> {
    sums: &'a mut [f64],
    extremes: &'a mut [Extremes],
    traces: &'a [&'a [T]],
}

impl<T: Sample, const POWERS: usize> Kernel for Fold<'_, T, POWERS> {
    #[inline(always)]
    fn run<L: Lanes>(&mut self) {
        let stripes = self.sums.as_chunks_mut::<BLOCK>().0.chunks_mut(STRIPE * (POWERS + 2));
        for (stripe, lines) in stripes.enumerate() {
            let extremes = self.extremes.get_mut(stripe * STRIPE..).unwrap_or_default();
            for (number, group) in self.traces.chunks(GROUP).enumerate() {
                let next = self.traces.get((number + 1) * GROUP..).unwrap_or_default();
                sweep::<L, T, POWERS>(lines, extremes, group, next, stripe * STRIPE * BLOCK);
            }
        }
    }
}

/// Adds a group of traces to the blocks from sample `first`, and fetches the `next` group.
#[inline(always)]
fn sweep<L: Lanes, T: Sample, const POWERS: usize>(
    lines: &mut [Line],
    extremes: &mut [Extremes],
    group: &[&[T]],
    next: &[&[T]],
    first: usize,
) {
    let ahead: [*const T; GROUP] =
        std::array::from_fn(|k| next.get(k).unwrap_or(&group[0]).as_ptr());
    let whole = group[0].len() / BLOCK * BLOCK;
    let mut padded = [[T::default(); BLOCK]; GROUP];
    for (padded, trace) in padded.iter_mut().zip(group) {
        padded[..trace.len() - whole].copy_from_slice(&trace[whole..]);
    }
    let padded = padded.each_ref().map(|rest| &rest[..]);
    for (number, block) in lines.chunks_exact_mut(POWERS + 2).enumerate() {
        let at = first + number * BLOCK;
        for line in (at..at + BLOCK).step_by(64 / size_of::<T>()) {
            if (line * size_of::<T>()).is_multiple_of(64) {
                ahead.iter().for_each(|trace| prefetch(trace.wrapping_add(line)));
            }
        }
        let (traces, at) = if at < whole { (group, at) } else { (&padded[..group.len()], 0) };
        // Enough sums to hide the latency of an addition, and few enough to stay in registers.
        match (POWERS, L::WIDTH) {
            (MAX_POWER, _) => accumulate::<L, T, POWERS, 1>(block, traces, at),
            (2, ..8) => accumulate::<L, T, POWERS, 4>(block, traces, at),
            _ => accumulate::<L, T, POWERS, 2>(block, traces, at),
        }
        if let Some(extremes) = extremes.get_mut(number) {
            widen::<L, T>(extremes, traces, at);
        }
    }
}

/// Compares in the samples' own type, of which a register holds the most.
#[inline(always)]
fn widen<L: Lanes, T: Sample>([lowest, highest]: &mut Extremes, traces: &[&[T]], at: usize) {
    let (mut low, mut high) = ([T::HIGHEST; BLOCK], [T::LOWEST; BLOCK]);
    for trace in traces {
        let samples = &trace[at..at + BLOCK];
        for i in 0..BLOCK {
            let value = samples[i].comparable();
            low[i] = if value < low[i] { value } else { low[i] };
            high[i] = if value > high[i] { value } else { high[i] };
        }
    }
    let bias = L::splat(bias::<T>());
    for i in (0..BLOCK).step_by(L::WIDTH) {
        L::biased(&low[i..]).sub(bias).min(L::load(&lowest[i..])).store(&mut lowest[i..]);
        L::biased(&high[i..]).sub(bias).max(L::load(&highest[i..])).store(&mut highest[i..]);
    }
}

/// Adds a block of each trace, from `at`, working on `N` registers of samples at a time.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // an index runs over several arrays
fn accumulate<L: Lanes, T: Sample, const POWERS: usize, const N: usize>(
    block: &mut [Line],
    traces: &[&[T]],
    at: usize,
) {
    let (zero, bias) = (L::splat(0.0), L::splat(bias::<T>()));
    for strip in 0..BLOCK / (N * L::WIDTH) {
        let lane = |n: usize| (strip * N + n) * L::WIDTH;
        let (mut pivots, mut counts, mut sums) = ([zero; N], [zero; N], [[zero; POWERS]; N]);
        for n in 0..N {
            (pivots[n], counts[n]) = (L::load(&block[0][lane(n)..]), L::load(&block[1][lane(n)..]));
            for k in 0..POWERS {
                sums[n][k] = L::load(&block[k + 2][lane(n)..]);
            }
            if T::INTEGER {
                let first = L::biased(&traces[0][at..at + BLOCK][lane(n)..]);
                pivots[n] = counts[n].if_zero(first, pivots[n].add(bias));
                pivots[n].sub(bias).store(&mut block[0][lane(n)..]);
                counts[n].add(L::splat(traces.len() as f64)).store(&mut block[1][lane(n)..]);
            }
        }
        for trace in traces {
            let samples = &trace[at..at + BLOCK];
            for n in 0..N {
                let mut value = L::biased(&samples[lane(n)..]);
                if !T::INTEGER {
                    let zero_if_finite = value.sub(value);
                    value = zero_if_finite.if_zero(value, pivots[n]);
                    pivots[n] = counts[n].if_zero(value, pivots[n]);
                    counts[n] = counts[n].add(zero_if_finite.if_zero(L::splat(1.0), zero));
                }
                add_powers(&mut sums[n], value.sub(pivots[n]));
            }
        }
        for n in 0..N {
            for k in 0..POWERS {
                sums[n][k].store(&mut block[k + 2][lane(n)..]);
            }
            if !T::INTEGER {
                pivots[n].store(&mut block[0][lane(n)..]);
                counts[n].store(&mut block[1][lane(n)..]);
            }
        }
    }
}

/// `sums[k]` takes the power k + 1. Each in the upper half is a product of two in the lower.
#[inline(always)]
fn add_powers<L: Lanes, const POWERS: usize>(sums: &mut [L; POWERS], value: L) {
    let mut low = [value; MAX_ORDER];
    for k in 0..POWERS / 2 {
        if k > 0 {
            low[k] = low[k - 1].mul(value);
        }
        sums[k] = sums[k].add(low[k]);
    }
    for k in POWERS / 2..POWERS {
        sums[k] = low[k / 2].mul_add(low[(k - 1) / 2], sums[k]);
    }
}
