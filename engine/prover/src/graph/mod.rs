//! Every bit as an expression of the inputs. A node's operands are older than it.

mod words;

use std::hash::BuildHasher;
use std::ops::Not;
use std::rc::Rc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use words::{Bits, constant, extend, inverse, significant, value};

pub type Id = u32;

/// A node, or its complement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Bit(u32);

impl Bit {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    pub fn new(id: Id, inverted: bool) -> Self {
        Self(id << 1 | u32::from(inverted))
    }

    pub fn id(self) -> Id {
        self.0 >> 1
    }

    pub fn inverted(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn known(self) -> Option<bool> {
        (self.id() == 0).then_some(self.inverted())
    }

    pub fn flipped(self, flip: bool) -> Self {
        Self(self.0 ^ u32::from(flip))
    }
}

impl Not for Bit {
    type Output = Self;
    fn not(self) -> Self {
        self.flipped(true)
    }
}

/// What a node may depend on.
pub mod taint {
    /// Bit i stands for share i of any secret.
    pub const SIDES: u64 = u32::MAX as u64;
    /// A secret other than through its shares.
    pub const PLAIN: u64 = 1 << 32;
    pub const SENSITIVE: u64 = SIDES | PLAIN;
    /// A random or a known input.
    pub const VARIES: u64 = 1 << 33;
    /// The mask generator's inner state.
    pub const GENERATOR: u64 = 1 << 34;
    /// An unknown function of the masks.
    pub const UNKNOWN: u64 = 1 << 35;
    /// A number, by few enough gates to tabulate. This is a hint only.
    pub const NUMERIC: u64 = 1 << 36;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Secret,
    /// Under non-interference, where shares are the inputs.
    Share,
    Known,
    Uniform,
    /// A value inside this call of the generator.
    Inner(u32),
    /// One that the generator has returned: uniform, unless an inner value of that call is seen.
    Drawn(u32),
    Unknown,
}

/// The place of an input in its buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub buffer: u16,
    pub share: Option<u8>,
    pub element: u32,
    pub shift: u8,
}

/// An input: a bit, or a number below `range`.
#[derive(Clone, Copy, Debug)]
pub struct Leaf {
    pub class: Class,
    pub range: u64,
    pub origin: Origin,
}

/// Of the values of a call's `on`, and then of its `bits`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// The low 64 bits of the product of two halves of `bits`.
    Multiply,
    Divide {
        signed: bool,
    },
    /// `bits` plus or minus the number.
    SumMod {
        modulus: u64,
        subtract: bool,
    },
    /// One of the graph's `tabulated`, in which the first operand varies fastest.
    Tabulated {
        table: usize,
        ranges: Vec<u64>,
    },
    /// `bits`, as a fraction of 2^64 whose digits are taken.
    Fraction,
    Digit {
        base: u64,
        position: u32,
    },
    /// The words at these addresses. They are its `entries`, and it is `on` all that they are on.
    Table(Rc<[u32]>),
    Lookup,
}

/// A value of several bits, which follow it as its parts.
#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    pub on: Vec<Id>,
    pub bits: Bits,
    pub entries: Bits,
    pub width: usize,
    /// If it is a number, it is below this. Else zero.
    pub range: u64,
    /// Those of `on` of which it is a permutation, whatever its other operands are.
    pub permutes: Vec<Id>,
}

impl Call {
    pub fn new(function: Function, on: Vec<Id>, bits: Bits, width: usize) -> Self {
        Self { function, on, bits, entries: Vec::new(), width, range: 0, permutes: Vec::new() }
    }

