//! Where masks come from: replaced functions, devices, the bundled generator, and retries.

use leakbench_emulator::program::{Generator, Rules};
use leakbench_isa::{Op, Reg, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Core, Fallible, Machine, Word};
use crate::circuit::{Circuit, sums};
use crate::graph::{Bit, Bits, Class, Id, Origin, constant, extend, taint, value};
use crate::task::{Obstacle, Property};

/// As in the emulator.
pub const CYCLES_PER_WORD: u32 = 20;
const MAX_CANDIDATE_BITS: u32 = 24;
const MAX_ROUNDS: usize = 8;

#[derive(Default)]
pub struct Sources {
    /// While the generator runs: the depth of its frame, and the stack pointer at its entry.
    inside: Option<(usize, u32)>,
    calls: u32,
    /// The most stack that it has used, and its cells outside the stack.
    frame: u32,
    cells: FxHashSet<u32>,
    mixed: FxHashMap<(bool, Bits), Bits>,
    /// After a retry, any call of the generator may be the one that refills its buffer.
    pub(super) retried: bool,
    pending: Option<Box<Retry>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Core(usize),
    Cell(u32),
}

/// A rejection loop, as it was when its last candidate was tested.
struct Retry {
    /// The branch and its callers, which way accepts, the bound, and the cycles until the RNG is due.
    test: (Vec<u32>, bool, u64, Option<u32>),
    candidate: Vec<Id>,
    core: Core,
    memory: FxHashMap<u32, Word>,
    /// What differs between rounds, and so stands for any function of the masks.
    widened: FxHashSet<Place>,
    rounds: usize,
}

impl Sources {
    pub fn owns(&self, address: u32) -> bool {
        self.cells.contains(&address)
    }

    pub fn note_store(&mut self, address: u32, rules: &Rules) {
        if self.inside.is_some() && !(rules.stack_limit..rules.stack_top).contains(&address) {
            self.cells.insert(address);
        }
    }

    pub fn note_stack(&mut self, pointer: u32) {
        if let Some((_, entry)) = self.inside {
            self.frame = self.frame.max(entry.saturating_sub(pointer));
        }
    }

    /// Whether a path that was taken for a rejection has yet to come back to its test.
    pub fn is_retrying(&self) -> bool {
        self.pending.is_some()
    }
}

