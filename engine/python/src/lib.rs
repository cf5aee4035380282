//! The `leakbench._engine` module. Its types are documented in `src/leakbench/_engine.pyi`.

mod board;
mod causes;
mod coverage;
mod inject;
mod instruction;
mod job;
mod program;
mod prove;
mod sums;
mod tally;

use leakbench_emulator::{LANES, random};
use leakbench_isa::Term;
use leakbench_moments::Vectors;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

#[pyfunction]
fn simd_paths() -> Vec<&'static str> {
    Vectors::available().into_iter().map(Vectors::name).collect()
}

#[pyfunction]
fn uniform<'py>(
    py: Python<'py>,
    seed: u64,
    stream: u64,
    traces: PyReadonlyArray1<u64>,
    count: usize,
    highest: u64,
) -> PyResult<Bound<'py, PyArray2<u64>>> {
    let traces = traces.as_slice()?;
    let mut values = vec![0; traces.len() * count];
    py.detach(|| random::fill_uniform(seed, stream, traces, highest, &mut values));
    PyArray1::from_vec(py, values).reshape([traces.len(), count])
}

#[pymodule]
fn _engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("LANES", LANES)?;
    module.add("TERMS", Term::ALL.map(|(_, name, key)| (name, key)))?;
    module.add("Fault", module.py().get_type::<job::Fault>())?;
    module.add_class::<board::Chip>()?;
    module.add_class::<program::Program>()?;
    module.add_class::<job::Totals>()?;
    module.add_class::<coverage::Survey>()?;
    module.add_class::<coverage::Disclosures>()?;
    module.add_class::<tally::Tally>()?;
    module.add_class::<tally::Evaluation>()?;
    causes::register(module)?;
    module.add_function(wrap_pyfunction!(instruction::decode, module)?)?;
    sums::register(module)?;
    module.add_function(wrap_pyfunction!(prove::prove, module)?)?;
    module.add_function(wrap_pyfunction!(simd_paths, module)?)?;
    module.add_function(wrap_pyfunction!(uniform, module)?)
}