    pub fn number(function: Function, on: Vec<Id>, bits: Bits, range: u64) -> Self {
        Self { range, ..Self::new(function, on, bits, width_of(range)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node<'a> {
    Zero,
    Leaf,
    /// In ascending order.
    Xor(&'a [Id]),
    And(Bit, Bit),
    Part(Id, u8),
    Call,
}

#[derive(Clone, Copy)]
enum Stored {
    Zero,
    Leaf(u32),
    Xor { start: u32, count: u8, sealed: bool },
    And(Bit, Bit),
    Part(Id, u8),
    Call(u32),
}

#[derive(Clone, Copy)]
struct Entry {
    node: Stored,
    taint: u64,
    /// No older node depends on this one.
    first_use: Id,
}

/// Longer sums keep their two operands whole, or a long linear layer would fill the memory.
const MAX_TERMS: usize = 12;

pub struct Graph {
    entries: Vec<Entry>,
    terms: Vec<Id>,
    leaves: Vec<Leaf>,
    calls: Vec<Call>,
    /// The operands and entries of all calls.
    call_bits: usize,
    pub tabulated: Vec<Vec<u16>>,
    unique: HashTable<Id>,
    /// The XOR of a sum before and after a product was merged into it, which a transition sees.
    added: FxHashMap<[Id; 2], Bit>,
    /// The counts of nodes and terms to which [`Self::forget`] goes back.
    kept: Option<(usize, usize)>,
}

pub fn width_of(range: u64) -> usize {
    (u64::BITS - (range - 1).leading_zeros()) as usize
}

impl Graph {
    pub fn new() -> Self {
        Self {
            entries: vec![Entry { node: Stored::Zero, taint: 0, first_use: 0 }],
            terms: Vec::new(),
            leaves: Vec::new(),
            calls: Vec::new(),
            call_bits: 0,
            tabulated: Vec::new(),
            unique: HashTable::new(),
            added: FxHashMap::default(),
            kept: None,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Its memory, counted in nodes.
    pub fn size(&self) -> usize {
        self.len() + self.call_bits / 16
    }

    pub fn node(&self, id: Id) -> Node<'_> {
        view(&self.entries, &self.terms, id)
    }

    pub fn leaf(&self, id: Id) -> Option<&Leaf> {
        let Stored::Leaf(index) = self.entries[id as usize].node else { return None };
        Some(&self.leaves[index as usize])
    }

    pub fn call(&self, id: Id) -> Option<&Call> {
        let Stored::Call(index) = self.entries[id as usize].node else { return None };
        Some(&self.calls[index as usize])
    }

    /// The bound of a number.
    pub fn range(&self, id: Id) -> Option<u64> {
        let leaf = self.leaf(id).map(|leaf| leaf.range);
        leaf.or(self.call(id).map(|call| call.range)).filter(|&range| range > 2)
    }

    pub fn taint(&self, id: Id) -> u64 {
        self.entries[id as usize].taint
    }

    pub fn taint_of(&self, bits: &[Bit]) -> u64 {
        bits.iter().fold(0, |all, bit| all | self.taint(bit.id()))
    }

    pub fn first_use(&self, id: Id) -> Id {
        self.entries[id as usize].first_use
    }

    pub fn operands(&self, id: Id, mut visit: impl FnMut(Id)) {
        match (self.node(id), self.call(id)) {
            (Node::Xor(terms), _) => terms.iter().copied().for_each(visit),
            (Node::And(a, b), _) => [a.id(), b.id()].into_iter().for_each(visit),
            (Node::Part(whole, _), _) => visit(whole),
            (_, Some(call)) => {
                let bits = call.bits.iter().map(|bit| bit.id());
                call.on.iter().copied().chain(bits).for_each(visit);
            }
            _ => {}
        }
    }

    /// An input below `range`: a leaf for each bit, or one for a number.
    pub fn input(&mut self, class: Class, range: u128, origin: Origin) -> Bits {
        let mut leaf = |range, shift| {
            let leaf = Leaf { class, range, origin: Origin { shift, ..origin } };
            self.leaves.push(leaf);
            self.push(Stored::Leaf(self.leaves.len() as u32 - 1), leaf_taint(&leaf))
        };
        if range.is_power_of_two() {
            return (0..range.ilog2() as u8).map(|k| Bit::new(leaf(2, k), false)).collect();
        }
        let number = leaf(range as u64, 0);
        self.parts(number, width_of(range as u64))
    }

    pub fn apply(&mut self, call: Call) -> Bits {
        let (width, entries) = (call.width, self.taint_of(&call.entries));
        self.call_bits += call.bits.len() + call.entries.len();
        self.calls.push(call);
        let id = self.push(Stored::Call(self.calls.len() as u32 - 1), entries);
        self.parts(id, width)
    }

    fn parts(&mut self, whole: Id, width: usize) -> Bits {
        let numeric = if self.range(whole).is_some() { taint::NUMERIC } else { 0 };
        (0..width as u8)
            .map(|k| Bit::new(self.push(Stored::Part(whole, k), numeric), false))
            .collect()
    }

    /// Makes these bits the share that completes a sharing: they count as side 0, and no sum opens
    /// them. They are the parts of the newest call, or else they are copied.
    pub fn seal(&mut self, bits: &[Bit]) -> Bits {
        let side = |taint: u64| taint & !taint::SENSITIVE | 1;
        if let Node::Part(whole, _) = self.node(bits[0].id()) {
            self.entries[whole as usize..].iter_mut().for_each(|x| x.taint = side(x.taint));
            return bits.to_vec();
        }
        let copy = |bit: &Bit| {
            self.terms.push(bit.id());
            let start = self.terms.len() as u32 - 1;
            let id = self.push(Stored::Xor { start, count: 1, sealed: true }, 0);
            self.entries[id as usize].taint = side(self.taint(id)) & !taint::NUMERIC;
            Bit::new(id, bit.inverted())
        };
        bits.iter().map(copy).collect()
    }

    pub fn reclassify(&mut self, id: Id, class: Class) {
        let Stored::Leaf(index) = self.entries[id as usize].node else { unreachable!("a leaf") };
        self.leaves[index as usize].class = class;
        self.entries[id as usize].taint = leaf_taint(&self.leaves[index as usize]);
    }

    /// Brings the taints up to date after [`Self::reclassify`], which changed none before `first`.
    pub fn retaint(&mut self, first: Id) {
        const CHANGING: u64 = taint::GENERATOR | taint::UNKNOWN | taint::VARIES;
        for id in first..self.len() as Id {
            let mut all = self.leaf(id).map_or(0, leaf_taint);
            self.operands(id, |operand| all |= self.taint(operand));
            self.entries[id as usize].taint = self.taint(id) & !CHANGING | all & CHANGING;
        }
    }

    pub fn give_up_numeric(&mut self, bits: &[Bit]) {
        for bit in bits {
            if !matches!(self.node(bit.id()), Node::Part(whole, _) if self.range(whole).is_some()) {
                self.entries[bit.id() as usize].taint &= !taint::NUMERIC;
            }
        }
    }

    /// Drops the gates made since the first call of this.
    pub fn forget(&mut self) {
        let (nodes, terms) = *self.kept.get_or_insert((self.len(), self.terms.len()));
        self.entries.truncate(nodes);
        self.terms.truncate(terms);
    }

    pub fn and(&mut self, a: Bit, b: Bit) -> Bit {
        match (a.min(b), a.max(b)) {
            (Bit::ZERO, _) => Bit::ZERO,
            (Bit::ONE, other) => other,
            _ if a == b => a,
            _ if a == !b => Bit::ZERO,
            (a, b) => Bit::new(self.intern(Node::And(a, b)), false),
        }
    }

    pub fn or(&mut self, a: Bit, b: Bit) -> Bit {
        !self.and(!a, !b)
    }

    /// In s ^ ~x u ^ x v, the two products meet as if they had been added first.
    pub fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        if let Some(added) = self.added.get(&[a.id().min(b.id()), a.id().max(b.id())]) {
            return added.flipped(a.inverted() != b.inverted());
        }
        for (sum, product) in [(a, b), (b, a)] {
            for other in self.opposite_products(sum.id(), product.id()) {
                if let Some(factored) = self.factor(other, product.id()) {
                    applied!(ProductsInASum);
                    let rest = self.plain_xor(sum, Bit::new(other, product.inverted()));
                    let total = self.plain_xor(rest, factored);
                    if self.kept.is_none() {
                        let added = product.flipped(sum.inverted() != total.inverted());
                        let (old, new) = (sum.id(), total.id());
                        self.added.insert([old.min(new), old.max(new)], added);
                    }
                    return total;
                }
            }
        }
        self.plain_xor(a, b)
    }

    /// Among several terms of `sum`, the products with the complement of a factor of `product`.
    fn opposite_products(&self, sum: Id, product: Id) -> Vec<Id> {
        let Node::And(x, y) = self.node(product) else { return Vec::new() };
        let is_opposite = |&term: &Id| match self.node(term) {
            Node::And(p, q) => term != sum && [p, q].iter().any(|&p| p == !x || p == !y),
            _ => false,
        };
        self.terms_of(&sum).iter().copied().filter(is_opposite).collect()
    }

    fn plain_xor(&mut self, a: Bit, b: Bit) -> Bit {
        let flip = a.inverted() != b.inverted();
        let (a, b) = (a.id().min(b.id()), a.id().max(b.id()));
        if a == 0 || a == b {
            return Bit::new(if a == b { 0 } else { b }, flip);
        }
        if let Some(factored) = self.factor(a, b) {
            return factored.flipped(flip);
        }
        // Beside a number a sum stays whole, so that it is one input of a tabulation.
        let numeric = (self.taint(a) | self.taint(b)) & taint::NUMERIC;
        let [left, right] = [&a, &b].map(|id| match self.taint(*id) & taint::NUMERIC == numeric {
            true => self.terms_of(id),
            false => std::slice::from_ref(id),
        });
        let (mut terms, mut count) = ([0; 2 * MAX_TERMS], 0);
        symmetric_difference(left, right, |id| {
            terms[count] = id;
            count += 1;
        });
        if count > MAX_TERMS {
            return self.sum(&[a, b]).flipped(flip);
        }
        self.sum(&terms[..count]).flipped(flip)
    }

    /// The XOR of nodes in ascending order.
    pub fn sum(&mut self, terms: &[Id]) -> Bit {
        let id = match *terms {
            [] => 0,
            [only] => only,
            _ => self.intern(Node::Xor(terms)),
        };
        Bit::new(id, false)
    }

    /// The nodes of which this one is the XOR.
    pub fn terms_of<'a>(&'a self, id: &'a Id) -> &'a [Id] {
        match (self.node(*id), self.entries[*id as usize].node) {
            (Node::Zero, _) => &[],
            (Node::Xor(terms), Stored::Xor { sealed: false, .. }) => terms,
            _ => std::slice::from_ref(id),
        }
    }

    /// x u ^ x v = x (u ^ v), and x u ^ ~x v = x (u ^ v) ^ v, where u and v have a term in common.
    fn factor(&mut self, a: Id, b: Id) -> Option<Bit> {
        let (Node::And(p, q), Node::And(r, s)) = (self.node(a), self.node(b)) else { return None };
        let pairings = [[p, q, r, s], [p, q, s, r], [q, p, r, s], [q, p, s, r]];
        let [x, u, other, v] = pairings.into_iter().find(|[x, u, other, v]| {
            let (u, v) = (u.id(), v.id());
            let [left, right] = [&u, &v].map(|id| self.terms_of(id));
            let shared =
                || left.iter().any(|id| *id == v || right.contains(id)) || right.contains(&u);
            x.id() == other.id() && shared()
        })?;
        applied!(Factoring);
        // Of r and b ^ r, it is r that must end up outside the product, to be absorbed.
        let is_part = self.is_part_of(u.id(), v.id());
        let [x, u, other, v] = if is_part { [other, v, x, u] } else { [x, u, other, v] };
        let difference = self.plain_xor(u, v);
        let product = self.and(x, difference);
        Some(if x == other { product } else { self.plain_xor(product, v) })
    }

    fn is_part_of(&self, part: Id, sum: Id) -> bool {
        let terms = self.terms_of(&sum);
        terms.contains(&part) || self.terms_of(&part).iter().all(|term| terms.contains(term))
    }

    fn intern(&mut self, node: Node) -> Id {
        let hash = FxBuildHasher.hash_one(node);
        if let Some(&id) = self.unique.find(hash, |&id| self.node(id) == node) {
            return id;
        }
        let stored = match node {
            Node::And(a, b) => Stored::And(a, b),
            Node::Xor(terms) => {
                let start = self.terms.len() as u32;
                self.terms.extend(terms);
                Stored::Xor { start, count: terms.len() as u8, sealed: false }
            }
            _ => unreachable!("only gates are shared"),
        };
        let id = self.push(stored, 0);
        if self.kept.is_none() {
            let rehash = |&id: &Id| FxBuildHasher.hash_one(view(&self.entries, &self.terms, id));
            self.unique.insert_unique(hash, id, rehash);
        }
        id
    }

    fn push(&mut self, node: Stored, mut taint: u64) -> Id {
        let id = self.len() as Id;
        let Self { entries, terms, calls, .. } = self;
        let mut used = |operand: Id| {
            let entry = &mut entries[operand as usize];
            entry.first_use = entry.first_use.min(id);
            taint |= entry.taint;
        };
        match node {
            Stored::Zero | Stored::Leaf(_) => {}
            Stored::Xor { start, count, .. } => {
                terms[start as usize..][..count.into()].iter().copied().for_each(used);
            }
            Stored::And(a, b) => [a.id(), b.id()].into_iter().for_each(used),
            Stored::Part(whole, _) => used(whole),
            Stored::Call(index) => {
                let Call { on, bits, .. } = &calls[index as usize];
                on.iter().copied().chain(bits.iter().map(|bit| bit.id())).for_each(used);
            }
        }
        entries.push(Entry { node, taint, first_use: Id::MAX });
        id
    }
}

fn view<'a>(entries: &[Entry], terms: &'a [Id], id: Id) -> Node<'a> {
    match entries[id as usize].node {
        Stored::Zero => Node::Zero,
        Stored::Leaf(_) => Node::Leaf,
        Stored::Xor { start, count, .. } => Node::Xor(&terms[start as usize..][..count.into()]),
        Stored::And(a, b) => Node::And(a, b),
        Stored::Part(whole, k) => Node::Part(whole, k),
        Stored::Call(_) => Node::Call,
    }
}

fn leaf_taint(leaf: &Leaf) -> u64 {
    match (leaf.class, leaf.origin.share) {
        (_, Some(side)) => 1 << side,
        (Class::Secret | Class::Share, None) => taint::PLAIN,
        (Class::Known | Class::Uniform | Class::Drawn(_), _) => taint::VARIES,
        (Class::Inner(_), _) => taint::GENERATOR,
        (Class::Unknown, _) => taint::UNKNOWN,
    }
}

/// Of two ascending lists.
pub fn symmetric_difference(mut a: &[Id], mut b: &[Id], mut emit: impl FnMut(Id)) {
    while let (Some(&x), Some(&y)) = (a.first(), b.first()) {
        if x != y {
            emit(x.min(y));
        }
        (a, b) = (&a[usize::from(x <= y)..], &b[usize::from(y <= x)..]);
    }
    a.iter().chain(b).copied().for_each(emit);
}
