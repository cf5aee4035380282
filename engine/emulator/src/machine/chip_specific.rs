//! The effects that only some chips show. They change no state that another term reads.

use super::alu;
use super::cpu::Hidden;
use super::execute::Executor;
use crate::lanes::Mask;
use crate::leakage::{Observer, Term};
use crate::step::{Action, Op, Step};

impl<'p, O: Observer<'p>> Executor<'_, 'p, O> {
    /// Comes before the step changes anything.
    #[inline(never)]
    pub(super) fn chip_specific(&mut self, step: &Step) {
        let (a, b) = (self.cpu[step.a].clone(), self.cpu[step.b].clone());
        let (old_a, old_b) =
            (self.cpu[Hidden::OperandA].clone(), self.cpu[Hidden::OperandB].clone());
        self.leak(step, Term::LatchPair, &a, &b);
        self.leak(step, Term::OldANewB, &old_a, &b);
        self.leak(step, Term::OldBNewA, &old_b, &a);
        self.drive(step, Term::ReadPort, Hidden::ReadPort, &self.cpu[step.d].clone());
        if step.terms.has(Term::Shifter) {
            let v = self.machine.simd;
            let shifted = match step.action {
                Action::Compute(op @ Op::ShiftBy(_)) => alu::compute(v, op, step, &b, self.cpu),
                _ => alu::operand(v, step, self.cpu).unwrap_or(b),
            };
            self.drive(step, Term::Shifter, Hidden::Shifter, &shifted);
        }
        if step.writes_pc() {
            self.unexecuted(step, self.lanes);
        }
    }

    /// In `lanes`, the operands of an instruction that does not execute meet the latches.
    #[inline(never)]
    pub(super) fn unexecuted(&mut self, step: &Step, lanes: Mask) {
        let v = self.machine.simd;
        let terms = [(Term::UnexecutedA, Hidden::OperandA), (Term::UnexecutedB, Hidden::OperandB)];
        for ((term, latch), source) in terms.into_iter().zip(step.unexecuted) {
            if step.terms.has(term) && !lanes.is_empty() {
                let (old, mut new) = (self.cpu[latch].clone(), self.cpu[source].clone());
                if lanes != self.lanes {
                    new = v.select(&v.selector(lanes), &new, &old);
                }
                self.leak(step, term, &old, &new);
            }
        }
    }
}
