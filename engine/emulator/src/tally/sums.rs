//! The exact sums of every term at every program point, shared by all threads.
//!
//! Its size depends on the program, not on the number of traces or threads.

use std::rc::Rc;

use leakbench_moments::PowerSums;
use rustc_hash::FxHashMap;

use super::points::{Point, Points, SAMPLE_SLOTS};
use super::times::Times;
use crate::fault::Cause;
use crate::lanes::{Mask, Sums};
use crate::program::Block;

/// What one thread has summed since it last added to the tally.
#[derive(Default)]
pub(crate) struct Log<'p> {
    pub entries: Vec<Entry<'p>>,
    pub paths: Vec<u32>,
    pub slots: Vec<u64>,
    pub higher: Vec<i128>,
    previous_point: usize,
}

pub(crate) struct Entry<'p> {
    pub block: Option<&'p Block>,
    pub lanes: Mask,
    pub path_end: usize,
    pub when: When,
}

pub(crate) enum When {
    Untimed,
    At(u32),
    /// So many cycles after these times.
    After(Rc<Times>, u32),
}

impl Log<'_> {
    /// Ends the entry of a point without steps, whose path has been added.
    pub fn push_mark(&mut self, lanes: Mask, when: When) {
        self.entries.push(Entry { block: None, lanes, path_end: self.paths.len(), when });
    }
}

/// The traces of one class that reached a point.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub traces: u64,
    /// The lanes that they ran in. Over several points, their union undercounts distinct traces.
    pub lanes: Mask,
}

#[derive(Default)]
pub(super) struct Class {
    pub reach: Vec<Reach>,
    pub times: Vec<Times>,
    /// What `times` holds on the heap.
    pub time_bytes: usize,
    pub slots: Vec<u64>,
    pub higher: Vec<i128>,
    /// What was moved out of a term's slot before its packed halves could overflow.
    pub spilled: FxHashMap<usize, [u64; 2]>,
}

/// A term is at most 64, so 2^19 traces add about 2^31 at most to a half that is below 2^30.
const SPILL_INTERVAL: u64 = 1 << 19;

pub struct Tally {
    pub points: Points,
    pub(super) classes: Vec<Class>,
    max_order: usize,
    memory_limit: usize,
}

impl Tally {
    pub fn new(classes: usize, max_order: usize, memory_limit: usize) -> Self {
        let classes = (0..classes).map(|_| Class::default()).collect();
        Self { points: Points::default(), classes, max_order, memory_limit }
    }

    pub fn classes(&self) -> usize {
        self.classes.len()
    }

    pub fn max_order(&self) -> usize {
        self.max_order
    }

    pub(crate) fn higher_powers(&self) -> usize {
        2 * self.max_order - 2
    }

    /// The memory that the points so far need, once every class has reached them.
    pub fn bytes(&self) -> usize {
        let sums = 8 * self.points.slots + 16 * self.higher_powers() * self.points.steps;
        let reach = size_of::<(Reach, Times)>() * self.points.points.len();
        let times: usize = self.classes.iter().map(|class| class.time_bytes).sum();
        self.points.bytes() + self.classes.len() * (sums + reach) + times
    }

    /// Adds the log to a class, and empties it.
    pub(crate) fn add(&mut self, class: usize, log: &mut Log) -> Result<(), Cause> {
        let powers = self.higher_powers();
        let (points, class) = (&mut self.points, &mut self.classes[class]);
        let (mut path_start, mut slots, mut higher) = (0, &log.slots[..], &log.higher[..]);
        for Entry { block, lanes, path_end, when } in log.entries.drain(..) {
            let count = block.map_or(0, |block| SAMPLE_SLOTS * block.steps.len() + block.terms);
            let path = &log.paths[path_start..path_end];
            let number =
                points.reach(log.previous_point, path, block.map(|block| &block.steps), count);
            (log.previous_point, path_start) = (number, path_end);
            if number >= class.reach.len() {
                class.grow(points, powers);
            }
            let point = &points.points[number];
            for (sum, new) in class.slots[point.first_slot..].iter_mut().zip(&slots[..count]) {
                *sum = sum.wrapping_add(*new);
            }
            let higher_count = point.steps.len() * powers;
            for (sum, new) in
                class.higher[point.first_step * powers..].iter_mut().zip(&higher[..higher_count])
            {
                *sum += new;
            }
            (slots, higher) = (&slots[count..], &higher[higher_count..]);
            let before = class.reach[number];
            let traces = before.traces + u64::from(lanes.count());
            class.reach[number] = Reach { traces, lanes: before.lanes | lanes };
            match when {
                When::Untimed => {}
                When::At(time) => {
                    class.add_times(number, point, &Times::Same((time, traces - before.traces)), 0);
                }
                When::After(times, delay) => class.add_times(number, point, &times, delay),
            }
            if traces / SPILL_INTERVAL != before.traces / SPILL_INTERVAL {
                class.spill(point);
            }
        }
        log.paths.clear();
        log.slots.clear();
        log.higher.clear();
        self.check_size()
    }

