//! Settles one set of probes: by a glance, by the rules, by counting, or by a sampled witness.

mod count;
mod reduce;
mod sample;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use leakbench_emulator::random::draw;
use rustc_hash::FxHashMap;

use crate::circuit::Circuit;
use crate::graph::{Bit, Class, Graph, Id, Origin, taint};
use crate::task::{Clock, Element, Obstacle, Property, Task, Witness};
use count::{Dependence, Kind};
use reduce::{Reduced, Reducer};
use sample::Setting;

const MAX_NODES: usize = 1 << 19;
/// How many groups of bits of one set are sampled.
const MAX_SAMPLED: usize = 4;

/// What a set of probes may depend on.
#[derive(Clone, Copy)]
pub enum Allowance {
    /// No secret. So any shares, if one of these sides is missing.
    Incomplete { sides: u64 },
    /// The `free` sides, and `count` more shares: of each input, or if `alike` the same of all.
    Shares { count: u32, free: u64, alike: bool },
}

impl Allowance {
    pub fn covers(self, taint: u64) -> bool {
        taint & taint::PLAIN == 0
            && match self {
                Self::Incomplete { sides } => taint & sides != sides,
                Self::Shares { count, free, .. } => {
                    (taint & taint::SIDES & !free).count_ones() <= count
                }
            }
    }

    fn covers_leaves(self, graph: &Graph, leaves: impl Iterator<Item = Id>) -> bool {
        let mut by_buffer = BTreeMap::<u16, u64>::new();
        for (id, leaf) in leaves.filter_map(|id| Some((id, graph.leaf(id)?))) {
            let alike = matches!(self, Self::Shares { alike: true, .. });
            *by_buffer.entry(if alike { 0 } else { leaf.origin.buffer }).or_default() |=
                graph.taint(id);
        }
        by_buffer.into_values().all(|taint| self.covers(taint))
    }
}

#[derive(Clone)]
pub enum Decision {
    /// To within this distance.
    Holds(f64),
    /// A witness's bits are positions among all those asked about, as (0, position).
    Fails(Vec<Witness>),
    Open(Obstacle),
}

pub struct Decider<'t> {
    task: &'t Task,
    pub clock: Clock<'t>,
    reducer: Reducer,
    counted: FxHashMap<(Circuit, Vec<Kind>), Option<Vec<Dependence>>>,
}

impl<'t> Decider<'t> {
    pub fn new(task: &'t Task, clock: Clock<'t>) -> Self {
        Self { task, clock, reducer: Reducer::new(), counted: FxHashMap::default() }
    }

    pub fn decide(&mut self, graph: &Graph, bits: &[Bit], allowance: Allowance) -> Decision {
        match self.settle(graph, bits, allowance, true) {
            // The few bits that a sample points to can often be counted.
            Decision::Fails(sampled) if !sampled[0].exact => {
                let mut few = vec![Bit::ZERO; bits.len()];
                sampled[0].bits.iter().for_each(|&(_, k)| few[k] = bits[k]);
                match self.settle(graph, &few, allowance, false) {
                    exact @ Decision::Fails(_) => exact,
                    _ => Decision::Fails(sampled),
                }
            }
            decision => decision,
        }
    }

    /// If the rules alone show that the bits keep to the allowance: to within which distance.
    pub fn by_rules(&mut self, graph: &Graph, bits: &[Bit], allowance: Allowance) -> Option<f64> {
        match self.apply_rules(graph, bits, allowance) {
            ControlFlow::Break(Decision::Holds(distance)) => Some(distance),
            _ => None,
        }
    }

    /// Either decides, or leaves the reducer with the same distributions to within a distance.
    fn apply_rules(
        &mut self,
        graph: &Graph,
        bits: &[Bit],
        allowance: Allowance,
    ) -> ControlFlow<Decision, f64> {
        let taint = graph.taint_of(bits);
        if allowance.covers(taint) {
            return ControlFlow::Break(Decision::Holds(0.0));
        } else if taint & taint::UNKNOWN != 0 {
            return ControlFlow::Break(Decision::Open(Obstacle::Approximation));
        }
        let reduced =
            self.reducer.reduce(graph, bits, |taint| allowance.covers(taint), &mut self.clock);
        let distance = 2.0 * self.reducer.distance;
        match reduced {
            Reduced::Stopped(obstacle) => ControlFlow::Break(Decision::Open(obstacle)),
            Reduced::Stuck if !allowance.covers_leaves(graph, self.reducer.leaves(graph)) => {
                ControlFlow::Continue(distance)
            }
            _ => ControlFlow::Break(Decision::Holds(distance)),
        }
    }

