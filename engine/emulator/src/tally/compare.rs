//! Welch's t between two classes of a tally, at every point.

use std::cell::Cell;
use std::collections::BTreeMap;

use leakbench_isa::{Term, Terms};
use leakbench_moments::{PowerSums, Variance, welch};
use rustc_hash::{FxHashMap, FxHashSet};

use super::points::SAMPLE_SLOTS;
use super::sums::Tally;
use crate::lanes::Mask;

pub struct Test {
    pub classes: [usize; 2],
    /// The first order has each term, and the tests of time.
    pub order: usize,
    /// Leaves all but timing out of the first order.
    pub timing_only: bool,
    pub variance: Variance,
    /// A point is tested by itself if at least this many traces of each class reached it.
    /// The others are pooled by instruction.
    pub min_traces: u64,
    /// The (column, term) that are left out, with the summed sample of their column.
    pub public: FxHashSet<(usize, Option<Term>)>,
}

/// What |t| must exceed.
pub struct Threshold {
    pub value: f64,
    /// (traces in the smaller class, factor on t), ascending. Student's quantile grows as traces
    /// get fewer, so the t of a point that only some traces reached is scaled down to match.
    pub scales: Vec<(u64, f64)>,
}

/// Where a comparison is made. For a pool, `column` is that of its busiest point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    pub address: u32,
    pub column: usize,
    /// `None` is the summed sample.
    pub term: Option<Term>,
}

/// The strongest of some comparisons, and how many of them exceeded the threshold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    pub site: Site,
    pub t: f64,
    pub exceeding: u64,
}

#[derive(Default)]
pub struct Evaluation {
    /// The t of the summed sample by column; zero where the point was pooled or not reached.
    pub curve: Vec<f64>,
    pub strongest: Peak,
    /// One for each instruction and term that exceeded the threshold, by column.
    pub peaks: Vec<Peak>,
    /// The instructions that too few traces reached, even when pooled.
    pub untested: Vec<u32>,
}

impl Test {
    #[inline(always)]
    fn covers(&self, site: Site) -> bool {
        (!self.timing_only || site.term.is_some_and(Term::is_timing))
            && (self.public.is_empty() || !self.public.contains(&(site.column, site.term)))
    }
}

impl Peak {
    fn raise(&mut self, site: Site, t: f64) {
        if t.abs() > self.t.abs() {
            (self.site, self.t) = (site, t);
        }
    }
}

/// One step of one instruction, over all its rare points.
#[derive(Default)]
struct Pool {
    /// What findings call each term.
    names: Vec<Term>,
    /// The sample's sums, then each term's.
    sums: Vec<[PowerSums; 2]>,
    lanes: [Mask; 2],
    most_traces: [u64; 2],
    /// The traces and the column of the busiest point.
    busiest: (u64, usize),
}

impl Tally {
    /// How many comparisons [`Self::evaluate`] makes, and the smallest class in any of them.
    /// Needs numbered points.
    pub fn comparisons(&self, test: &Test) -> (u64, u64) {
        let (mut count, mut smallest) = (0, u64::MAX);
        self.compare(
            test,
            |_| false,
            #[inline(always)]
            |_, _, _, sums| {
                count += 1;
                smallest = smallest.min(sums[0].independent.min(sums[1].independent));
            },
        );
        (count, smallest)
    }

    /// Needs numbered points.
    pub fn evaluate(&self, test: &Test, threshold: &Threshold) -> Evaluation {
        let mut result =
            Evaluation { curve: vec![0.0; self.points.columns()], ..Default::default() };
        let mut peaks = FxHashMap::<(u32, Option<Term>), Peak>::default();
        // A delay moves all that follows it, so only the first is a finding.
        let mut first_delay = usize::MAX;
        // A |t| up to this is neither a finding nor the strongest.
        let floor = Cell::new(0.0);
        let is_idle = |sums: &_| is_surely_within(floor.get(), sums);
        result.untested = self.compare(test, is_idle, |site, order, pooled, sums| {
            let is_elapsed = site.term == Some(Term::Elapsed);
            let variance = if is_elapsed { Variance::Welch } else { test.variance };
            let mut t = welch(order, sums, variance);
            if t.abs() <= threshold.value
                && let Some(departures) =
                    site.term.filter(|_| !pooled).and_then(|x| departures(x, sums))
            {
                t = welch(1, &departures, Variance::Welch);
            }
            if site.term.is_none() && !pooled {
                result.curve[site.column] = t;
            }
            if t.abs() <= floor.get() {
                return;
            }
            let traces = sums[0].independent.min(sums[1].independent);
            let known = threshold.scales.partition_point(|&(least, _)| least <= traces);
            let scale = threshold.scales[..known].last().map_or(0.0, |&(_, scale)| scale);
            let mut t = t * scale;
            if order > 2 && variance == Variance::Welch && t.abs() > threshold.value {
                let pooled = welch(order, sums, Variance::Pooled) * scale;
                t = if pooled.abs() > threshold.value { t } else { pooled };
            }
            result.strongest.raise(site, t);
            floor.set(result.strongest.t.abs().min(threshold.value));
            if t.abs() <= threshold.value {
                return;
            }
            let key = (site.address, site.term);
            let is_first = site.column < first_delay;
            if is_elapsed && !is_first && !(site.column == first_delay && peaks.contains_key(&key))
            {
                return;
            }
            if is_first && site.term.is_some_and(Term::is_timing) {
                first_delay = site.column;
            }
            let peak = peaks.entry(key).or_default();
            peak.raise(site, t);
            peak.exceeding = if is_elapsed { 1 } else { peak.exceeding + 1 };
        });
        result.peaks = peaks.into_values().collect();
        result.peaks.sort_by_key(|peak| (peak.site.column, peak.site.term));
        result
    }

