//! The hot loop: Hamming distances of all lanes, with their sum and their sum of squares.

use leakbench_moments::Level;

#[cfg(target_arch = "x86_64")]
use super::distance_x86 as x86;
use super::{Aligned, Mask, Row, Simd};

/// One small count per lane, each at its [`Simd::place`].
pub type Counts = Aligned<u8>;

/// A sum in the low half and a sum of squares in the high half, so that one addition serves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums(pub u64);

impl Sums {
    /// The sums of `lanes` equal values.
    #[inline(always)]
    pub fn repeated(value: u32, lanes: u32) -> Self {
        Self((u64::from(value * value) << 32 | u64::from(value)) * u64::from(lanes))
    }

    #[inline(always)]
    pub fn of(counts: &Counts) -> Self {
        let sum: u32 = counts.0.iter().map(|&count| u32::from(count)).sum();
        let squares: u32 = counts.0.iter().map(|&count| u32::from(count).pow(2)).sum();
        Self(u64::from(squares) << 32 | u64::from(sum))
    }

    pub fn unpack(self) -> [u64; 2] {
        [self.0 & 0xffff_ffff, self.0 >> 32]
    }
}

impl Simd {
    /// Where a lane's count goes. x86 packs four vectors into one by 128-bit parts, and restoring
    /// the order would take a sixth of the time.
    #[inline(always)]
    pub fn place(self, lane: usize) -> usize {
        let words = match self.0.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => 8,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 | Level::Avx512Popcount => 16,
            _ => 4,
        };
        let (within, vector, part) = (lane % (4 * words), lane / words % 4, lane % words / 4);
        lane - within + 16 * part + 4 * vector + lane % 4
    }

    /// 0xff for `lanes`, and zero for the others.
    pub fn keep(self, lanes: Mask, out: &mut Counts) {
        let selector = self.selector(lanes);
        self.distance(selector.row().expect("a selector is a row"), Err(0), out);
        out.0.iter_mut().for_each(|count| *count = if *count == 0 { 0 } else { u8::MAX });
    }

    /// Clears the counts that `keep` does not have, and sums the others.
    #[inline(never)]
    pub fn confine(self, counts: &mut Counts, keep: &Counts) -> Sums {
        self.run(
            counts,
            #[inline(always)]
            |counts| {
                counts.0.iter_mut().zip(&keep.0).for_each(|(count, keep)| *count &= keep);
                Sums::of(counts)
            },
        )
    }

    /// Writes the distance between `a` and a row or scalar `b`.
    #[inline(always)]
    pub fn distance(self, a: &Row, b: Result<&Row, u32>, out: &mut Counts) -> Sums {
        match self.0.level() {
            Level::Portable => plain(a, b, out),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a `Simd` exists only for features that this CPU has.
            Level::Avx2 => unsafe { x86::avx2::distance(a, b, out) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512 => unsafe { x86::avx512::distance(a, b, out) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512Popcount => unsafe { x86::avx512::by_instruction(a, b, out) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above.
            Level::Neon => unsafe { super::neon::distance(a, b, out) },
        }
    }
}

#[inline(always)]
fn plain(a: &Row, b: Result<&Row, u32>, out: &mut Counts) -> Sums {
    for (lane, out) in out.0.iter_mut().enumerate() {
        let b = b.map_or_else(|same| same, |row| row[lane]);
        *out = (a[lane] ^ b).count_ones() as u8;
    }
    Sums::of(out)
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::{LANES, random::draw};

    #[test]
    fn every_path_counts_like_the_plain_loop() {
        for (simd, seed) in leakbench_moments::Vectors::available()
            .into_iter()
            .map(Simd)
            .flat_map(|s| (0..200).map(move |k| (s, k)))
        {
            let random = |stream: u64| from_fn(|lane| draw(4 * seed + stream, lane as u64) as u32);
            let (mut a, mut b) =
                if seed == 0 { ([0; LANES], [!0; LANES]) } else { (random(0), random(1)) };
            // Narrow values, with or without one wider lane that the first vectors do not show.
            let unused = [0, 16, 24, 15, 23][seed as usize % 5];
            a.iter_mut().chain(&mut b).for_each(|x| *x >>= unused);
            a[LANES - 1] |= u32::from(seed % 3 == 0) << (seed % 32);
            if seed % 7 == 6 {
                // As the flags are, again with or without a lane that is not.
                a.iter_mut().chain(&mut b).for_each(|x| *x <<= 24);
                a[LANES - 1] |= u32::from(seed % 3 == 0) << (seed % 24);
            }
            for b in [Ok(&b), Err(0), Err(b[0])] {
                let (mut fast, mut slow) = (Aligned([9; LANES]), Aligned([7; LANES]));
                assert_eq!(simd.distance(&a, b, &mut fast), plain(&a, b, &mut slow));
                assert_eq!(from_fn(|lane| fast.0[simd.place(lane)]), slow.0);
            }
        }
    }
}
