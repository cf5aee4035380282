//! A job's batches: their inputs, setup, call and outputs.

use std::sync::Arc;

use leakbench_isa::Reg;

use super::schedule::call;
use super::tracer::Tracer;
use crate::fault::{Cause, Fault};
use crate::lanes::{LANES, Mask, Word};
use crate::machine::cpu::{Cpu, Hidden};
use crate::machine::public::{Publisher, Sites};
use crate::machine::{Machine, Totals, memory};
use crate::observer::{Observer, Silent};
use crate::random;

/// Where the host puts or finds bytes.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Memory(u32),
    /// Four bytes each, from this register on.
    Registers(Reg),
}

/// Rows of `length` bytes: one for each trace or, in an input, one for all.
pub struct Buffer<B> {
    pub place: Place,
    pub length: usize,
    pub bytes: B,
}

/// The public values that some of a job's traces take in place of their own.
pub struct StandIns<'a> {
    pub sites: Arc<Sites>,
    /// `length` bytes for each trace.
    pub rows: &'a [u8],
    pub length: usize,
    /// For each trace, whether it takes them.
    pub simulated: &'a [bool],
}

/// Any number of traces, with their data.
pub struct Job<'a> {
    pub seed: u64,
    pub masks_off: bool,
    pub traces: &'a [u64],
    /// Bytes of arguments above the stack pointer.
    pub stack_arguments: u32,
    /// Written before the setup functions run.
    pub early_inputs: &'a [Buffer<&'a [u8]>],
    pub inputs: &'a [Buffer<&'a [u8]>],
    pub stand_ins: Option<StandIns<'a>>,
}

impl<'p> Machine<'p> {
    pub fn run<O: Observer<'p>>(
        mut self,
        job: &Job,
        outputs: &mut [Buffer<&mut [u8]>],
        observer: &mut O,
    ) -> Result<Totals, Fault> {
        let stack = self.program.rules.stack_top.wrapping_sub(job.stack_arguments);
        for (number, traces) in job.traces.chunks(LANES).enumerate() {
            let first = number * LANES;
            let cpu = self.begin(job, first)?;
            observer.start(job.seed, first, traces);
            if let Some(StandIns { sites, rows, length, simulated }) = &job.stand_ins {
                let rows = &rows[first * length..][..traces.len() * length];
                let simulated = &simulated[first..][..traces.len()];
                let replacing = Publisher::replacing(sites.clone(), rows, *length, simulated);
                self.publisher = Some(Box::new(replacing));
            }
            let cpu = self.trace(job, cpu, observer)?;
            let cycles = cpu.now(self.simd);
            self.totals.cycles += self.lanes.iter().map(|x| u64::from(cycles.lane(x))).sum::<u64>();
            self.totals.stack_bytes = self.totals.stack_bytes.max(stack - self.lowest_stack);
            self.read_outputs(outputs, first, &cpu).map_err(|cause| self.at_entry(cause))?;
        }
        observer.finish().map_err(|cause| self.at_entry(cause))?;
        Ok(self.totals)
    }

    /// Makes the call, for the batch that has begun.
    pub(crate) fn trace<O: Observer<'p>>(
        &mut self,
        job: &Job,
        cpu: Cpu,
        observer: &mut O,
    ) -> Result<Cpu, Fault> {
        let rules = &self.program.rules;
        let stack = rules.stack_top.wrapping_sub(job.stack_arguments);
        call(&mut Tracer(self, observer), rules.entry, stack, cpu, !rules.window.closed_at_first)
    }

    /// Prepares the batch that starts at position `first` among the job's traces.
    pub(crate) fn begin(&mut self, job: &Job, first: usize) -> Result<Cpu, Fault> {
        self.begin_lanes(job, first, LANES)
    }

    pub(crate) fn begin_lanes(
        &mut self,
        job: &Job,
        first: usize,
        most: usize,
    ) -> Result<Cpu, Fault> {
        let traces = &job.traces[first..job.traces.len().min(first + most)];
        self.publisher = None;
        self.masks_off = job.masks_off;
        self.memory.restore();
        self.lanes = Mask::first(traces.len());
        for (lane, &trace) in traces.iter().enumerate() {
            self.traces[lane] = trace;
            self.keys[lane] = random::key(job.seed, random::TARGET_STREAM, trace);
        }
        let mut cpu = Cpu::new();
        self.write_inputs(job.early_inputs, first, &mut cpu).map_err(|x| self.at_entry(x))?;
        cpu[Hidden::Draws] = self.set_up()?;
        self.write_inputs(job.inputs, first, &mut cpu).map_err(|x| self.at_entry(x))?;
        Ok(cpu)
    }

    /// A fault that no instruction caused.
    pub(crate) fn at_entry(&self, cause: Cause) -> Fault {
        let (address, trace) = (self.program.rules.entry, self.traces[0]);
        Fault { cause, address, callers: Vec::new(), trace }
    }

    /// Runs the setup functions. Only memory and the position in the random stream outlive them.
    fn set_up(&mut self) -> Result<Word, Fault> {
        let (rules, totals) = (&self.program.rules, std::mem::take(&mut self.totals));
        let mut cpu = Cpu::new();
        for &entry in &rules.setup {
            let traced = !rules.window.closed_at_first;
            cpu = call(&mut Tracer(self, &mut Silent), entry, rules.stack_top, cpu, traced)?;
        }
        self.restart_clock(&cpu);
        let called = std::mem::replace(&mut self.totals, totals).sources_called;
        self.totals.sources_called.extend(called);
        Ok(cpu[Hidden::Draws].clone())
    }

    fn write_inputs(
        &mut self,
        inputs: &[Buffer<&[u8]>],
        first: usize,
        cpu: &mut Cpu,
    ) -> Result<(), Cause> {
        for &Buffer { place, length, bytes } in inputs {
            let count = self.lanes.count() as usize;
            let rows = if bytes.len() == length {
                bytes
            } else {
                &bytes[first * length..][..count * length]
            };
            match place {
                Place::Memory(address) => self.memory.put(self.simd, address, length, rows)?,
                Place::Registers(start) => {
                    for (reg, offset) in (start.0..Reg::MONITOR.0).zip((0..length).step_by(4)) {
                        cpu[Reg(reg)] = memory::column(self.simd, rows, length, offset, 4);
                    }
                }
            }
        }
        Ok(())
    }

    pub(crate) fn read_outputs(
        &self,
        outputs: &mut [Buffer<&mut [u8]>],
        first: usize,
        cpu: &Cpu,
    ) -> Result<(), Cause> {
        for Buffer { place, length, bytes } in outputs {
            let rows = &mut bytes[first * *length..][..self.lanes.count() as usize * *length];
            match *place {
                Place::Memory(address) => self.memory.get(address, *length, rows)?,
                Place::Registers(start) => {
                    let registers = (start.0..Reg::MONITOR.0).take(length.div_ceil(4));
                    let words: Vec<_> = registers.map(|reg| cpu[Reg(reg)].clone()).collect();
                    memory::spread(&words, 0, rows, *length);
                }
            }
        }
        Ok(())
    }
}
