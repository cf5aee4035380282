//! The commonest steps without the executor, which is their reference. Nearly all of a chip's time
//! goes to its server, where no probe watches, and one lane needs neither masks nor latches.

use leakbench_isa::{Access, Action, Op, Reg, Step, Transfer};

use crate::execute::alu;
use crate::lanes::Word;
use crate::machine::Machine;
use crate::machine::cpu::Cpu;

/// Whether the step takes a fixed time, and writes nothing that has to be checked.
pub fn suits(step: &Step) -> bool {
    let ordinary = |reg: Reg| reg.0 < Reg::SP.0 || reg == Reg::LR || reg == Reg::NONE;
    let simple = match step.action {
        Action::Compute(op) => !matches!(op, Op::Divide { .. }),
        Action::Load(access) | Action::Store(access) => access.transfer == Transfer::Single,
        action => matches!(action, Action::Nop | Action::It(_) | Action::Branch(_)),
    };
    let known = |reg: Reg| ordinary(reg) || reg == Reg::NZCV || reg == Reg::PC;
    simple && ordinary(step.d) && ordinary(step.e) && step.writes().all(known)
}

/// Executes a step that [`suits`]. Declines, with nothing changed, an access that is unaligned or
/// not to plain memory.
#[inline(always)]
pub fn take(step: &Step, machine: &mut Machine, cpu: &mut Cpu) -> Option<()> {
    let v = machine.simd;
    cpu[Reg::PC] = Word::same(step.address.wrapping_add(4));
    let result = match step.action {
        Action::Compute(op) => {
            let computed = alu::operand(v, step, cpu);
            let b = computed.as_ref().unwrap_or(&cpu[step.b]);
            let result = alu::compute(v, op, step, b, cpu);
            if step.sets_flags {
                cpu[Reg::NZCV] = alu::flags(v, op, step, b, &result, cpu);
            }
            result.lane(0)
        }
        Action::Load(access) => {
            let (address, unused) = place(step, access, cpu, step.b)?;
            let top = machine.memory.read(address)?.lane(0) >> (address % 4 * 8) << unused;
            write_back(step, access, cpu);
            if access.signed { (top as i32 >> unused) as u32 } else { top >> unused }
        }
        Action::Store(access) => {
            let (address, unused) = place(step, access, cpu, step.c)?;
            let (cell, shift) = (machine.memory.cell(address).ok()?, address % 4 * 8);
            let field = u32::MAX >> unused << shift;
            let word = cell.lane(0) & !field | cpu[step.b].lane(0) << shift & field;
            *cell = Word::same(word).written_by(step.address);
            write_back(step, access, cpu);
            return Some(());
        }
        _ => step.address.wrapping_add(step.length.into()) | 1,
    };
    if step.d != Reg::NONE {
        cpu[step.d] = Word::same(result);
    }
    Some(())
}

/// The address, and the bits of a word that the access leaves unused.
#[inline(always)]
fn place(step: &Step, access: Access, cpu: &Cpu, index: Reg) -> Option<(u32, u32)> {
    let offset = (cpu[index].lane(0) << (access.shift & 3)).wrapping_add(access.offset as u32);
    let (address, bytes) = (cpu[step.a].lane(0).wrapping_add(offset), u32::from(access.bytes));
    (address & (bytes - 1) == 0 && address < super::PERIPHERALS)
        .then_some((address, 32 - 8 * bytes))
}

#[inline(always)]
fn write_back(step: &Step, access: Access, cpu: &mut Cpu) {
    if step.e != Reg::NONE {
        cpu[step.e] = Word::same(cpu[step.a].lane(0).wrapping_add(access.advance as u32));
    }
}
