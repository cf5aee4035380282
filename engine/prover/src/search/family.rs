//! Many sets of probes at once. If all their probes together keep to an allowance, so does each
//! set; otherwise the family is split. The idea is that of Barthe et al. (EUROCRYPT 2015).

use leakbench_isa::Term;

use super::targets::Target;
use crate::graph::{Graph, Id, Node, taint};
use crate::task::Probe;

/// Probes of a kind tend to need the same shares. A wrong guess only costs time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    home: u32,
    instruction: (u32, Term),
}

/// All ways to take `count` probes from `pool`.
#[derive(Clone, Copy)]
struct Choice<'t> {
    count: usize,
    /// With the kind of each. Those of one kind are neighbours.
    pool: &'t [(Kind, Target)],
}

/// The sets that make each choice. The pools have no probe in common.
pub struct Family<'t>(Vec<Choice<'t>>);

impl<'t> Family<'t> {
    pub fn new(count: usize, pool: &'t [(Kind, Target)]) -> Self {
        Self(Vec::from_iter((count > 0).then_some(Choice { count, pool })))
    }

    pub fn sets(&self) -> u64 {
        let ways = self.0.iter().map(|choice| binomial(choice.pool.len(), choice.count));
        ways.fold(1, u64::saturating_mul)
    }

    pub fn probes(&self) -> impl Iterator<Item = &'t Target> {
        self.0.iter().flat_map(|choice| choice.pool).map(|(_, target)| target)
    }

    /// Families that together have the same sets, of which this must have several.
    pub fn split(&self) -> impl Iterator<Item = Self> {
        let spare = |&position: &usize| self.0[position].pool.len() - self.0[position].count;
        let widest = (0..self.0.len()).max_by_key(spare).expect("several sets");
        let Choice { count, pool } = self.0[widest];
        let (left, right) = pool.split_at(middle(pool));
        (0..=count).map(move |from_left| {
            let mut choices = self.0.clone();
            let halves = [(from_left, left), (count - from_left, right)];
            let used = halves.into_iter().filter(|&(count, _)| count > 0);
            choices.splice(widest..=widest, used.map(|(count, pool)| Choice { count, pool }));
            Self(choices)
        })
    }
}

/// Where the neighbours are least alike, and then nearest the half.
fn middle(pool: &[(Kind, Target)]) -> usize {
    let likeness = |&k: &usize| {
        let [left, right] = [pool[k - 1].0, pool[k].0];
        (left.home == right.home, left == right, k.abs_diff(pool.len() / 2))
    };
    (1..pool.len()).min_by_key(likeness).expect("several probes")
}

pub fn sorted_by_kind(graph: &Graph, steps: Vec<Target>) -> Vec<(Kind, Target)> {
    let homes = homes(graph);
    let with_kind = |target: Target| {
        let home = target.bits.iter().fold(0, |all, bit| all | homes[bit.id() as usize]);
        let Probe::Step(site) = &target.probe else { unreachable!("only steps are pooled") };
        (Kind { home, instruction: (site.address, site.term) }, target)
    };
    let mut sorted = Vec::from_iter(steps.into_iter().map(with_kind));
    sorted.sort_by_key(|(kind, _)| *kind);
    sorted
}

/// For each node, the sides to which it seems to belong. A sum belongs where all its terms do, so
/// a0 b0 ^ a0 b1 ^ r is on side 0.
fn homes(graph: &Graph) -> Vec<u32> {
    let mut homes = Vec::with_capacity(graph.len());
    for id in 0..graph.len() as Id {
        let (sides, mut any, mut all) = ((graph.taint(id) & taint::SIDES) as u32, 0, u32::MAX);
        graph.operands(id, |operand| match homes[operand as usize] {
            0 => {}
            home => (any, all) = (any | home, all & home),
        });
        homes.push(match graph.node(id) {
            _ if sides.count_ones() <= 1 => sides,
            Node::Xor(_) if all != 0 => all,
            _ => any,
        });
    }
    homes
}

pub fn binomial(of: usize, taken: usize) -> u64 {
    let step = |ways: u64, k| ways.saturating_mul(of.saturating_sub(k) as u64) / (k as u64 + 1);
    (0..taken).fold(1, step)
}
