//! The chip's code, decoded a stretch at a time from live memory.

use std::rc::Rc;

use leakbench_isa::{Condition, Model, Step, Terms, cycles, decode, is_wide};
use rustc_hash::FxHashMap;

use super::{ARM_STATE, FETCH_ERROR, FLASH, PERIPHERALS, UNDEFINED, shortcut};
use crate::machine::memory::Memory;

const SEMIHOSTING: u16 = 0xbeab;
const LONGEST_STRETCH: usize = 32;

pub struct Instruction {
    /// The first and the last step, with their condition.
    pub first: Step,
    pub last: Step,
    /// Without it: a single lane passes or fails as a whole, which the chip decides.
    pub steps: Vec<Step>,
    /// Of the first step, after the instruction before it in the stretch.
    pub cycles: u8,
    pub needs_fpu: bool,
    pub jumps: bool,
    /// Whether it may take the [`shortcut`].
    pub is_plain: bool,
    /// The program counter and the IT state that it falls through to.
    pub next: (u32, u8),
}

pub struct Code {
    model: Model,
    /// By the arguments of [`Self::stretch`]; flash only.
    known: FxHashMap<(u32, u8, bool), Rc<[Instruction]>>,
}

impl Code {
    pub fn new(model: Model) -> Self {
        Self { model, known: FxHashMap::default() }
    }

    /// Instructions that follow each other from `pc`, which has the Thumb bit. They have terms only
    /// if they are `watched`. Fails with the fault's status bit.
    pub fn stretch(
        &mut self,
        memory: &Memory,
        (pc, it_state): (u32, u8),
        watched: bool,
    ) -> Result<Rc<[Instruction]>, u32> {
        let key = (pc, it_state, watched);
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let mut stretch = vec![self.fetch(memory, pc, it_state, watched)?];
        if pc >> 24 != FLASH >> 24 {
            return Ok(stretch.into()); // it may overwrite the next one
        }
        while stretch.len() < LONGEST_STRETCH {
            let Instruction { last, jumps, next: (pc, it_state), .. } = stretch[stretch.len() - 1];
            if jumps && last.condition == Condition::Always {
                break;
            }
            let Ok(next) = self.fetch(memory, pc, it_state, watched) else { break };
            stretch
                .push(Instruction { cycles: cycles::estimate(&next.first, Some(&last)), ..next });
        }
        Ok(self.known.entry(key).or_insert(stretch.into()).clone())
    }

    fn fetch(
        &self,
        memory: &Memory,
        pc: u32,
        it_state: u8,
        watched: bool,
    ) -> Result<Instruction, u32> {
        let address = (pc % 2 == 1).then(|| pc - 1).ok_or(ARM_STATE)?;
        let halfword = |at: u32| memory.read(at).map(|word| (word.lane(0) >> (at % 4 * 8)) as u16);
        let high = halfword(address).filter(|_| address < PERIPHERALS).ok_or(FETCH_ERROR)?;
        let low = if is_wide(high) { halfword(address + 2).ok_or(FETCH_ERROR)? } else { 0 };
        if high == SEMIHOSTING {
            return Err(UNDEFINED); // no debugger is there to answer
        }
        let mut steps = decode(high, low, address, it_state);
        let (first, last) = (steps[0], steps[steps.len() - 1]);
        for step in &mut steps {
            step.terms = if watched { self.model.terms_of(step, None) } else { Terms::NONE };
            step.condition = Condition::Always;
        }
        let (cycles, needs_fpu) = (cycles::estimate(&first, None), high & 0xec00 == 0xec00);
        let is_plain = !watched && !needs_fpu && steps.len() == 1 && shortcut::suits(&first);
        let next = (last.next_address() | 1, last.it_state_after(it_state));
        let jumps = last.writes_pc();
        Ok(Instruction { first, last, steps, cycles, needs_fpu, jumps, is_plain, next })
    }
}
