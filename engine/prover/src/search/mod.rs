//! Goes through the sets of probes that a property speaks of.

mod family;
mod targets;

use leakbench_emulator::program::Program;
use leakbench_isa::Term;
use rustc_hash::FxHashSet;

use crate::decide::{Allowance, Decider, Decision};
use crate::execute::{Execution, execute};
use crate::graph::Graph;
use crate::task::{Clock, Obstacle, Outcome, Probe, Progress, Property, Refutation, Task};
use family::{Family, binomial, sorted_by_kind};
use targets::{Target, Targets, bits_of};

/// Sets are many, and most of those that fail share a cause with one of the first.
const MAX_FAILED_SETS: usize = 20;

struct Search<'a> {
    task: &'a Task,
    decider: Decider<'a>,
    outcome: Outcome,
    /// The most lanes that one stands for.
    lanes: u32,
}

pub fn prove(program: &Program, task: &Task, progress: Progress) -> Outcome {
    let mut execution = execute(program, task, progress);
    let Execution { ref graph, ref record, stopped, .. } = execution;
    let outcome = Outcome {
        steps: record.steps,
        nodes: graph.len(),
        probes: record.terms,
        sensitive: record.sensitive,
        stopped,
        ..Outcome::default()
    };
    let decider = Decider::new(task, Clock { progress, done: 0, total: 1 });
    let mut search = Search { task, decider, outcome, lanes: 1 };
    let finished = match (task.order, task.property) {
        (1, Property::Probing) => search.each_alone(&mut execution),
        _ => search.all_sets(&mut execution),
    };
    if !finished {
        search.outcome.stopped.get_or_insert((Obstacle::Time, None));
    }
    search.outcome
}

