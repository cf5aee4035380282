//! Welch's t between two classes of a tally, at every point.

use std::collections::BTreeMap;

use leakbench_moments::{PowerSums, Variance, welch};

use super::tally::{SAMPLE_SLOTS, Tally};
use super::{Term, Terms};
use crate::lanes::Mask;

pub struct Test {
    pub classes: [usize; 2],
    pub order: usize,
    pub variance: Variance,
    /// A point is tested by itself if at least this many traces of each class reached it.
    /// The others are pooled by instruction.
    pub min_traces: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// For a pool, the column of its busiest point.
    pub column: u32,
    /// `None` is the summed sample.
    pub term: Option<Term>,
    pub t: f64,
    /// The independent observations of each class.
    pub traces: [u32; 2],
}

#[derive(Default)]
pub struct Evaluation {
    /// The t of the summed sample by column; zero where the point was pooled or not reached.
    pub curve: Vec<f64>,
    /// How many comparisons were made.
    pub count: u64,
    /// Those that `keep` chose.
    pub comparisons: Vec<Comparison>,
    /// The instructions that too few traces reached, even when pooled.
    pub untested: Vec<u32>,
}

/// One step of one instruction, over all its rare points.
#[derive(Default)]
struct Pool {
    /// The sample's sums, then each term's.
    sums: Vec<[PowerSums; 2]>,
    lanes: [Mask; 2],
    most_traces: [u64; 2],
    /// The traces and the column of the busiest point.
    busiest: (u64, usize),
}

impl Tally {
    /// Needs numbered points. `keep` sees each comparison whose t is not zero.
    pub fn evaluate(&self, test: &Test, mut keep: impl FnMut(&Comparison) -> bool) -> Evaluation {
        let mut result =
            Evaluation { curve: vec![0.0; self.points.columns()], ..Evaluation::default() };
        let mut compare = |column: usize, term: Option<Term>, sums: &[PowerSums; 2]| {
            let t = welch(test.order, sums, test.variance);
            let traces = sums.each_ref().map(|class| class.independent as u32);
            let comparison = Comparison { column: column as u32, term, t, traces };
            result.count += 1;
            if t != 0.0 && keep(&comparison) {
                result.comparisons.push(comparison);
            }
            t
        };
        let mut pools = BTreeMap::<(u32, u8, Terms), Pool>::new();
        let mut tested = rustc_hash::FxHashSet::default();
        for &number in &self.points.order {
            let point = &self.points.points[number];
            let reach = test.classes.map(|class| self.reach(class, number));
            let traces = reach.map(|reach| reach.traces);
            if traces == [0, 0] {
                continue;
            }
            if point.steps.is_empty() {
                if let Some((column, sums)) = self.route(test, number) {
                    compare(column, Some(Term::Timing), &sums);
                }
                continue;
            }
            let common = traces[0].min(traces[1]) >= test.min_traces;
            let mut slot = point.first_slot;
            for (offset, step) in point.steps.iter().enumerate() {
                let column = point.column + offset;
                let terms = if test.order == 1 { step.terms } else { Terms::NONE };
                let sample = [0, 1].map(|k| {
                    self.sample_sums(test.classes[k], traces[k], slot, point.first_step + offset)
                });
                let term_sums = (slot + SAMPLE_SLOTS..).zip(terms.iter()).map(|(slot, term)| {
                    (term, [0, 1].map(|k| self.term_sums(test.classes[k], traces[k], slot)))
                });
                if common {
                    tested.insert(step.address);
                    result.curve[column] = compare(column, None, &sample);
                    for (term, sums) in term_sums {
                        compare(column, Some(term), &sums);
                    }
                } else {
                    let sums = [sample].into_iter().chain(term_sums.map(|(_, sums)| sums));
                    let pool = pools.entry((step.address, step.part, terms)).or_default();
                    pool.add(column, traces, reach.map(|reach| reach.lanes), sums);
                }
                slot += SAMPLE_SLOTS + step.terms.len();
            }
        }
        for (&(address, _, terms), pool) in &mut pools {
            if pool.settle() >= test.min_traces.min(Pool::ENOUGH) {
                tested.insert(address);
                for (term, sums) in [None].into_iter().chain(terms.iter().map(Some)).zip(&pool.sums)
                {
                    compare(pool.busiest.1, term, sums);
                }
            }
        }
        result.untested =
            pools.keys().map(|key| key.0).filter(|&address| tested.insert(address)).collect();
        result
    }

    /// The column of a computed jump, and for each class a sample that is 1 in the traces that
    /// took the route `number` from it.
    fn route(&self, test: &Test, number: usize) -> Option<(usize, [PowerSums; 2])> {
        let path = &self.points.points[number].path;
        let jump = self.points.find(&path[..path.len() - 2]).filter(|_| test.order == 1)?;
        let sums = test.classes.map(|class| {
            let (count, taken) = (self.reach(class, jump).traces, self.reach(class, number).traces);
            PowerSums { count, independent: count, powers: [taken.into(); 6] }
        });
        let jump = &self.points.points[jump];
        let column = jump.column + jump.steps.len() - 1;
        sums.iter().all(|class| class.count >= test.min_traces).then_some((column, sums))
    }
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
