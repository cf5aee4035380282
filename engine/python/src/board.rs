//! The software board's chip.

use leakbench_emulator::board::{
    self, Chip as Running, Effect, Family, Peripherals, Probe, Responses, Upset,
};
use leakbench_emulator::lanes::Simd;
use leakbench_emulator::program::Program;
use leakbench_moments::Vectors;
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::program::ClearNames;

self_cell::self_cell!(
    struct Owned {
        owner: Program,
        #[not_covariant]
        dependent: Running,
    }
);

#[pyclass(unsendable)]
pub struct Chip(Owned);

impl Chip {
    fn with<R>(&mut self, work: impl FnOnce(&mut Running) -> R) -> R {
        self.0.with_dependent_mut(|_, chip| work(chip))
    }
}

#[pymethods]
impl Chip {
    #[new]
    fn new(
        name: &str,
        flash: &[u8],
        ram: Vec<(u32, u32)>,
        responses: Option<(Vec<Vec<i32>>, u32, ClearNames)>,
        seed: u64,
    ) -> PyResult<Self> {
        let family = match name {
            "stm32f303" => Family::F303,
            "stm32f407" => Family::F407,
            _ => return Err(PyValueError::new_err(format!("unknown chip {name:?}"))),
        };
        let (taps, lead, clears) = responses.unwrap_or_default();
        let responses = Responses { taps, lead, clears: clears.into() };
        let (simd, peripherals) = (Simd(Vectors::available()[0]), Peripherals::new(family, seed));
        Ok(Self(Owned::new(board::program(family, flash, &ram), |program| {
            Running::new(program, simd, peripherals, Probe::new(responses))
        })))
    }

    fn reset(&mut self) {
        self.with(|chip| chip.reset());
    }

    fn run(&mut self, cycles: u64) -> bool {
        self.with(|chip| chip.run(cycles))
    }

    fn set_clock(&mut self, hz: u32) {
        self.with(|chip| chip.peripherals.external_hz = hz);
    }

    fn receive(&mut self, bytes: &[u8]) {
        self.with(|chip| chip.peripherals.incoming.extend(bytes));
    }

    fn sent(&mut self) -> Vec<u8> {
        self.with(|chip| std::mem::take(&mut chip.peripherals.outgoing))
    }

    #[pyo3(signature = (first, count, log=false))]
    fn arm(&mut self, first: u32, count: u32, log: bool) {
        self.with(|chip| {
            chip.arm(first.into()..u64::from(first) + u64::from(count));
            chip.probe.log = log.then(Vec::new);
        });
    }

    fn upset(&mut self, effect: &str, first: u32, count: u32) -> PyResult<()> {
        let effect = match effect {
            "skip" => Effect::Skip,
            "halt" => Effect::Halt,
            "reset" => Effect::Reset,
            _ => return Err(PyValueError::new_err(format!("unknown effect {effect:?}"))),
        };
        let cycles = first.into()..u64::from(first) + u64::from(count);
        self.with(|chip| chip.probe.upset = Some(Upset { cycles, effect }));
        Ok(())
    }

    fn power<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        self.with(|chip| PyArray1::from_slice(py, &chip.probe.power))
    }

    fn log<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let log = self.with(|chip| chip.probe.log.take()).unwrap_or_default();
        let rows = log.len();
        PyArray1::from_vec(py, log.into_flattened()).reshape([rows, 4])
    }

    #[getter]
    fn baud(&mut self) -> Option<u32> {
        self.with(|chip| chip.peripherals.baud())
    }

    #[getter]
    fn trigger(&mut self) -> bool {
        self.with(|chip| chip.peripherals.trigger())
    }

    #[getter]
    fn since_trigger(&mut self) -> Option<u64> {
        self.with(|chip| Some(chip.peripherals.now - chip.probe.rose_at?))
    }

    #[getter]
    fn cycles(&mut self) -> u64 {
        self.with(|chip| chip.peripherals.now)
    }

    #[getter]
    fn high_cycles(&mut self) -> u64 {
        self.with(|chip| chip.peripherals.high_cycles())
    }

    #[getter]
    fn rng_reads(&mut self) -> u64 {
        self.with(|chip| chip.peripherals.rng_reads)
    }

    #[getter]
    fn lowest_stack(&mut self) -> u32 {
        self.with(|chip| chip.lowest_stack())
    }
}
