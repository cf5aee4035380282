//! One chip that boots from its reset vector: the target of the software board.
//!
//! It runs a single lane through the same executor as a campaign.
//! It fetches from live memory and not from a program's blocks, since it may run code that it
//! wrote, take an exception, or pause at any instruction.

mod code;
mod peripherals;
mod probe;
mod shortcut;

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use leakbench_isa::{Action, Condition, Reg, Step, advance_it, cycles};

use crate::execute::{Executor, passing};
use crate::fault::Cause;
use crate::lanes::{Mask, Simd, Word};
use crate::machine::Machine;
use crate::machine::cpu::Cpu;
use crate::program::{Device, Image, Program, Rules};
use code::{Code, Instruction};

pub use peripherals::{Family, Peripherals};
pub use probe::{Effect, Probe, Responses, Upset};

const FLASH: u32 = 0x0800_0000;
const PERIPHERALS: u32 = 0x4000_0000;
const HARD_FAULT_VECTOR: u32 = 3;
const EXCEPTION_RETURN: u32 = 0xffff_fff9;

/// Bits of the configurable fault status register.
const FETCH_ERROR: u32 = 1 << 8;
const DATA_ERROR: u32 = 1 << 9;
const UNDEFINED: u32 = 1 << 16;
const ARM_STATE: u32 = 1 << 17;
const NO_FPU: u32 = 1 << 19;
const UNALIGNED: u32 = 1 << 24;

static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

/// The memory of a chip with this `flash` and these (start, size) of RAM.
pub fn program(family: Family, flash: &[u8], ram: &[(u32, u32)]) -> Program {
    let mut image = Image::default();
    ram.iter().for_each(|&(start, size)| image.map(start, size, true));
    image.map(FLASH, flash.len() as u32, false);
    image.load(FLASH, flash).expect("the flash was just mapped");
    // A register's value passes through its cell here, so the executor moves it like any word.
    family.pages().for_each(|page| image.map(page, peripherals::PAGE, true));
    image.devices.push((PERIPHERALS..=0x5fff_ffff, Device::Constant(0)));
    image.devices.push((0xe000_0000..=0xe00f_ffff, Device::Constant(0)));
    Program::new(image, Rules::default())
}

pub struct Chip<'p> {
    machine: Machine<'p>,
    cpu: Cpu,
    pub peripherals: Peripherals,
    pub probe: Probe,
    code: Code,
    /// With the Thumb bit.
    pc: u32,
    it_state: u8,
    /// The step that fell through to `pc`, whose cycles may overlap with the next.
    before: Option<Step>,
    in_handler: bool,
    halted: bool,
}

impl<'p> Chip<'p> {
    pub fn new(program: &'p Program, simd: Simd, peripherals: Peripherals, probe: Probe) -> Self {
        let mut machine = Machine::new(program, simd, &NEVER_CANCELLED);
        (machine.lanes, machine.lowest_stack) = (Mask::first(1), u32::MAX);
        let mut chip = Self {
            machine,
            cpu: Cpu::new(),
            peripherals,
            code: Code::new(probe.model()),
            probe,
            pc: 0,
            it_state: 0,
            before: None,
            in_handler: false,
            halted: false,
        };
        chip.reset();
        chip
    }

    /// RAM keeps its content, as it does on the chip.
    pub fn reset(&mut self) {
        self.cpu = Cpu::new();
        self.peripherals.reset();
        self.cpu[Reg::SP] = Word::same(self.vector(0) & !3);
        (self.in_handler, self.halted) = (false, false);
        self.jump(self.vector(1));
    }

    /// Has the probe record `cycles` after the next rise. The latches are kept only while it
    /// watches, so they start from zero here, as they do in each of a campaign's traces.
    pub fn arm(&mut self, cycles: Range<u64>) {
        self.probe.arm(cycles);
        let old = std::mem::replace(&mut self.cpu, Cpu::new());
        (0..Reg::COUNT as u8).map(Reg).for_each(|reg| self.cpu[reg] = old[reg].clone());
    }

    /// Since power-up.
    pub fn lowest_stack(&self) -> u32 {
        self.machine.lowest_stack
    }

    /// Runs for about `cycles`. Returns early, with true, if only a byte or a reset could make
    /// the chip do anything more.
    pub fn run(&mut self, cycles: u64) -> bool {
        let end = self.peripherals.now + cycles;
        self.peripherals.wake();
        while self.peripherals.now < end {
            if self.halted || self.peripherals.awaits_a_byte() {
                return true;
            }
            if let Err(status) = self.stretch() {
                self.hard_fault(status);
            }
            if self.peripherals.reset_requested {
                self.reset();
            }
        }
        false
    }

    fn word(&self, address: u32) -> Option<u32> {
        self.machine.memory.read(address).map(|word| word.lane(0))
    }

    fn vector(&self, number: u32) -> u32 {
        self.word(FLASH + 4 * number).unwrap_or(0)
    }

    fn jump(&mut self, target: u32) {
        (self.pc, self.it_state, self.before) = (target, 0, None);
    }

