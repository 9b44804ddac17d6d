//! One result of one instruction on every lane, as `tools/vectors/suite.py` describes it.

use warpsift_arith::to_f64;
use warpsift_ir::Type;

const LANES_SHOWN: usize = 3;

/// A value for each lane, side by side in a buffer.
#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    bytes: usize,
}

impl Place {
    fn read(self, buffer: &[u8], lane: usize) -> u128 {
        let bytes = &buffer[self.offset + lane * self.bytes..][..self.bytes];
        bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
    }
}

struct Tolerance {
    ty: Type,
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    fn parse(rule: &str) -> Option<Self> {
        let [ty, relative, absolute] = rule.split(':').collect::<Vec<_>>()[..] else { return None };
        Some(Tolerance {
            ty: serde_json::from_value(ty.into()).unwrap(),
            relative: relative.parse().unwrap(),
            absolute: absolute.parse().unwrap(),
        })
    }

    fn admits(&self, got: u128, wanted: u128, bytes: usize) -> bool {
        (0..8 * bytes).step_by(self.ty.bits() as usize).all(|shift| {
            let [got, wanted] = [got, wanted].map(|bits| to_f64(self.ty, bits >> shift));
            let error = self.absolute.max(self.relative * wanted.abs());
            got == wanted
                || got.is_nan() && wanted.is_nan()
                || wanted.is_finite() && (got - wanted).abs() <= error
        })
    }
}

pub struct Row<'a> {
    title: &'a str,
    result: Place,
    lanes: usize,
    tolerance: Option<Tolerance>,
    inputs: Vec<Place>,
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (fields, title) = line.strip_prefix("//= ")?.split_once(" | ").unwrap();
        let [offset, bytes, lanes, rule, inputs] = fields.split(' ').collect::<Vec<_>>()[..] else {
            panic!("cannot read `{line}`")
        };
        let place = |(offset, bytes): (&str, &str)| Place {
            offset: offset.parse().unwrap(),
            bytes: bytes.parse().unwrap(),
        };
        Some(Row {
            title,
            result: place((offset, bytes)),
            lanes: lanes.parse().unwrap(),
            tolerance: Tolerance::parse(rule),
            inputs: inputs
                .split(',')
                .filter_map(|input| input.split_once(':'))
                .map(place)
                .collect(),
        })
    }

    /// Describes the lanes whose results are not the recorded ones.
    pub fn fault(&self, inputs: &[u8], results: &[u8], recorded: &[u8]) -> Option<String> {
        let describe = |lane| {
            let [got, wanted] = [results, recorded].map(|buffer| self.result.read(buffer, lane));
            let is_close = |tolerance: &Tolerance| tolerance.admits(got, wanted, self.result.bytes);
            (got != wanted && !self.tolerance.as_ref().is_some_and(is_close)).then(|| {
                let given: Vec<_> = self.inputs.iter().map(|at| at.read(inputs, lane)).collect();
                format!("lane {lane} {given:x?} gave {got:x}, not {wanted:x}")
            })
        };
        let wrong: Vec<String> = (0..self.lanes).filter_map(describe).collect();
        let shown = wrong[..wrong.len().min(LANES_SHOWN)].join("; ");
        (!wrong.is_empty()).then(|| format!("{} in {} lanes: {shown}", self.title, wrong.len()))
    }
}
