//! Computes each step's values, and tells an observer each term of the leakage model.

use leakbench_isa::{Action, Condition, Op, Reg, Sink, Step, Term, Wires, cycles};

use super::{alu, dsp};
use crate::fault::{Cause, Trap};
use crate::lanes::{Mask, Simd, Word};
use crate::machine::Machine;
use crate::machine::cpu::Cpu;
use crate::observer::Observer;

/// A group of lanes at work on one block.
pub struct Executor<'a, 'p, O> {
    pub machine: &'a mut Machine<'p>,
    pub cpu: &'a mut Cpu,
    pub observer: &'a mut O,
    pub lanes: Mask,
}

/// Those of `lanes` in which the step's condition holds.
#[inline(always)]
pub fn passing(v: Simd, step: &Step, cpu: &Cpu, lanes: Mask) -> Mask {
    match step.condition {
        Condition::Flags(table) => {
            v.filter(&cpu[Reg::NZCV], lanes, move |f| u32::from(table) >> (f >> 28) & 1 != 0)
        }
        Condition::Zero(wanted) => v.filter(&cpu[step.a], lanes, move |a| (a == 0) == wanted),
        Condition::Always => lanes,
    }
}

pub struct Observed<'a, O>(&'a mut O);

impl<'p, O: Observer<'p>> Sink<Word> for Observed<'_, O> {
    #[inline(always)]
    fn leak(&mut self, step: &Step, term: Term, pairs: &[[&Word; 2]]) {
        self.0.leak(step, term, pairs);
    }
}

impl<'p, O: Observer<'p>> Executor<'_, 'p, O> {
    /// Returns the lanes that executed the last step, or the failed step's address.
    #[inline(always)]
    pub fn run(&mut self, steps: &[Step]) -> Result<Mask, (Trap, u32)> {
        let mut passed = Mask::NONE;
        for step in steps {
            if step.condition != Condition::Always {
                passed = self.execute_if(step).map_err(|trap| (trap, step.address))?;
            } else if let Err(trap) = self.execute(step) {
                return Err((trap, step.address));
            }
            self.observer.end(step);
        }
        let conditional = steps.last().is_some_and(|step| step.condition != Condition::Always);
        Ok(if conditional { passed } else { self.lanes })
    }

    /// A step whose condition fails still takes its place in the trace, with no term of its own.
    #[inline(never)]
    fn execute_if(&mut self, step: &Step) -> Result<Mask, Trap> {
        let (v, all) = (self.machine.simd, self.lanes);
        let passing = passing(v, step, self.cpu, all);
        if step.part == 0 {
            let [held, failed] = self.machine.totals.conditions.entry(step.address).or_default();
            *held += u64::from(passing.count());
            *failed += u64::from((all - passing).count());
        }
        if step.terms.has(Term::Timing) {
            self.observer.condition(step, passing);
        }
        if step.terms.has_chip_specific() && passing != all {
            self.wires(step).not_executed(|new, old| match passing.is_empty() {
                true => new.clone(),
                false => v.select(&v.selector(all - passing), new, old),
            });
        }
        let skip = |cpu: &mut Cpu| cpu.cycles = cpu.cycles.wrapping_add(u32::from(step.part == 0));
        // A plain branch does the same here whether it is taken or not.
        if passing == all || matches!(step.action, Action::Branch(_)) && step.d == Reg::NONE {
            self.execute(step)?;
        } else if passing.is_empty() {
            skip(self.cpu);
        } else {
            let mut skipped = self.cpu.clone();
            skip(&mut skipped);
            self.lanes = passing;
            self.observer.restrict(passing);
            let result = self.execute(step);
            self.lanes = all;
            self.cpu.absorb(v, skipped, all - passing, all);
            result?;
        }
        Ok(passing)
    }

    #[inline(always)]
    pub fn execute(&mut self, step: &Step) -> Result<(), Trap> {
        self.cpu.cycles = self.cpu.cycles.wrapping_add(step.cycles.into());
        self.cpu[Reg::PC] = Word::same(step.address.wrapping_add(4));
        let v = self.machine.simd;
        self.wires(step).issue(move |cpu| alu::shifted(v, step, cpu));
        match step.action {
            Action::Compute(op) => self.compute(step, op),
            Action::Load(access) => self.load(step, access),
            Action::Store(access) => self.store(step, access),
            Action::Nop | Action::It(_) => Ok(()),
            Action::Branch(_) if step.d == Reg::NONE => Ok(()),
            _ => self.uncommon(step),
        }
    }

