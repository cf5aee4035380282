//! The two hot loops with NEON, which counts the bits of each byte by one instruction.

use std::arch::aarch64::*;

use bytemuck::must_cast as cast;

use super::{Counts, LANES, Part, Row, Sums};

#[target_feature(enable = "neon")]
pub fn distance(a: &Row, b: Result<&Row, u32>, out: &mut Counts) -> Sums {
    let load = |row: &Row, vector: usize| cast(row.as_chunks::<4>().0[vector]);
    match b {
        Ok(b) => count(|i| veorq_u8(load(a, i), load(b, i)), out),
        Err(b) => count(|i| veorq_u8(load(a, i), cast([b; 4])), out),
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn count(vector: impl Fn(usize) -> uint8x16_t, out: &mut Counts) -> Sums {
    // A 16-bit element gathers two counts of at most 32 from each vector.
    const _: () = assert!(LANES / 16 * 2 * 32 <= u16::MAX as usize);
    let halves = |i| vpaddq_u8(vcntq_u8(vector(i)), vcntq_u8(vector(i + 1)));
    let (mut sums, mut squares) = (vdupq_n_u16(0), vdupq_n_u32(0));
    for (part, out) in out.0.as_chunks_mut::<16>().0.iter_mut().enumerate() {
        let counts = vpaddq_u8(halves(4 * part), halves(4 * part + 2));
        *out = cast(counts);
        sums = vpadalq_u8(sums, counts);
        let low = vmull_u8(vget_low_u8(counts), vget_low_u8(counts));
        squares = vpadalq_u16(squares, vmlal_high_u8(low, counts, counts));
    }
    Sums(u64::from(vaddvq_u32(squares)) << 32 | u64::from(vaddlvq_u16(sums)))
}

#[target_feature(enable = "neon")]
pub fn weighted_squares<const N: usize>(table: &[Counts; N], pairs: &[[Part; 2]]) -> u32 {
    /// The vectors of counts whose sums the registers hold at once.
    const HELD: usize = 8;
    let mut squares = [vdupq_n_u32(0); 2];
    for first in (0..LANES / 16).step_by(HELD) {
        let mut sums = [[vdupq_n_u16(0); 2]; HELD];
        for part in pairs.as_flattened() {
            let weight = vdupq_n_u8(part.weight as u8);
            let row = table[usize::from(part.place) % N].0.as_chunks::<16>().0;
            for (i, [low, high]) in sums.iter_mut().enumerate() {
                let counts = cast(row[first + i]);
                *low = vmlal_u8(*low, vget_low_u8(counts), vget_low_u8(weight));
                *high = vmlal_high_u8(*high, counts, weight);
            }
        }
        for &sum in sums.as_flattened() {
            squares[0] = vmlal_u16(squares[0], vget_low_u16(sum), vget_low_u16(sum));
            squares[1] = vmlal_high_u16(squares[1], sum, sum);
        }
    }
    vaddvq_u32(vaddq_u32(squares[0], squares[1]))
}
