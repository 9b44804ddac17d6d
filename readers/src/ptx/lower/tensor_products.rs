//! `tcgen05.mma` (T23 to T31).

use smallvec::smallvec;
use warpsift_ir::{BlockScales, FactorKind, Operands, TensorProduct, Type};

use super::Lowering;
use crate::cursor::Parsed;
use crate::ptx::syntax::Form;

const KINDS: &[(&str, FactorKind)] = &[
    ("kind::f16", FactorKind::Halves),
    ("kind::tf32", FactorKind::Tf32),
    ("kind::f8f6f4", FactorKind::Narrow),
    ("kind::i8", FactorKind::Integers),
];

impl Lowering<'_, '_> {
    pub fn tensor_product(&mut self) -> Parsed<TensorProduct> {
        let is_paired = self.cta_group()?;
        let (is_sparse, is_weight_stationary) =
            (self.qualifiers.take("sp"), self.qualifiers.take("ws"));
        let (kind, scale_count) = match self.scaled_kind()? {
            Some((kind, count)) => (kind, Some(count)),
            None => (self.qualifiers.one_of(KINDS)?, None),
        };
        // An operand that the unit keeps is read all the same (T15).
        self.qualifiers.parse(|name| name.strip_prefix("collector::"));
        if is_weight_stationary && (is_paired || scale_count.is_some()) {
            return Err(self.qualifiers.bad_combination());
        }

        let fixed = 4 + usize::from(is_sparse) + 2 * usize::from(scale_count.is_some());
        let has_mask = self.terms.get(fixed).is_some_and(|it| it.elements().len() > 1);
        let accumulate = fixed + usize::from(has_mask);
        let halves = matches!(kind, FactorKind::Halves | FactorKind::Tf32);
        let has_last = (is_weight_stationary || halves) && self.terms.len() > accumulate + 1;
        let terms = self.counted_operands(accumulate + 1 + usize::from(has_last))?;
        let description = 3 + usize::from(is_sparse);

        let mut product = TensorProduct {
            kind,
            is_paired,
            is_weight_stationary,
            d: self.tensor_address(&terms[0])?,
            a: match terms[1].form {
                Form::Address(_) => smallvec![self.tensor_address(&terms[1])?],
                _ => self.read(&terms[1], Type::U64)?,
            },
            b: self.descriptor(&terms[2])?,
            description: self.word(&terms[description])?,
            metadata: is_sparse.then(|| self.tensor_address(&terms[3])).transpose()?,
            scales: None,
            disabled_lanes: Operands::new(),
            zeroed_columns: Operands::new(),
            accumulate: self.predicate(&terms[accumulate])?,
            halvings: 0,
        };
        if let Some(count) = scale_count {
            let addresses = [
                self.tensor_address(&terms[description + 1])?,
                self.tensor_address(&terms[description + 2])?,
            ];
            product.scales = Some(BlockScales { addresses, count });
        }
        if has_mask {
            let words = self.list(&terms[fixed], if is_paired { 8 } else { 4 })?;
            product.disabled_lanes = self.read_all(words, Type::U32)?;
        }
        match terms.get(accumulate + 1) {
            Some(mask) if is_weight_stationary => {
                product.zeroed_columns = self.read(mask, Type::U64)?
            }
            Some(shift) => {
                product.halvings = self.immediate(shift, |it| (0..16).contains(&it))? as u8
            }
            None => {}
        }
        Ok(product)
    }
}