    pub(super) fn check_size(&self) -> Result<(), Cause> {
        if self.bytes() > self.memory_limit {
            Err(Cause::MemoryLimit(self.memory_limit))
        } else {
            Ok(())
        }
    }

    pub(super) fn reach(&self, class: usize, point: usize) -> Reach {
        self.classes[class].reach.get(point).copied().unwrap_or_default()
    }

    pub(super) fn times(&self, class: usize, point: usize) -> &Times {
        self.classes[class].times.get(point).unwrap_or(&Times::None)
    }

    /// The sums of the term at `slot`, over `count` traces.
    #[inline(always)]
    pub(super) fn term_sums(&self, class: usize, count: u64, slot: usize) -> PowerSums {
        let class = &self.classes[class];
        let [sum, squares] = Sums(class.slots.get(slot).copied().unwrap_or(0)).unpack();
        let [more, more_squares] = class.spilled.get(&slot).copied().unwrap_or_default();
        let powers = [(sum + more).into(), (squares + more_squares).into(), 0, 0, 0, 0];
        PowerSums { count, independent: count, powers }
    }

    /// The sums of the sample of step number `step`, whose slots begin at `slot`.
    pub(super) fn sample_sums(
        &self,
        class: usize,
        count: u64,
        slot: usize,
        step: usize,
    ) -> PowerSums {
        let (class, higher) = (&self.classes[class], self.higher_powers());
        let mut powers = [0; 6];
        if count > 0 {
            (powers[0], powers[1]) =
                ((class.slots[slot] as i64).into(), class.slots[slot + 1].into());
            powers[2..][..higher].copy_from_slice(&class.higher[step * higher..][..higher]);
        }
        PowerSums { count, independent: count, powers }
    }
}

impl Class {
    pub fn grow(&mut self, points: &Points, higher_powers: usize) {
        self.reach.resize(points.points.len(), Reach::default());
        self.times.resize(points.points.len(), Times::None);
        self.slots.resize(points.slots, 0);
        self.higher.resize(points.steps * higher_powers, 0);
    }

    #[inline(always)]
    pub fn add_times(&mut self, number: usize, point: &Point, new: &Times, delay: u32) {
        let times = &mut self.times[number];
        self.time_bytes -= times.heap_bytes();
        times.add(new, delay, point.most_bins());
        self.time_bytes += times.heap_bytes();
    }

    /// Adds any sum and sum of squares to a term's slot.
    pub fn add_to_term(&mut self, slot: usize, [sum, squares]: [u64; 2]) {
        let [old_sum, old_squares] = Sums(std::mem::take(&mut self.slots[slot])).unpack();
        let (sum, squares) = (sum + old_sum, squares + old_squares);
        // The sum of squares is the larger half.
        if squares >> 30 == 0 {
            self.slots[slot] = squares << 32 | sum;
        } else {
            let spilled = self.spilled.entry(slot).or_default();
            *spilled = [spilled[0] + sum, spilled[1] + squares];
        }
    }

    /// Empties the point's term slots that could overflow before the next spill.
    fn spill(&mut self, point: &Point) {
        let mut first = point.first_slot;
        for step in point.steps.iter() {
            first += SAMPLE_SLOTS;
            (first..first + step.terms.len()).for_each(|slot| self.add_to_term(slot, [0; 2]));
            first += step.terms.len();
        }
    }
}
