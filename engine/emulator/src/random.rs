//! Counter-based randomness: every draw is a function of (seed, stream, trace, position).
//!
//! Each (seed, stream, trace) keys one SplitMix64 sequence (Steele, Lea and Flood, 2014).
//! That is ample for statistics, and it is not cryptographic.

use leakbench_moments::Vectors;

/// The stream behind replaced functions and random device registers.
pub const TARGET_STREAM: u64 = 0;
/// The stream behind the model's noise.
pub const NOISE_STREAM: u64 = 1;

/// The word at `position` of the sequence `key`.
#[inline(always)]
pub fn draw(key: u64, position: u64) -> u64 {
    let z = key.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// The key of one trace's sequence in one stream.
pub fn key(seed: u64, stream: u64, trace: u64) -> u64 {
    draw(draw(draw(0, seed), stream), trace)
}

/// Fills a row of `out` for each trace, with values uniform over `0..=highest`.
pub fn fill_uniform(seed: u64, stream: u64, traces: &[u64], highest: u64, out: &mut [u64]) {
    let (count, keys) = (out.len() / traces.len().max(1), traces.iter());
    let rows = out.chunks_mut(count.max(1)).zip(keys.map(|&trace| key(seed, stream, trace)));
    if highest >> 24 == 0 {
        let range = u64::from(highest as u32 + 1);
        fill(rows, move |bits| {
            ((bits >> 32) * range + (((bits & 0xffff_ffff) * range) >> 32)) >> 32
        });
    } else if highest & highest.wrapping_add(1) == 0 {
        fill(rows, move |bits| bits >> highest.leading_zeros());
    } else {
        rows.for_each(|(row, key)| fill_plainly(key, highest, row));
    }
}

fn fill<'a>(rows: impl Iterator<Item = (&'a mut [u64], u64)>, scale: impl Fn(u64) -> u64) {
    Vectors::available()[0].run(
        &mut (),
        #[inline(always)]
        move |()| {
            for (row, key) in rows {
                (0..).zip(row).for_each(|(position, value)| *value = scale(draw(key, position)));
            }
        },
    );
}

fn fill_plainly(key: u64, highest: u64, out: &mut [u64]) {
    let range = u128::from(highest) + 1;
    for (position, value) in (0u64..).zip(out) {
        let scaled = u128::from(draw(key, position)) * range;
        // Scaling 64 bits is biased by range / 2^64; 64 more make that negligible for any range.
        let finer = if highest >> 24 == 0 { 0 } else { u128::from(draw(key, !position)) * range };
        *value = ((scaled + (finer >> 64)) >> 64) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_splitmix64_sequence() {
        assert_eq!([draw(0, 0), draw(0, 1)], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn narrow_ranges_and_powers_of_two_are_scaled_like_any_other() {
        for highest in [0, 1, 255, 3328, (1 << 24) - 1, (1 << 25) - 1, (1 << 32) - 1, u64::MAX] {
            let (mut fast, mut plain) = ([0; 2002], [1; 1001]);
            fill_uniform(highest, 2, &[7, 3], highest, &mut fast);
            fill_plainly(key(highest, 2, 3), highest, &mut plain);
            assert_eq!(fast[1001..], plain);
        }
    }

    #[test]
    fn wide_ranges_are_unbiased() {
        let mut values = vec![0; 30_000];
        fill_uniform(1, 2, &[3], (3 << 62) - 1, &mut values);
        let multiples = values.iter().filter(|&&value| value % 3 == 0).count();
        assert!((9_600..10_400).contains(&multiples), "{multiples}");
    }
}
