//! Simplifies some bits without changing their distribution for any value of the secrets.
//!
//! Nodes are opened from the newest down, and a mask is used as soon as all that is newer than its
//! first use is open. So the work stays near the probes. Each operand of an open node is a row: an
//! XOR of nodes. The rules are changes of variable, as in maskVerif (Barthe et al., ESORICS 2019):
//!
//! 1. A uniform bit absorbs the terms that all its rows have in common.
//! 2. A permutation of a uniform number that nothing else uses is a uniform number.
//! 3. The digits of a uniform fraction that nothing else uses are all but uniform.
//! 4. When those are spent, a uniform bit absorbs the oldest of its rows.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashSet;

use super::MAX_NODES;
use crate::circuit::{Sum, View};
use crate::graph::{Bit, Class, Function, Graph, Id, Node, symmetric_difference, taint};
use crate::task::{Clock, Obstacle};

/// The owner of the probes' own rows.
const PROBE: Id = Id::MAX;
/// At the clock. Most turns are quicker than that.
const TURNS_PER_LOOK: u64 = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Closed,
    Open,
    /// A leaf of which all uses are known, or a number that has become one.
    Input,
    Dead,
}

#[derive(Default)]
struct Atom {
    id: Id,
    state: State,
    rows: Vec<u32>,
    /// The open nodes that use it other than in a row.
    holders: Vec<Id>,
    operands: Range<u32>,
    /// Whether it has absorbed a row under rule 4.
    spent: bool,
}

#[derive(Default)]
struct Row {
    sum: Sum,
    owner: Id,
    spent: bool,
}

/// Keeps its buffers from one use to the next.
pub struct Reducer {
    /// By node: one more than its place among the atoms, or zero.
    slots: Vec<u32>,
    atoms: Vec<Atom>,
    atom_count: usize,
    rows: Vec<Row>,
    row_count: usize,
    probe_rows: usize,
    closed: BinaryHeap<(u64, Id)>,
    retry: Vec<Id>,
    /// For each bit of a taint, how many closed nodes and leaves in use have it.
    counts: [u32; 64],
    taint: u64,
    /// The calls of the generator of which an inner value is in use, once all is open.
    exposed: Option<Vec<u32>>,
    /// What rule 3 may have changed the distribution by.
    pub distance: f64,
}

pub enum Reduced {
    Harmless,
    /// All is open, and no rule applies.
    Stuck,
    Stopped(Obstacle),
}

impl Reducer {
    pub fn new() -> Self {
        Self {
            slots: Vec::new(),
            atoms: Vec::new(),
            atom_count: 0,
            rows: Vec::new(),
            row_count: 0,
            probe_rows: 0,
            closed: BinaryHeap::new(),
            retry: Vec::new(),
            counts: [0; 64],
            taint: 0,
            exposed: None,
            distance: 0.0,
        }
    }

    /// Stops as soon as what is left has a taint that is `harmless`.
    pub fn reduce(
        &mut self,
        graph: &Graph,
        bits: &[Bit],
        harmless: impl Fn(u64) -> bool,
        clock: &mut Clock,
    ) -> Reduced {
        self.atoms[..self.atom_count].iter().for_each(|atom| self.slots[atom.id as usize] = 0);
        self.slots.resize(self.slots.len().max(graph.len()), 0);
        self.closed.clear();
        self.retry.clear();
        (self.atom_count, self.row_count, self.probe_rows) = (0, 0, bits.len());
        (self.counts, self.taint, self.exposed, self.distance) = ([0; 64], 0, None, 0.0);
        bits.iter().for_each(|&bit| self.add_row(graph, bit, PROBE));
        let mut turns = 0u64;
        while !harmless(self.taint) {
            turns += 1;
            if turns.is_multiple_of(TURNS_PER_LOOK) && !clock.has_time() {
                return Reduced::Stopped(Obstacle::Time);
            } else if let Some(id) = self.retry.pop() {
                self.absorb(graph, id);
            } else if self.atom_count > MAX_NODES {
                return Reduced::Stopped(Obstacle::Support);
            } else if let Some((_, id)) = self.closed.pop() {
                self.open(graph, id);
            } else if !self.sweep(graph, clock) {
                return Reduced::Stuck;
            }
        }
        Reduced::Harmless
    }

    /// What the bits at these positions have become.
    pub fn outputs(&self, positions: &[usize]) -> Vec<Sum> {
        positions.iter().map(|&k| self.rows[k].sum.clone()).collect()
    }

    /// The leaves that are still in use.
    pub fn leaves<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = Id> {
        let live = self.atoms[..self.atom_count].iter().filter(|atom| atom.is_used());
        live.map(|atom| atom.id).filter(|&id| graph.leaf(id).is_some())
    }

