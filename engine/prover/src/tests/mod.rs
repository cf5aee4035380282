//! The prover against the emulator, which runs every case and shares no arithmetic with it.

mod checker;
mod generator;
mod instructions;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use leakbench_emulator::LANES;
use leakbench_emulator::fault::Fault;
use leakbench_emulator::lanes::{Mask, Simd, Word};
use leakbench_emulator::machine::Machine;
use leakbench_emulator::observer::{Observer, Visit};
use leakbench_emulator::program::{Image, Program, Rules};
use leakbench_emulator::random::draw;
use leakbench_emulator::run::{Buffer, Job, Place};
use leakbench_isa::{Clears, Model, Reg, Step, Term};
use leakbench_moments::Vectors;

use crate::task::{self, Argument, Property, Role, Task};

const CODE: u32 = 0x0800_0000;
/// r0 points here, to this many words.
const DATA: u32 = 0x2000_0000;
const WORDS: usize = 32;
const RETURN: u32 = 0x4770_bf00;

thread_local! {
    pub static APPLIED: RefCell<BTreeSet<&'static str>> = RefCell::default();
}

struct Dice(u64, u64);

impl Dice {
    fn word(&mut self) -> u32 {
        self.1 += 1;
        draw(draw(0, self.0), self.1) as u32
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.word() % bound
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }
}

/// Most models clear no latch.
fn clears(dice: &mut Dice) -> Clears {
    let latches = [Term::OperandA, Term::OperandB, Term::OperandC];
    let mut some = || latches.into_iter().filter(|_| dice.chance(10)).collect();
    Clears { immediate: some(), idle: some() }
}

/// Each word of `code` has its first halfword on top. `keys` are those of a model file, or all.
fn program(code: &[u32], keys: Option<&str>, clears: Clears) -> Program {
    let mut image = Image::default();
    image.map(CODE, 0x8000, false);
    image.map(DATA, 0x400, true);
    let bytes = code.iter().chain(&[RETURN]).flat_map(|word| word.rotate_right(16).to_le_bytes());
    image.load(CODE, &Vec::from_iter(bytes)).unwrap();
    let model = Model::new(
        |key| keys.is_none_or(|keys| keys.split(' ').any(|each| each == key)).then_some(1),
        vec![],
    );
    let model = Model { clears, ..model };
    let (stack_limit, stack_top) = (DATA + 0x200, DATA + 0x400);
    Program::new(
        image,
        Rules { entry: CODE, stack_limit, stack_top, max_steps: 9999, model, ..Rules::default() },
    )
}

/// One element, whose shares are in the words from `first` on.
fn buffer(
    role: Role,
    first: usize,
    shares: usize,
    modulus: u128,
    arithmetic: bool,
) -> task::Buffer {
    let word = |k: usize| {
        vec![Vec::from_iter((0..32).map(|bit| 8 * u64::from(DATA) + 32 * k as u64 + bit))]
    };
    let places = (first..first + shares).map(word).collect();
    task::Buffer { role, below: modulus, modulus, arithmetic, places, examples: vec![] }
}

fn task(buffers: Vec<task::Buffer>, order: usize, property: Property) -> Task {
    Task {
        order,
        property,
        constants: vec![],
        buffers,
        arguments: vec![Argument::Constant(DATA)],
        stack_arguments: 0,
        returned: None,
        generator_key: None,
        steady_conditions: true,
        max_nodes: 1 << 22,
    }
}

/// A value for each case.
type Column = Vec<u64>;

/// What the emulator shows.
#[derive(Default)]
struct Seen {
    /// By instruction, step and term: the bits whose weight the term is.
    terms: std::collections::BTreeMap<(u32, u8, Term), Column>,
    /// The last new value of a term, apart for stores and for instructions that set GE.
    last: std::collections::BTreeMap<(Term, bool), Column>,
    registers: Vec<Column>,
    memory: Vec<Column>,
    step: Option<Step>,
    cases: usize,
    first: usize,
    visiting: Vec<usize>,
    active: Vec<usize>,
}

