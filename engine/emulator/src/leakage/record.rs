//! The observer that writes out traces, in the columns of a finished tally.

use leakbench_isa::{Model, Step, Term};

use super::sample::Sampler;
use crate::fault::Cause;
use crate::lanes::{Aligned, LANES, Mask, Simd, Word};
use crate::observer::{Observer, Visit};
use crate::tally::Points;

pub struct Recorder<'p> {
    sampler: Sampler<'p>,
    samples: Aligned<i16>,
    points: &'p Points,
    /// One row for each trace of the job; left as they are where a trace did not go.
    traces: &'p mut [i16],
    reached: &'p mut [bool],
    /// The batch's first row, and the current step's column.
    row: usize,
    column: usize,
}

impl<'p> Recorder<'p> {
    pub fn new(
        simd: Simd,
        model: &'p Model,
        points: &'p Points,
        traces: &'p mut [i16],
        reached: &'p mut [bool],
    ) -> Self {
        let (sampler, samples) = (Sampler::new(simd, model), Aligned([0; LANES]));
        Self { sampler, samples, points, traces, reached, row: 0, column: 0 }
    }
}

impl<'p> Observer<'p> for Recorder<'p> {
    fn start(&mut self, seed: u64, first: usize, traces: &[u64]) {
        self.sampler.start(seed, traces);
        self.row = first;
    }

    fn enter(&mut self, visit: &Visit<'_, 'p>) -> Result<(), Cause> {
        self.sampler.enter(visit);
        self.column = self.points.column(visit.path)?;
        for lane in visit.lanes.iter() {
            let start = (self.row + lane) * self.points.columns() + self.column;
            self.reached[start..][..visit.block.steps.len()].fill(true);
        }
        Ok(())
    }

    fn restrict(&mut self, lanes: Mask) {
        self.sampler.restrict(lanes);
    }

    fn leak(&mut self, _: &Step, term: Term, pairs: &[[&Word; 2]]) {
        self.sampler.leak(term, pairs);
    }

    fn end(&mut self, _: &Step) {
        self.sampler.weigh(&mut self.samples, |_| ());
        for lane in self.sampler.visiting.iter() {
            self.traces[(self.row + lane) * self.points.columns() + self.column] =
                self.samples.0[self.sampler.simd.place(lane)];
        }
        self.column += 1;
        self.sampler.clear();
    }
}