    /// Whether an input is uniform, and independent of all other inputs.
    pub fn is_uniform(&self, graph: &Graph, id: Id) -> bool {
        match graph.leaf(id).map(|leaf| leaf.class) {
            None | Some(Class::Uniform) => true,
            Some(Class::Drawn(call)) => match &self.exposed {
                Some(exposed) => !exposed.contains(&call),
                None => self.taint & taint::GENERATOR == 0,
            },
            _ => false,
        }
    }

    /// Groups the outputs so that, for given secrets, the groups are independent. Leaves out those
    /// that depend on no leaf with this taint.
    pub fn components(&self, graph: &Graph, wanted: u64) -> Vec<Vec<usize>> {
        let slot = |id: Id| self.slots[id as usize] as usize - 1;
        let mut live: Vec<_> =
            self.atoms[..self.atom_count].iter().filter(|x| x.is_used()).collect();
        live.sort_unstable_by_key(|atom| atom.id);
        let mut sets = UnionFind::new(self.atom_count + self.probe_rows);
        // Whether each atom, and then each output, is random, and whether it is wanted.
        let mut marks = vec![[false; 2]; self.atom_count + self.probe_rows];
        let mut join = |marks: &mut [[bool; 2]], user: usize, operand: Id| {
            let [random, is_wanted] = marks[slot(operand)];
            if random {
                sets.union(user, slot(operand));
            }
            marks[user] = [marks[user][0] | random, marks[user][1] | is_wanted];
        };
        for &Atom { id, state, ref operands, .. } in live {
            if state == State::Input {
                let is_wanted = graph.leaf(id).is_some() && graph.taint(id) & wanted != 0;
                marks[slot(id)] = [self.is_uniform(graph, id), is_wanted];
                continue;
            }
            let terms = operands.clone().flat_map(|row| &self.rows[row as usize].sum.terms);
            terms.for_each(|&term| join(&mut marks, slot(id), term));
            held(graph, id, |operand| join(&mut marks, slot(id), operand));
        }
        let outputs = self.rows[..self.probe_rows].iter().zip(self.atom_count..);
        for (row, user) in outputs.clone() {
            row.sum.terms.iter().for_each(|&term| join(&mut marks, user, term));
        }
        let (mut groups, mut seen) = (BTreeMap::<_, Vec<_>>::new(), FxHashSet::default());
        for (_, user) in outputs.filter(|(row, _)| seen.insert(&row.sum.terms)) {
            groups.entry(sets.find_mut(user)).or_default().push(user - self.atom_count);
        }
        let is_wanted = |group: &Vec<usize>| group.iter().any(|k| marks[self.atom_count + k][1]);
        let mut groups: Vec<_> = groups.into_values().filter(is_wanted).collect();
        groups.sort_unstable();
        groups
    }

    fn state(&self, id: Id) -> Option<State> {
        (self.slots[id as usize] != 0).then(|| self.atom(id).state)
    }

    fn atom(&self, id: Id) -> &Atom {
        &self.atoms[self.slots[id as usize] as usize - 1]
    }

    fn atom_mut(&mut self, id: Id) -> &mut Atom {
        &mut self.atoms[self.slots[id as usize] as usize - 1]
    }

    fn count(&mut self, graph: &Graph, id: Id, change: i32) {
        let mut left = graph.taint(id) & (taint::SENSITIVE | taint::GENERATOR);
        while left != 0 {
            let k = left.trailing_zeros() as usize;
            self.counts[k] = self.counts[k].wrapping_add_signed(change);
            self.taint = self.taint & !(1 << k) | u64::from(self.counts[k] > 0) << k;
            left &= left - 1;
        }
    }

    /// The atom of a node that is about to be used.
    fn acquire(&mut self, graph: &Graph, id: Id) -> &mut Atom {
        if self.slots[id as usize] == 0 {
            self.atom_count += 1;
            self.slots[id as usize] = self.atom_count as u32;
            self.atoms.resize_with(self.atoms.len().max(self.atom_count), Atom::default);
            let atom = self.atom_mut(id);
            (atom.id, atom.state, atom.operands, atom.spent) = (id, State::Closed, 0..0, false);
            atom.rows.clear();
            atom.holders.clear();
            let turn = match graph.node(id) {
                Node::Leaf => 2 * u64::from(graph.first_use(id).min(graph.len() as Id)),
                _ => 2 * u64::from(id) + 1,
            };
            self.closed.push((turn, id));
        }
        if !self.atom(id).is_used() {
            assert!(self.atom(id).state == State::Closed, "a node is used only by newer ones");
            self.count(graph, id, 1);
        }
        self.atom_mut(id)
    }

