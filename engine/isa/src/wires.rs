//! The one definition of the leakage terms: which two values meet in each.
//!
//! Whoever executes a step computes its values, in any representation, and passes them to
//! [`Wires`], which keeps the registers and latches and reports the terms. A step that executes
//! has then reported each of its `terms` once, except [`Term::Timing`], which is its condition.

use std::ops::IndexMut;

use crate::model::{Term, Terms};
use crate::step::{Action, Condition, Op, Operand, Product, Reg, Step};

/// State that no instruction names. All start as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latch {
    OperandA,
    OperandB,
    OperandC,
    OperandCHigh,
    Result,
    ResultHigh,
    Bus,
    LastLoad,
    LastStore,
    Address,
    Shifter,
    ReadPort,
    MultiplierA,
    MultiplierB,
    SecondMultiplierA,
    SecondMultiplierB,
    StoreBus,
}

impl Latch {
    pub const COUNT: usize = Self::StoreBus as usize + 1;
}

/// What stands for 32 bits: a number, one for each trace, or an expression.
pub trait Value: Clone {
    const ZERO: Self;

    /// The value as the instruction at `address` leaves it in a register or latch.
    fn written_by(self, address: u32) -> Self;

    /// The top or the bottom 16 bits, extended by their sign.
    fn half(&self, top: bool) -> Self;
}

pub trait Sink<W> {
    /// The term is the sum of the Hamming distances of one or two (old, new) pairs.
    fn leak(&mut self, step: &Step, term: Term, pairs: &[[&W; 2]]);
}

/// One step's way through the core. Methods come in the order in which a step needs them.
pub struct Wires<'a, S, K> {
    pub step: &'a Step,
    pub state: &'a mut S,
    pub sink: K,
}

