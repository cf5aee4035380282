//! The second hot loop: the sum over all lanes of a squared, weighted sum of counts.

use leakbench_moments::Level;

use super::{Counts, LANES, Simd};

/// No lane's weighted sum may exceed this, so that all the squares together fit 32 bits.
pub const MAX_WEIGHTED_SUM: u32 = (u32::MAX / LANES as u32).isqrt();

/// One row of a table of counts, and its weight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Part {
    pub place: u16,
    pub weight: u16,
}

impl Simd {
    /// Weights must be below 128.
    #[inline(always)]
    pub fn weighted_squares<const N: usize>(self, table: &[Counts; N], pairs: &[[Part; 2]]) -> u32 {
        match self.0.level() {
            Level::Portable => plain(table, pairs),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a `Simd` exists only for features that this CPU has.
            Level::Avx2 => unsafe { x86::avx2(table, pairs) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512 | Level::Avx512Popcount => unsafe { x86::avx512(table, pairs) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above.
            Level::Neon => unsafe { super::neon::weighted_squares(table, pairs) },
        }
    }
}

#[inline(never)]
fn plain<const N: usize>(table: &[Counts; N], pairs: &[[Part; 2]]) -> u32 {
    let mut sums = [0i16; LANES];
    for part in pairs.as_flattened() {
        for (sum, &count) in sums.iter_mut().zip(&table[usize::from(part.place) % N].0) {
            *sum += i16::from(count) * part.weight as i16;
        }
    }
    sums.iter().map(|&sum| i32::from(sum).pow(2) as u32).sum()
}

/// Interleaves the bytes of two rows, so that one instruction weighs and adds both.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::must_cast as cast;

    use super::{Counts, LANES, Part};

    macro_rules! kernel {
        ($name:ident, $features:literal, $bytes:literal, $held:literal:
         $low:ident, $high:ident, $weigh:ident, $add16:ident, $square:ident, $add32:ident) => {
            #[target_feature(enable = $features)]
            pub fn $name<const N: usize>(table: &[Counts; N], pairs: &[[Part; 2]]) -> u32 {
                let mut squares = cast([0u8; $bytes]);
                // As many lanes at a time as the registers hold.
                for first in (0..LANES / $bytes).step_by($held) {
                    let mut sums = [[cast([0u8; $bytes]); 2]; $held];
                    for pair in pairs {
                        let weights = cast([pair[0].weight | pair[1].weight << 8; $bytes / 2]);
                        let a = table[usize::from(pair[0].place) % N].0.as_chunks::<$bytes>().0;
                        let b = table[usize::from(pair[1].place) % N].0.as_chunks::<$bytes>().0;
                        for (i, [low, high]) in sums.iter_mut().enumerate() {
                            let (a, b) = (cast(a[first + i]), cast(b[first + i]));
                            *low = $add16(*low, $weigh($low(a, b), weights));
                            *high = $add16(*high, $weigh($high(a, b), weights));
                        }
                    }
                    for [low, high] in sums {
                        squares = $add32(squares, $add32($square(low, low), $square(high, high)));
                    }
                }
                cast::<_, [u32; $bytes / 4]>(squares).iter().sum()
            }
        };
    }

    kernel!(avx2, "avx2", 32, 4: _mm256_unpacklo_epi8, _mm256_unpackhi_epi8,
        _mm256_maddubs_epi16, _mm256_add_epi16, _mm256_madd_epi16, _mm256_add_epi32);
    kernel!(avx512, "avx512f,avx512bw", 64, 4: _mm512_unpacklo_epi8, _mm512_unpackhi_epi8,
        _mm512_maddubs_epi16, _mm512_add_epi16, _mm512_madd_epi16, _mm512_add_epi32);
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::lanes::Aligned;
    use crate::random::draw;

    #[test]
    fn every_path_squares_like_the_plain_loop() {
        for seed in 0..40 {
            let count =
                |row, lane| if seed == 0 { 64 } else { (draw(8 * seed + row, lane) % 65) as u8 };
            let table: [Counts; 8] =
                from_fn(|row| Aligned(from_fn(|lane| count(row as u64, lane as u64))));
            let pairs = seed % 4 + 1;
            let weight = (u64::from(MAX_WEIGHTED_SUM) / 64 / 2 / pairs) as u16;
            let part = |place: u64| Part {
                place: place as u16,
                weight: weight - (seed * place % 3) as u16,
            };
            let pairs: Vec<_> = (0..pairs).map(|k| [part(k), part(7 - k)]).collect();
            for simd in leakbench_moments::Vectors::available().into_iter().map(Simd) {
                assert_eq!(simd.weighted_squares(&table, &pairs), plain(&table, &pairs));
            }
        }
    }
}
