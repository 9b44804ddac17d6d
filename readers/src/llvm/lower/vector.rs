//! Vectors and aggregates.

use warpsift_ir::{Comparison, Operand, Operands};

use super::{Lowering, Value};
use crate::cursor::Parsed;
use crate::llvm::types::Ty;

impl Lowering<'_, '_> {
    /// One element of a vector. A scalar stands for all of them.
    pub fn element(&mut self, vector: &Value, index: usize) -> Value {
        let ty = vector.ty.scalar();
        match vector.ty.count() {
            None => vector.clone(),
            Some(count) if index >= count => Value::filled(ty, Operand::Undefined),
            Some(_) if vector.ty.is_dense() => {
                Value::new(ty, self.cut(&vector.words, index * ty.bits(), ty.bits()))
            }
            Some(_) => Value::new(ty, vector.words[index * ty.words()..][..ty.words()].into()),
        }
    }

    pub fn elements(&mut self, vector: &Value) -> Vec<Value> {
        (0..vector.ty.count().unwrap_or(1)).map(|index| self.element(vector, index)).collect()
    }

    pub fn vector_of(&mut self, ty: &Ty, elements: &[Value]) -> Value {
        if ty.count().is_some() && ty.is_dense() {
            return Value::new(ty, self.concatenate(elements));
        }
        Value::new(ty, elements.iter().flat_map(|element| element.words.clone()).collect())
    }

    pub fn concatenate(&mut self, scalars: &[Value]) -> Operands {
        self.join(&scalars.iter().map(|each| (&each.words[..], each.bits())).collect::<Vec<_>>())
    }

    /// The bits of a scalar or a vector, as they lie in memory.
    pub fn flatten(&mut self, value: &Value) -> Operands {
        if value.ty.is_dense() {
            return value.words.clone();
        }
        let elements = self.elements(value);
        self.concatenate(&elements)
    }

    pub fn unflatten(&mut self, ty: &Ty, words: Operands) -> Value {
        if ty.is_dense() {
            return Value::new(ty, words);
        }
        let bits = ty.scalar().bits();
        let elements = (0..ty.bits()).step_by(bits).flat_map(|at| self.cut(&words, at, bits));
        Value::new(ty, elements.collect())
    }

    /// Applies a scalar operation to the arguments' elements, giving a value of type `ty`.
    pub fn map(
        &mut self,
        ty: &Ty,
        arguments: &[Value],
        mut scalar: impl FnMut(&mut Self, &[Value]) -> Parsed<Operands>,
    ) -> Parsed<Value> {
        let fits = |each: &Ty| each.bits() > 0 && [None, ty.count()].contains(&each.count());
        self.require(fits(ty) && arguments.iter().all(|argument| fits(&argument.ty)))?;
        self.check_fits(ty)?;
        let mut results = Vec::new();
        for index in 0..ty.count().unwrap_or(1) {
            let elements: Vec<_> = arguments.iter().map(|each| self.element(each, index)).collect();
            results.push(Value::new(ty.scalar(), scalar(self, &elements)?));
        }
        Ok(self.vector_of(ty, &results))
    }

    pub(super) fn select(&mut self, values: &[Value; 3]) -> Parsed<Value> {
        let [condition, a, b] = values;
        self.require(*condition.ty.scalar() == Ty::BOOL && a.ty == b.ty)?;
        let select = |this: &mut Self, each: &[Value]| {
            Ok(this.builder.select(each[0].words[0], &each[1].words, &each[2].words))
        };
        match condition.ty.count() {
            None => Ok(Value::new(&a.ty, select(self, values)?)),
            Some(_) => self.map(&a.ty, values, select),
        }
    }

    pub(super) fn extract_element(&mut self, [vector, index]: &[Value; 2]) -> Parsed<Value> {
        self.require(vector.ty.count().is_some() && matches!(index.ty, Ty::Int(_)))?;
        if let Operand::Constant(index) = index.words[0] {
            return Ok(self.element(vector, index as usize));
        }
        let mut found = Value::filled(vector.ty.scalar(), Operand::Undefined);
        for (at, element) in (0..).zip(self.elements(vector)) {
            let is_here = self.test(Comparison::EQ, index.words[0], at);
            found.words = self.builder.select(is_here, &element.words, &found.words);
        }
        Ok(found)
    }

