//! The definitions, applied to every case of a small program. `PROGRAMS` says how many to try.

use std::collections::{BTreeMap, BTreeSet};

use super::generator::{OUTPUT, Sample, generate};
use super::*;
use crate::prove;
use crate::task::{Obstacle, Probe, Refutation};

/// Each `applied!` must be at work in a proof, and in a refutation.
const RULES: usize = 8;

struct Checker<'a> {
    sample: &'a Sample,
    /// The masks vary fastest, then the shares, then what is known.
    cases: Vec<[u32; WORDS]>,
    seen: Seen,
    /// What the attacker sees without a probe: the path, and the state that is left.
    path: Column,
    free: Column,
}

/// Numbers the distinct rows of some columns.
fn joint(columns: &[&Column], cases: usize) -> Column {
    let varying = columns.iter().filter(|column| column[1..] != column[..cases - 1]);
    varying.fold(vec![0; cases], |all, column| {
        let mut numbers = rustc_hash::FxHashMap::default();
        let number = |row| {
            let next = numbers.len() as u64;
            *numbers.entry(row).or_insert(next)
        };
        all.into_iter().zip(column.iter()).map(number).collect()
    })
}

/// Whether the term's new value stays in a latch, or in the flags.
fn is_latched(term: Term) -> bool {
    use Term::*;
    matches!(term, OperandA | OperandB | OperandC | OperandCHigh | Result | ResultHigh | Flags)
        || matches!(term, Bus | BusDirection | Address | Shifter | ReadPort)
        || matches!(
            term,
            MultiplierA | MultiplierB | SecondMultiplierA | SecondMultiplierB | StoreBus
        )
}

fn sorted(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values
}

impl<'a> Checker<'a> {
    fn new(sample: &'a Sample, program: &Program) -> Option<Self> {
        let shares = sample.secrets * sample.shares;
        let words = (shares..shares + sample.masks)
            .chain(0..shares)
            .chain(shares + sample.masks..sample.inputs());
        let case = |mut number: u32| {
            let mut data = [0; WORDS];
            words.clone().for_each(|k| {
                (data[k as usize], number) = (number % sample.modulus, number / sample.modulus)
            });
            data
        };
        let cases = Vec::from_iter((0..sample.modulus.pow(sample.inputs())).map(case));
        let seen = emulate(program, &cases).ok()?;
        let conditions = seen.terms.iter().filter(|((_, _, term), _)| *term == Term::Timing);
        let path = joint(&Vec::from_iter(conditions.map(|(_, column)| column)), cases.len());
        let mut free = vec![&path];
        if program.rules.model.terms.has(Term::Register) {
            free.extend(
                seen.last.iter().filter(|((term, _), _)| is_latched(*term)).map(|(_, x)| x),
            );
            free.extend(
                seen.registers.iter().chain(&seen.memory[OUTPUT + sample.shares as usize..]),
            );
        }
        let free = joint(&free, cases.len());
        Some(Self { sample, cases, seen, path, free })
    }

    fn secret(&self, case: &[u32], number: u32) -> u32 {
        let Sample { shares, modulus, arithmetic, .. } = *self.sample;
        let shares = case[(number * shares) as usize..][..shares as usize].iter();
        shares.fold(0, |sum, share| if arithmetic { (sum + share) % modulus } else { sum ^ share })
    }

    fn hides_the_secrets(&self, column: &Column) -> bool {
        let Sample { secrets, modulus, known, .. } = *self.sample;
        let mut groups = vec![Vec::new(); modulus.pow(secrets + known) as usize];
        for (case, &value) in self.cases.iter().zip(column) {
            let public = case[self.sample.inputs() as usize - 1] * known;
            groups
                [(0..secrets).fold(public, |all, k| all * modulus + self.secret(case, k)) as usize]
                .push(value);
        }
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups.chunks(modulus.pow(secrets) as usize).all(|x| x.iter().all(|group| *group == x[0]))
    }

