//! Runs the machine code once, on expressions. The blocks, the steps and the terms are the
//! emulator's own. Pointers and counters must be concrete, so there is one path.

mod alu;
mod devices;
mod inputs;
mod memory;
mod random;
mod record;
mod step;

use std::array;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use leakbench_emulator::program::{Block, Edge, Exit, Function, Program, Source};
use leakbench_isa::cycles::REFILL;
use leakbench_isa::{Latch, Reg, Value};
use rustc_hash::FxHashMap;

use crate::graph::{Bit, Bits, Graph, constant, value};
use crate::numbers::Numbers;
use crate::task::{Obstacle, Progress, Task};
pub use record::Record;

/// Where the outermost function returns to.
const RETURN: u32 = 0xffff_fffe;
const MAX_DEPTH: usize = 1000;

type Fallible<T = ()> = Result<T, Obstacle>;

#[derive(Clone, Copy)]
struct Word {
    bits: [Bit; 32],
    /// The instruction that left it here, or zero.
    writer: u32,
}

impl Word {
    fn new(bits: &[Bit]) -> Self {
        Self { bits: array::from_fn(|k| bits.get(k).copied().unwrap_or(Bit::ZERO)), writer: 0 }
    }

    fn same(value: u32) -> Self {
        Self::new(&constant(value.into(), 32))
    }

    fn concrete(&self, otherwise: Obstacle) -> Fallible<u32> {
        value(&self.bits).map(|value| value as u32).ok_or(otherwise)
    }
}

impl Value for Word {
    const ZERO: Self = Self { bits: [Bit::ZERO; 32], writer: 0 };

    fn written_by(self, writer: u32) -> Self {
        Self { writer, ..self }
    }

    fn half(&self, top: bool) -> Self {
        Self { bits: array::from_fn(|n| self.bits[16 * usize::from(top) + n.min(15)]), ..*self }
    }
}

/// The registers, and then the latches.
#[derive(Clone)]
struct Core([Word; Reg::COUNT + Latch::COUNT]);

impl Core {
    /// As the emulator's.
    fn new() -> Self {
        let pattern = |n: u32| 0x9e37_79b9_u32.wrapping_mul(n + 1) * u32::from(n < 48);
        Self(array::from_fn(|n| Word::same(pattern(n as u32))))
    }
}

macro_rules! index_by {
    ($key:ty, $position:expr) => {
        impl Index<$key> for Core {
            type Output = Word;
            fn index(&self, key: $key) -> &Word {
                &self.0[$position(key)]
            }
        }

        impl IndexMut<$key> for Core {
            fn index_mut(&mut self, key: $key) -> &mut Word {
                &mut self.0[$position(key)]
            }
        }
    };
}

index_by!(Reg, |reg: Reg| usize::from(reg.0));
index_by!(Latch, |latch| Reg::COUNT + latch as usize);

struct Frame<'p> {
    function: &'p Function,
    block: &'p Block,
    return_address: u32,
    callers: Rc<[u32]>,
    /// Whether the window was open before, if this function opened or closed it.
    window_before: Option<bool>,
}

struct Machine<'p> {
    program: &'p Program,
    task: &'p Task,
    graph: Graph,
    numbers: Numbers,
    core: Core,
    /// The aligned words that differ from the image.
    memory: FxHashMap<u32, Word>,
    tables: memory::Tables,
    frames: Vec<Frame<'p>>,
    traced: bool,
    /// The instruction at work, and where the last one that wrote the PC wants to go.
    address: u32,
    target: Word,
    /// None once it is not the same in all runs.
    cycles: Option<u32>,
    sources: random::Sources,
    devices: devices::Devices,
    reported: step::Reported,
    record: Record,
}

/// An execution, perhaps cut short.
pub struct Execution {
    pub graph: Graph,
    pub record: Record,
    /// By buffer and share. Empty for an input, and if the call did not return.
    pub outputs: Vec<Vec<Bits>>,
    /// What else the model could see of the call afterwards, and the instruction that left it.
    pub leftovers: Vec<(Bits, Option<u32>)>,
    pub stopped: Option<(Obstacle, Option<u32>)>,
}

pub fn execute(program: &Program, task: &Task, progress: Progress) -> Execution {
    let mut machine = Machine {
        program,
        task,
        graph: Graph::new(),
        numbers: Numbers::default(),
        core: Core::new(),
        memory: FxHashMap::default(),
        tables: memory::Tables::default(),
        frames: Vec::new(),
        traced: false,
        address: program.rules.entry,
        target: Word::ZERO,
        cycles: Some(0),
        sources: random::Sources::default(),
        devices: devices::Devices::default(),
        reported: step::Reported::default(),
        record: Record::new(task),
    };
    let ending = machine.run(progress);
    let stopped = ending.as_ref().err().map(|&obstacle| (obstacle, Some(machine.address)));
    let (outputs, leftovers) = ending.unwrap_or_default();
    machine.graph.retaint(1);
    Execution { graph: machine.graph, record: machine.record, outputs, leftovers, stopped }
}