impl<W: Value, S, K: Sink<W>> Wires<'_, S, K>
where
    S: IndexMut<Reg, Output = W> + IndexMut<Latch, Output = W>,
{
    /// The step's condition failed. `choose(new, old)` is `new` wherever it did.
    pub fn not_executed(mut self, choose: impl Fn(&W, &W) -> W) {
        if !self.step.writes_pc() {
            self.fetched(choose);
        }
    }

    /// Begins every step that executes, and a plain branch even if it is not taken. `shifted`
    /// gives the shifter's output.
    #[inline(always)]
    pub fn issue(mut self, shifted: impl FnOnce(&S) -> W) {
        if self.step.terms.has_chip_specific() {
            return self.issue_on_some_chips(shifted);
        }
        self.operands();
    }

    #[inline(always)]
    pub fn result(mut self, result: &W) {
        self.drive(Term::Result, Latch::Result, result);
    }

    /// The result of a long multiply, before it is written.
    pub fn product(mut self, low: &W, high: &W) {
        self.drive_from(Term::OperandCHigh, Latch::OperandCHigh, self.step.e);
        self.drive(Term::Result, Latch::Result, low);
        self.drive(Term::ResultHigh, Latch::ResultHigh, high);
    }

    /// A division's extra cycles in unary, so that the count of bits is the count of cycles.
    pub fn division(mut self, delay: &W) {
        self.leak(Term::DivideTiming, &[[&W::ZERO, delay]]);
    }

    /// Writes `NZCV` or `GE`.
    #[inline(always)]
    pub fn flags(mut self, reg: Reg, new: W) {
        self.replace(Term::Flags, reg, new);
    }

    /// `msr` has written the flags, which were `nzcv` and `ge`.
    pub fn apsr(mut self, nzcv: &W, ge: &W) {
        if self.step.terms.has(Term::Flags) {
            let pairs = [[nzcv, &self.state[Reg::NZCV]], [ge, &self.state[Reg::GE]]];
            self.sink.leak(self.step, Term::Flags, &pairs);
        }
    }

    #[inline(always)]
    pub fn address(mut self, address: &W) {
        self.drive(Term::Address, Latch::Address, address);
    }

    /// What a store takes from its register, cut to its width.
    #[inline(always)]
    pub fn stored(mut self, data: &W) {
        self.leak(Term::Value, &[[&W::ZERO, data]]);
        self.drive(Term::StoreBus, Latch::StoreBus, data);
    }

    /// The bus moves whole aligned words: those that a load reads, or a store leaves. There is a
    /// `second` where the access straddles two.
    #[inline(always)]
    pub fn bus(mut self, first: &W, second: Option<&W>) {
        let stores = matches!(self.step.action, Action::Store(_));
        let direction = if stores { Latch::LastStore } else { Latch::LastLoad };
        let Some(second) = second else {
            self.drive(Term::Bus, Latch::Bus, first);
            return self.drive(Term::BusDirection, direction, first);
        };
        for (term, latch) in [(Term::Bus, Latch::Bus), (Term::BusDirection, direction)] {
            if self.step.terms.has(term) {
                self.sink.leak(self.step, term, &[[&self.state[latch], first], [first, second]]);
                self.state[latch] = second.clone().written_by(self.step.address);
            }
        }
    }

    /// The (old, new) content of each aligned word that a store touched.
    #[inline(always)]
    pub fn memory(mut self, cells: &[[&W; 2]]) {
        self.leak(Term::Memory, cells);
    }

    /// Writes `e` if `second`, and else `d`. It must be a core or FPU register, and not the PC.
    #[inline(always)]
    pub fn write(mut self, second: bool, new: W) {
        let (reg, value, register) = match second {
            false => (self.step.d, Term::Value, Term::Register),
            true => (self.step.e, Term::SecondValue, Term::SecondRegister),
        };
        self.leak(value, &[[&W::ZERO, &new]]);
        self.replace(register, reg, new);
    }

    #[inline(always)]
    fn operands(&mut self) {
        self.drive_from(Term::OperandA, Latch::OperandA, self.step.a);
        self.drive_from(Term::OperandB, Latch::OperandB, self.step.b);
        self.drive_from(Term::OperandC, Latch::OperandC, self.step.c);
    }

    /// The effects that only some chips show change no state that another term reads.
    #[inline(never)]
    fn issue_on_some_chips(mut self, shifted: impl FnOnce(&S) -> W) {
        let step = self.step;
        if step.terms.has(Term::LatchPair) {
            self.sink.leak(step, Term::LatchPair, &[[&self.state[step.a], &self.state[step.b]]]);
        }
        self.meet(Term::OldANewB, Latch::OperandA, step.b);
        self.meet(Term::OldBNewA, Latch::OperandB, step.a);
        self.drive_from(Term::ReadPort, Latch::ReadPort, step.d);
        if step.terms.has(Term::Shifter) {
            self.drive(Term::Shifter, Latch::Shifter, &shifted(self.state));
        }
        if step.terms.has(Term::MultiplierA) {
            let [a, b] = [step.a, step.b].map(|reg| self.state[reg].clone());
            let inputs = [
                (Term::MultiplierA, Latch::MultiplierA, &a),
                (Term::MultiplierB, Latch::MultiplierB, &b),
                (Term::SecondMultiplierA, Latch::SecondMultiplierA, &a),
                (Term::SecondMultiplierB, Latch::SecondMultiplierB, &b),
            ];
            for ((term, latch, source), factor) in inputs.into_iter().zip(step.factors()) {
                match factor {
                    Factor::Idle => self.drive(term, latch, &W::ZERO),
                    Factor::Whole => self.drive(term, latch, source),
                    Factor::Half { top } => self.drive(term, latch, &source.half(top)),
                }
            }
        }
        if !matches!(step.action, Action::Store(_)) {
            self.drive(Term::StoreBus, Latch::StoreBus, &W::ZERO);
        }
        if step.writes_pc() {
            self.fetched(|new, _| new.clone());
        }
        self.operands();
    }

    /// The operands of an instruction that does not execute meet the latches, and leave them be.
    fn fetched(&mut self, choose: impl Fn(&W, &W) -> W) {
        let terms = [(Term::UnexecutedA, Latch::OperandA), (Term::UnexecutedB, Latch::OperandB)];
        for ((term, latch), source) in terms.into_iter().zip(self.step.unexecuted) {
            if self.step.terms.has(term) {
                let old = &self.state[latch];
                self.sink.leak(self.step, term, &[[old, &choose(&self.state[source], old)]]);
            }
        }
    }

    #[inline(always)]
    fn leak(&mut self, term: Term, pairs: &[[&W; 2]]) {
        if self.step.terms.has(term) {
            self.sink.leak(self.step, term, pairs);
        }
    }

    #[inline(always)]
    fn replace(&mut self, term: Term, reg: Reg, new: W) {
        if self.step.terms.has(term) {
            self.sink.leak(self.step, term, &[[&self.state[reg], &new]]);
        }
        self.state[reg] = new.written_by(self.step.address);
    }

    #[inline(always)]
    fn drive(&mut self, term: Term, latch: Latch, new: &W) {
        if self.step.terms.has(term) {
            self.sink.leak(self.step, term, &[[&self.state[latch], new]]);
            self.state[latch] = new.clone().written_by(self.step.address);
        }
    }

    #[inline(always)]
    fn meet(&mut self, term: Term, latch: Latch, source: Reg) {
        if self.step.terms.has(term) {
            self.sink.leak(self.step, term, &[[&self.state[latch], &self.state[source]]]);
        }
    }

    #[inline(always)]
    fn drive_from(&mut self, term: Term, latch: Latch, source: Reg) {
        if self.step.terms.has(term) {
            self.meet(term, latch, source);
            self.state[latch] = self.state[source].clone().written_by(self.step.address);
        }
    }
}