    fn settle(
        &mut self,
        graph: &Graph,
        bits: &[Bit],
        allowance: Allowance,
        sample: bool,
    ) -> Decision {
        let distance = match self.apply_rules(graph, bits, allowance) {
            ControlFlow::Break(decision) => return decision,
            ControlFlow::Continue(distance) => distance,
        };
        let probing = self.task.property == Property::Probing;
        let wanted = if probing { taint::PLAIN } else { taint::SENSITIVE };
        let (mut shown, mut possible) = (Vec::<(Id, Witness)>::new(), Vec::new());
        let (mut obstacle, mut large) = (Obstacle::Support, Vec::new());
        for positions in self.reducer.components(graph, wanted) {
            if !self.clock.has_time() {
                return Decision::Open(Obstacle::Time);
            }
            let outputs = self.reducer.outputs(&positions);
            let Some((circuit, inputs)) =
                Circuit::new(graph, &self.reducer, &outputs, 4 * MAX_NODES)
            else {
                return Decision::Open(Obstacle::Support);
            };
            let kinds: Vec<_> = inputs.iter().map(|&id| self.kind(graph, id)).collect();
            let truthful = inputs.iter().zip(&kinds).all(|(&id, &kind)| {
                kind != Kind::Known || graph.leaf(id).is_some_and(|leaf| leaf.class == Class::Known)
            });
            obstacle = if truthful { obstacle } else { Obstacle::Approximation };
            let found = count::is_feasible(&circuit).then(|| {
                let count =
                    |(x, kinds): &(_, Vec<_>)| count::dependences(graph, x, kinds, !probing);
                self.counted
                    .entry((circuit.clone(), kinds.clone()))
                    .or_insert_with_key(count)
                    .clone()
            });
            let Some(found) = found.flatten() else {
                possible.extend(inputs.iter().filter(|&&id| self.kind(graph, id) == Kind::Hidden));
                large.extend(
                    (truthful && large.len() < MAX_SAMPLED).then_some((circuit, inputs, positions)),
                );
                continue;
            };
            applied!(Counting);
            for dependence in found {
                let id = inputs[dependence.input];
                let is_new = |(other, _): &(Id, _)| share_of(graph, *other) != share_of(graph, id);
                possible.push(id);
                if truthful && gap(&dependence) > distance && shown.iter().all(is_new) {
                    shown.push((id, self.witness(graph, &inputs, &positions, dependence, true)));
                }
            }
            if !allowance.covers_leaves(graph, shown.iter().map(|(id, _)| *id)) {
                return Decision::Fails(shown.into_iter().map(|(_, witness)| witness).collect());
            }
        }
        if allowance.covers_leaves(graph, possible.into_iter()) {
            return Decision::Holds(distance);
        }
        let sampled =
            large.iter().filter(|_| probing && sample).find_map(|(circuit, inputs, positions)| {
                let dependence = sample::difference(graph, circuit, &self.settings(graph, inputs))?;
                Some(self.witness(graph, inputs, positions, dependence, false))
            });
        sampled.map_or(Decision::Open(obstacle), |witness| Decision::Fails(vec![witness]))
    }

    fn kind(&self, graph: &Graph, id: Id) -> Kind {
        match graph.leaf(id).map(|leaf| leaf.class) {
            Some(Class::Secret | Class::Share) => Kind::Hidden,
            _ if self.reducer.is_uniform(graph, id) => Kind::Uniform,
            _ => Kind::Known,
        }
    }

    /// Sets each input that is not uniform to its part of an element.
    fn setting(
        &self,
        graph: &Graph,
        inputs: &[Id],
        element: impl Fn(Kind, Origin) -> Option<u64>,
    ) -> Setting {
        let value = |&id: &Id| {
            let (kind, leaf) = (self.kind(graph, id), graph.leaf(id)?);
            let element = (kind != Kind::Uniform).then(|| element(kind, leaf.origin))??;
            Some((element >> leaf.origin.shift) % leaf.range)
        };
        inputs.iter().map(value).collect()
    }

