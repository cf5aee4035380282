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
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyfunction]
fn simd_paths() -> Vec<&'static str> {
    Vectors::available().into_iter().map(Vectors::name).collect()
}

#[pyfunction]
#[pyo3(signature = (seed, stream, traces, count, highest, width = 8))]
fn uniform<'py>(
    py: Python<'py>,
    seed: u64,
    stream: u64,
    traces: PyReadonlyArray1<u64>,
    count: usize,
    highest: u64,
    width: u32,
) -> PyResult<Bound<'py, PyAny>> {
    let keys: Vec<_> = traces.as_slice()?.iter().map(|&x| random::key(seed, stream, x)).collect();
    macro_rules! of_type {
        ($type:ty) => {{
            let values = py.detach(|| random::uniform(&keys, count, highest, |x| x as $type));
            Ok(PyArray1::from_vec(py, values).reshape([keys.len(), count])?.into_any())
        }};
    }
    match width {
        1 if highest >> 8 == 0 => of_type!(u8),
        2 if highest >> 16 == 0 => of_type!(u16),
        4 if highest >> 32 == 0 => of_type!(u32),
        8 => of_type!(u64),
        _ => Err(PyValueError::new_err(format!("no type of {width} bytes holds {highest}"))),
    }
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
