//! Counts a step's terms in every lane, and weighs them into its sample.

use leakbench_isa::{Model, Term};

use crate::lanes::{Aligned, Counts, LANES, MAX_WEIGHTED_SUM, Mask, Part, Simd, Sums, Word};
use crate::observer::Visit;
use crate::random;

/// Code meets the same difference between two words again and again: as successive results, as
/// old and new content of a register, as successive operands. So the latest distances are kept
/// in a ring, and each is counted once.
const RING: usize = 256;
const INDEX: usize = 512;
/// A step has fewer terms than this.
const PARTS: usize = 32;

#[derive(Clone, Copy, Default)]
struct Counted {
    tag: u64,
    /// How many distances had been counted before it; modulo `RING`, its place.
    number: u64,
    sums: Sums,
}

pub struct Sampler<'p> {
    pub simd: Simd,
    model: &'p Model,
    /// The lanes in the block, and those of them that execute the step.
    pub visiting: Mask,
    visiting_count: u32,
    active: Mask,
    active_count: u32,
    keep: Counts,
    /// By the low bits of a difference's tag.
    index: [Counted; INDEX],
    counts: Box<[Counts; RING]>,
    counted: u64,
    /// The step so far: what is the same in all lanes, and the parts that are not.
    constant: u32,
    parts: [Part; PARTS],
    part_count: usize,
    /// The sum over all lanes of the weighted parts, and the last one's own sums.
    parts_sum: u32,
    last_sums: Sums,
    /// Whether the model has no noise, and samples that [`Self::first_powers`] can square.
    is_plain: bool,
    /// Whether some of the step's parts are from lanes that do not execute it.
    has_strays: bool,
    noise_keys: Box<[u64; LANES]>,
    noise_position: u64,
}

impl<'p> Sampler<'p> {
    pub fn new(simd: Simd, model: &'p Model) -> Self {
        Self {
            simd,
            model,
            visiting: Mask::NONE,
            visiting_count: 0,
            active: Mask::NONE,
            active_count: 0,
            keep: Aligned([0; LANES]),
            index: [Counted::default(); INDEX],
            counts: Box::new([Aligned([0; LANES]); RING]),
            counted: 0,
            constant: 0,
            parts: [Part::default(); PARTS],
            part_count: 0,
            parts_sum: 0,
            last_sums: Sums(0),
            is_plain: model.noise.is_empty() && model.highest_sample() <= MAX_WEIGHTED_SUM,
            has_strays: false,
            noise_keys: Box::new([0; LANES]),
            noise_position: 0,
        }
    }

    pub fn start(&mut self, seed: u64, traces: &[u64]) {
        if !self.model.noise.is_empty() {
            for (key, &trace) in self.noise_keys.iter_mut().zip(traces) {
                *key = random::key(seed, random::NOISE_STREAM, trace);
            }
        }
    }

    pub fn enter(&mut self, visit: &Visit) {
        self.visiting = visit.lanes;
        self.restrict(visit.lanes);
        self.visiting_count = self.active_count;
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
        (self.active, self.active_count) = (lanes, lanes.count());
        self.counted += RING as u64; // forgets what was counted in other lanes
        self.has_strays = self.part_count > 0;
        self.simd.keep(lanes, &mut self.keep);
    }

    /// Adds a term to the sample, and returns its sums over the active lanes.
    #[inline(always)]
    pub fn leak(&mut self, term: Term, pairs: &[[&Word; 2]]) -> Sums {
        let &[[old, new]] = pairs else { return self.two_distances(term, [pairs[0], pairs[1]]) };
        let weight = self.model.weights[term as usize];
        match old.difference(new) {
            Ok(bits) => {
                self.constant += bits.count_ones() * u32::from(weight);
                Sums::repeated(bits.count_ones(), self.active_count)
            }
            Err(tag) => {
                let known = &self.index[tag as usize % INDEX];
                // The rest of the step must not overwrite it.
                let fresh = self.counted - known.number < (RING - PARTS) as u64;
                let (number, sums) = if known.tag == tag && fresh {
                    (known.number, known.sums)
                } else {
                    self.count(old, new, tag)
                };
                self.add_part(number as usize % RING, weight, sums)
            }
        }
    }

    #[inline(never)]
    fn count(&mut self, a: &Word, b: &Word, tag: u64) -> (u64, Sums) {
        let (Ok(row), other) = (if a.row().is_ok() { (a.row(), b) } else { (b.row(), a) }) else {
            unreachable!("one word is a row")
        };
        self.counted += 1;
        let counts = &mut self.counts[self.counted as usize % RING];
        let mut sums = self.simd.distance(row, other.row(), counts);
        if self.active_count as usize != LANES {
            sums = self.simd.confine(counts, &self.keep);
        }
        self.index[tag as usize % INDEX] = Counted { tag, number: self.counted, sums };
        (self.counted, sums)
    }

    #[inline(always)]
    fn add_part(&mut self, place: usize, weight: u8, sums: Sums) -> Sums {
        self.last_sums = sums;
        self.parts_sum += sums.0 as u32 * u32::from(weight);
        // Terms with the same counts mostly follow each other, and then share a part.
        let last = self.parts[self.part_count.wrapping_sub(1) % PARTS];
        let joins = (self.part_count > 0) & (usize::from(last.place) == place);
        self.part_count += usize::from(!joins);
        self.parts[(self.part_count - 1) % PARTS] = Part {
            place: place as u16,
            weight: u16::from(weight) + last.weight * u16::from(joins),
        };
        sums
    }