    #[inline(never)]
    fn uncommon(&mut self, step: &Step) -> Result<(), Trap> {
        let v = self.machine.simd;
        let link = Word::same(step.next_address() | 1);
        match step.action {
            Action::Long(product) => {
                let addend = step.c.is_data().then(|| [&self.cpu[step.d], &self.cpu[step.e]]);
                let [low, high] =
                    dsp::long(v, product, &self.cpu[step.a], &self.cpu[step.b], addend);
                self.wires(step).product(&low, &high);
                self.write(step, low)?;
                self.write_second(step, high)
            }
            Action::WriteApsr { nzcvq, ge } => {
                let fields = [
                    (Reg::NZCV, 0xf << 28, nzcvq),
                    (Reg::Q, 1 << 27, nzcvq),
                    (Reg::GE, 0xf << 16, ge),
                ];
                let old = [self.cpu[Reg::NZCV].clone(), self.cpu[Reg::GE].clone()];
                for (reg, field, _) in fields.into_iter().filter(|&(_, _, written)| written) {
                    self.cpu[reg] =
                        v.map1(&self.cpu[step.b], move |x| x & field).written_by(step.address);
                }
                self.wires(step).apsr(&old[0], &old[1]);
                Ok(())
            }
            Action::Branch(_) => self.write(step, link),
            Action::Jump { relative, interworking } => {
                let base = if relative { step.address.wrapping_add(4) } else { 0 };
                let thumb = u32::from(!interworking);
                self.machine.target =
                    v.map1(&self.cpu[step.b], move |x| x.wrapping_add(base) | thumb);
                self.write(step, link)
            }
            Action::Unsupported(what) => Err(self.trap(Cause::Unsupported(what))),
            _ => Err(self.trap(Cause::Undefined)),
        }
    }

    #[inline(always)]
    fn compute(&mut self, step: &Step, op: Op) -> Result<(), Trap> {
        let v = self.machine.simd;
        let computed = alu::operand(v, step, self.cpu);
        let b = computed.as_ref().unwrap_or(&self.cpu[step.b]);
        let mut result = alu::compute(v, op, step, b, self.cpu);
        if let Some(publisher) = &mut self.machine.publisher {
            result = publisher.result(step, self.lanes, result);
        }
        if step.sets_flags {
            let flags = alu::flags(v, op, step, b, &result, self.cpu);
            self.wires(step).flags(Reg::NZCV, flags);
        } else if step.sets_ge() || matches!(op, Op::Divide { .. }) || self.machine.program.reads_q
        {
            let b = b.clone();
            self.side_effects(step, op, &b, &result);
        }
        self.wires(step).result(&result);
        self.write(step, result)
    }

    #[inline(never)]
    fn side_effects(&mut self, step: &Step, op: Op, b: &Word, result: &Word) {
        let (v, a) = (self.machine.simd, &self.cpu[step.a]);
        match op {
            Op::Parallel { parts, signed, .. } if step.sets_ge() => {
                let bits = dsp::greater_or_equal(v, parts, signed, a, b);
                self.wires(step).flags(Reg::GE, bits);
            }
            Op::Divide { signed } => {
                let delay = v.map2(a, b, move |a, b| cycles::division(signed, a, b));
                self.cpu.delay(v, &delay);
                self.wires(step).division(&v.map1(&delay, |n| (1 << (n & 31)) - 1));
            }
            _ => {
                if let Some(saturated) = dsp::saturated(v, op, [a, b, &self.cpu[step.c]], result) {
                    self.cpu[Reg::Q] =
                        v.map2(&self.cpu[Reg::Q], &saturated, |q, new| q | new << 27);
                }
            }
        }
    }

    fn trap(&self, cause: Cause) -> Trap {
        Trap { cause, lane: self.lanes.lowest() }
    }

    #[inline(always)]
    pub(super) fn wires<'a>(&'a mut self, step: &'a Step) -> Wires<'a, Cpu, Observed<'a, O>> {
        Wires { step, state: self.cpu, sink: Observed(self.observer) }
    }

    /// Writes the destination `d`.
    #[inline(always)]
    pub(super) fn write(&mut self, step: &Step, word: Word) -> Result<(), Trap> {
        self.write_to(step, false, word)
    }

    /// Writes the second destination `e`.
    pub(super) fn write_second(&mut self, step: &Step, word: Word) -> Result<(), Trap> {
        self.write_to(step, true, word)
    }

    #[inline(always)]
    fn write_to(&mut self, step: &Step, second: bool, mut word: Word) -> Result<(), Trap> {
        let reg = if second { step.e } else { step.d };
        if reg == Reg::SP {
            word = self.checked_stack_pointer(&word)?;
        } else if reg == Reg::PC || !reg.is_data() {
            return self.write_special(step, reg, word);
        }
        self.wires(step).write(second, word);
        Ok(())
    }

    #[inline(never)]
    fn write_special(&mut self, step: &Step, reg: Reg, word: Word) -> Result<(), Trap> {
        match reg {
            Reg::NONE => {}
            Reg::PC => self.machine.target = word,
            Reg::NZCV => self.wires(step).flags(reg, word),
            _ => return self.write_system(reg, word),
        }
        Ok(())
    }

    #[inline(never)]
    fn checked_stack_pointer(&mut self, word: &Word) -> Result<Word, Trap> {
        let mut word = self.machine.simd.map1(word, |pointer| pointer & !3);
        self.machine.simd.narrow(&mut word, &self.lanes);
        let lane = match word.row() {
            Ok(row) => self.lanes.iter().min_by_key(|&lane| row[lane]).unwrap_or(0),
            Err(_) => self.lanes.lowest(),
        };
        let (pointer, limit) = (word.lane(lane), self.machine.program.rules.stack_limit);
        if pointer < limit {
            return Err(Trap { cause: Cause::StackOverflow { pointer, limit }, lane });
        }
        self.machine.lowest_stack = self.machine.lowest_stack.min(pointer);
        Ok(word)
    }
}