    /// For each secret, the shares on which the distribution depends.
    fn needed(&self, column: &Column) -> Vec<BTreeSet<u32>> {
        let Sample { secrets, shares, modulus, masks, .. } = *self.sample;
        let groups = Vec::from_iter(
            column.chunks(modulus.pow(masks) as usize).map(|x| sorted(x.iter().copied())),
        );
        let matters = |word: u32| {
            let stride = modulus.pow(word) as usize;
            (0..groups.len()).any(|k| {
                !(k / stride).is_multiple_of(modulus as usize) && groups[k] != groups[k - stride]
            })
        };
        (0..secrets)
            .map(|secret| (0..shares).filter(|k| matters(secret * shares + k)).collect())
            .collect()
    }

    /// Whether some terms, together with some shares of the output, keep to the property.
    fn holds(&self, terms: &[&Column], outputs: &[u32]) -> bool {
        if self.sample.property == Property::Probing {
            return self.hides_the_secrets(&joint(terms, self.cases.len()));
        }
        let shares = outputs.iter().map(|&share| &self.seen.memory[OUTPUT + share as usize]);
        let all = Vec::from_iter(terms.iter().copied().chain(shares).chain([&self.free]));
        let needed = self.needed(&joint(&all, self.cases.len()));
        match self.sample.property {
            Property::Ni => needed.iter().all(|shares| shares.len() <= terms.len() + outputs.len()),
            Property::Sni => needed.iter().all(|shares| shares.len() <= terms.len()),
            _ => {
                BTreeSet::from_iter(needed.iter().flatten().filter(|x| !outputs.contains(x))).len()
                    <= terms.len()
            }
        }
    }

    fn is_secure(&self) -> bool {
        let Sample { order, shares, property, .. } = *self.sample;
        let terms =
            BTreeSet::from_iter(self.seen.terms.values().map(|x| joint(&[x], self.cases.len())));
        let outputs = (0..shares).filter(|_| property != Property::Probing).map(Err);
        let probes = Vec::from_iter(terms.iter().map(Ok).chain(outputs));
        let holds = |set: &[Result<&Column, u32>]| {
            let outputs = Vec::from_iter(set.iter().filter_map(|probe| probe.err()));
            self.holds(&Vec::from_iter(set.iter().filter_map(|probe| probe.ok())), &outputs)
        };
        let mut pairs = (0..probes.len()).flat_map(|high| (0..high).map(move |low| [low, high]));
        self.hides_the_secrets(&self.path)
            && holds(&[])
            && probes.iter().all(|&probe| holds(&[probe]))
            && (order == 1 || pairs.all(|pair| holds(&pair.map(|k| probes[k]))))
    }

    /// The probes must fail, and the witness must have the distributions that it states.
    fn confirm(&self, refutation: &Refutation) {
        let column = |probe: &Probe| match probe {
            Probe::Step(site) => Some(&self.seen.terms[&(site.address, 0, site.term)]),
            Probe::Output { share, .. } => Some(&self.seen.memory[OUTPUT + share]),
            _ => None,
        };
        let columns = Vec::from_iter(refutation.probes.iter().map(column));
        for witness in refutation.witnesses.iter().filter(|witness| witness.exact) {
            if witness.bits.iter().any(|&(probe, _)| columns[probe].is_none()) {
                continue;
            }
            assert_ne!(witness.counts[0], witness.counts[1]);
            for (side, stated) in witness.counts.iter().enumerate() {
                let mut counts = BTreeMap::<u128, u64>::new();
                for (number, case) in self.cases.iter().enumerate() {
                    let matches = witness.inputs.iter().all(|&(element, values)| {
                        let (buffer, shares) = (element.buffer as u32, self.sample.shares);
                        values[side] as u32
                            == match element.share {
                                Some(share) => case[(buffer * shares) as usize + share],
                                None if buffer < self.sample.secrets => self.secret(case, buffer),
                                None => case[self.sample.inputs() as usize - 1],
                            }
                    });
                    let bit = |&(probe, k): &(usize, usize)| {
                        u128::from(columns[probe].unwrap()[number] >> k & 1)
                    };
                    if matches {
                        *counts
                            .entry(witness.bits.iter().rfold(0, |high, x| high << 1 | bit(x)))
                            .or_default() += 1;
                    }
                }
                let totals =
                    [counts.values().sum::<u64>(), stated.iter().map(|(_, count)| count).sum()];
                let counted =
                    Vec::from_iter(counts.into_iter().map(|(x, count)| (x, count * totals[1])));
                assert_eq!(
                    counted,
                    Vec::from_iter(stated.iter().map(|&(x, count)| (x, count * totals[0]))),
                    "{:x?}",
                    self.sample
                );
            }
        }
    }
}

