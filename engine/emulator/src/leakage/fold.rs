//! The observer of a campaign: sums each term and sample over the lanes, for the shared tally.

use std::rc::Rc;
use std::sync::RwLock;

use leakbench_isa::{Model, Step, Term};

use super::sample::Sampler;
use crate::fault::Cause;
use crate::lanes::{Aligned, LANES, Mask, Simd, Sums, Word};
use crate::machine::group::{Clock, END};
use crate::observer::{Observer, Visit};
use crate::tally::{Entry, Log, SAMPLE_SLOTS, Tally, Times, When};

/// The log is handed over at this many slots if the tally is free, and at 16 times that anyway.
const LOG_SLOTS: usize = 8192;

/// Folds traces that all belong to one class of the tally.
pub struct Folder<'p> {
    sampler: Sampler<'p>,
    samples: Aligned<i16>,
    tally: &'p RwLock<Tally>,
    class: usize,
    /// How many powers of the sample beyond the second are summed.
    higher_powers: usize,
    log: Log<'p>,
    /// Where the current step's slots begin in the log.
    slot: usize,
    simd: Simd,
    spread: Option<Spread>,
}

/// The times of lanes that were last seen out of step. Until they part again, only `offset` moves.
struct Spread {
    ahead: Word,
    behind: Word,
    offset: u32,
    lanes: Mask,
    times: Rc<Times>,
}

#[expect(clippy::redundant_closure, reason = "only a closure is sure to be inlined")]
impl<'p> Folder<'p> {
    pub fn new(simd: Simd, model: &'p Model, tally: &'p RwLock<Tally>, class: usize) -> Self {
        let higher_powers = tally.read().expect("no thread panics").higher_powers();
        let (sampler, samples) = (Sampler::new(simd, model), Aligned([0; LANES]));
        let log = Log::default();
        Self { sampler, samples, tally, class, higher_powers, log, slot: 0, simd, spread: None }
    }

    #[inline(always)]
    fn when(&mut self, clock: Clock, lanes: Mask) -> When {
        match clock.common() {
            Some(time) => When::At(time),
            None => self.spread(clock, lanes),
        }
    }

    #[inline(never)]
    fn spread(&mut self, clock: Clock, lanes: Mask) -> When {
        let Clock { ahead, behind, offset } = clock;
        let known = self
            .spread
            .take()
            .filter(|x| x.lanes == lanes && x.ahead.is(ahead) && x.behind.is(behind));
        let spread = self.spread.insert(known.unwrap_or_else(|| {
            let times = Rc::new(Times::of(&clock.word(self.simd), lanes, Times::BINS_OF_A_POINT));
            Spread { ahead: ahead.clone(), behind: behind.clone(), offset, lanes, times }
        }));
        When::After(spread.times.clone(), offset.wrapping_sub(spread.offset))
    }

    #[inline(always)]
    fn set(&mut self, step: &Step, term: Term, sums: Sums) {
        self.log.slots[self.slot + SAMPLE_SLOTS + step.terms.position(term)] = sums.0;
    }

    #[inline(never)]
    fn weigh(&mut self) -> (u64, u64) {
        self.sampler.weigh(
            &mut self.samples,
            #[inline(always)]
            |samples| first_powers(samples),
        )
    }

    #[inline(never)]
    fn fold_higher_powers(&mut self) {
        let sums = self.sampler.weigh(
            &mut self.samples,
            #[inline(always)]
            |samples| higher_powers(samples),
        );
        self.log.higher.extend(&sums[..self.higher_powers]);
    }
}

