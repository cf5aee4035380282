//! Counts a step's terms in every lane, and weighs them into its sample.

use super::{Model, Term, Visit};
use crate::lanes::{Aligned, Counts, LANES, Mask, Simd, Sums, Word};
use crate::random;

/// Code that works on one value compares the same two words again and again: as successive
/// results, as old and new content of a register, as successive operands. So the latest
/// distances are remembered, and each is counted once.
const REMEMBERED: usize = 16;
/// More than `REMEMBERED` plus the terms of a step, so that no step overwrites counts that it uses.
const RING: usize = 32;

pub struct Sampler<'p> {
    simd: Simd,
    model: &'p Model,
    /// The lanes in the block, and those of them that execute the step.
    pub visiting: Mask,
    active: Mask,
    active_count: u32,
    keep: Counts,
    keys: [u64; REMEMBERED],
    /// Where in the ring each key's counts are.
    places: [u8; REMEMBERED],
    counts: Box<[Counts; RING]>,
    sums: [Sums; RING],
    latest: usize,
    /// The step so far: what is the same in all lanes, and (place, weight) of what is not.
    constant: u32,
    parts: Vec<(u8, u8)>,
    noise_keys: Box<[u64; LANES]>,
    noise_position: u64,
}

impl<'p> Sampler<'p> {
    pub fn new(simd: Simd, model: &'p Model) -> Self {
        Self {
            simd,
            model,
            visiting: Mask::NONE,
            active: Mask::NONE,
            active_count: 0,
            keep: Aligned([0; LANES]),
            keys: [0; REMEMBERED],
            places: [0; REMEMBERED],
            counts: Box::new([Aligned([0; LANES]); RING]),
            sums: [Sums(0); RING],
            latest: 0,
            constant: 0,
            parts: Vec::new(),
            noise_keys: Box::new([0; LANES]),
            noise_position: 0,
        }
    }

    pub fn start(&mut self, seed: u64, traces: &[u64]) {
        self.keys = [0; REMEMBERED];
        if !self.model.noise.is_empty() {
            for (key, &trace) in self.noise_keys.iter_mut().zip(traces) {
                *key = random::key(seed, random::NOISE_STREAM, trace);
            }
        }
    }

    pub fn enter(&mut self, visit: &Visit) {
        self.visiting = visit.lanes;
        self.restrict(visit.lanes);
        if !self.model.noise.is_empty() {
            // Noise belongs to the point, so that it does not depend on the other lanes.
            self.noise_position =
                visit.path.iter().fold(0, |hash, &n| random::draw(hash, n.into()));
        }
    }

    #[inline(always)]
    pub fn restrict(&mut self, lanes: Mask) {
        if lanes != self.active {
            self.activate(lanes);
        }
    }

    #[inline(never)]
    fn activate(&mut self, lanes: Mask) {
        (self.active, self.active_count, self.keys) = (lanes, lanes.count(), [0; REMEMBERED]);
        self.simd.run(
            &mut self.keep.0,
            #[inline(always)]
            |keep| lanes.expand(u8::MAX, 0, keep),
        );
    }

    /// Adds a distance to the sample, and returns its sums over the active lanes.
    #[inline(always)]
    pub fn distance(&mut self, term: Term, old: &Word, new: &Word) -> Sums {
        let weight = self.model.weights[term as usize];
        match (old.scalar(), new.scalar()) {
            (Some(old), Some(new)) => {
                let distance = (old ^ new).count_ones();
                self.constant += distance * u32::from(weight);
                Sums::repeated(distance, self.active_count)
            }
            (None, _) => self.varying(old, new, weight),
            _ => self.varying(new, old, weight),
        }
    }

    #[inline(never)]
    fn varying(&mut self, row: &Word, other: &Word, weight: u8) -> Sums {
        if row.is(other) {
            return Sums(0);
        }
        let key = row.pair_key(other);
        let found = key.and_then(|key| self.keys.iter().position(|&known| known == key));
        let place = match (found, row.row()) {
            (Some(found), _) => usize::from(self.places[found]) % RING,
            (None, Ok(row)) => {
                let place = self.next_place(key.unwrap_or(0));
                self.sums[place] =
                    self.simd.distance(row, other.row(), &self.keep, &mut self.counts[place]);
                place
            }
            (None, Err(_)) => unreachable!("the first word is a row"),
        };
        self.parts.push((place as u8, weight));
        self.sums[place]
    }

    #[inline(always)]
    fn next_place(&mut self, key: u64) -> usize {
        self.latest = (self.latest + 1) % RING;
        self.keys[self.latest % REMEMBERED] = key;
        self.places[self.latest % REMEMBERED] = self.latest as u8;
        self.latest
    }

    /// [`Self::distance`] for a term that is the sum of two.
    pub fn distances(&mut self, term: Term, pairs: [[&Word; 2]; 2]) -> Sums {
        let (v, place) = (self.simd, self.next_place(0));
        let [a, b] = pairs.map(|[old, new]| v.map2(old, new, |old, new| old ^ new));
        let total = v.map2(&a, &b, |a, b| a.count_ones() + b.count_ones());
        let keep = &self.keep;
        self.parts.push((place as u8, self.model.weights[term as usize]));
        v.run(
            &mut self.counts[place],
            #[inline(always)]
            |counts| {
                for (lane, count) in counts.0.iter_mut().enumerate() {
                    *count = total.lane(lane) as u8 & keep.0[lane];
                }
                Sums::of(counts)
            },
        )
    }

    /// The sample and the number of lanes that have it, if the others have zero.
    #[inline(always)]
    pub fn uniform(&self) -> Option<(u32, u32)> {
        (self.parts.is_empty() && self.model.noise.is_empty())
            .then_some((self.constant, self.active_count))
    }

    /// Writes the sample of each visiting lane, and zero for the others, then runs `then` on them.
    #[inline(always)]
    pub fn weigh<R>(&self, samples: &mut Aligned<i16>, then: impl FnOnce(&Aligned<i16>) -> R) -> R {
        self.simd.run(
            samples,
            #[inline(always)]
            |samples| {
                let mut sum = [0i16; LANES];
                for (sum, &keep) in sum.iter_mut().zip(&self.keep.0) {
                    *sum = self.constant as i16 & i16::from(keep as i8);
                }
                for &(place, weight) in &self.parts {
                    for (sum, &count) in
                        sum.iter_mut().zip(&self.counts[usize::from(place) % RING].0)
                    {
                        *sum += i16::from(count) * i16::from(weight);
                    }
                }
                samples.0 = sum;
                if !self.model.noise.is_empty() {
                    self.add_noise(samples);
                }
                then(samples)
            },
        )
    }

    #[inline(never)]
    fn add_noise(&self, samples: &mut Aligned<i16>) {
        let noise = &self.model.noise;
        for lane in self.visiting.iter() {
            let bits = random::draw(self.noise_keys[lane], self.noise_position) >> 32;
            samples.0[lane] += noise[((bits * noise.len() as u64) >> 32) as usize];
        }
    }

    /// Makes ready for the block's next step.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.constant = 0;
        self.parts.clear();
        self.noise_position = self.noise_position.wrapping_add(1);
        self.restrict(self.visiting);
    }
}
