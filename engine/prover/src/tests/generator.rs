//! Small programs: masking gadgets with random clearing and random mistakes, and random code.

use super::*;
use crate::task::Property::{Ni, Pini, Probing, Sni};

const AND: u32 = 0;
const BIC: u32 = 1;
const ORR: u32 = 2;
const EOR: u32 = 4;
const ADD: u32 = 8;
const SUB: u32 = 13;
const ZERO: u32 = 11;
const SCRATCH: u32 = 12;
/// Words of the data.
pub const OUTPUT: usize = 16;
const SPARE: u32 = 20;
const TABLE: u32 = 24;
const MAX_CASES: u32 = 2200;
/// The keys of two models.
const VALUE: Option<&str> = Some("value");
const DEFAULT: Option<&str> =
    Some("value register operand result bus bus_direction memory address flags");

#[derive(Debug)]
pub struct Sample {
    pub code: Vec<u32>,
    pub model: Option<&'static str>,
    pub clears: Clears,
    pub order: usize,
    pub property: Property,
    pub modulus: u32,
    pub arithmetic: bool,
    /// The data holds the shares of each secret, the masks, and then the known inputs.
    pub secrets: u32,
    pub shares: u32,
    pub masks: u32,
    pub known: u32,
}

struct Writer<'a> {
    sample: Sample,
    dice: &'a mut Dice,
    /// The chance of clearing where a gadget should.
    care: u32,
    drawn: u32,
}

pub fn generate(dice: &mut Dice) -> Sample {
    let order = 1 + dice.below(2);
    let arithmetic = dice.chance(60);
    let modulus = dice.pick(if arithmetic { &[3, 3, 4, 5, 7] } else { &[2, 2, 4] });
    let sample = Sample {
        code: Vec::new(),
        model: dice.pick(&[VALUE, VALUE, DEFAULT, DEFAULT, None]),
        clears: clears(dice),
        order: order as usize,
        property: dice.pick(&[Probing, Probing, Ni, Sni, Pini]),
        modulus,
        arithmetic,
        secrets: 1 + dice.below(2),
        shares: order + 1 + u32::from(dice.chance(15)),
        masks: dice.below(5),
        known: u32::from(dice.chance(15)),
    };
    if u64::from(modulus).pow(sample.inputs()) > MAX_CASES.into() {
        return generate(dice);
    }
    let mut writer = Writer { sample, care: dice.pick(&[100, 100, 100, 95, 50]), dice, drawn: 0 };
    writer.write();
    writer.sample
}

impl Sample {
    pub fn inputs(&self) -> u32 {
        self.secrets * self.shares + self.masks + self.known
    }
}

