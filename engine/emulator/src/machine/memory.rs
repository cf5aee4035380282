//! RAM and flash for all lanes. Each aligned word of RAM is one [`Word`].

use rustc_hash::FxHashMap;

use super::devices::Kept;
use crate::fault::Cause;
use crate::lanes::{LANES, Mask, Row, Simd, Word};
use crate::program::Image;

pub struct Memory<'p> {
    pub(super) image: &'p Image,
    /// The words that were written. A call touches few, so a new memory costs next to nothing.
    cells: Vec<Word>,
    /// The (region, index) of each cell.
    places: Vec<(usize, usize)>,
    /// For each word of each writable region, its cell's number from 1, or 0 if it has none.
    numbers: Vec<Vec<u32>>,
    pub(super) devices: FxHashMap<Kept, Word>,
}

impl<'p> Memory<'p> {
    pub fn new(image: &'p Image) -> Self {
        let sizes = image.regions.iter().map(|x| if x.writable { x.words.len() } else { 0 });
        let numbers = sizes.map(|size| vec![0; size]).collect();
        Self {
            image,
            cells: Vec::new(),
            places: Vec::new(),
            numbers,
            devices: FxHashMap::default(),
        }
    }

    /// Back to the image.
    pub fn restore(&mut self) {
        self.devices.clear();
        self.cells.clear();
        for (region, index) in self.places.drain(..) {
            self.numbers[region][index] = 0;
        }
    }

    #[inline(always)]
    fn written(&self, region: usize, index: usize) -> Option<&Word> {
        self.cells.get((*self.numbers[region].get(index)? as usize).wrapping_sub(1))
    }

    /// The row at a place that the image has, or else the scalar.
    #[inline(always)]
    pub(super) fn row(&self, region: usize, index: usize) -> Result<&Row, u32> {
        let constant = || Err(self.image.regions[region].words[index]);
        self.written(region, index).map_or_else(constant, Word::row)
    }

    /// The aligned word that holds `address`.
    #[inline(always)]
    pub fn read(&self, address: u32) -> Option<Word> {
        let (region, index) = self.image.locate(address)?;
        let constant = || Word::same(self.image.regions[region].words[index]);
        Some(self.written(region, index).map_or_else(constant, Word::clone))
    }

    /// The cell that holds `address`.
    #[inline(always)]
    pub fn cell(&mut self, address: u32) -> Result<&mut Word, Cause> {
        let (region, index) = self.image.locate(address).ok_or(Cause::UnmappedWrite(address))?;
        let number = self.numbers[region].get_mut(index).ok_or(Cause::ReadOnly(address))?;
        if *number == 0 {
            self.cells.push(Word::same(self.image.regions[region].words[index]));
            self.places.push((region, index));
            *number = self.cells.len() as u32;
        }
        Ok(&mut self.cells[*number as usize - 1])
    }

    /// Those of `lanes` in which the word that holds `address` is not as it was loaded.
    pub fn changed(&self, v: Simd, address: u32, lanes: Mask) -> Mask {
        let Some((region, index)) = self.image.locate(address) else { return Mask::NONE };
        let original = self.image.regions[region].words[index];
        let cell = self.written(region, index);
        cell.map_or(Mask::NONE, |cell| v.filter(cell, lanes, move |word| word != original))
    }

    /// Writes each lane's row of `length` bytes. A single row serves all lanes.
    pub fn put(&mut self, v: Simd, address: u32, length: usize, rows: &[u8]) -> Result<(), Cause> {
        for (address, offset, count) in pieces(address, length) {
            let mut word = column(v, rows, length, offset, count);
            let cell = self.cell(address)?;
            if count < 4 {
                let shift = address % 4 * 8;
                let kept = !(((1 << (8 * count)) - 1) << shift);
                word = v.map2(cell, &word, move |old, new| old & kept | new << shift);
            }
            *cell = word;
        }
        Ok(())
    }

    /// The reverse of [`Self::put`], for as many lanes as there are rows.
    pub fn get(&self, address: u32, length: usize, rows: &mut [u8]) -> Result<(), Cause> {
        let read = |(address, _, _)| self.read(address).ok_or(Cause::UnmappedRead(address));
        let words = pieces(address, length).map(read).collect::<Result<Vec<_>, _>>()?;
        spread(&words, address as usize % 4, rows, length);
        Ok(())
    }
}

/// The word made of `count` bytes at `offset` in each row.
pub fn column(v: Simd, rows: &[u8], length: usize, offset: usize, count: usize) -> Word {
    let value = |row: &[u8]| match <[u8; 4]>::try_from(&row[offset..offset + count]) {
        Ok(bytes) => u32::from_le_bytes(bytes),
        Err(_) => row[offset..offset + count].iter().rfold(0, |x, &byte| x << 8 | u32::from(byte)),
    };
    if rows.len() == length {
        return Word::same(value(rows));
    }
    let mut word = Word::each(|lanes| {
        lanes.iter_mut().zip(rows.chunks_exact(length)).for_each(|(lane, row)| *lane = value(row));
    });
    v.narrow(&mut word, &Mask::first(rows.len() / length));
    word
}

/// Gives each lane's row the `length` bytes of `words` that follow the first `skipped`.
pub fn spread(words: &[Word], skipped: usize, rows: &mut [u8], length: usize) {
    let columns: Vec<_> = words.iter().map(Word::row).collect();
    let mut whole = vec![[0; 4]; words.len()];
    for (lane, row) in (0..LANES).zip(rows.chunks_exact_mut(length)) {
        for (bytes, column) in whole.iter_mut().zip(&columns) {
            *bytes = column.map_or_else(|same| same, |row| row[lane]).to_le_bytes();
        }
        row.copy_from_slice(&whole.as_flattened()[skipped..][..length]);
    }
}

/// Splits a span at word boundaries into (address, offset in the span, length).
fn pieces(start: u32, length: usize) -> impl Iterator<Item = (u32, usize, usize)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let address = start.wrapping_add(offset as u32);
        let count = (4 - address as usize % 4).min(length - offset);
        offset += count;
        (count > 0).then_some((address, offset - count, count))
    })
}