/// What an input of the multiplier takes of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Factor {
    Idle,
    Whole,
    Half { top: bool },
}

impl Step {
    /// Of `a` and `b`, and of both again for a dual multiply's second product. Signed halves fit
    /// traces of Kyber on an STM32F303 better than halves that are moved or left in place.
    fn factors(&self) -> [Factor; 4] {
        use Action::{Compute, Long};
        use Factor::{Idle, Whole};
        let half = |top| Factor::Half { top };
        match self.action {
            Compute(Op::MulHalves { a_top, b_top }) | Long(Product::Halves { a_top, b_top }) => {
                [half(a_top), half(b_top), Idle, Idle]
            }
            Compute(Op::MulByHalf { b_top }) => [Whole, half(b_top), Idle, Idle],
            Compute(Op::MulDual { swap, .. }) | Long(Product::Dual { swap, .. }) => {
                [false, swap, true, !swap].map(half)
            }
            Compute(Op::Mla | Op::Mls | Op::MulHigh { .. }) | Long(_) => [Whole, Whole, Idle, Idle],
            _ => [Idle; 4],
        }
    }

    /// Every term that the step drives, whatever the model. `Model::terms_of` adds those that it
    /// sets to zero.
    pub fn possible_terms(&self) -> Terms {
        use Action::*;
        let stores = matches!(self.action, Store(_));
        let moves_data = stores || matches!(self.action, Load(_));
        let long = matches!(self.action, Long(_));
        let writes = self.d.is_data() && self.d != Reg::PC;
        let flags = self.sets_flags || self.sets_ge() || self.d == Reg::NZCV;
        let divides = matches!(self.action, Compute(Op::Divide { .. }));
        let [a, b] = self.latched().map(Reg::is_data);
        let [multiplies, _, is_dual, _] = self.factors().map(|factor| factor != Factor::Idle);
        let shifts = matches!(self.operand, Operand::Shifted(..) | Operand::Rrx)
            || matches!(self.action, Compute(Op::ShiftBy(_)));
        [
            (Term::Value, writes || stores),
            (Term::SecondValue, self.e.is_data()),
            (Term::Register, writes),
            (Term::SecondRegister, self.e.is_data()),
            (Term::OperandA, a),
            (Term::OperandB, b),
            (Term::OperandC, self.c.is_data()),
            (Term::OperandCHigh, long && self.c.is_data()),
            (
                Term::Result,
                long || matches!(self.action, Compute(_)) && (writes || self.sets_flags),
            ),
            (Term::ResultHigh, long),
            (Term::Bus, moves_data),
            (Term::BusDirection, moves_data),
            (Term::Memory, stores),
            (Term::Address, moves_data),
            (Term::Flags, flags || matches!(self.action, WriteApsr { .. })),
            (Term::Timing, self.condition != Condition::Always && self.part == 0),
            (Term::DivideTiming, divides),
            (Term::LatchPair, a && b),
            (Term::OldANewB, b),
            (Term::OldBNewA, a),
            (Term::Shifter, shifts),
            (Term::ReadPort, writes),
            (Term::UnexecutedA, self.unexecuted[0].is_data()),
            (Term::UnexecutedB, self.unexecuted[1].is_data()),
            (Term::MultiplierA, multiplies),
            (Term::MultiplierB, multiplies),
            (Term::SecondMultiplierA, is_dual),
            (Term::SecondMultiplierB, is_dual),
            (Term::StoreBus, stores),
        ]
        .into_iter()
        .filter_map(|(term, present)| present.then_some(term))
        .collect()
    }
}