impl<'p> Observer<'p> for Folder<'p> {
    fn start(&mut self, seed: u64, _: usize, traces: &[u64]) {
        self.sampler.start(seed, traces);
    }

    fn enter(&mut self, visit: &Visit<'_, 'p>) -> Result<(), Cause> {
        let size = self.log.slots.len() + self.log.paths.len();
        if size > 16 * LOG_SLOTS {
            self.finish()?;
        } else if size > LOG_SLOTS
            && let Ok(mut tally) = self.tally.try_write()
        {
            tally.add(self.class, &mut self.log)?;
        }
        self.sampler.enter(visit);
        let when = self.when(visit.group.clock(), visit.lanes);
        let (log, block) = (&mut self.log, visit.block);
        log.paths.extend_from_slice(visit.path);
        log.entries.push(Entry {
            block: Some(block),
            lanes: visit.lanes,
            path_end: log.paths.len(),
            when,
        });
        self.slot = log.slots.len();
        log.slots.resize(self.slot + SAMPLE_SLOTS * block.steps.len() + block.terms, 0);
        Ok(())
    }

    fn condition(&mut self, step: &Step, passing: Mask) {
        self.set(step, Term::Timing, Sums::repeated(1, passing.count()));
    }

    fn restrict(&mut self, lanes: Mask) {
        self.sampler.restrict(lanes);
    }

    #[inline(always)]
    fn leak(&mut self, step: &Step, term: Term, pairs: &[[&Word; 2]]) {
        let sums = self.sampler.leak(term, pairs);
        self.set(step, term, sums);
    }

    #[inline(always)]
    fn end(&mut self, step: &Step) {
        let (sum, squares) =
            if self.sampler.has_shortcut() { self.sampler.first_powers() } else { self.weigh() };
        self.log.slots[self.slot + 1] = squares;
        self.log.slots[self.slot] = sum;
        if self.higher_powers > 0 {
            self.fold_higher_powers();
        }
        self.slot += SAMPLE_SLOTS + step.terms.len();
        self.sampler.clear();
    }

    fn route(&mut self, path: &[u32], target: u32, lanes: Mask) {
        self.log.paths.extend(path.iter().chain(&[u32::MAX, target]));
        self.log.push_mark(lanes, When::Untimed);
    }

    fn returned(&mut self, clock: Clock, lanes: Mask) {
        let times = Times::of(&clock.word(self.simd), lanes, Times::BINS_OF_THE_END);
        self.log.paths.extend(END);
        self.log.push_mark(lanes, When::After(Rc::new(times), 0));
    }

    fn finish(&mut self) -> Result<(), Cause> {
        self.tally.write().expect("no thread panics").add(self.class, &mut self.log)
    }
}

/// The sum (in two's complement) and the sum of squares.
#[inline(always)]
fn first_powers(samples: &Aligned<i16>) -> (u64, u64) {
    let wide = || samples.0.iter().map(|&sample| i32::from(sample));
    let squares = if all_below(samples, 2048) {
        wide().map(|x| (x * x) as u32).sum::<u32>().into()
    } else {
        wide().map(|x| (x * x) as u64).sum()
    };
    (i64::from(wide().sum::<i32>()) as u64, squares)
}

/// Whether all samples lie in `0..limit`, a power of two.
#[inline(always)]
fn all_below(samples: &Aligned<i16>, limit: u16) -> bool {
    samples.0.iter().fold(0, |bits, &sample| bits | sample as u16) < limit
}

/// The sums of the third to sixth powers.
#[inline(always)]
fn higher_powers(samples: &Aligned<i16>) -> [i128; 4] {
    const _: () = assert!(LANES <= 1024, "1024 sixth powers of nine bits fit 64 bits");
    if !all_below(samples, 512) {
        return [3, 4, 5, 6].map(|k| samples.0.iter().map(|&x| i128::from(x).pow(k)).sum());
    }
    let mut sums = [0u64; 4];
    for &sample in &samples.0 {
        let x = u32::from(sample as u16);
        let (square, cube) = (u64::from(x * x), u64::from(x * x * x));
        sums[0] += cube;
        sums[1] += square * square;
        sums[2] += square * cube;
        sums[3] += cube * cube;
    }
    sums.map(i128::from)
}