impl Machine<'_> {
    pub(super) fn fresh(&mut self, class: Class) -> Word {
        Word::new(&self.graph.input(class, 1 << 32, Origin::default()))
    }

    /// Does the work of a replaced function.
    pub(super) fn supply(&mut self, generator: Generator) -> Fallible {
        let start = self.core[generator.buffer].concrete(Obstacle::Address)?;
        let count = match generator.count {
            Reg::NONE => 1,
            reg => self.core[reg].concrete(Obstacle::Address)?,
        };
        let mut length = count.saturating_mul(generator.size);
        for offset in (0..length).step_by(4) {
            let word = self.fresh(Class::Uniform);
            let used = &word.bits[..8 * (length - offset).min(4) as usize];
            self.put(8 * (u64::from(start) + u64::from(offset)), used, self.address)?;
        }
        let width = usize::from(generator.bits);
        let result = match generator.result {
            Some([base, per_buffer, per_count]) => {
                let terms = [base, per_buffer.wrapping_mul(start), per_count.wrapping_mul(count)];
                constant(terms.into_iter().fold(0, u32::wrapping_add).into(), 64)
            }
            None => {
                length = length.saturating_add(width.div_ceil(8) as u32);
                let fresh = self.graph.input(Class::Uniform, 1 << width, Origin::default());
                extend(&fresh, 64, generator.signed)
            }
        };
        for (number, half) in (0..).zip(result.chunks(32).take(width.div_ceil(32))) {
            self.core[Reg(number)] = Word::new(half).written_by(self.address);
        }
        self.spend(length.div_ceil(4).wrapping_mul(CYCLES_PER_WORD));
        Ok(())
    }

    pub(super) fn seed_generator(&mut self) -> Fallible {
        let Some((start, words)) = self.task.generator_key else { return Ok(()) };
        for k in 0..=words {
            let word = if k < words { self.fresh(Class::Inner(0)) } else { Word::same(u32::MAX) };
            self.set(start + 4 * k, word)?;
        }
        Ok(())
    }

    /// Inside the generator, a sum or XOR of its own values is an input of which nothing is known.
    pub(super) fn mix(&mut self, op: Op, a: &[Bit], b: &[Bit]) -> Option<Bits> {
        self.sources.inside?;
        if op != Op::Add && (op != Op::Eor || value(a).or(value(b)).is_some()) {
            return None;
        }
        let operands =
            Some([a, b].concat()).filter(|x| self.graph.taint_of(x) == taint::GENERATOR)?;
        let class = Class::Inner(self.sources.calls);
        let fresh = || self.graph.input(class, 1 << 32, Origin::default());
        Some(self.sources.mixed.entry((op == Op::Add, operands)).or_insert_with(fresh).clone())
    }

    /// What a call of the generator may overwrite.
    fn scratch(&self, stack: u32) -> impl Iterator<Item = Place> + use<> {
        let core =
            [1, 2, 3, 12, Reg::NZCV.0.into()].into_iter().chain(Reg::COUNT..self.core.0.len());
        let cells = (stack.saturating_sub(self.sources.frame)..stack).step_by(4);
        core.map(Place::Core).chain(cells.map(Place::Cell))
    }

    pub(super) fn enter_generator(&mut self) -> Fallible {
        let stack = self.core[Reg::SP].concrete(Obstacle::Address)?;
        self.sources.inside.get_or_insert((self.frames.len(), stack));
        self.sources.calls += 1;
        if self.sources.retried {
            for place in self.scratch(stack).chain((0..15).map(Place::Core)) {
                if self.graph.taint_of(&self.at(place)?.bits) & taint::SENSITIVE != 0 {
                    return Err(Obstacle::Generator);
                }
            }
        }
        Ok(())
    }

    pub(super) fn leave_generator(&mut self) -> Fallible {
        let left = self.sources.inside.take_if(|(depth, _)| *depth > self.frames.len());
        let Some((_, stack)) = left else { return Ok(()) };
        for id in self.core[Reg(0)].bits.map(Bit::id) {
            if let Some(Class::Inner(call)) = self.graph.leaf(id).map(|leaf| leaf.class) {
                self.graph.reclassify(id, Class::Drawn(call));
            }
        }
        if self.sources.retried {
            self.cycles = None;
            self.scratch(stack).try_for_each(|place| self.widen(place))?;
        }
        Ok(())
    }

    fn at(&self, place: Place) -> Fallible<Word> {
        match place {
            Place::Core(n) => Ok(self.core.0[n]),
            Place::Cell(address) => self.read(address),
        }
    }

    fn replace(&mut self, place: Place, bits: &[Bit]) -> Fallible {
        let word = Word::new(bits).written_by(self.at(place)?.writer);
        match place {
            Place::Core(n) => self.core.0[n] = word,
            Place::Cell(address) => self.set(address, word)?,
        }
        Ok(())
    }

    fn widen(&mut self, place: Place) -> Fallible {
        let unknown = self.fresh(Class::Unknown);
        self.replace(place, &unknown.bits)
    }

    /// Decides a branch that tests whether fresh random bits are below a bound. It rejects until a
    /// round ends as the one before it did, so that the rounds so far stand for any number of them.
    /// Nothing is then assumed of the candidates in those rounds. Then it accepts, with a uniform
    /// number in place of the candidate.
    pub(super) fn retry(&mut self, condition: Bit) -> Fallible<bool> {
        let (candidate, class, accepts, bound) =
            self.threshold(condition).ok_or(Obstacle::Branch)?;
        if self.task.order > 1 || self.task.property != Property::Probing {
            return Err(Obstacle::Retry);
        }
        self.sources.retried = true;
        candidate.iter().for_each(|&id| self.graph.reclassify(id, Class::Unknown));
        self.graph.retaint(candidate[0]);
        let callers = &self.frames.last().expect("a function is running").callers;
        let wait = self.devices.rng.and(self.wait());
        let test = ([&[self.address], &callers[..]].concat(), accepts, bound, wait);
        let cells = self.memory.keys().filter(|&&address| !self.sources.owns(address));
        let mut places = Vec::from_iter((0..self.core.0.len()).map(Place::Core));
        places.extend(cells.map(|&address| Place::Cell(address)));
        let (mut widened, mut rounds, mut stable) = (FxHashSet::default(), 0, false);
        if let Some(last) = self.sources.pending.take() {
            if last.test != test
                || last.candidate.len() != candidate.len()
                || last.rounds > MAX_ROUNDS
            {
                return Err(Obstacle::Retry);
            }
            (widened, rounds, stable) = (last.widened.clone(), last.rounds + 1, true);
            for &place in &places {
                let now = self.at(place)?;
                let before = match place {
                    Place::Core(n) => Some(&last.core.0[n]),
                    Place::Cell(address) => last.memory.get(&address),
                };
                let repeats =
                    |(old, new): (&Bit, &Bit)| match last.candidate.binary_search(&old.id()) {
                        Ok(k) => *new == Bit::new(candidate[k], old.inverted()),
                        Err(_) => old == new && self.graph.taint(old.id()) & taint::UNKNOWN == 0,
                    };
                let same = before.is_some_and(|old| old.bits.iter().zip(&now.bits).all(repeats));
                if same && !widened.contains(&place) {
                    continue;
                }
                let both = before.into_iter().chain([&now]).flat_map(|word| word.bits);
                if self.graph.taint_of(&both.collect::<Bits>()) & taint::SENSITIVE != 0 {
                    return Err(Obstacle::Retry);
                }
                stable &= !widened.insert(place);
                self.widen(place)?;
            }
        }
        if !stable {
            let (core, memory) = (self.core.clone(), self.memory.clone());
            self.sources.pending =
                Some(Box::new(Retry { test, candidate, core, memory, widened, rounds }));
            return Ok(!accepts);
        }
        let number = extend(&self.graph.input(class, bound.into(), Origin::default()), 32, false);
        for place in places {
            let accepted = |bit: Bit| {
                candidate
                    .binary_search(&bit.id())
                    .map_or(bit, |k| number[k].flipped(bit.inverted()))
            };
            self.replace(place, &self.at(place)?.bits.map(accepted))?;
        }
        Ok(accepts)
    }

    /// If the condition says whether uniform bits are below a bound: those bits, their class, the
    /// condition's value where they are, and the bound.
    fn threshold(&self, condition: Bit) -> Option<(Vec<Id>, Class, bool, u64)> {
        let (circuit, bits) = Circuit::new(&self.graph, &|_| false, &sums(&[condition]), 2000)?;
        let cases =
            circuit.cases(1 << MAX_CANDIDATE_BITS).filter(|&cases| cases == 1 << bits.len())?;
        let class = self.graph.leaf(*bits.first()?)?.class;
        let alike = |&id: &Id| self.graph.leaf(id).is_some_and(|leaf| leaf.class == class);
        if !matches!(class, Class::Uniform | Class::Drawn(_))
            || !bits.iter().all(alike)
            || self.graph.taint(condition.id()) & taint::SENSITIVE != 0
        {
            return None;
        }
        let mut runs: Vec<(bool, u64)> = Vec::new();
        circuit.enumerate(&self.graph, &Vec::from_iter(0..bits.len()), |holds| {
            match runs.last_mut() {
                Some((last, count)) if *last == (holds == 1) => *count += 1,
                _ => runs.push((holds == 1, 1)),
            }
            runs.len() <= 2
        });
        (runs.len() == 2 && runs[0].1 < cases).then(|| (bits, class, runs[0].0, runs[0].1))
    }
}
