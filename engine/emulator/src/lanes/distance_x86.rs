//! Distances with AVX2 and AVX-512: four vectors of lanes become one of byte counts.

/// Counts bits four at a time by table look-up. Differences of one or two bytes, which masked
/// code is full of, and those of the flags, are packed first, and then need a quarter or half of
/// the look-ups.
macro_rules! by_table {
    ($features:literal) => {
        const NIBBLE_WEIGHTS: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];
        const WORDS: usize = size_of::<Vector>() / 4;

        #[inline(always)]
        fn load(row: &Row, vector: usize) -> Vector {
            cast(row.as_chunks::<WORDS>().0[vector])
        }

        #[target_feature(enable = $features)]
        pub fn distance(a: &Row, b: Result<&Row, u32>, out: &mut Counts) -> Sums {
            match b {
                Ok(b) => count(|i| xor(load(a, i), load(b, i)), out),
                Err(0) => count(|i| load(a, i), out),
                Err(b) => count(|i| xor(load(a, i), cast([b; WORDS])), out),
            }
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn count(vector: impl Fn(usize) -> Vector, out: &mut Counts) -> Sums {
            let (table, nibble) = (cast([NIBBLE_WEIGHTS; WORDS / 4]), cast([15u8; 4 * WORDS]));
            let weigh = |bits| look_up(table, and(bits, nibble));
            let bytes = |x| add8(weigh(x), weigh(shift16::<4>(x)));
            let pairs = |x| multiply8(x, cast([1u8; 4 * WORDS]));
            let halve = |x, y| pack16(pairs(x), pairs(y));
            let fits = |x, highest: u32| is_disjoint(x, cast([!highest; WORDS]));
            // The first lanes are a good guess at the width of all.
            let guess = or(vector(0), vector(1));
            let counted = if fits(guess, 0xff) {
                let narrow = |[a, b, c, d]: [Vector; 4]| bytes(pack16(pack32(a, b), pack32(c, d)));
                fits(pack(&vector, narrow, out), 0xff)
            } else if fits(guess, 0xffff) {
                let narrow =
                    |[a, b, c, d]: [Vector; 4]| halve(bytes(pack32(a, b)), bytes(pack32(c, d)));
                fits(pack(&vector, narrow, out), 0xffff)
            } else if fits(guess, 0xff << 24) {
                let top = |x, y| pack32(shift32::<24>(x), shift32::<24>(y));
                let narrow = |[a, b, c, d]: [Vector; 4]| bytes(pack16(top(a, b), top(c, d)));
                fits(pack(&vector, narrow, out), 0xff << 24)
            } else {
                false
            };
            if !counted {
                let wide = |[a, b, c, d]: [Vector; 4]| {
                    halve(halve(bytes(a), bytes(b)), halve(bytes(c), bytes(d)))
                };
                pack(&vector, wide, out);
            }
            sums(out)
        }

        /// Writes the counts, and returns the OR of all that was counted.
        #[inline]
        #[target_feature(enable = $features)]
        fn pack(
            vector: impl Fn(usize) -> Vector,
            count: impl Fn([Vector; 4]) -> Vector,
            out: &mut Counts,
        ) -> Vector {
            let mut any = cast([0u32; WORDS]);
            for part in 0..LANES / WORDS / 4 {
                let i = 4 * part;
                let (a, b, c, d) = (vector(i), vector(i + 1), vector(i + 2), vector(i + 3));
                any = or(any, or(or(a, b), or(c, d)));
                out.0.as_chunks_mut::<{ 4 * WORDS }>().0[part] = cast(count([a, b, c, d]));
            }
            any
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn sums(counts: &Counts) -> Sums {
            // A 16-bit element gathers two squares of at most 32^2 from each vector.
            const _: () = assert!(LANES / WORDS / 4 * 2 * 32 * 32 <= u16::MAX as usize);
            let zero = cast([0u32; WORDS]);
            let (mut sums, mut squares) = (zero, zero);
            for &counts in counts.0.as_chunks::<{ 4 * WORDS }>().0 {
                sums = add16(sums, add_eights(cast(counts), zero));
                squares = add16(squares, multiply8(cast(counts), cast(counts)));
            }
            let squares = add32(and(squares, cast([0xffff_u32; WORDS])), shift32::<16>(squares));
            let high = and(add32(squares, up64::<32>(squares)), cast([u64::MAX << 32; WORDS / 2]));
            Sums(cast::<_, [u64; WORDS / 2]>(or(sums, high)).iter().sum())
        }
    };
}

pub mod avx2 {
    use std::arch::x86_64::{
        __m256i as Vector, _mm256_add_epi8 as add8, _mm256_add_epi16 as add16,
        _mm256_add_epi32 as add32, _mm256_and_si256 as and, _mm256_maddubs_epi16 as multiply8,
        _mm256_or_si256 as or, _mm256_packus_epi16 as pack16, _mm256_packus_epi32 as pack32,
        _mm256_sad_epu8 as add_eights, _mm256_shuffle_epi8 as look_up, _mm256_slli_epi64 as up64,
        _mm256_srli_epi16 as shift16, _mm256_srli_epi32 as shift32, _mm256_testz_si256,
        _mm256_xor_si256 as xor,
    };

    use bytemuck::must_cast as cast;

    use crate::lanes::{Counts, LANES, Row, Sums};

    by_table!("avx2");

    #[inline]
    #[target_feature(enable = "avx2")]
    fn is_disjoint(a: Vector, b: Vector) -> bool {
        _mm256_testz_si256(a, b) != 0
    }
}

pub mod avx512 {
    use std::arch::x86_64::{
        __m512i as Vector, _mm512_add_epi8 as add8, _mm512_add_epi16 as add16,
        _mm512_add_epi32 as add32, _mm512_and_si512 as and, _mm512_dpbusd_epi32 as add_products,
        _mm512_maddubs_epi16 as multiply8, _mm512_or_si512 as or, _mm512_packus_epi16 as pack16,
        _mm512_packus_epi32 as pack32, _mm512_popcnt_epi32, _mm512_reduce_add_epi64,
        _mm512_sad_epu8 as add_eights, _mm512_shuffle_epi8 as look_up, _mm512_slli_epi64 as up64,
        _mm512_srli_epi16 as shift16, _mm512_srli_epi32 as shift32, _mm512_test_epi32_mask,
        _mm512_unpackhi_epi32, _mm512_unpacklo_epi32, _mm512_xor_si512 as xor,
    };

    use bytemuck::must_cast as cast;

    use crate::lanes::{Counts, LANES, Row, Sums};

    by_table!("avx512f,avx512bw");

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn is_disjoint(a: Vector, b: Vector) -> bool {
        _mm512_test_epi32_mask(a, b) == 0
    }

    /// [`distance`] for a CPU that counts bits itself.
    #[target_feature(enable = "avx512f,avx512bw,avx512vpopcntdq,avx512vnni")]
    pub fn by_instruction(a: &Row, b: Result<&Row, u32>, out: &mut Counts) -> Sums {
        match b {
            Ok(b) => popcount(|i| xor(load(a, i), load(b, i)), out),
            Err(b) => popcount(|i| xor(load(a, i), cast([b; WORDS])), out),
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vpopcntdq,avx512vnni")]
    fn popcount(vector: impl Fn(usize) -> Vector, out: &mut Counts) -> Sums {
        let halves = |i| pack32(_mm512_popcnt_epi32(vector(i)), _mm512_popcnt_epi32(vector(i + 1)));
        let (mut sums, mut squares) = (cast([0u32; WORDS]), cast([0u32; WORDS]));
        for (part, out) in out.0.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            let counts = pack16(halves(4 * part), halves(4 * part + 2));
            *out = cast(counts);
            sums = add_products(sums, counts, cast([1u8; 64]));
            squares = add_products(squares, counts, counts);
        }
        let both =
            add32(_mm512_unpacklo_epi32(sums, squares), _mm512_unpackhi_epi32(sums, squares));
        Sums(_mm512_reduce_add_epi64(both) as u64)
    }
}