    fn add_row(&mut self, graph: &Graph, bit: Bit, owner: Id) {
        let number = self.row_count;
        self.row_count += 1;
        self.rows.resize_with(self.rows.len().max(self.row_count), Row::default);
        let (row, id) = (&mut self.rows[number], bit.id());
        (row.owner, row.spent, row.sum.inverted) = (owner, false, bit.inverted());
        row.sum.terms.clear();
        row.sum.terms.extend(graph.terms_of(&id));
        graph.terms_of(&id).iter().for_each(|&id| self.acquire(graph, id).rows.push(number as u32));
    }

    /// XORs the terms into each row.
    fn toggle(&mut self, graph: &Graph, rows: &[u32], terms: &[Id]) {
        let mut lost = Vec::new();
        for &row in rows {
            let old = std::mem::take(&mut self.rows[row as usize].sum.terms);
            let mut new = Vec::with_capacity(old.len() + terms.len());
            symmetric_difference(&old, terms, |id| new.push(id));
            self.rows[row as usize].sum.terms = new;
            for &id in terms {
                match old.binary_search(&id) {
                    Ok(_) => lost.push((id, Use::Row(row))),
                    Err(_) => self.acquire(graph, id).rows.push(row),
                }
            }
        }
        self.release(graph, lost);
    }

    /// Ends these uses, and those of the nodes that nothing uses then.
    fn release(&mut self, graph: &Graph, mut lost: Vec<(Id, Use)>) {
        while let Some((id, used)) = lost.pop() {
            let atom = self.atom_mut(id);
            let (list, entry) = match used {
                Use::Row(row) => (&mut atom.rows, row),
                Use::Held(holder) => (&mut atom.holders, holder),
            };
            list.swap_remove(list.iter().rposition(|&other| other == entry).expect("a known use"));
            match (atom.state, atom.is_used()) {
                (State::Input, true) => self.retry.push(id),
                (_, true) => {}
                (State::Open, false) => self.close(graph, id, State::Dead, &mut lost),
                (State::Input, false) if graph.leaf(id).is_none() => {}
                (_, false) => self.count(graph, id, -1),
            }
        }
    }

    /// An open node lets go of its operands.
    fn close(&mut self, graph: &Graph, id: Id, state: State, lost: &mut Vec<(Id, Use)>) {
        self.atom_mut(id).state = state;
        for row in self.atom(id).operands.clone() {
            lost.extend(self.rows[row as usize].sum.terms.drain(..).map(|id| (id, Use::Row(row))));
        }
        held(graph, id, |operand| lost.push((operand, Use::Held(id))));
    }

    fn open(&mut self, graph: &Graph, id: Id) {
        if !self.atom(id).is_used() {
            self.atom_mut(id).state = State::Dead;
            return;
        }
        let first = self.row_count as u32;
        match (graph.node(id), graph.call(id)) {
            (Node::Leaf, _) => {
                self.atom_mut(id).state = State::Input;
                return self.absorb(graph, id);
            }
            (Node::Xor(terms), _) => {
                let rows = self.atom(id).rows.clone();
                return self.toggle(graph, &rows, &[terms, &[id]].concat());
            }
            (Node::And(a, b), _) => [a, b].into_iter().for_each(|bit| self.add_row(graph, bit, id)),
            (_, Some(call)) => call.bits.iter().for_each(|&bit| self.add_row(graph, bit, id)),
            _ => {}
        }
        held(graph, id, |operand| self.acquire(graph, operand).holders.push(id));
        let operands = first..self.row_count as u32;
        (self.atom_mut(id).state, self.atom_mut(id).operands) = (State::Open, operands);
        self.count(graph, id, -1);
    }

    fn is_free(&self, graph: &Graph, id: Id) -> bool {
        self.atom(id).state == State::Input && self.is_uniform(graph, id)
    }

    /// Rules 1 and 2.
    fn absorb(&mut self, graph: &Graph, id: Id) {
        let atom = self.atom(id);
        match (&atom.rows[..], &atom.holders[..]) {
            _ if !self.is_free(graph, id) => {}
            ([first, others @ ..], []) => {
                let terms = |row: &u32| &self.rows[*row as usize].sum.terms;
                let in_all =
                    |term: &Id| others.iter().all(|x| terms(x).binary_search(term).is_ok());
                let common =
                    terms(first).iter().copied().filter(|term| *term != id && in_all(term));
                let common: Vec<_> = common.collect();
                if !common.is_empty() {
                    applied!(Absorption);
                    self.toggle(graph, &atom.rows.clone(), &common);
                }
            }
            ([], &[holder]) if graph.call(holder).is_some_and(|x| x.permutes.contains(&id)) => {
                applied!(Permutation);
                self.make_input(graph, holder);
            }
            _ => {}
        }
    }