impl Seen {
    fn set_condition(&mut self, step: &Step) {
        let key = (step.address, 0, step.name_of(Term::Timing));
        let column = self.terms.entry(key).or_insert_with(|| vec![0; self.cases]);
        self.active.iter().for_each(|lane| column[self.first + lane] = 1);
    }
}

impl<'p> Observer<'p> for Seen {
    fn start(&mut self, _: u64, first: usize, _: &[u64]) {
        self.first = first;
    }

    fn enter(&mut self, visit: &Visit<'_, 'p>) -> Result<(), leakbench_emulator::fault::Cause> {
        self.visiting = visit.lanes.iter().collect();
        self.active = self.visiting.clone();
        Ok(())
    }

    fn condition(&mut self, step: &Step, passing: Mask) {
        self.step = Some(*step);
        if passing.count() as usize == self.visiting.len() {
            self.set_condition(step);
        }
    }

    fn restrict(&mut self, lanes: Mask) {
        self.active = lanes.iter().collect();
        self.set_condition(&self.step.expect("a condition"));
    }

    fn leak(&mut self, step: &Step, term: Term, pairs: &[[&Word; 2]]) {
        let Seen { terms, last, cases, first, active, .. } = self;
        let column =
            terms.entry((step.address, step.part, term)).or_insert_with(|| vec![0; *cases]);
        let stores = matches!(step.action, leakbench_isa::Action::Store(_));
        let apart = term == Term::BusDirection && stores || term == Term::Flags && step.sets_ge();
        let last = last.entry((term, apart)).or_insert_with(|| vec![0; *cases]);
        let lanes = |word: &Word| word.row().map_or_else(|same| [same; LANES], |row| *row);
        let (column, last) = (&mut column[*first..], &mut last[*first..]);
        for (position, &[old, new]) in pairs.iter().enumerate() {
            let (old, new) = (lanes(old), lanes(new));
            for &lane in active.as_slice() {
                let change = u64::from(old[lane] ^ new[lane]);
                if position == 0 {
                    (column[lane], last[lane]) = (change, new[lane].into());
                } else {
                    column[lane] |= change << (32 * position);
                }
            }
        }
    }

    fn end(&mut self, _: &Step) {
        self.active = self.visiting.clone();
    }
}

/// Runs the program on each case's data.
fn emulate(program: &Program, cases: &[[u32; WORDS]]) -> Result<Seen, Fault> {
    let data = Vec::from_iter(cases.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
    let (memory, registers, pointer) =
        (Place::Memory(DATA), Place::Registers(Reg(0)), DATA.to_le_bytes());
    let inputs = [
        Buffer { place: memory, length: 4 * WORDS, bytes: &data[..] },
        Buffer { place: registers, length: 4, bytes: &pointer[..] },
    ];
    let traces = Vec::from_iter(0..cases.len() as u64);
    let job = Job {
        seed: 0,
        masks_off: false,
        traces: &traces,
        stack_arguments: 0,
        early_inputs: &[],
        inputs: &inputs,
        stand_ins: None,
    };
    let mut after = [data.clone(), data.clone()];
    let [first, second] = after.each_mut().map(|bytes| &mut bytes[..]);
    let mut outputs = [(memory, first), (registers, second)].map(|(place, bytes)| Buffer {
        place,
        length: 4 * WORDS,
        bytes,
    });
    let (mut seen, cancelled) =
        (Seen { cases: cases.len(), ..Seen::default() }, AtomicBool::new(false));
    let machine = Machine::new(program, Simd(Vectors::available()[0]), &cancelled);
    machine.run(&job, &mut outputs, &mut seen)?;
    [seen.memory, seen.registers] = after.map(|bytes| {
        let words =
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&x| u64::from(u32::from_le_bytes(x))));
        (0..WORDS).map(|k| words.iter().copied().skip(k).step_by(WORDS).collect()).collect()
    });
    Ok(seen)
}