    /// Runs until the flow changes, or [`Self::run`] has to act. Fails with the fault's status bit.
    fn stretch(&mut self) -> Result<(), u32> {
        let watched = self.probe.watches(self.peripherals.now);
        let stretch = self.code.stretch(&self.machine.memory, (self.pc, self.it_state), watched)?;
        let (mut current, mut rest) = (&stretch[0], stretch[1..].iter());
        let overlapping = |before| cycles::estimate(&current.first, Some(before));
        let mut own = self.before.as_ref().map_or(current.cycles, overlapping);
        loop {
            let Instruction { first, last, .. } = current;
            let executes = first.condition == Condition::Always
                || !passing(self.machine.simd, first, &self.cpu, self.machine.lanes).is_empty();
            let mut goes_on = true;
            let plain = current.is_plain;
            if plain && !executes {
                self.peripherals.now += 1;
            } else if plain && shortcut::take(first, &mut self.machine, &mut self.cpu).is_some() {
                self.peripherals.now += u64::from(own);
            } else if current.needs_fpu && !self.peripherals.fpu_is_on() {
                return Err(NO_FPU);
            } else if let Some(effect) = self.probe.strikes(self.peripherals.now, own) {
                self.suffer(effect, current, own);
                break;
            } else {
                self.instruction(current, executes, own)?;
                goes_on = !self.peripherals.awaits_a_byte() && !self.peripherals.reset_requested;
            }
            if executes && current.jumps {
                self.peripherals.now += u64::from(cycles::REFILL);
                self.jump(match last.action {
                    Action::Branch(target) => target | 1,
                    _ => self.machine.target.lane(0),
                });
                return Ok(());
            }
            (self.pc, self.it_state) = current.next;
            let Some(next) = rest.next().filter(|_| goes_on) else { break };
            (current, own) = (next, next.cycles);
        }
        self.before = Some(current.last);
        Ok(())
    }

    #[inline(never)]
    fn instruction(&mut self, current: &Instruction, executes: bool, own: u8) -> Result<(), u32> {
        // A plain branch that is not taken still reads its register.
        let reads =
            matches!(current.first.action, Action::Branch(_)) && current.first.d == Reg::NONE;
        for step in &current.steps {
            self.note(step);
            match executes || reads {
                true => self.execute(step, if step.part == 0 { own } else { 1 })?,
                false => self.peripherals.now += u64::from(step.part == 0),
            }
        }
        Ok(())
    }

    /// Whatever the effect, the instruction takes its time and does nothing.
    #[cold]
    fn suffer(&mut self, effect: Effect, instruction: &Instruction, own: u8) {
        self.halted = effect == Effect::Halt;
        self.peripherals.reset_requested = effect == Effect::Reset;
        for step in &instruction.steps {
            self.note(step);
            self.peripherals.now += if step.part == 0 { own.into() } else { 1 };
        }
        (self.pc, self.it_state) = (instruction.next.0, advance_it(self.it_state));
    }

    #[inline(always)]
    fn note(&mut self, step: &Step) {
        if self.peripherals.trigger {
            let state = [Reg::LR, Reg::SP].map(|reg| self.cpu[reg].lane(0));
            self.probe.note(self.peripherals.now, step.address, state);
        }
    }

    /// The address of the modelled register that the step loads or stores, if it does.
    #[inline(always)]
    fn register_of(&self, step: &Step) -> Option<u32> {
        let (Action::Load(access) | Action::Store(access)) = step.action else { return None };
        let index = step.index();
        let offset = (self.cpu[index].lane(0) << access.shift).wrapping_add(access.offset as u32);
        let base = if step.a == Reg::PC { step.address } else { self.cpu[step.a].lane(0) };
        Some(base.wrapping_add(offset)).filter(|&address| self.peripherals.owns(address))
    }

    #[inline(always)]
    fn execute(&mut self, step: &Step, own: u8) -> Result<(), u32> {
        let register = self.register_of(step);
        let stored = matches!(step.action, Action::Store(_));
        if let Some(address) = register {
            let value = if stored { 0 } else { self.peripherals.read(address & !3) };
            let cell = self.machine.memory.cell(address).map_err(|_| DATA_ERROR)?;
            *cell = Word::same(value).written_by(step.address);
        }
        self.probe.begin_step(self.peripherals.now, step, own);
        let (machine, cpu, observer) = (&mut self.machine, &mut self.cpu, &mut self.probe);
        let lanes = machine.lanes;
        let outcome = Executor { machine, cpu, observer, lanes }.execute(step);
        outcome.map_err(|trap| match trap.cause {
            Cause::Undefined | Cause::Unsupported(_) => UNDEFINED,
            Cause::Unaligned(_) => UNALIGNED,
            _ => DATA_ERROR,
        })?;
        // The executor has counted only what depends on data.
        self.peripherals.now += u64::from(own) + u64::from(std::mem::take(&mut self.cpu.cycles));
        if let Some(address) = register.filter(|_| stored) {
            let was_high = self.peripherals.trigger;
            self.peripherals.write(address & !3, self.word(address).unwrap_or(0));
            if self.peripherals.trigger && !was_high {
                self.probe.rise(self.peripherals.now);
            }
        }
        Ok(())
    }

    /// A second fault locks the core up.
    fn hard_fault(&mut self, status: u32) {
        self.halted = std::mem::replace(&mut self.in_handler, true);
        self.peripherals.fault_status |= status;
        self.cpu[Reg::PC] = Word::same(self.pc & !1);
        let frame = self.cpu[Reg::SP].lane(0).wrapping_sub(32) & !7;
        for (slot, reg) in (0..).zip([0, 1, 2, 3, 12, 14, 15, Reg::NZCV.0]) {
            if let Ok(cell) = self.machine.memory.cell(frame.wrapping_add(4 * slot)) {
                *cell = self.cpu[Reg(reg)].clone().written_by(self.pc);
            }
        }
        (self.cpu[Reg::SP], self.cpu[Reg::LR]) = (Word::same(frame), Word::same(EXCEPTION_RETURN));
        self.jump(self.vector(HARD_FAULT_VECTOR));
    }
}