    fn make_input(&mut self, graph: &Graph, id: Id) {
        let mut lost = Vec::new();
        self.close(graph, id, State::Input, &mut lost);
        self.release(graph, lost);
        self.retry.push(id);
    }

    /// With all nodes open, tries each rule on each input. Returns whether to go on.
    fn sweep(&mut self, graph: &Graph, clock: &mut Clock) -> bool {
        let class = |id| graph.leaf(id).map(|leaf| leaf.class);
        let calls = self.leaves(graph).filter_map(|id| match class(id) {
            Some(Class::Inner(call)) => Some(call),
            _ => None,
        });
        let ids: Vec<_> = self.atoms[..self.atom_count].iter().map(|atom| atom.id).collect();
        let mut exposed: Vec<_> = calls.collect();
        exposed.sort_unstable();
        exposed.dedup();
        if self.exposed.as_ref() != Some(&exposed) {
            self.exposed = Some(exposed);
            self.retry = ids;
            return true;
        }
        let mut changed = false;
        ids.iter().for_each(|&id| changed |= self.take_digits(graph, id));
        if !changed {
            for &id in &ids {
                if self.substitute(graph, id) {
                    changed = true;
                    if !clock.has_time() {
                        break;
                    }
                }
            }
        }
        if changed {
            self.retry = ids;
        }
        changed
    }

    /// Rule 3. Of 2^64 equal cases, n outcomes get as many as each other to within one, which is
    /// within n / 2^66 of uniform.
    fn take_digits(&mut self, graph: &Graph, id: Id) -> bool {
        let is_own = |row: u32| match self.rows[row as usize].sum.terms[..] {
            [bit] => {
                self.is_free(graph, bit)
                    && self.atom(bit).rows.len() == 1
                    && self.atom(bit).holders.is_empty()
            }
            _ => false,
        };
        let fraction = graph.call(id).is_some_and(|call| call.function == Function::Fraction);
        if !fraction
            || self.atom(id).state != State::Open
            || !self.atom(id).operands.clone().all(is_own)
        {
            return false;
        }
        let (digits, mut positions, mut outcomes) = (self.atom(id).holders.clone(), 0u64, 1);
        for &digit in &digits {
            match graph.call(digit).map(|call| &call.function) {
                Some(&Function::Digit { base, position }) if positions >> position & 1 == 0 => {
                    positions |= 1 << position;
                    outcomes = outcomes.max(base.pow(position + 1));
                }
                _ => return false,
            }
        }
        self.distance += outcomes as f64 / 2f64.powi(66);
        digits.into_iter().for_each(|digit| self.make_input(graph, digit));
        true
    }

    /// Rule 4. No term of the oldest row depends on the bit, or there would be an older row.
    fn substitute(&mut self, graph: &Graph, id: Id) -> bool {
        let atom = self.atom(id);
        let age = |row: &&u32| {
            (self.rows[**row as usize].owner, self.rows[**row as usize].sum.terms.len())
        };
        let Some(&oldest) = atom.rows.iter().min_by_key(age) else { return false };
        let row = &self.rows[oldest as usize];
        if !self.is_free(graph, id)
            || !atom.holders.is_empty()
            || atom.spent
            || row.spent
            || row.sum.terms.len() < 2
        {
            return false;
        }
        applied!(Substitution);
        let rest: Vec<_> = row.sum.terms.iter().copied().filter(|&term| term != id).collect();
        self.toggle(graph, &atom.rows.clone(), &rest);
        (self.atom_mut(id).spent, self.rows[oldest as usize].spent) = (true, true);
        true
    }
}

#[derive(Clone, Copy)]
enum Use {
    Row(u32),
    Held(Id),
}

impl Atom {
    fn is_used(&self) -> bool {
        !self.rows.is_empty() || !self.holders.is_empty()
    }
}

/// The operands that are no rows.
fn held(graph: &Graph, id: Id, mut visit: impl FnMut(Id)) {
    match (graph.node(id), graph.call(id)) {
        (Node::Part(whole, _), _) => visit(whole),
        (_, Some(call)) => call.on.iter().copied().for_each(visit),
        _ => {}
    }
}

/// Nodes inside a table are never opened, and are read as they are.
impl View for Reducer {
    fn cuts(&self, id: Id) -> bool {
        self.state(id) == Some(State::Input) && self.atom(id).is_used()
    }

    fn rewritten(&self, id: Id) -> Option<Vec<Sum>> {
        let rows = (self.state(id)? == State::Open).then(|| self.atom(id).operands.clone())?;
        (!rows.is_empty()).then(|| rows.map(|row| self.rows[row as usize].sum.clone()).collect())
    }
}