    pub(super) fn insert_element(&mut self, [vector, new, index]: &[Value; 3]) -> Parsed<Value> {
        let is_vector_of_new = vector.ty.count().is_some() && *vector.ty.scalar() == new.ty;
        self.require(is_vector_of_new && matches!(index.ty, Ty::Int(_)))?;
        if let (Operand::Constant(at), true) = (index.words[0], vector.ty.is_dense()) {
            return Ok(self.splice(vector, at as usize * new.bits(), new));
        }
        let mut elements = self.elements(vector);
        for (at, element) in (0..).zip(&mut elements) {
            match index.words[0] {
                Operand::Constant(index) if index == at => *element = new.clone(),
                Operand::Constant(_) => {}
                index => {
                    let is_here = self.test(Comparison::EQ, index, at);
                    element.words = self.builder.select(is_here, &new.words, &element.words);
                }
            }
        }
        Ok(self.vector_of(&vector.ty, &elements))
    }

    /// Replaces one element of a dense vector, and touches only the words that hold it.
    fn splice(&mut self, vector: &Value, start: usize, new: &Value) -> Value {
        if start >= vector.bits() {
            return Value::filled(&vector.ty, Operand::Undefined);
        }
        let mut result = vector.clone();
        let words = &mut result.words[start / 32..][..new.words.len()];
        let (below, bytes) = (start % 32 / 8, new.bits() / 8);
        let old = 4 * words.len();
        // What lies past the vector's end is zero, or the word would stay partly undefined.
        let order = (0..old.min(vector.bits() / 8 - start / 32 * 4))
            .map(|at| if (below..below + bytes).contains(&at) { old + at - below } else { at });
        let merged = self.reorder_bytes(&[words, &new.words[..]].concat(), order);
        words.copy_from_slice(&merged);
        result
    }

    pub(super) fn shuffle(&mut self, [a, b, mask]: &[Value; 3]) -> Parsed<Value> {
        let (Some(count), Some(_)) = (a.ty.count(), mask.ty.count()) else {
            return Err(self.ill_typed());
        };
        self.require(a.ty == b.ty && *mask.ty.scalar() == Ty::WORD)?;
        let ty = mask.ty.with_scalar(a.ty.scalar().clone());
        self.check_fits(&ty)?;
        let pick = |&index: &Operand| match index {
            Operand::Constant(at) if (at as usize) < count => Ok(self.element(a, at as usize)),
            Operand::Constant(at) => Ok(self.element(b, at as usize - count)),
            Operand::Undefined => Ok(Value::filled(a.ty.scalar(), Operand::Undefined)),
            Operand::Reg(_) => Err(self.error("the mask of a shuffle must be a constant")),
        };
        let elements: Vec<_> = mask.words.iter().map(pick).collect::<Parsed<_>>()?;
        Ok(self.vector_of(&ty, &elements))
    }

    pub(super) fn extract_value(&self, aggregate: &Value, path: &[usize]) -> Parsed<Value> {
        let (ty, start) = self.member_at(&aggregate.ty, path)?;
        Ok(Value::new(&ty, aggregate.words[start..][..ty.words()].into()))
    }

    pub(super) fn insert_value(
        &self,
        [mut aggregate, new]: [Value; 2],
        path: &[usize],
    ) -> Parsed<Value> {
        let (ty, start) = self.member_at(&aggregate.ty, path)?;
        self.require(ty == new.ty)?;
        aggregate.words[start..][..ty.words()].copy_from_slice(&new.words);
        Ok(aggregate)
    }

    fn member_at(&self, ty: &Ty, path: &[usize]) -> Parsed<(Ty, usize)> {
        path.iter().try_fold((ty.clone(), 0), |(ty, start), &index| match ty.member(index) {
            Some(member) => Ok((member.ty, start + member.word)),
            None => Err(self.error(format!("the type has no member {index}"))),
        })
    }
}