    /// Passes each comparison to `each`, with its order and whether it is pooled. It may skip
    /// a term whose sums are idle. Returns what stays untested.
    #[inline(always)]
    fn compare(
        &self,
        test: &Test,
        is_idle: impl Fn(&[PowerSums; 2]) -> bool,
        mut each: impl FnMut(Site, usize, bool, &[PowerSums; 2]),
    ) -> Vec<u32> {
        let mut pools = BTreeMap::<(u32, u8, Terms), Pool>::new();
        let mut tested = FxHashSet::default();
        for &number in &self.points.order {
            let point = &self.points.points[number];
            let reach = test.classes.map(|class| self.reach(class, number));
            let traces = reach.map(|reach| reach.traces);
            if traces == [0, 0] || point.is_end {
                continue;
            }
            if point.steps.is_empty() {
                if let Some((site, sums)) = self.route(test, number).filter(|x| test.covers(x.0)) {
                    each(site, test.order, false, &sums);
                }
                continue;
            }
            let common = traces[0].min(traces[1]) >= test.min_traces;
            let mut slot = point.first_slot;
            for (offset, step) in point.steps.iter().enumerate() {
                let site =
                    Site { address: step.address, column: point.column + offset, term: None };
                let terms = if test.order == 1 { step.terms } else { Terms::NONE };
                let sample = |k: usize| {
                    self.sample_sums(test.classes[k], traces[k], slot, point.first_step + offset)
                };
                let sample = [sample(0), sample(1)];
                let slots = (slot + SAMPLE_SLOTS..).zip(terms.iter());
                if common {
                    tested.insert(step.address);
                    if test.covers(site) {
                        each(site, test.order, false, &sample);
                    }
                    for (slot, term) in slots {
                        let sums = self.both_term_sums(test, traces, slot);
                        if !is_idle(&sums)
                            && let site = (Site { term: Some(step.name_of(term)), ..site })
                            && test.covers(site)
                        {
                            each(site, test.order, false, &sums);
                        }
                    }
                } else {
                    let term_sums = slots.map(|(slot, _)| self.both_term_sums(test, traces, slot));
                    let sums = [sample].into_iter().chain(term_sums);
                    let pool = pools.entry((step.address, step.part, terms)).or_insert_with(|| {
                        let names = terms.iter().map(|term| step.name_of(term)).collect();
                        Pool { names, ..Pool::default() }
                    });
                    pool.add(site.column, traces, reach.map(|reach| reach.lanes), sums);
                }
                slot += SAMPLE_SLOTS + step.terms.len();
            }
        }
        for (&(address, ..), pool) in &mut pools {
            if pool.settle() >= test.min_traces.min(Pool::ENOUGH) {
                tested.insert(address);
                let terms = [None].into_iter().chain(pool.names.iter().copied().map(Some));
                for (term, sums) in terms.zip(&pool.sums) {
                    let site = Site { address, column: pool.busiest.1, term };
                    if test.covers(site) {
                        each(site, test.order, true, sums);
                    }
                }
            }
        }
        if test.order == 1 {
            self.compare_times(test, |site, order, sums| each(site, order, false, sums));
        }
        pools.keys().map(|key| key.0).filter(|&address| tested.insert(address)).collect()
    }

    #[inline(always)]
    fn both_term_sums(&self, test: &Test, traces: [u64; 2], slot: usize) -> [PowerSums; 2] {
        let [first, second] = test.classes;
        [self.term_sums(first, traces[0], slot), self.term_sums(second, traces[1], slot)]
    }

    /// The site of a computed jump, and for each class a sample that is 1 in the traces that
    /// took the route `number` from it.
    fn route(&self, test: &Test, number: usize) -> Option<(Site, [PowerSums; 2])> {
        let path = self.points.paths.get(number);
        let jump = self.points.paths.find(&path[..path.len() - 2]).filter(|_| test.order == 1)?;
        let sums = test.classes.map(|class| {
            indicator(self.reach(class, number).traces, self.reach(class, jump).traces)
        });
        let jump = &self.points.points[jump];
        let (address, column) = (jump.steps.last()?.address, jump.column + jump.steps.len() - 1);
        let site = Site { address, column, term: Some(Term::Timing) };
        sums.iter().all(|class| class.count >= test.min_traces).then_some((site, sums))
    }
}

