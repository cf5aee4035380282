//! Proves that the terms of a leakage model do not depend on the secrets. docs/prove.md has the
//! argument. Each module imports only those before it:
//!
//! - [`task`]: what is asked, and what comes back.
//! - `graph`: every bit as an expression of the inputs.
//! - `circuit`: a part of the graph, evaluated 64 cases at a time.
//! - `numbers`: recognises arithmetic modulo a number that is no power of two.
//! - `execute`: runs the machine code once on expressions, and collects the probes.
//! - `decide`: settles one set of probes, by rules, by enumeration or by a witness.
//! - `search`: goes through the sets.

/// Lets the test on random programs count how often each rule is at work.
macro_rules! applied {
    ($rule:ident) => {
        #[cfg(test)]
        crate::tests::APPLIED.with_borrow_mut(|rules| rules.insert(stringify!($rule)));
    };
}

mod circuit;
mod decide;
mod execute;
mod graph;
mod numbers;
mod search;
pub mod task;
#[cfg(test)]
mod tests;

pub use search::prove;
