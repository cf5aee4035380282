//! The content of a register, latch or memory cell in every lane.
//!
//! A value that all lanes agree on is a scalar. Any other is an immutable, shared row, so moves,
//! loads, stores and latches copy a pointer. Lanes outside the running group hold garbage.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Aligned, LANES};

pub type Row = [u32; LANES];

#[derive(Clone, Debug, Default)]
pub struct Word {
    row: Option<Rc<Aligned<u32>>>,
    /// The scalar or, for a row, a serial number that identifies its content.
    bits: u32,
    /// The address of the instruction that put the word where it is, with bit 0 set; else even.
    pub writer: u32,
}

/// Rows are reused newest first, while they are still in the cache.
struct Pool {
    free: Vec<Rc<Aligned<u32>>>,
    serial: u32,
}

thread_local! {
    static POOL: RefCell<Pool> = const { RefCell::new(Pool { free: Vec::new(), serial: 0 }) };
}

impl Word {
    pub const ZERO: Self = Self::same(0);
    /// Serial numbers stop here, and rows that carry this one are not identified by it.
    const LAST_SERIAL: u32 = i32::MAX as u32;

    #[inline(always)]
    pub const fn same(value: u32) -> Self {
        Self { row: None, bits: value, writer: 0 }
    }

    /// A new row, which `fill` must write in full.
    #[inline(always)]
    pub fn each(fill: impl FnOnce(&mut Row)) -> Self {
        let mut word = Self::blank();
        fill(word.unshared().expect("a blank row has one owner"));
        word
    }

    #[inline(never)]
    fn blank() -> Self {
        POOL.with_borrow_mut(|pool| {
            pool.serial = (pool.serial + 1).min(Self::LAST_SERIAL);
            let row = pool.free.pop().unwrap_or_else(|| Rc::new(Aligned([0; LANES])));
            Self { row: Some(row), bits: pool.serial, writer: 0 }
        })
    }

    /// Starts serial numbers afresh. No row of this thread may be in use.
    pub(crate) fn restart_serials() {
        POOL.with_borrow_mut(|pool| pool.serial = 0);
    }

    #[inline(always)]
    fn unshared(&mut self) -> Option<&mut Row> {
        self.row.as_mut().and_then(Rc::get_mut).map(|row| &mut row.0)
    }

    /// The row, or else the scalar.
    #[inline(always)]
    pub fn row(&self) -> Result<&Row, u32> {
        self.row.as_deref().map(|row| &row.0).ok_or(self.bits)
    }

    #[inline(always)]
    pub fn scalar(&self) -> Option<u32> {
        self.row().err()
    }

    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u32 {
        self.row().map_or_else(|value| value, |row| row[lane])
    }

    /// Changes one lane, copying the row first if it is shared.
    pub fn set_lane(&mut self, lane: usize, value: u32) {
        if let Some(row) = self.unshared() {
            row[lane] = value;
            self.bits = Self::LAST_SERIAL;
        } else if self.lane(lane) != value {
            *self = Self::each(|row| {
                *row = self.row().map_or_else(|same| [same; LANES], |old| *old);
                row[lane] = value;
            });
        }
    }

    /// Whether both are the same scalar or the very same row.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        match (&self.row, &other.row) {
            (Some(a), Some(b)) => Rc::ptr_eq(a, b),
            (None, None) => self.bits == other.bits,
            _ => false,
        }
    }

    /// A non-zero key that identifies this row paired with `other`, in either order.
    #[inline(always)]
    pub fn pair_key(&self, other: &Self) -> Option<u64> {
        let (high, low) = match other.row {
            Some(_) => (self.bits.max(other.bits), self.bits.min(other.bits)),
            None => (self.bits, other.bits),
        };
        let key = u64::from(other.row.is_some()) << 63 | u64::from(high) << 32 | u64::from(low);
        (high != Self::LAST_SERIAL).then_some(key)
    }

    #[inline(always)]
    pub fn written_by(mut self, address: u32) -> Self {
        self.writer = address | 1;
        self
    }
}

impl Drop for Word {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn recycle(row: Rc<Aligned<u32>>) {
            POOL.with_borrow_mut(|pool| pool.free.push(row));
        }
        if let Some(row) = self.row.take()
            && Rc::strong_count(&row) == 1
        {
            recycle(row);
        }
    }
}