impl<'p> Machine<'p> {
    fn run(&mut self, progress: Progress) -> Fallible<inputs::Ending> {
        let rules = &self.program.rules;
        self.seed_generator()?;
        self.record.enabled = false;
        for &entry in &rules.setup {
            self.call(entry, rules.stack_top, progress)?;
        }
        (self.core, self.cycles) = (Core::new(), Some(0));
        (self.record.enabled, self.devices.rng) = (true, None);
        let stack = rules.stack_top.wrapping_sub(self.task.stack_arguments);
        let inputs = self.write_inputs(stack)?;
        self.traced = !rules.window.closed_at_first;
        self.call(rules.entry, stack, progress)?;
        self.ending(&inputs)
    }

    fn call(&mut self, entry: u32, stack: u32, progress: Progress) -> Fallible {
        (self.core[Reg::SP], self.core[Reg::LR]) = (Word::same(stack), Word::same(RETURN | 1));
        self.enter(entry, Some(RETURN))?;
        while let Some(frame) = self.frames.last() {
            let block = frame.block;
            if self.graph.size() + 10 * self.record.words() > self.task.max_nodes {
                return Err(Obstacle::Memory);
            } else if !progress(self.record.steps, 0) {
                return Err(Obstacle::Time);
            }
            self.record.steps += block.steps.len().max(1) as u64;
            if self.record.steps > self.program.rules.max_steps.into() {
                return Err(Obstacle::Crash);
            }
            self.advance(block)?;
        }
        if self.sources.is_retrying() { Err(Obstacle::Retry) } else { Ok(()) }
    }

    fn advance(&mut self, block: &'p Block) -> Fallible {
        let mut taken = true;
        for step in block.steps.iter() {
            self.address = step.address;
            let rewritten = |address: u32| self.memory.contains_key(&(address & !3));
            if block.writable && [step.address, step.next_address() - 1].into_iter().any(rewritten)
            {
                return Err(Obstacle::Instruction);
            }
            taken = self.step(step)?;
        }
        if let Some(next) = block.next.filter(|_| !taken || matches!(block.exit, Exit::None)) {
            self.follow(next);
            return Ok(());
        }
        self.spend(if block.steps.is_empty() { 0 } else { REFILL });
        match block.exit {
            Exit::Branch(edge) => self.follow(edge),
            Exit::Call(entry) => self.enter(entry, Some(block.end()))?,
            Exit::Tail => self.enter(block.address, None)?,
            Exit::Computed { .. } => self.go_to(block, self.target)?,
            Exit::Replaced(source) => {
                self.supply(source)?;
                self.go_to(block, self.core[Reg::LR])?;
            }
            Exit::None | Exit::NoCode => return Err(Obstacle::Crash),
        }
        Ok(())
    }

    fn go_to(&mut self, block: &'p Block, target: Word) -> Fallible {
        let target = target.concrete(Obstacle::Branch)?;
        let address = target.checked_sub(1).filter(|_| target % 2 == 1).ok_or(Obstacle::Crash)?;
        let (link, known) = match &block.exit {
            Exit::Computed { link, known } => (*link, &known[..]),
            _ => (false, &[][..]),
        };
        let returns = self.frames.iter().rposition(|frame| frame.return_address == address);
        let case = known.iter().find(|(case, _)| *case == address);
        match (returns, case) {
            _ if link => self.enter(address, Some(block.end())),
            (Some(depth), _) if depth + 1 == self.frames.len() || case.is_none() => {
                self.unwind(depth)
            }
            (_, Some(&(_, edge))) => {
                self.follow(edge);
                Ok(())
            }
            _ => self.enter(address, None),
        }
    }

    /// Calls a function, or without a return address jumps to it.
    fn enter(&mut self, entry: u32, return_address: Option<u32>) -> Fallible {
        let function = self.program.function(entry);
        if let Some(return_address) = return_address {
            let outer = self.frames.last().map(|x| [&[self.address], &x.callers[..]].concat());
            let (block, callers) = (&function.blocks[0], outer.unwrap_or_default().into());
            self.frames.push(Frame {
                function,
                block,
                return_address,
                callers,
                window_before: None,
            });
        }
        let frame = self.frames.last_mut().expect("a function is running");
        frame.function = function;
        if let Some(traced) = function.window {
            frame.window_before.get_or_insert(self.traced);
            self.traced = traced;
        }
        self.follow(Edge::default());
        // Only the bundled generator is taken to be ideal, and not another of the same name.
        let is_counted = self.program.rules.sources.get(&entry) == Some(&Source::Counted);
        if is_counted && self.task.generator_key.is_some() {
            self.enter_generator()?;
        }
        if self.frames.len() > MAX_DEPTH { Err(Obstacle::Memory) } else { Ok(()) }
    }

    fn unwind(&mut self, depth: usize) -> Fallible {
        let before = self.frames.drain(depth..).find_map(|frame| frame.window_before);
        self.traced = before.unwrap_or(self.traced);
        self.leave_generator()?;
        if let Some(caller) = self.frames.last() {
            self.follow(caller.block.next.ok_or(Obstacle::Crash)?);
        }
        Ok(())
    }

    fn follow(&mut self, edge: Edge) {
        let frame = self.frames.last_mut().expect("a function is running");
        frame.block = &frame.function.blocks[edge.block];
        self.traced = frame.block.window.unwrap_or(self.traced);
        self.spend(edge.cycles as u32);
    }

    fn spend(&mut self, cycles: u32) {
        self.cycles = self.cycles.map(|before| before.wrapping_add(cycles));
    }
}