    /// The secrets to try: the examples, the extremes and two others.
    fn settings(&self, graph: &Graph, inputs: &[Id]) -> Vec<Setting> {
        let examples =
            self.task.buffers.iter().map(|buffer| buffer.examples.len()).max().unwrap_or(0);
        let choose = |choice: usize, kind, origin: Origin| {
            let buffer = &self.task.buffers[usize::from(origin.buffer)];
            let choice = if kind == Kind::Known { 0 } else { choice };
            let drawn = draw(draw(choice as u64, origin.buffer.into()), origin.element.into());
            match (buffer.examples.get(choice), choice.checked_sub(examples)) {
                (Some(example), _) => example[origin.element as usize],
                (_, Some(0)) => 0,
                (_, Some(1)) => (buffer.below - 1) as u64,
                _ => (u128::from(drawn) % buffer.below) as u64,
            }
        };
        (0..examples + 4)
            .map(|n| self.setting(graph, inputs, |kind, x| Some(choose(n, kind, x))))
            .collect()
    }

    fn witness(
        &self,
        graph: &Graph,
        inputs: &[Id],
        positions: &[usize],
        found: Dependence,
        exact: bool,
    ) -> Witness {
        let mut elements = BTreeMap::<Element, [u64; 2]>::new();
        for (k, &id) in
            inputs.iter().enumerate().filter(|(_, id)| self.kind(graph, **id) != Kind::Uniform)
        {
            let origin = graph.leaf(id).expect("only a uniform input may be no leaf").origin;
            let values = elements.entry(element_of(origin)).or_default();
            values.iter_mut().zip(&found.values).for_each(|(all, x)| *all |= x[k] << origin.shift);
        }
        let bits = found.outputs.iter().map(|&output| (0, positions[output])).collect();
        Witness { inputs: elements.into_iter().collect(), bits, counts: found.counts, exact }
    }

    /// Which of the witness's two inputs a t-test on the weight of these bits tells from random ones.
    pub fn visible_with(
        &mut self,
        graph: &Graph,
        bits: &[Bit],
        witness: &Witness,
    ) -> Option<usize> {
        let Reduced::Stuck = self.reducer.reduce(graph, bits, |_| false, &mut self.clock) else {
            return None;
        };
        let outputs = self.reducer.outputs(&Vec::from_iter(0..bits.len()));
        let (circuit, inputs) = Circuit::new(graph, &self.reducer, &outputs, MAX_NODES)?;
        let given = BTreeMap::from_iter(witness.inputs.iter().copied());
        let named = BTreeSet::from_iter(given.keys().map(|element| element.buffer));
        let value = |k: usize, origin: Origin| {
            let unnamed = named.contains(&origin.buffer.into()).then_some(0);
            given.get(&element_of(origin)).map(|values| values[k]).or(unnamed)
        };
        let fixed = [0, 1].map(|k| self.setting(graph, &inputs, |_, origin| value(k, origin)));
        let random =
            self.setting(graph, &inputs, |kind, x| value(0, x).filter(|_| kind == Kind::Known));
        sample::most_visible(graph, &circuit, &fixed, &random)
    }
}

fn element_of(origin: Origin) -> Element {
    let (buffer, index) = (origin.buffer.into(), origin.element as usize);
    Element { buffer, share: origin.share.map(usize::from), index }
}

fn share_of(graph: &Graph, id: Id) -> Option<(u16, Option<u8>)> {
    graph.leaf(id).map(|leaf| (leaf.origin.buffer, leaf.origin.share))
}

/// The statistical distance between the two distributions.
fn gap(dependence: &Dependence) -> f64 {
    let mut differences = BTreeMap::<u128, i64>::new();
    for (counts, sign) in dependence.counts.iter().zip([1, -1]) {
        counts
            .iter()
            .for_each(|&(x, count)| *differences.entry(x).or_default() += sign * count as i64);
    }
    let cases: u64 = dependence.counts[0].iter().map(|(_, count)| count).sum();
    differences.values().map(|difference| difference.abs()).sum::<i64>() as f64 / (2 * cases) as f64
}
