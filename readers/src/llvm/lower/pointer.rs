//! Pointer arithmetic, and casts between address spaces.

use smallvec::smallvec;
use warpsift_ir::address::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::{Address, Comparison, IntegerOp, Operand, Operands, Space, Type};

use super::{Binding, Lowering, Place, Value, ZERO};
use crate::cursor::Parsed;
use crate::llvm::syntax::{Expression, Typed};
use crate::llvm::types::{Ty, space};

/// What a null flat pointer becomes in LDS and private memory, where 0 is an address.
const NARROW_NULL: u32 = u32::MAX;

/// The distance that a `getelementptr` adds.
pub struct Steps<'a> {
    pub constant: i64,
    /// Indices that are not literals, each with its stride.
    pub scaled: Vec<(&'a Typed<'a>, u64)>,
}

/// `None` when the indices do not fit the type.
pub fn steps<'a>(ty: &Ty, indices: &'a [Typed<'a>]) -> Option<Steps<'a>> {
    let mut steps = Steps { constant: 0, scaled: Vec::new() };
    let mut ty = Ty::Array(0, ty.clone().into());
    for index in indices {
        let literal = match &index.value {
            Expression::Splat(element) => element.literal(),
            Expression::Zero => Some(0),
            _ => index.literal(),
        };
        let distance;
        (ty, distance) = match &ty {
            Ty::Array(_, element) | Ty::Vector(_, element) => {
                let stride = element.size() as u64;
                steps.scaled.extend(literal.is_none().then_some((index, stride)));
                (Ty::clone(element), literal.unwrap_or(0).wrapping_mul(stride as i64))
            }
            _ => ty.member(literal?.try_into().ok()?).map(|field| (field.ty, field.byte as i64))?,
        };
        steps.constant = steps.constant.wrapping_add(distance);
    }
    Some(steps)
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn element_pointer(
        &mut self,
        ty: &Ty,
        base: &'a Typed<'a>,
        indices: &'a [Typed<'a>],
    ) -> Parsed<Binding> {
        let Steps { constant, scaled } = steps(ty, indices).ok_or_else(|| self.ill_typed())?;
        if let (Some((packet, offset)), true) = (self.packet_of(base), scaled.is_empty()) {
            return Ok(Binding::Packet(packet, offset.wrapping_add(constant)));
        }
        let are_integers = indices.iter().all(|index| matches!(index.ty.scalar(), Ty::Int(_)));
        self.require(matches!(base.ty.scalar(), Ty::Pointer(_)) && are_integers)?;
        let mut operands = vec![self.value(base)?];
        for (index, _) in &scaled {
            operands.push(self.value(index)?);
        }
        let widest = indices.iter().map(|index| &index.ty).find(|ty| ty.count().is_some());
        let result = widest.unwrap_or(&base.ty).with_scalar(base.ty.scalar().clone());
        let pointer = self.map(&result, &operands, |this, each| {
            let (mut words, displacement) = this.undisplaced(&each[0].words);
            for (index, &(_, stride)) in each[1..].iter().zip(&scaled) {
                words = this.advance(&words, index, stride);
            }
            Ok(this.displace(&words, constant.wrapping_add(displacement.into())))
        })?;
        Ok(Binding::Value(pointer))
    }

    /// `pointer + index * stride`.
    pub fn advance(&mut self, pointer: &[Operand], index: &Value, stride: u64) -> Operands {
        if !carries(pointer) {
            let index = self.resize(index, 32, true)[0];
            let low = match stride as u32 {
                1 => self.word(IntegerOp::Add, pointer[0], index),
                stride => self.integer(
                    IntegerOp::MulAdd,
                    Type::U32,
                    &[&[index, stride.into(), pointer[0]]],
                )[0],
            };
            if self.known.in_variable.contains(&pointer[0]) {
                self.known.in_variable.insert(low);
            }
            return [&[low], &pointer[1..]].concat().into();
        }
        let index = Value::new(&Ty::Int(64), self.resize(index, 64, true));
        let factor = Operand::wide(stride);
        match self.extended_from(&index) {
            _ if stride == 1 => self.integer(IntegerOp::Add, Type::U64, &[pointer, &index.words]),
            Some(ty) if i32::try_from(stride).is_ok() => {
                self.integer(IntegerOp::MulAddWide, ty, &[&index.words[..1], &factor[..1], pointer])
            }
            _ => self.integer(IntegerOp::MulAdd, Type::U64, &[&index.words, &factor, pointer]),
        }
    }

    /// `pointer + bytes`, remembered so that an access can take the distance as its offset.
    pub fn displace(&mut self, pointer: &[Operand], bytes: i64) -> Operands {
        if bytes == 0 {
            return pointer.into();
        }
        let distance = Value::new(&Ty::Int(64), Operand::wide(bytes as u64)[..].into());
        let moved = self.advance(pointer, &distance, 1);
        // Half the range, which leaves room for the distance to a field within the access.
        if bytes.unsigned_abs() < 1 << 30 && matches!(moved[0], Operand::Reg(_)) {
            self.known.displacements.insert(moved.clone(), (pointer.into(), bytes as i32));
        }
        moved
    }

    fn undisplaced(&self, pointer: &Operands) -> (Operands, i32) {
        self.known.displacements.get(pointer).cloned().unwrap_or((pointer.clone(), 0))
    }

    pub(super) fn change_space(
        &mut self,
        words: &[Operand],
        from: u32,
        to: u32,
    ) -> Parsed<Operands> {
        use space::*;
        let low = words[0];
        let is_valid = self.known.in_variable.contains(&low);
        Ok(match (from, to) {
            (FLAT | GLOBAL | CONSTANT, FLAT | GLOBAL | CONSTANT) => words.into(),
            (LDS | PRIVATE, FLAT) => {
                let flat = [low, if from == LDS { SHARED_WINDOW } else { LOCAL_WINDOW }.into()];
                if is_valid {
                    return Ok(flat[..].into());
                }
                let is_null = self.test(Comparison::EQ, low, NARROW_NULL);
                self.builder.select(is_null, &[ZERO; 2], &flat)
            }
            (FLAT, LDS | PRIVATE) if is_valid => smallvec![low],
            (FLAT, LDS | PRIVATE) => {
                let is_null =
                    self.builder.compare(Comparison::EQ, Type::U64, &[low, words[1], ZERO, ZERO]);
                smallvec![self.choose(is_null, NARROW_NULL, low)]
            }
            _ => {
                return Err(
                    self.error(format!("a cast from address space {from} to {to} is not modelled"))
                );
            }
        })
    }

    /// Where a pointer points.
    pub fn place(&mut self, pointer: &Value) -> Parsed<Place> {
        let Ty::Pointer(number) = pointer.ty else { return Err(self.ill_typed()) };
        let (words, offset) = self.undisplaced(&pointer.words);
        let space = match number {
            space::GLOBAL => Space::Global,
            space::LDS => Space::Shared,
            space::PRIVATE => Space::Local,
            // The kernel's arguments and its packets are in the constant space too.
            space::FLAT | space::CONSTANT => window_of(words[1]).unwrap_or(Space::Generic),
            space::BUFFER_POINTER => {
                return Ok(self.buffer_place(&pointer.words[1..], pointer.words[0], ZERO));
            }
            _ => {
                return Err(
                    self.error(format!("accesses to address space {number} are not modelled"))
                );
            }
        };
        Ok(Place::Memory(Address::new(space, &words, offset)))
    }
}

fn window_of(high: Operand) -> Option<Space> {
    match high {
        Operand::Constant(SHARED_WINDOW) => Some(Space::Shared),
        Operand::Constant(LOCAL_WINDOW) => Some(Space::Local),
        Operand::Constant(PARAM_WINDOW) => Some(Space::Param),
        _ => None,
    }
}

/// Whether adding to a pointer can change more than its first word.
fn carries(pointer: &[Operand]) -> bool {
    matches!(pointer, &[_, high] if window_of(high).is_none())
}
