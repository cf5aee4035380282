//! What can be probed, without what merely repeats something else.

use std::collections::BTreeMap;

use leakbench_isa::Term;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::circuit::{Circuit, sums};
use crate::execute::Execution;
use crate::graph::{Bit, Bits, Graph, Id, taint};
use crate::task::{Probe, Property, Site};

/// A probe, and the bits that it sees. Lanes that repeat another are zero.
pub struct Target {
    pub probe: Probe,
    pub bits: Bits,
}

pub struct Targets {
    /// What the attacker sees without a probe.
    pub unprobed: Vec<Target>,
    pub steps: Vec<Target>,
    pub outputs: Vec<Target>,
    /// A transition inside the generator, in which the makings of two masks may meet.
    pub in_generator: Option<Probe>,
    /// The most lanes that one stands for.
    pub lanes: u32,
}

impl Targets {
    pub fn new(execution: &mut Execution, property: Property) -> Self {
        let mut unprobed = unprobed(execution, property);
        let mut outputs = outputs(execution, property);
        // The generator is taken to be ideal: a value of its own tells no more than a mask does.
        let (own, mut steps): (Vec<_>, _) = steps(execution).into_iter().partition(|target| {
            let taint = execution.graph.taint_of(&target.bits);
            taint & (taint::GENERATOR | taint::SENSITIVE) == taint::GENERATOR
        });
        let is_value = |probe: &Probe| matches!(probe, Probe::Step(x) if x.term == Term::Value);
        let in_generator = own.into_iter().map(|target| target.probe).find(|x| !is_value(x));
        let mut all = Vec::from_iter(unprobed.iter_mut().chain(&mut steps).chain(&mut outputs));
        let lanes = drop_repeated_lanes(&execution.graph, &mut all);
        let mut seen = FxHashSet::default();
        steps.retain(|target| {
            let mut ids = Vec::from_iter(target.varying().map(|(_, bit)| bit.id()));
            ids.sort_unstable();
            ids.dedup();
            !ids.is_empty() && seen.insert(ids)
        });
        Self { unprobed, steps, outputs, in_generator, lanes }
    }
}

impl Target {
    /// The bits that are no constants, with their positions.
    pub fn varying(&self) -> impl Iterator<Item = (usize, Bit)> {
        self.bits.iter().copied().enumerate().filter(|(_, bit)| bit.known().is_none())
    }
}

pub fn bits_of<'t>(targets: impl IntoIterator<Item = &'t Target>) -> Bits {
    targets.into_iter().flat_map(Target::varying).map(|(_, bit)| bit).collect()
}

fn unprobed(execution: &Execution, property: Property) -> Vec<Target> {
    let (bits, site) = execution.record.path.clone();
    let mut targets = Vec::from_iter(site.map(|site| Target { probe: Probe::Path(site), bits }));
    if property != Property::Probing {
        for (bits, writer) in execution.leftovers.iter().cloned() {
            targets.push(Target { probe: Probe::Leftover(writer), bits });
        }
    }
    targets
}

fn steps(execution: &mut Execution) -> Vec<Target> {
    let Execution { graph, record, .. } = execution;
    let target = |(pairs, site): &(_, Site)| Target {
        probe: Probe::Step(site.clone()),
        bits: record.bits(graph, pairs),
    };
    record.probes.iter().map(target).collect()
}

/// Each share of each output. Under PINI, one probe sees a share of all outputs.
fn outputs(execution: &Execution, property: Property) -> Vec<Target> {
    if property == Property::Probing {
        return Vec::new();
    }
    let mut shares = BTreeMap::<_, Bits>::new();
    for (number, output) in execution.outputs.iter().enumerate() {
        let buffer = (property != Property::Pini).then_some(number);
        for (share, bits) in output.iter().enumerate() {
            shares.entry((buffer, share)).or_default().extend(bits);
        }
    }
    let target = |((buffer, share), bits)| Target { probe: Probe::Output { buffer, share }, bits };
    shares.into_iter().map(target).collect()
}

/// Bits that share no input are independent. Where two such groups are the same circuit, on the same
/// kinds of input and in the same probes, one stands for both: 32 lanes cost as much as one.
/// Returns the most that one stands for.
fn drop_repeated_lanes(graph: &Graph, targets: &mut [&mut Target]) -> u32 {
    let mut sets = UnionFind::<Id>::new(graph.len());
    let mut used = vec![false; graph.len()];
    targets.iter().flat_map(|target| &target.bits).for_each(|bit| used[bit.id() as usize] = true);
    let mut tied = false;
    for id in (1..graph.len() as Id).rev() {
        if used[id as usize] {
            tied |= graph.taint(id) & taint::GENERATOR != 0;
            graph.operands(id, |operand| {
                used[operand as usize] = true;
                sets.union(id, if operand == 0 { id } else { operand });
            });
        }
    }
    // An inner value of the generator ties its outputs together, in a way that no gate shows.
    if tied {
        return 1;
    }
    let mut groups = FxHashMap::<Id, Vec<(usize, usize)>>::default();
    for (number, target) in targets.iter().enumerate() {
        for (k, bit) in target.varying() {
            groups.entry(sets.find_mut(bit.id())).or_default().push((number, k));
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_unstable();
    let mut shapes = FxHashMap::default();
    for places in groups {
        // A constant added to a probed bit hides nothing.
        let bits: Bits = places
            .iter()
            .map(|&(number, k)| Bit::new(targets[number].bits[k].id(), false))
            .collect();
        let Some((circuit, inputs)) = Circuit::new(graph, &|_| false, &sums(&bits), 1 << 20) else {
            continue;
        };
        let label = |&id: &Id| {
            graph.leaf(id).map(|leaf| (leaf.class, leaf.origin.buffer, leaf.origin.share))
        };
        let owners = Vec::from_iter(places.iter().map(|&(number, _)| number));
        let count =
            shapes.entry((circuit, Vec::from_iter(inputs.iter().map(label)), owners)).or_insert(0);
        *count += 1;
        if *count > 1 {
            applied!(RepeatedLanes);
            places.iter().for_each(|&(number, k)| targets[number].bits[k] = Bit::ZERO);
        }
    }
    shapes.into_values().max().unwrap_or(1)
}
