//! What a scope sees of the chip, and does to it. Cycles count from the trigger's rise.

use std::ops::Range;

use leakbench_isa::{Clears, Model, Step, Term, Terms};

use crate::lanes::Word;
use crate::leakage::result_delay;
use crate::observer::Observer;

/// The power of one bit of each term, in the order of [`Term::ALL`], in successive cycles.
#[derive(Default)]
pub struct Responses {
    pub taps: Vec<Vec<i32>>,
    /// How many of those come before the cycle of the step's results.
    pub lead: u32,
    pub clears: Clears,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Skip,
    Halt,
    Reset,
}

/// Strikes each instruction that is under way in `cycles`.
#[derive(Clone, Debug)]
pub struct Upset {
    pub cycles: Range<u64>,
    pub effect: Effect,
}

#[derive(Default)]
pub struct Probe {
    responses: Responses,
    armed: bool,
    /// The time of the first rise since the probe was armed.
    pub rose_at: Option<u64>,
    first_cycle: u64,
    /// By cycle, from `first_cycle` on.
    pub power: Vec<i32>,
    pub upset: Option<Upset>,
    /// If kept: the cycle, address, link register and stack pointer of each step.
    pub log: Option<Vec<[u32; 4]>>,
    /// Where in `power` the current step's responses begin, if they reach it.
    position: Option<i64>,
    /// The positions from which they can.
    reach: Range<i64>,
}

impl Probe {
    pub fn new(responses: Responses) -> Self {
        Self { responses, ..Self::default() }
    }

    /// Records `cycles` after the next rise. Any upset and log of the last one end.
    pub(super) fn arm(&mut self, cycles: Range<u64>) {
        let responses = std::mem::take(&mut self.responses);
        *self = Self { armed: true, first_cycle: cycles.start, ..Self::new(responses) };
        self.power.resize(cycles.count(), 0);
        let taps = self.responses.taps.iter().map(Vec::len).max().unwrap_or(0);
        self.reach = -(taps as i64)..self.power.len() as i64;
    }

    /// The model that has the terms with a response.
    pub(super) fn model(&self) -> Model {
        let given = Term::ALL.iter().zip(&self.responses.taps);
        let terms = given.filter(|(_, taps)| !taps.is_empty()).map(|(entry, _)| entry.0).collect();
        Model { terms, clears: self.responses.clears, ..Model::default() }
    }

    /// Whether a step that starts `now`, or a later one, can show in the recording or the log, or
    /// be struck.
    pub(super) fn watches(&self, now: u64) -> bool {
        let end = self.first_cycle + self.power.len() as u64 + u64::from(self.responses.lead);
        let records = self.rose_at.map_or(self.armed, |start| now - start < end);
        records || self.log.is_some() || self.upset.is_some()
    }

    pub(super) fn rise(&mut self, now: u64) {
        if std::mem::take(&mut self.armed) {
            self.rose_at = Some(now);
        }
    }

    pub(super) fn note(&mut self, now: u64, address: u32, [link, stack]: [u32; 2]) {
        if let (Some(log), Some(start)) = (&mut self.log, self.rose_at) {
            log.push([(now - start) as u32, address, link, stack]);
        }
    }

    /// What happens to an instruction that starts `now` and takes `cycles`.
    #[inline(always)]
    pub(super) fn strikes(&mut self, now: u64, cycles: u8) -> Option<Effect> {
        let Upset { cycles: struck, effect } = self.upset.clone()?;
        let start = now - self.rose_at?;
        // Only a skip can miss, by falling into a refill of the pipeline.
        let over = effect == Effect::Skip && start >= struck.end;
        let reached = start + u64::from(cycles) > struck.start;
        if over || reached && effect != Effect::Skip {
            self.upset = None;
        }
        (reached && !over).then_some(effect)
    }

    #[inline(always)]
    pub(super) fn begin_step(&mut self, now: u64, step: &Step, cycles: u8) {
        if let Some(start) = self.rose_at.filter(|_| step.terms != Terms::NONE) {
            let shows = (now - start) as i64 + i64::from(result_delay(step, cycles));
            let first = shows - i64::from(self.responses.lead) - self.first_cycle as i64;
            self.position = Some(first).filter(|first| self.reach.contains(first));
        }
    }

    #[inline(never)]
    fn respond(&mut self, first: i64, term: Term, bits: i32) {
        let taps = self.responses.taps[term as usize].iter().skip((-first).max(0) as usize);
        for (power, tap) in self.power[first.max(0) as usize..].iter_mut().zip(taps) {
            *power = power.saturating_add(tap.saturating_mul(bits));
        }
    }
}

impl Observer<'_> for Probe {
    #[inline(always)]
    fn leak(&mut self, _: &Step, term: Term, pairs: &[[&Word; 2]]) {
        if let Some(first) = self.position {
            let bits = pairs.iter().map(|[old, new]| (old.lane(0) ^ new.lane(0)).count_ones());
            self.respond(first, term, bits.sum::<u32>() as i32);
        }
    }
}