impl Writer<'_> {
    fn write(&mut self) {
        self.immediate(ORR, ZERO, 15, 0);
        for share in 0..self.sample.shares {
            self.load(1, share);
            self.store(1, OUTPUT as u32 + share);
            self.clear(&[1]);
        }
        for _ in 0..1 + self.dice.below(2) {
            match self.dice.below(9) {
                0 | 1 => self.refresh(true),
                2 => self.refresh(false),
                3 | 8 if !self.sample.arithmetic => self.isolating_and(),
                3 | 4 => self.multiply(),
                5 => self.each_side(),
                6 => self.look_up(),
                _ => self.scramble(),
            }
        }
        for _ in 0..self.dice.pick(&[0, 0, 0, 1, 1, 2]) {
            let (place, stray) =
                (1 + self.dice.below(self.sample.code.len() as u32 - 1), self.stray());
            // An address that has lost its bound could leave the memory.
            if !self.sample.code.iter().any(|word| word & 0xff90_0fc0 == 0xf810_0000) {
                self.sample
                    .code
                    .splice(place as usize..place as usize + self.dice.below(2) as usize, stray);
            }
        }
    }

    fn emit(&mut self, word: u32) {
        self.sample.code.push(word);
    }

    fn compute(&mut self, op: u32, d: u32, a: u32, b: u32) {
        self.emit(0xea00_0000 | op << 21 | a << 16 | d << 8 | b);
    }

    fn immediate(&mut self, op: u32, d: u32, a: u32, byte: u32) {
        self.emit(0xf000_0000 | op << 21 | a << 16 | d << 8 | byte);
    }

    fn load(&mut self, reg: u32, word: u32) {
        self.emit(0xf8d0_0000 | reg << 12 | (4 * word));
    }

    fn store(&mut self, reg: u32, word: u32) {
        self.emit(0xf8c0_0000 | reg << 12 | (4 * word));
    }

    /// These registers, and then the latches and buses.
    fn clear(&mut self, registers: &[u32]) {
        let wipes = registers.iter().chain(&[SCRATCH]).map(|reg| 0xfb0b_b00b | reg << 8);
        for word in wipes.chain([0xf8c0_b000 | (4 * SPARE), 0xf8d0_b000 | (4 * SPARE), 0xea5f_0c4b])
        {
            if self.dice.chance(self.care) {
                self.emit(word);
            }
        }
    }

    /// The word of the next mask, or of one that was used before.
    fn mask(&mut self) -> u32 {
        let Sample { secrets, shares, masks, .. } = self.sample;
        self.drawn += 1;
        if masks == 0 { SPARE } else { secrets * shares + self.drawn % masks }
    }

    /// `d` plus or minus `b` in the sharing's group.
    fn add(&mut self, d: u32, b: u32, subtract: bool) {
        let Sample { modulus, arithmetic, .. } = self.sample;
        if !arithmetic {
            return self.compute(EOR, d, d, b);
        }
        self.compute(if subtract { SUB } else { ADD }, d, d, b);
        if subtract {
            self.immediate(ADD, d, d, modulus);
        }
        self.reduce(d, false);
    }

    /// From below twice the modulus, or from any `large` value.
    fn reduce(&mut self, d: u32, large: bool) {
        let modulus = self.sample.modulus;
        if modulus.is_power_of_two() {
            return self.immediate(AND, d, d, modulus - 1);
        }
        self.immediate(ORR, 9, 15, modulus);
        match if large { 0 } else { self.dice.below(6) } {
            0 => {
                // movw and movt of 2^32 / modulus, then smmul and mls.
                let reciprocal = u32::MAX / modulus + 1;
                for (opcode, half) in
                    [(0xf240_0a00, reciprocal & 0xffff), (0xf2c0_0a00, reciprocal >> 16)]
                {
                    self.emit(
                        opcode
                            | (half >> 12) << 16
                            | (half >> 11 & 1) << 26
                            | (half >> 8 & 7) << 12
                            | half & 255,
                    );
                }
                self.sample.code.extend([0xfb50_fc0a | d << 16, 0xfb0c_0019 | d << 12 | d << 8]);
            }
            // cmp, it hs and sub; then usub16 and sel.
            1 => self.sample.code.extend([
                0xebb0_0f09 | d << 16,
                0xbf00_bf28,
                0xeba0_0009 | d << 16 | d << 8,
            ]),
            2 => self.sample.code.extend([
                0xfad0_fc49 | d << 16,
                0xfaac_f080 | d << 8 | d,
                0xfadb_fc4b,
            ]),
            _ => {
                self.compute(SUB, d, d, 9);
                self.emit(0xea09_7ce0 | d); // and with the sign
                self.compute(ADD, d, d, SCRATCH);
            }
        }
    }

    /// Adds register `b` to a share of the output.
    fn update(&mut self, share: u32, b: u32, subtract: bool) {
        self.load(1, OUTPUT as u32 + share);
        self.add(1, b, subtract);
        self.store(1, OUTPUT as u32 + share);
        self.clear(&[1]);
    }

    fn refresh(&mut self, each_pair: bool) {
        for high in 1..self.sample.shares {
            for low in 0..if each_pair { high } else { 1 } {
                let mask = self.mask();
                self.load(2, mask);
                self.update(low, 2, false);
                self.update(high, 2, true);
                self.clear(&[2]);
            }
        }
    }

    /// r4 = a share of the first secret times a share of the last.
    fn product(&mut self, left: u32, right: u32) {
        self.load(4, left);
        self.load(5, (self.sample.secrets - 1) * self.sample.shares + right);
        if self.sample.arithmetic {
            self.emit(0xfb04_f405);
            self.reduce(4, true);
        } else {
            self.compute(AND, 4, 4, 5);
        }
    }

    /// ISW, added to the output.
    fn multiply(&mut self) {
        for high in 0..self.sample.shares {
            self.product(high, high);
            self.update(high, 4, false);
            self.clear(&[4, 5]);
            for low in 0..high {
                let mask = self.mask();
                self.load(2, mask);
                self.update(low, 2, true);
                for (left, right) in [(low, high), (high, low)] {
                    self.product(left, right);
                    self.add(2, 4, false);
                    self.clear(&[4, 5]);
                }
                self.update(high, 2, false);
                self.clear(&[2]);
            }
        }
    }

    /// PINI1, added to the output one product at a time. In a chain, a is the output so far.
    fn isolating_and(&mut self) {
        let Sample { secrets, shares, .. } = self.sample;
        let (chained, products) = (self.dice.chance(30), self.dice.pick(&[[4, 5], [5, 4]]));
        let (a, b) = (if chained { TABLE } else { 0 }, (secrets - 1) * shares);
        for own in 0..shares {
            if chained {
                self.load(4, OUTPUT as u32 + own);
                self.store(4, a + own);
            }
            self.load(4, a + own);
            self.load(5, b + own);
            self.compute(AND, 4, 4, 5);
            self.update(own, 4, false);
            self.clear(&[4, 5]);
        }
        for high in 1..shares {
            for low in 0..high {
                let mask = self.mask();
                for (own, other) in [(low, high), (high, low)] {
                    self.load(2, mask);
                    self.load(5, b + other);
                    self.compute(EOR, 5, 5, 2);
                    self.clear(&[]);
                    self.load(4, a + own);
                    self.compute(AND, 5, 5, 4); // a (b ^ r)
                    self.compute(BIC, 4, 2, 4); // ~a r
                    products.into_iter().for_each(|product| self.update(own, product, false));
                    self.clear(&[2, 4, 5]);
                }
            }
        }
        (0..shares).filter(|_| chained).for_each(|share| self.store(ZERO, a + share));
    }

    fn each_side(&mut self) {
        let strays = [self.stray(), self.stray()].concat();
        for share in 0..self.sample.shares {
            self.load(1, OUTPUT as u32 + share);
            self.load(2, (self.sample.secrets - 1) * self.sample.shares + share);
            self.load(3, self.sample.inputs() - 1);
            self.sample.code.extend(&strays);
            self.store(1, OUTPUT as u32 + share);
            self.clear(&[1, 2, 3, 4, 5]);
        }
    }

    /// Fills a table under one mask, and reads it or writes to it at a share.
    fn look_up(&mut self) {
        let mask = self.mask();
        let shift = self.dice.pick(&[0, 2, 2]);
        self.load(2, mask);
        for entry in 0..8 {
            let byte = self.dice.below(self.sample.modulus);
            self.immediate(EOR, 3, 2, byte);
            self.emit(0xf880_3000 | shift << 21 | (4 * TABLE + (entry << shift)));
        }
        self.clear(&[2, 3]);
        self.immediate(ADD, 6, 0, 4 * TABLE);
        for share in 0..self.sample.shares {
            self.load(1, OUTPUT as u32 + share);
            self.immediate(AND, 1, 1, 7);
            let opcode = if self.dice.chance(15) { 0xf806_1001 } else { 0xf816_1001 };
            self.emit(opcode | shift << 21 | shift << 4);
            self.store(1, OUTPUT as u32 + share);
            self.clear(&[1]);
        }
        for entry in 0..if self.dice.chance(70) { 8 } else { 0 } {
            self.store(ZERO, TABLE + entry);
        }
    }

    fn scramble(&mut self) {
        for _ in 0..3 + self.dice.below(8) {
            let stray = self.stray();
            self.sample.code.extend(stray);
        }
    }

    /// Any instruction on r1 to r5.
    fn stray(&mut self) -> Vec<u32> {
        let (dice, inputs) = (&mut *self.dice, self.sample.inputs());
        let [d, a, b, c] = [(); 4].map(|()| 1 + dice.below(5));
        let op = dice.pick(&[AND, BIC, ORR, EOR, EOR, ADD, SUB, 14]) << 21;
        let registers = a << 16 | d << 8 | b;
        match dice.below(12) {
            0..=2 => vec![0xf8d0_0000 | d << 12 | (4 * dice.below(inputs))],
            3 => vec![
                0xf880_0000
                    | dice.below(3) << 21
                    | a << 12
                    | (4 * (OUTPUT as u32 + dice.below(self.sample.shares))),
            ],
            4 => vec![0xf000_0000 | op | registers & !15 | dice.below(8)],
            5 => vec![0xea10_0000 | op | registers | dice.below(16) << 4],
            6 => vec![0xfb00_0000 | registers | c << 12],
            7 => vec![0xfa00_f000 | dice.below(4) << 21 | registers],
            8 => vec![0xbf00_bf08 | dice.below(14) << 4, 0xea00_0000 | op | registers],
            _ => vec![0xea00_0000 | op | registers],
        }
    }
}