/// Whether a term's |t| is at most `limit` by either variance, with no [`departures`] either. This
/// settles nearly every term, several times faster than t itself.
#[inline(always)]
fn is_surely_within(limit: f64, [fixed, random]: &[PowerSums; 2]) -> bool {
    // A term is at most 64, so rounding moves its moments by far less than this.
    const SLACK: f64 = 1e-10;
    let narrow = |x: &PowerSums| (x.count, x.powers[0] as u64, x.powers[1] as u64);
    let (a, b) = (narrow(fixed), narrow(random));
    let times = |x: u64, y: u64| u128::from(x) * u128::from(y);
    if times(a.1, b.0) == times(b.1, a.0) && times(a.2, b.0) == times(b.2, a.0) {
        return true;
    }
    let moments = |(count, sum, squares): (u64, u64, u64)| {
        let share = 1.0 / count as f64;
        let mean = sum as f64 * share;
        (mean, (squares as f64 * share - mean * mean - SLACK) * share)
    };
    let ((mean_a, spread_a), (mean_b, spread_b)) = (moments(a), moments(b));
    let difference = (mean_a - mean_b).abs() + SLACK;
    spread_a > 0.0 && difference * difference < limit * limit * (spread_a + spread_b)
}

/// The sums of a sample that is 1 in `ones` of `count` traces, and else 0.
pub(super) fn indicator(ones: u64, count: u64) -> PowerSums {
    PowerSums { count, independent: count, powers: [ones.into(); 6] }
}

/// A fixed value can give an unmasked term the very mean that it has in the random class. The term
/// is then constant in the first class alone. For such a term, this gives a sample that is 1 where
/// it is off that constant, if that shows a greater difference than the means do.
fn departures(term: Term, sums @ [fixed, random]: &[PowerSums; 2]) -> Option<[PowerSums; 2]> {
    let ([sum, squares, ..], count) = (fixed.powers, i128::from(fixed.count));
    if term.is_timing() || sum == 0 || squares * count != sum * sum {
        return None;
    }
    // An unaligned access moves two words.
    let most = if matches!(term, Term::Bus | Term::BusDirection | Term::Memory) { 64 } else { 32 };
    // No x makes x (most - x) negative, which bounds how many traces can have the constant.
    let (constant, total) = (sum / count, most * random.powers[0] - random.powers[1]);
    let alike = u64::try_from(total.checked_div(constant * (most - constant))?).ok()?;
    let off =
        [indicator(0, fixed.count), indicator(random.count.checked_sub(alike)?, random.count)];
    let [by_count, by_mean] = [&off, sums].map(|sums| welch(1, sums, Variance::Welch).abs());
    (by_count > by_mean).then_some(off)
}

impl Pool {
    /// Distinct traces are counted by their lanes, which falls short as the lanes fill up.
    const ENOUGH: u64 = crate::LANES as u64 / 2;

    fn add(
        &mut self,
        column: usize,
        traces: [u64; 2],
        lanes: [Mask; 2],
        sums: impl Iterator<Item = [PowerSums; 2]>,
    ) {
        for (position, classes) in sums.enumerate() {
            self.sums.resize(self.sums.len().max(position + 1), Default::default());
            for (pooled, new) in self.sums[position].iter_mut().zip(classes) {
                pooled.count += new.count;
                pooled.powers.iter_mut().zip(new.powers).for_each(|(sum, new)| *sum += new);
            }
        }
        for class in 0..2 {
            self.lanes[class] = self.lanes[class] | lanes[class];
            self.most_traces[class] = self.most_traces[class].max(traces[class]);
        }
        if traces[0] + traces[1] > self.busiest.0 {
            self.busiest = (traces[0] + traces[1], column);
        }
    }

    /// One trace can bring the same value to many points of a pool, so only distinct traces
    /// count as independent. Returns the lower of the two classes' counts.
    fn settle(&mut self) -> u64 {
        let distinct = [0, 1].map(|k| self.most_traces[k].max(self.lanes[k].count().into()));
        for classes in &mut self.sums {
            classes.iter_mut().zip(distinct).for_each(|(sums, count)| sums.independent = count);
        }
        distinct[0].min(distinct[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::draw;

    #[test]
    fn the_screen_passes_no_term_whose_t_is_above_the_limit() {
        let mut settled = 0;
        for key in 0..2_000 {
            let sums = [1, 2].map(|class| {
                let key = draw(key, class);
                let (count, spread) = (2 + key % 50, 1 + (key >> 8) % 3);
                PowerSums::of((0..count).map(|n| 30 + (draw(key, n) % spread) as i16))
            });
            let departing = departures(Term::Value, &sums).map(|x| welch(1, &x, Variance::Welch));
            let t = departing.unwrap_or(0.0).abs().max(welch(1, &sums, Variance::Scalib).abs());
            assert!(t == 0.0 || !is_surely_within(t * (1.0 - 1e-12), &sums), "{sums:?}");
            settled += usize::from(is_surely_within(t * 1.001 + 0.001, &sums));
        }
        assert!(settled > 1_200, "{settled}");
    }
}
