//! Accesses whose address differs by lane: table look-ups, and the stores that build tables.

use super::memory::Memory;
use crate::fault::{Cause, Trap};
use crate::lanes::{LANES, Mask, Row, Simd, Word};

/// Tables of up to this many words take a faster path.
const SMALL: usize = 32;

/// The addresses of `lanes`, and one of those in all others, which would hold garbage.
fn confined(v: Simd, addresses: &Word, lanes: Mask) -> Word {
    if lanes.count() as usize == LANES {
        return addresses.clone();
    }
    v.select(&v.selector(lanes), addresses, &Word::same(addresses.lane(lanes.lowest())))
}

#[inline(always)]
fn same_word(a: u32, b: u32) -> bool {
    (a ^ b) < 4
}

/// The lanes of each word, if they name at most two, as an index that is a masked bit does.
/// With one word, both sets are all lanes.
fn two_words(v: Simd, addresses: &Word, lanes: Mask) -> Option<[Mask; 2]> {
    let alike = |among: Mask| {
        let chosen = addresses.lane(among.lowest());
        v.filter(addresses, among, move |address| same_word(address, chosen))
    };
    let ones = alike(lanes);
    let others = if ones == lanes { lanes } else { lanes - ones };
    (alike(others) == others).then_some([ones, others])
}

impl Memory<'_> {
    /// The aligned word at each lane's own address. Its writer is that of the lowest lane's cell.
    pub fn gather(&self, v: Simd, addresses: &Word, lanes: Mask) -> Result<Word, Trap> {
        let read = |lane| {
            let address = addresses.lane(lane);
            self.read(address).ok_or(Trap { cause: Cause::UnmappedRead(address), lane })
        };
        let mut word = if let Some([ones, others]) = two_words(v, addresses, lanes) {
            let (one, other) = (read(ones.lowest())?, read(others.lowest())?);
            let chosen = addresses.lane(ones.lowest());
            v.map3(
                addresses,
                &one,
                &other,
                move |address, a, b| if same_word(address, chosen) { a } else { b },
            )
        } else if let Ok(row) = confined(v, addresses, lanes).row()
            && let Some(word) = self.gather_within(v, row)
        {
            word
        } else {
            let mut word = Word::ZERO;
            let row = word.row_mut();
            for lane in lanes.iter() {
                row[lane] = read(lane)?.lane(lane);
            }
            word
        };
        word.set_writer(self.read(addresses.lane(lanes.lowest())).map_or(0, |cell| cell.writer()));
        Ok(word)
    }

    /// The fast way, if all addresses lie in one region.
    fn gather_within(&self, v: Simd, addresses: &Row) -> Option<Word> {
        let (lowest, highest) = v.run(
            &mut (),
            #[inline(always)]
            |()| addresses.iter().fold((u32::MAX, 0), |(low, high), &x| (low.min(x), high.max(x))),
        );
        let ((region, first), start) = (self.image.locate(lowest)?, lowest & !3);
        let (_, last) = self.image.locate(highest).filter(|last| last.0 == region)?;
        let offset = move |lane: usize| (addresses[lane].wrapping_sub(start) / 4) as usize;
        if !self.image.regions[region].writable {
            let words = &self.image.regions[region].words[first..=last];
            return Some(v.generate(move |lane| words[offset(lane).min(words.len() - 1)]));
        }
        if last - first >= SMALL {
            let value =
                |i| self.row(region, first + offset(i)).map_or_else(|same| same, |row| row[i]);
            return Some(Word::each(|row| (0..LANES).for_each(|i| row[i] = value(i))));
        }
        // Scalars are read from a row of zeros, so that the loop has no branch.
        let (mut rows, mut scalars) = ([&[0; LANES]; SMALL], [0; SMALL]);
        for (offset, index) in (first..=last).enumerate() {
            match self.row(region, index) {
                Ok(row) => rows[offset] = row,
                Err(scalar) => scalars[offset] = scalar,
            }
        }
        Some(Word::each(|row| {
            if scalars == [0; SMALL] {
                (0..LANES).for_each(|i| row[i] = rows[offset(i) % SMALL][i]);
            } else {
                (0..LANES)
                    .for_each(|i| row[i] = rows[offset(i) % SMALL][i] | scalars[offset(i) % SMALL]);
            }
        }))
    }

    /// [`Self::gather`] on behalf of a store.
    pub fn gather_for_write(&self, v: Simd, addresses: &Word, lanes: Mask) -> Result<Word, Trap> {
        self.gather(v, addresses, lanes).map_err(|Trap { lane, .. }| Trap {
            cause: Cause::UnmappedWrite(addresses.lane(lane)),
            lane,
        })
    }

    /// Writes each lane's word at its own address.
    pub fn scatter(
        &mut self,
        v: Simd,
        addresses: &Word,
        word: &Word,
        lanes: Mask,
    ) -> Result<(), Trap> {
        if let Some(parts) = two_words(v, addresses, lanes) {
            for part in parts {
                let lane = part.lowest();
                let cell = self.cell(addresses.lane(lane)).map_err(|cause| Trap { cause, lane })?;
                *cell = v.select(&v.selector(part), word, cell);
                cell.set_writer(word.writer());
            }
            return Ok(());
        }
        for lane in lanes.iter() {
            let cell = self.cell(addresses.lane(lane)).map_err(|cause| Trap { cause, lane })?;
            cell.row_mut()[lane] = word.lane(lane);
            cell.set_writer(word.writer());
        }
        Ok(())
    }
}