impl Search<'_> {
    /// Returns whether there was time. After a failure, the same term of the same instruction is
    /// not looked at again.
    fn each_alone(&mut self, execution: &mut Execution) -> bool {
        let Execution { graph, record, .. } = execution;
        let allowance = Allowance::Incomplete { sides: record.sides };
        self.outcome.sets = record.probes.len() as u64;
        let (mut held, mut failed) = (FxHashSet::default(), FxHashSet::default());
        for (pairs, site) in &record.probes {
            graph.forget();
            if !self.tick(1) {
                self.outcome.stopped.get_or_insert((Obstacle::Time, Some(site.address)));
                return false;
            } else if held.contains(pairs) {
                self.outcome.held += 1;
            } else if !failed.contains(&(site.address, site.term)) {
                let target =
                    Target { probe: Probe::Step(site.clone()), bits: record.bits(graph, pairs) };
                match self.check(graph, &[&target], allowance) {
                    true => held.insert(pairs),
                    false => failed.insert((site.address, site.term)),
                };
            }
        }
        let timing = |&(_, term): &(u32, Term)| matches!(term, Term::Timing | Term::DivideTiming);
        if let (bits, Some(site)) = record.path.clone()
            && !failed.iter().any(timing)
        {
            self.outcome.sets += 1;
            self.check(graph, &[&Target { probe: Probe::Path(site), bits }], allowance);
        }
        true
    }

    /// Smaller sets come first, and larger ones only while none is refuted. Returns whether there
    /// was time.
    fn all_sets(&mut self, execution: &mut Execution) -> bool {
        let Task { order, property, .. } = *self.task;
        let Targets { unprobed, steps, outputs, in_generator, lanes } =
            Targets::new(execution, property);
        let (graph, sides) = (&execution.graph, execution.record.sides);
        let sets = (1..=order).map(|size| binomial(steps.len() + outputs.len(), size));
        (self.lanes, self.outcome.sets) = (lanes, sets.fold(0, u64::saturating_add));

        if let Some(probe) = in_generator.filter(|_| order > 1) {
            self.outcome.sets += 1;
            self.outcome.open.push((vec![probe], Obstacle::Approximation));
        }

        // Each of these must hold by itself, and under non-interference with every set.
        let no_probes = allowance(property, 0, &[], sides);
        self.outcome.sets += unprobed.len() as u64;
        for target in &unprobed {
            self.check(graph, &[target], no_probes);
            if !self.tick(1) {
                return false;
            }
        }
        let always = Vec::from_iter(unprobed.iter().filter(|_| property != Property::Probing));
        if always.len() > 1 && self.failures() == 0 {
            self.outcome.sets += 1;
            self.check(graph, &always, no_probes);
        }

        let steps = sorted_by_kind(graph, steps);
        for size in 1..=order {
            if !self.outcome.refuted.is_empty() {
                break;
            }
            for shares in subsets(&outputs, size) {
                let inner = size - shares.len();
                let allowance = allowance(property, inner, &shares, sides);
                let given = [&always[..], &shares].concat();
                if !self.cover(graph, &given, &Family::new(inner, &steps), allowance) {
                    return false;
                }
            }
        }
        true
    }

    /// Checks each set of the family, together with `given`. Returns whether there was time.
    fn cover(
        &mut self,
        graph: &Graph,
        given: &[&Target],
        family: &Family,
        allowance: Allowance,
    ) -> bool {
        let sets = family.sets();
        if sets == 0 || self.failures() >= MAX_FAILED_SETS {
            return true;
        }
        let mut all = Vec::from_iter(family.probes());
        all.extend(given);
        if sets == 1 {
            self.check(graph, &all, allowance);
            return self.tick(1);
        }
        match self.decider.by_rules(graph, &bits_of(all), allowance) {
            Some(distance) => {
                applied!(Families);
                self.hold(sets, distance);
                self.tick(sets)
            }
            None => {
                self.tick(0)
                    && family.split().all(|part| self.cover(graph, given, &part, allowance))
            }
        }
    }

    fn hold(&mut self, sets: u64, distance: f64) {
        self.outcome.distance = self.outcome.distance.max(distance * f64::from(self.lanes));
        self.outcome.held = self.outcome.held.saturating_add(sets);
    }

    fn failures(&self) -> usize {
        self.outcome.refuted.len() + self.outcome.open.len() / 10
    }

    fn tick(&mut self, sets: u64) -> bool {
        let clock = &mut self.decider.clock;
        (clock.done, clock.total) = (clock.done.saturating_add(sets), self.outcome.sets);
        clock.has_time()
    }

    /// Notes what becomes of one set, and returns whether it holds.
    fn check(&mut self, graph: &Graph, set: &[&Target], allowance: Allowance) -> bool {
        let bits = bits_of(set.iter().copied());
        let probes = || Vec::from_iter(set.iter().map(|target| target.probe.clone()));
        match self.decider.decide(graph, &bits, allowance) {
            Decision::Holds(distance) => {
                self.hold(1, distance);
                return true;
            }
            Decision::Open(obstacle) => self.outcome.open.push((probes(), obstacle)),
            Decision::Fails(_) if probes().iter().any(is_overstated) => {
                self.outcome.open.push((probes(), Obstacle::Approximation));
            }
            Decision::Fails(mut witnesses) => {
                let by_t_test = self.task.property == Property::Probing
                    && matches!(probes()[..], [Probe::Step(_)]);
                let visible_with =
                    by_t_test.then(|| self.decider.visible_with(graph, &bits, &witnesses[0]));
                let mut places = Vec::new();
                for (number, target) in set.iter().enumerate() {
                    places.extend(target.varying().map(|(position, _)| (number, position)));
                }
                witnesses.iter_mut().flat_map(|x| &mut x.bits).for_each(|bit| *bit = places[bit.1]);
                let visible_with = visible_with.flatten();
                self.outcome.refuted.push(Refutation { probes: probes(), witnesses, visible_with });
            }
        }
        false
    }
}

/// The operands of a division stand for its cycles, and tell more than those do.
fn is_overstated(probe: &Probe) -> bool {
    matches!(probe, Probe::Step(site) | Probe::Path(site) if site.term == Term::DivideTiming)
}

/// All with up to `most` members.
fn subsets<T>(of: &[T], most: usize) -> Vec<Vec<&T>> {
    let mut subsets = vec![Vec::new()];
    for member in of {
        let with_room = subsets.iter().filter(|subset| subset.len() < most);
        let extended =
            Vec::from_iter(with_room.map(|subset| [&subset[..], &[member][..]].concat()));
        subsets.extend(extended);
    }
    subsets
}

/// For so many probes of steps, and these of outputs.
fn allowance(property: Property, inner: usize, outputs: &[&Target], sides: u64) -> Allowance {
    let (inner, outer) = (inner as u32, outputs.len() as u32);
    let free = outputs.iter().fold(0, |free, target| match target.probe {
        Probe::Output { share, .. } => free | 1 << share,
        _ => free,
    });
    match property {
        Property::Probing => Allowance::Incomplete { sides },
        Property::Ni => Allowance::Shares { count: inner + outer, free: 0, alike: false },
        Property::Sni => Allowance::Shares { count: inner, free: 0, alike: false },
        Property::Pini => Allowance::Shares { count: inner, free, alike: true },
    }
}