fn task_of(sample: &Sample) -> Task {
    let [secrets, shares, masks, inputs] =
        [sample.secrets, sample.shares, sample.masks, sample.inputs()].map(|n| n as usize);
    let buffer =
        |role, first, shares| buffer(role, first, shares, sample.modulus.into(), sample.arithmetic);
    let mut buffers =
        Vec::from_iter((0..secrets).map(|k| buffer(Role::Secret, k * shares, shares)));
    let role = |k: usize| if k < secrets * shares + masks { Role::Random } else { Role::Known };
    buffers.extend((secrets * shares..inputs).map(|k| buffer(role(k), k, 1)));
    buffers.push(buffer(Role::Output, OUTPUT, shares));
    task(buffers, sample.order, sample.property)
}

#[test]
fn the_time_can_run_out_within_one_set() {
    // ldr r1, [r0]; ldr r2, [r0, #4]; eor r1, r1, r2
    let program =
        program(&[0xf8d0_1000, 0xf8d0_2004, 0xea81_0102], Some("value"), Clears::default());
    let task = task(vec![buffer(Role::Secret, 0, 2, 256, false)], 1, Property::Probing);
    let mut asked = 0;
    let outcome = prove(&program, &task, &mut |_, sets| {
        asked += u64::from(sets > 0);
        asked < 2
    });
    assert!(matches!(outcome.open[..], [(_, Obstacle::Time)]), "{outcome:?}");
}

#[test]
fn no_verdict_on_a_random_program_is_wrong() {
    let count = std::env::var("PROGRAMS").map_or(150, |count| count.parse().unwrap());
    // By property, order and sharing: proved, refuted and undecided.
    let mut table = BTreeMap::<_, [usize; 3]>::new();
    let mut rules = BTreeMap::<_, [usize; 3]>::new();
    let samples = (0..).map(|seed| generate(&mut Dice(seed, 0)));
    let verdicts = samples.filter_map(|sample| {
        let program = program(&sample.code, sample.model, sample.clears);
        let checker = Checker::new(&sample, &program)?;
        let outcome = prove(&program, &task_of(&sample), &mut |_, _| true);
        let open = !outcome.open.is_empty() || outcome.stopped.is_some();
        let verdict = if outcome.refuted.is_empty() { 2 * usize::from(open) } else { 1 };
        assert!(verdict == 2 || checker.is_secure() == (verdict == 0), "{sample:x?}\n{outcome:x?}");
        assert!(verdict != 0 || outcome.held == outcome.sets, "{sample:x?}\n{outcome:x?}");
        outcome.refuted.iter().for_each(|refutation| checker.confirm(refutation));
        APPLIED.take().into_iter().for_each(|rule| rules.entry(rule).or_default()[verdict] += 1);
        let sharing = if sample.arithmetic { "arithmetic" } else { "Boolean" };
        Some((format!("{:?} | {} | {sharing}", sample.property, sample.order), verdict))
    });
    verdicts.take(count).for_each(|(row, verdict)| table.entry(row).or_default()[verdict] += 1);
    table.iter().for_each(|(row, [a, b, c])| println!("| {row} | {a} | {b} | {c} |"));
    rules.iter().for_each(|(rule, [a, b, c])| println!("| {rule} | {a} | {b} | {c} |"));
    assert_eq!(rules.values().filter(|[proved, refuted, _]| proved * refuted > 0).count(), RULES);
    let [proved, refuted, undecided] =
        [0, 1, 2].map(|k| table.values().map(|row| row[k]).sum::<usize>());
    assert!(proved > count / 8 && refuted > count / 8 && undecided < count / 20);
}