    fn two_distances(&mut self, term: Term, pairs: [[&Word; 2]; 2]) -> Sums {
        self.counted += 1;
        let (v, place) = (self.simd, self.counted as usize % RING);
        let (mut total, mut counts) = (Aligned([0; LANES]), Aligned([0; LANES]));
        for [old, new] in pairs {
            v.distance(v.widen(old).row().expect("widened"), new.row(), &mut counts);
            total.0.iter_mut().zip(&counts.0).for_each(|(total, count)| *total += count);
        }
        let sums = v.confine(&mut total, &self.keep);
        self.counts[place] = total;
        self.add_part(place, self.model.weights[term as usize], sums)
    }

    #[inline(always)]
    pub fn has_shortcut(&self) -> bool {
        self.is_plain && !self.has_strays
    }

    /// The sum of the sample and of its square, without forming it. Needs [`Self::has_shortcut`].
    #[inline(always)]
    pub fn first_powers(&mut self) -> (u64, u64) {
        let squares = match self.part_count {
            0 => 0,
            1 => self.last_sums.unpack()[1] * u64::from(self.parts[0].weight).pow(2),
            count => {
                self.parts[count % PARTS] = Part { weight: 0, ..self.parts[0] };
                let pairs = &self.parts.as_chunks().0[..count.div_ceil(2)];
                self.simd.weighted_squares(&self.counts, pairs).into()
            }
        };
        let [constant, lanes, sum] =
            [self.constant, self.active_count, self.parts_sum].map(u64::from);
        (sum + constant * lanes, squares + constant * (2 * sum + constant * lanes))
    }

    /// Writes the sample of each visiting lane, and zero for the others, at their places; then runs
    /// `then` on them.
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
                for &Part { place, weight } in &self.parts[..self.part_count] {
                    for (sum, &count) in
                        sum.iter_mut().zip(&self.counts[usize::from(place) % RING].0)
                    {
                        *sum += i16::from(count) * weight as i16;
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
            samples.0[self.simd.place(lane)] += noise[((bits * noise.len() as u64) >> 32) as usize];
        }
    }

    /// Makes ready for the block's next step.
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.constant, self.part_count, self.parts_sum) = (0, 0, 0);
        self.noise_position = self.noise_position.wrapping_add(1);
        // The active lanes are among the visiting ones.
        if self.active_count != self.visiting_count {
            self.activate(self.visiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::random::draw;

    /// Rows of each width, XORs of them, which the index must tell apart or join, and scalars.
    fn words(v: Simd) -> Vec<Word> {
        let row = |bits: u32| v.generate(move |lane| draw(bits.into(), lane as u64) as u32 & bits);
        let mut words = Vec::from([1, 0xff, 0xffff, 0xf << 28, !1, !0].map(row));
        words.extend([0, 7, 0x2000_0004].map(Word::same));
        (0..12).for_each(|n| words.push(v.xor(&words[n], &words[n * 5 % 9])));
        words
    }

    #[test]
    fn every_path_sums_a_step_like_the_plain_loop() {
        let model = Model::new(|key| Some(key.len() as u8 % 3), Vec::new());
        for v in leakbench_moments::Vectors::available().into_iter().map(Simd) {
            let (mut sampler, words) = (Sampler::new(v, &model), words(v));
            (sampler.visiting, sampler.visiting_count) = (Mask::first(LANES), LANES as u32);
            sampler.clear();
            for step in 0..300 {
                let pick = |n: u64, below: usize| draw(step, n) as usize % below;
                let (mut lanes, mut plain) = (sampler.visiting, [0u32; LANES]);
                if step % 50 == 0 {
                    lanes = Mask(from_fn(|part| draw(!step, part as u64)));
                    sampler.restrict(lanes);
                }
                for n in (0..pick(99, 7) as u64).map(|n| 8 * n) {
                    let pairs =
                        [1, 3].map(|k| [k, k + 1].map(|k| &words[pick(n + k, words.len())]));
                    let (term, pairs) =
                        (Term::ALL[pick(n, 15)].0, &pairs[..1 + pick(n + 5, 9) / 8]);
                    let mut sums = [0; 2];
                    for lane in lanes.iter() {
                        let bits = pairs.iter().map(|[a, b]| a.lane(lane) ^ b.lane(lane));
                        let bits: u32 = bits.map(u32::count_ones).sum();
                        plain[lane] += bits * u32::from(model.weights[term as usize]);
                        sums = [sums[0] + u64::from(bits), sums[1] + u64::from(bits * bits)];
                    }
                    assert_eq!(sampler.leak(term, pairs).unpack(), sums);
                }
                let samples = sampler.weigh(&mut Aligned([0; LANES]), |samples| samples.0);
                assert_eq!(from_fn(|lane| samples[v.place(lane)] as u32), plain);
                let power = |k| plain.iter().map(|&x| u64::from(x).pow(k)).sum();
                assert!(sampler.has_shortcut());
                assert_eq!(sampler.first_powers(), (power(1), power(2)));
                sampler.clear();
            }
        }
    }
}
