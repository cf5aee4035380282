//! The hot loop: Hamming distances of all lanes, with their sum and their sum of squares.

use leakbench_cpu::Level;

use super::{Aligned, Row, Simd};

/// One small count per lane.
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
    /// Writes the distance between `a` and a row or scalar `b`; zero where `keep` is 0, not 0xff.
    #[inline(always)]
    pub fn distance(self, a: &Row, b: Result<&Row, u32>, keep: &Counts, out: &mut Counts) -> Sums {
        match self.0.level() {
            Level::Portable => plain(a, b, keep, out),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a `Simd` exists only for features that this CPU has.
            Level::Avx2 => unsafe { x86::avx2(a, b, keep, out) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512 => unsafe { x86::avx512(a, b, keep, out) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512Popcount => unsafe { x86::avx512_popcount(a, b, keep, out) },
        }
    }
}

#[inline(always)]
fn plain(a: &Row, b: Result<&Row, u32>, keep: &Counts, out: &mut Counts) -> Sums {
    for (lane, out) in out.0.iter_mut().enumerate() {
        let b = b.map_or_else(|same| same, |row| row[lane]);
        *out = (a[lane] ^ b).count_ones() as u8 & keep.0[lane];
    }
    Sums::of(out)
}

/// Counts bits (four at a time by table look-up, where the CPU has no instruction for it), then
/// packs four vectors of lanes into one of bytes.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::must_cast as cast;

    use super::{Counts, Row, Sums};

    const NIBBLE_WEIGHTS: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];

    #[inline(always)]
    fn load512(row: &Row, vector: usize) -> __m512i {
        cast(row.as_chunks::<16>().0[vector])
    }

    #[inline(always)]
    fn load256(row: &Row, vector: usize) -> __m256i {
        cast(row.as_chunks::<8>().0[vector])
    }

    /// Packing works within 128-bit parts; this restores the order of the lanes.
    const ORDER_512: [u32; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

    #[target_feature(enable = "avx512f,avx512bw,avx512vpopcntdq,avx512vnni")]
    pub fn avx512_popcount(a: &Row, b: Result<&Row, u32>, keep: &Counts, out: &mut Counts) -> Sums {
        match b {
            Ok(b) => popcount512(|i| _mm512_xor_si512(load512(a, i), load512(b, i)), keep, out),
            Err(b) => popcount512(|i| _mm512_xor_si512(load512(a, i), cast([b; 16])), keep, out),
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vpopcntdq,avx512vnni")]
    fn popcount512(vector: impl Fn(usize) -> __m512i, keep: &Counts, out: &mut Counts) -> Sums {
        let count = |i| _mm512_popcnt_epi32(vector(i));
        let halves = |i| _mm512_packs_epi32(count(i), count(i + 1));
        let (mut sums, mut squares) = (_mm512_setzero_si512(), _mm512_setzero_si512());
        for (part, out) in out.0.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            let packed = _mm512_packus_epi16(halves(4 * part), halves(4 * part + 2));
            let keep = cast(keep.0.as_chunks::<64>().0[part]);
            let counts = _mm512_and_si512(_mm512_permutexvar_epi32(cast(ORDER_512), packed), keep);
            *out = cast(counts);
            sums = _mm512_dpbusd_epi32(sums, counts, _mm512_set1_epi8(1));
            squares = _mm512_dpbusd_epi32(squares, counts, counts);
        }
        let (low, high) =
            (_mm512_unpacklo_epi32(sums, squares), _mm512_unpackhi_epi32(sums, squares));
        Sums(_mm512_reduce_add_epi64(_mm512_add_epi32(low, high)) as u64)
    }

    #[target_feature(enable = "avx512f,avx512bw")]
    pub fn avx512(a: &Row, b: Result<&Row, u32>, keep: &Counts, out: &mut Counts) -> Sums {
        match b {
            Ok(b) => count512(|i| _mm512_xor_si512(load512(a, i), load512(b, i)), keep, out),
            Err(0) => count512(|i| load512(a, i), keep, out),
            Err(b) => count512(|i| _mm512_xor_si512(load512(a, i), cast([b; 16])), keep, out),
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    fn count512(vector: impl Fn(usize) -> __m512i, keep: &Counts, out: &mut Counts) -> Sums {
        let (table, nibble) = (cast([NIBBLE_WEIGHTS; 4]), _mm512_set1_epi8(15));
        let weigh = |bits| _mm512_shuffle_epi8(table, _mm512_and_si512(bits, nibble));
        let bytes = |i| _mm512_add_epi8(weigh(vector(i)), weigh(_mm512_srli_epi16::<4>(vector(i))));
        let pairs = |x| _mm512_maddubs_epi16(x, _mm512_set1_epi8(1));
        let halve = |x, y| _mm512_packus_epi16(pairs(x), pairs(y));
        let zero = _mm512_setzero_si512();
        let (mut sums, mut squares) = (zero, zero);
        for (part, out) in out.0.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            let i = 4 * part;
            let packed = halve(halve(bytes(i), bytes(i + 1)), halve(bytes(i + 2), bytes(i + 3)));
            let keep = cast(keep.0.as_chunks::<64>().0[part]);
            let counts = _mm512_and_si512(_mm512_permutexvar_epi32(cast(ORDER_512), packed), keep);
            *out = cast(counts);
            sums = _mm512_add_epi64(sums, _mm512_sad_epu8(counts, zero));
            squares = _mm512_add_epi16(squares, _mm512_maddubs_epi16(counts, counts));
        }
        let low = _mm512_and_si512(squares, _mm512_set1_epi32(0xffff));
        let squares = _mm512_add_epi32(low, _mm512_srli_epi32::<16>(squares));
        let squares = _mm512_add_epi32(squares, _mm512_slli_epi64::<32>(squares));
        Sums(_mm512_reduce_add_epi64(_mm512_mask_blend_epi32(0xaaaa, sums, squares)) as u64)
    }

    #[target_feature(enable = "avx2")]
    pub fn avx2(a: &Row, b: Result<&Row, u32>, keep: &Counts, out: &mut Counts) -> Sums {
        match b {
            Ok(b) => count256(|i| _mm256_xor_si256(load256(a, i), load256(b, i)), keep, out),
            Err(0) => count256(|i| load256(a, i), keep, out),
            Err(b) => count256(|i| _mm256_xor_si256(load256(a, i), cast([b; 8])), keep, out),
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn count256(vector: impl Fn(usize) -> __m256i, keep: &Counts, out: &mut Counts) -> Sums {
        let (table, nibble) = (cast([NIBBLE_WEIGHTS; 2]), _mm256_set1_epi8(15));
        let weigh = |bits| _mm256_shuffle_epi8(table, _mm256_and_si256(bits, nibble));
        let bytes = |i| _mm256_add_epi8(weigh(vector(i)), weigh(_mm256_srli_epi16::<4>(vector(i))));
        let pairs = |x| _mm256_maddubs_epi16(x, _mm256_set1_epi8(1));
        let halve = |x, y| _mm256_packus_epi16(pairs(x), pairs(y));
        let order = cast([0u32, 4, 1, 5, 2, 6, 3, 7]);
        let zero = _mm256_setzero_si256();
        let (mut sums, mut squares) = (zero, zero);
        for (part, out) in out.0.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let i = 4 * part;
            let packed = halve(halve(bytes(i), bytes(i + 1)), halve(bytes(i + 2), bytes(i + 3)));
            let keep = cast(keep.0.as_chunks::<32>().0[part]);
            let counts = _mm256_and_si256(_mm256_permutevar8x32_epi32(packed, order), keep);
            *out = cast(counts);
            sums = _mm256_add_epi64(sums, _mm256_sad_epu8(counts, zero));
            let squared = _mm256_maddubs_epi16(counts, counts);
            squares = _mm256_add_epi32(squares, _mm256_madd_epi16(squared, _mm256_set1_epi16(1)));
        }
        let squares = _mm256_add_epi32(squares, _mm256_slli_epi64::<32>(squares));
        Sums(cast::<_, [u64; 4]>(_mm256_blend_epi32::<0xaa>(sums, squares)).iter().sum())
    }

    // A 16-bit element gathers two squares of at most 32^2 for every 64 lanes.
    const _: () = assert!(super::super::LANES / 64 * 2 * 32 * 32 <= u16::MAX as usize);
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;
    use crate::{LANES, random::draw};

    #[test]
    fn every_path_counts_like_the_plain_loop() {
        for (simd, seed) in leakbench_cpu::Vectors::available()
            .into_iter()
            .map(Simd)
            .flat_map(|s| (0..50).map(move |k| (s, k)))
        {
            let random = |stream: u64| from_fn(|lane| draw(4 * seed + stream, lane as u64) as u32);
            let (a, b) = if seed == 0 { ([0; LANES], [!0; LANES]) } else { (random(0), random(1)) };
            let keep =
                Aligned(random(2).map(|r| if seed % 2 == 1 && r % 2 == 0 { 0 } else { 255 }));
            for b in [Ok(&b), Err(0), Err(b[0])] {
                let (mut fast, mut slow) = (Aligned([9; LANES]), Aligned([7; LANES]));
                assert_eq!(simd.distance(&a, b, &keep, &mut fast), plain(&a, b, &keep, &mut slow));
                assert_eq!(fast, slow);
            }
        }
    }
}
