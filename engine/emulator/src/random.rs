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

/// A row of `count` values for each key, uniform over `0..=highest`, as `cut` converts them.
pub fn uniform<T>(keys: &[u64], count: usize, highest: u64, cut: impl Fn(u64) -> T) -> Vec<T> {
    if highest >> 24 == 0 {
        let range = u64::from(highest as u32 + 1);
        rows(keys, count, move |key, position| {
            let bits = draw(key, position);
            cut(((bits >> 32) * range + (((bits & 0xffff_ffff) * range) >> 32)) >> 32)
        })
    } else if highest & highest.wrapping_add(1) == 0 {
        rows(keys, count, move |key, position| cut(draw(key, position) >> highest.leading_zeros()))
    } else {
        rows(keys, count, move |key, position| cut(scaled_plainly(key, position, highest)))
    }
}

fn rows<T>(keys: &[u64], count: usize, value: impl Fn(u64, u64) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(keys.len() * count);
    Vectors::available()[0].run(
        &mut values,
        #[inline(always)]
        move |values| {
            for &key in keys {
                values.extend((0..count).map(|position| value(key, position as u64)));
            }
        },
    );
    values
}

fn scaled_plainly(key: u64, position: u64, highest: u64) -> u64 {
    let range = u128::from(highest) + 1;
    let scaled = u128::from(draw(key, position)) * range;
    // Scaling 64 bits is biased by range / 2^64; 64 more make that negligible for any range.
    let finer = if highest >> 24 == 0 { 0 } else { u128::from(draw(key, !position)) * range };
    ((scaled + (finer >> 64)) >> 64) as u64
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
            let plain: Vec<_> = (0..1001).map(|at| scaled_plainly(3, at, highest)).collect();
            assert_eq!(uniform(&[7, 3], 1001, highest, |x| x)[1001..], plain);
        }
    }

    #[test]
    fn wide_ranges_are_unbiased() {
        let values = uniform(&[key(1, 2, 3)], 30_000, (3 << 62) - 1, |x| x);
        let multiples = values.iter().filter(|&&value| value % 3 == 0).count();
        assert!((9_600..10_400).contains(&multiples), "{multiples}");
    }
}
