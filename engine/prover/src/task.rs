//! What is asked of the prover, and what comes back.

use std::rc::Rc;

use leakbench_isa::Term;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Probing,
    Ni,
    Sni,
    Pini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Secret,
    /// Uniform, and unknown to the attacker.
    Random,
    /// Any value, which the attacker may know or choose.
    Known,
    Output,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub role: Role,
    /// Each element is below this, and each share below `modulus`.
    pub below: u128,
    pub modulus: u128,
    pub arithmetic: bool,
    /// By share and element, where each bit lies: eight times the byte's address, plus the bit.
    pub places: Vec<Vec<Vec<u64>>>,
    /// Elements that are worth trying in a witness.
    pub examples: Vec<Vec<u64>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Constant(u32),
    Loaded { address: u32, bytes: u32, signed: bool },
}

#[derive(Clone, Debug)]
pub struct Task {
    pub order: usize,
    pub property: Property,
    /// Memory before the call, which the inputs among `buffers` then overwrite.
    pub constants: Vec<(u32, Vec<u8>)>,
    pub buffers: Vec<Buffer>,
    pub arguments: Vec<Argument>,
    /// Bytes of arguments above the stack pointer.
    pub stack_arguments: u32,
    /// The address and size of the output that is returned in r0 and r1.
    pub returned: Option<(u32, u32)>,
    /// The address of the bundled generator's key, and its words. A word of ones follows them.
    pub generator_key: Option<(u32, u32)>,
    /// Whether the condition of an IT slot is a probe even where it takes no time.
    pub steady_conditions: bool,
    pub max_nodes: usize,
}

/// Told how far the search is, as (done, total) with a total of zero while the code is executed.
/// It returns whether to go on.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

/// Asks `Progress` whether there is time, also from within the work on one set.
pub(crate) struct Clock<'a> {
    pub progress: Progress<'a>,
    pub done: u64,
    pub total: u64,
}

impl Clock<'_> {
    pub fn has_time(&mut self) -> bool {
        (self.progress)(self.done, self.total)
    }
}

/// Why something was not settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// `Progress` said to stop.
    Time,
    Memory,
    /// The emulator would stop here too.
    Crash,
    Instruction,
    /// The model has a term here that execution did not report.
    Term,
    Branch,
    /// A loop on random words that is not plain rejection sampling, or any at a higher order.
    Retry,
    Address,
    /// A device whose value depends on cycles that vary.
    Clock,
    Generator,
    /// No rule applies, the cases are too many to count, and no sample shows a difference.
    Support,
    /// A probe sees a value of which only a bound on what it depends on is known.
    Approximation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub address: u32,
    pub term: Term,
    /// The instruction that wrote the old value.
    pub partner: Option<u32>,
    /// Innermost first.
    pub callers: Rc<[u32]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    Step(Site),
    /// One share of an output buffer, or of all of them.
    Output {
        buffer: Option<usize>,
        share: usize,
    },
    /// All conditions and delays together. The site is one of them.
    Path(Site),
    /// What the call leaves behind, as far as the instruction at this address wrote it.
    Leftover(Option<u32>),
}

/// An element of an input, or one share of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Element {
    pub buffer: usize,
    pub share: Option<usize>,
    pub index: usize,
}

/// Two inputs for which some bits of the probes have different distributions.
#[derive(Clone, Debug)]
pub struct Witness {
    /// The two values of each element that matters. The others may be anything.
    pub inputs: Vec<(Element, [u64; 2])>,
    /// (probe, bit). The first is the lowest bit of a pattern.
    pub bits: Vec<(usize, usize)>,
    /// How often each pattern occurs.
    pub counts: [Vec<(u128, u64)>; 2],
    /// Whether all cases were counted, and not a sample.
    pub exact: bool,
}

#[derive(Clone, Debug)]
pub struct Refutation {
    pub probes: Vec<Probe>,
    /// One, or under non-interference one for each share that is needed.
    pub witnesses: Vec<Witness>,
    /// Which input of the first witness gives a mean weight that random secrets do not.
    pub visible_with: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub steps: u64,
    pub nodes: usize,
    /// The terms of all traced steps, and those of them that depend on a secret or its shares.
    pub probes: u64,
    pub sensitive: u64,
    /// The sets of probes to settle, and how many were shown to hold.
    pub sets: u64,
    pub held: u64,
    pub refuted: Vec<Refutation>,
    pub open: Vec<(Vec<Probe>, Obstacle)>,
    /// What ended the execution or the search early, and at which instruction.
    pub stopped: Option<(Obstacle, Option<u32>)>,
    /// For two secrets, no set that holds has distributions further apart than this.
    pub distance: f64,
}
