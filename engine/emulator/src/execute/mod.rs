//! Executes steps for one group of lanes.

pub(crate) mod alu;
mod dsp;
mod executor;
mod float;
mod system;
#[cfg(test)]
mod tests;
mod transfer;

pub use executor::{Executor, passing};
pub(crate) use system::banded_byte;
