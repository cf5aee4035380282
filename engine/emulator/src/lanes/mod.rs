//! One 32-bit value per trace, and the vector code that works on all of them at once.

mod distance;
mod mask;
mod simd;
mod word;

pub use distance::{Counts, Sums};
pub use mask::Mask;
pub use simd::Simd;
pub use word::{Row, Word};

/// Traces per batch: enough to hide the interpreter, few enough for live values to stay in L1.
pub const LANES: usize = 256;

/// Keeps vector loads within cache lines.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
pub struct Aligned<T>(pub [T; LANES]);
