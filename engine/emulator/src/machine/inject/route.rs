//! The steps of one run without faults, which are the places where a fault can fall.

use crate::fault::Cause;
use crate::leakage::{Observer, Visit};
use crate::step::{Action, Reg, Step, Transfer};

#[derive(Clone, Copy, Debug)]
pub struct Waypoint {
    pub address: u32,
    pub part: u8,
    /// Whether `d` and `e` are core or FPU registers other than the PC.
    pub writes: [bool; 2],
    /// The bytes that it loads into a register, and that it stores.
    pub loads: u8,
    pub stores: u8,
    /// Whether one of the chosen functions is running.
    pub within: bool,
}

/// For a job of one trace, and a window that is open throughout.
#[derive(Default)]
pub struct Route {
    pub waypoints: Vec<Waypoint>,
    within: bool,
    skipped: bool,
}

impl<'p> Observer<'p> for Route {
    /// The functions that open the window are the chosen ones.
    fn enter(&mut self, visit: &Visit<'_, 'p>) -> Result<(), Cause> {
        self.within = visit.group.in_window_function();
        Ok(())
    }

    fn begin(&mut self, step: &Step) {
        self.skipped &= step.part > 0;
    }

    fn condition(&mut self, _: &Step, passing: u32) {
        self.skipped = passing == 0;
    }

    fn end(&mut self, step: &Step) {
        let (loads, stores) = match step.action {
            _ if self.skipped => (0, 0),
            Action::Load(access) if access.transfer != Transfer::Table => (access.bytes, 0),
            Action::Store(access) => (0, access.bytes),
            _ => (0, 0),
        };
        self.waypoints.push(Waypoint {
            address: step.address,
            part: step.part,
            writes: [step.d, step.e].map(|reg| reg.is_data() && reg != Reg::PC && !self.skipped),
            loads,
            stores,
            within: self.within,
        });
    }
}
