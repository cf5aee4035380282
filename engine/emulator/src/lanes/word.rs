//! The content of a register, latch or memory cell in every lane.
//!
//! A value that all lanes agree on is a scalar. Any other is an immutable, shared row, so moves,
//! loads, stores and latches copy a pointer. Lanes outside the running group hold garbage.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Aligned, LANES};

pub type Row = [u32; LANES];

/// Two machine words, so that it travels in registers.
#[derive(Clone, Debug, Default)]
pub struct Word {
    row: Option<Rc<TaggedRow>>,
    /// The scalar in the low half, and the [`Self::writer`] in the high half.
    bits: u64,
}

#[derive(Debug)]
struct TaggedRow {
    /// Apart, so that the tag shares a cache line with the count of owners.
    lanes: Box<Aligned<u32>>,
    /// Pseudo-random bits that stand for the content; a scalar is its own tag. The tag of an XOR
    /// is the XOR of the tags, so pairs of words that differ alike have tags that do too.
    tag: u64,
}

/// Rows are reused newest first, while they are still in the cache.
struct Pool {
    free: Vec<Rc<TaggedRow>>,
    tags_made: u64,
}

impl Pool {
    #[inline(always)]
    fn new_tag(&mut self) -> u64 {
        self.tags_made += 1;
        crate::random::draw(0, self.tags_made)
    }
}

thread_local! {
    static POOL: RefCell<Pool> = const { RefCell::new(Pool { free: Vec::new(), tags_made: 0 }) };
}

impl Word {
    pub const ZERO: Self = Self::same(0);

    #[inline(always)]
    pub const fn same(value: u32) -> Self {
        Self { row: None, bits: value as u64 }
    }

    /// A new row, which `fill` must write in full.
    #[inline(always)]
    pub fn each(fill: impl FnOnce(&mut Row)) -> Self {
        let (mut row, tag) = Self::blank();
        let blank = Rc::get_mut(&mut row).expect("a blank row has one owner");
        blank.tag = tag;
        fill(&mut blank.lanes.0);
        Self { row: Some(row), bits: 0 }
    }

    #[inline(never)]
    fn blank() -> (Rc<TaggedRow>, u64) {
        #[cold]
        #[inline(never)]
        fn allocate() -> Rc<TaggedRow> {
            Rc::new(TaggedRow { lanes: Box::new(Aligned([0; LANES])), tag: 0 })
        }
        POOL.with_borrow_mut(|pool| (pool.free.pop().unwrap_or_else(allocate), pool.new_tag()))
    }

    #[inline(always)]
    fn unshared(&mut self) -> Option<&mut TaggedRow> {
        self.row.as_mut().and_then(Rc::get_mut)
    }

    /// The row, or else the scalar.
    #[inline(always)]
    pub fn row(&self) -> Result<&Row, u32> {
        self.row.as_deref().map(|row| &row.lanes.0).ok_or(self.bits as u32)
    }

    #[inline(always)]
    pub fn scalar(&self) -> Option<u32> {
        self.row().err()
    }

    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u32 {
        self.row().map_or_else(|value| value, |row| row[lane])
    }

    /// The row, to change some lanes of: a copy if it is shared, and a new one for a scalar.
    pub fn row_mut(&mut self) -> &mut Row {
        if self.unshared().is_none() {
            let mut copy = Self::each(|row| match self.row() {
                Ok(old) => *row = *old,
                Err(same) => row.fill(same),
            });
            std::mem::swap(&mut self.row, &mut copy.row);
        }
        let row = self.unshared().expect("the row has one owner");
        row.tag = POOL.with_borrow_mut(Pool::new_tag);
        &mut row.lanes.0
    }

    /// Whether both are the same scalar or the very same row.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        match (&self.row, &other.row) {
            (Some(a), Some(b)) => Rc::ptr_eq(a, b),
            (None, None) => self.bits as u32 == other.bits as u32,
            _ => false,
        }
    }

    #[inline(always)]
    fn tag(&self) -> u64 {
        self.row.as_ref().map_or(u64::from(self.bits as u32), |row| row.tag)
    }

    /// The XOR of the two if it is known to be a scalar, and else its tag. Two different XORs
    /// have the same tag with probability 2^-64.
    #[inline(always)]
    pub fn difference(&self, other: &Self) -> Result<u32, u64> {
        if self.row.is_none() & other.row.is_none() {
            return Ok((self.bits ^ other.bits) as u32);
        }
        match self.tag() ^ other.tag() {
            0 => Ok(0),
            tag => Err(tag),
        }
    }

    /// Marks this new word as the XOR of `a` and `b`, which it must be.
    #[inline(always)]
    pub(super) fn xor_of(mut self, a: &Self, b: &Self) -> Self {
        if let Some(row) = self.unshared() {
            row.tag = a.tag() ^ b.tag();
        }
        self
    }

    /// The address of the instruction that put the word where it is, with bit 0 set; else even.
    #[inline(always)]
    pub fn writer(&self) -> u32 {
        (self.bits >> 32) as u32
    }

    #[inline(always)]
    pub fn set_writer(&mut self, writer: u32) {
        self.bits = u64::from(self.bits as u32) | u64::from(writer) << 32;
    }

    #[inline(always)]
    pub fn written_by(mut self, address: u32) -> Self {
        self.set_writer(address | 1);
        self
    }
}

impl leakbench_isa::Value for Word {
    const ZERO: Self = Self::ZERO;

    #[inline(always)]
    fn written_by(self, address: u32) -> Self {
        self.written_by(address)
    }

    fn half(&self, top: bool) -> Self {
        let cut = |value: u32| (value >> (16 * u32::from(top))) as i16 as u32;
        match self.row() {
            Ok(row) => Self::each(|out| *out = row.map(cut)),
            Err(value) => Self::same(cut(value)),
        }
    }
}

impl Drop for Word {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn recycle(row: Rc<TaggedRow>) {
            POOL.with_borrow_mut(|pool| pool.free.push(row));
        }
        if let Some(row) = self.row.take()
            && Rc::strong_count(&row) == 1
        {
            recycle(row);
        }
    }
}
