//! Lane-wise operations from one generic source, compiled once for each vector width.

use leakbench_moments::Vectors;

use super::{Aligned, LANES, Mask, Row, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(pub Vectors);

impl Simd {
    #[inline(always)]
    pub fn run<T, R>(self, out: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
        self.0.run(out, work)
    }

    /// The row whose lanes are `value(lane)`.
    #[inline(always)]
    pub fn generate(self, value: impl Fn(usize) -> u32) -> Word {
        Word::each(|row| {
            self.run(
                row,
                #[inline(always)]
                move |row: &mut Row| {
                    for (lane, out) in row.iter_mut().enumerate() {
                        *out = value(lane);
                    }
                },
            )
        })
    }

    #[inline(always)]
    pub fn map1(self, a: &Word, f: impl Fn(u32) -> u32) -> Word {
        match a.row() {
            Err(a) => Word::same(f(a)),
            Ok(a) => self.generate(move |lane| f(a[lane])),
        }
    }

    #[inline(always)]
    pub fn map2(self, a: &Word, b: &Word, f: impl Fn(u32, u32) -> u32) -> Word {
        match (a.row(), b.row()) {
            (Err(a), Err(b)) => Word::same(f(a, b)),
            (Ok(a), Err(b)) => self.generate(move |lane| f(a[lane], b)),
            (Err(a), Ok(b)) => self.generate(move |lane| f(a, b[lane])),
            (Ok(a), Ok(b)) => self.generate(move |lane| f(a[lane], b[lane])),
        }
    }

    #[inline(always)]
    pub fn xor(self, a: &Word, b: &Word) -> Word {
        self.map2(a, b, |a, b| a ^ b).xor_of(a, b)
    }

    /// Fastest where `c` is the operand most often a scalar.
    #[inline(always)]
    pub fn map3(self, a: &Word, b: &Word, c: &Word, f: impl Fn(u32, u32, u32) -> u32) -> Word {
        match c.row() {
            Err(c) => self.map2(a, b, move |a, b| f(a, b, c)),
            Ok(c) => {
                let (a, b) = (self.widen(a), self.widen(b));
                let (Ok(a), Ok(b)) = (a.row(), b.row()) else { unreachable!("widened") };
                self.generate(move |lane| f(a[lane], b[lane], c[lane]))
            }
        }
    }

    pub fn widen(self, word: &Word) -> Word {
        word.scalar().map_or_else(|| word.clone(), |value| self.generate(move |_| value))
    }

    /// All ones in `lanes`, zero elsewhere.
    pub fn selector(self, lanes: Mask) -> Word {
        Word::each(|row| {
            self.run(
                row,
                #[inline(always)]
                |row: &mut Row| lanes.expand(u32::MAX, 0, row),
            )
        })
    }

    /// `inside` where `selector` is set, else `outside`.
    pub fn select(self, selector: &Word, inside: &Word, outside: &Word) -> Word {
        self.map3(selector, inside, outside, |chosen, a, b| a & chosen | b & !chosen)
    }

    /// Those of `lanes` whose value passes `test`.
    #[inline(always)]
    pub fn filter(self, word: &Word, lanes: Mask, test: impl Fn(u32) -> bool) -> Mask {
        let row = match word.row() {
            Ok(row) => row,
            Err(value) => return if test(value) { lanes } else { Mask::NONE },
        };
        let mut passes = Aligned([0; LANES]);
        self.run(
            &mut passes.0,
            #[inline(always)]
            move |passes: &mut [u8; LANES]| {
                for (lane, passes) in passes.iter_mut().enumerate() {
                    *passes = u8::from(test(row[lane]));
                }
            },
        );
        Mask::from_bits(&passes.0) & lanes
    }

    /// Turns a row back into a scalar if `lanes` agree on it, as they do on a pointer that was
    /// saved while they were apart. This changes speed, never results.
    #[inline(always)]
    pub fn narrow(self, word: &mut Word, lanes: &Mask) {
        if word.row().is_ok() {
            self.narrow_row(word, lanes);
        }
    }

    fn narrow_row(self, word: &mut Word, lanes: &Mask) {
        let Ok(row) = word.row() else { return };
        let value = row[lanes.lowest() % LANES];
        let quick = if lanes.0[0] as u8 == u8::MAX {
            row[..8].iter().fold(0, |differing, other| differing | (other ^ value))
        } else {
            lanes.iter().take(4).fold(0, |differing, lane| differing | (row[lane] ^ value))
        };
        if quick == 0 && self.filter(word, *lanes, move |lane| lane != value).is_empty() {
            let writer = word.writer();
            *word = Word::same(value);
            word.set_writer(writer);
        }
    }
}
