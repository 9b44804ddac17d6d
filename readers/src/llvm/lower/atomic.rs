//! Read-modify-writes and fences.

use warpsift_ir::*;

use super::{Lowering, Site, Value, ZERO};
use crate::cursor::Parsed;
use crate::llvm::counting::Event;
use crate::llvm::syntax::{Manner, Metadata, attached};
use crate::llvm::types;

impl<'a> Lowering<'a, '_> {
    /// `atomicrmw`, by the name of its operation. Gives the old value.
    pub fn update(&mut self, name: &str, value: &Value, site: &Site) -> Parsed<Value> {
        let op = match name {
            "xchg" => AtomicOp::Exchange,
            "add" | "fadd" => AtomicOp::Add,
            "sub" => AtomicOp::Sub,
            "fsub" => {
                return self.negate(value).and_then(|negated| self.update("fadd", &negated, site));
            }
            "min" | "umin" | "fmin" | "fminimumnum" => AtomicOp::Min,
            "max" | "umax" | "fmax" | "fmaximumnum" => AtomicOp::Max,
            "and" => AtomicOp::And,
            "nand" => AtomicOp::Nand,
            "or" => AtomicOp::Or,
            "xor" => AtomicOp::Xor,
            "uinc_wrap" => AtomicOp::Increment,
            "udec_wrap" => AtomicOp::Decrement,
            _ => return Err(self.error(format!("the atomic operation `{name}` is not modelled"))),
        };
        let ty = match value.ty.scalar() {
            _ if name.starts_with('f') => Some(self.float_type(&value.ty)?),
            _ if op == AtomicOp::Exchange => types::integer(value.bits(), false),
            scalar => types::integer(scalar.bits(), matches!(name, "min" | "max")),
        };
        self.atomic(op, ty, value, Operands::new(), site)
    }

    /// Gives the old value.
    pub fn compare_exchange(
        &mut self,
        expected: &Value,
        new: &Value,
        site: &Site,
    ) -> Parsed<Value> {
        self.require(expected.ty == new.ty && new.ty.count().is_none())?;
        let ty = types::integer(new.bits(), false);
        self.atomic(AtomicOp::CompareExchange, ty, new, expected.words.clone(), site)
    }

    fn atomic(
        &mut self,
        op: AtomicOp,
        ty: Option<Type>,
        value: &Value,
        expected: Operands,
        site: &Site,
    ) -> Parsed<Value> {
        self.check_atomic(&value.ty)?;
        let ty = ty.filter(|_| value.ty.is_dense()).ok_or_else(|| self.ill_typed())?;
        let bytes = value.bits() / 8;
        let access = self.access(site, 0, ty.bytes(), bytes / ty.bytes(), bytes);
        let condition = self.within_range(site, access, 0, 0)[0].condition;
        let old = self.builder.new_regs(access.words());
        if condition != Operand::Constant(1) {
            self.builder.assign(&old, &[ZERO; 4]);
        }
        let atomic =
            Atomic { access, op, ty, value: value.words.clone(), expected, old: old.clone() };
        self.guarded(condition, |this| this.builder.emit(Op::Atomic(Box::new(atomic))));
        Ok(Value::new(&value.ty, old.into_iter().map(Operand::from).collect()))
    }

    pub(super) fn fence(&mut self, manner: &Manner, spaces: Spaces) -> Parsed<()> {
        if manner.order == Order::Relaxed {
            return Err(self.error("a fence must acquire or release"));
        }
        self.record(Event::Pin);
        let fence =
            Fence { spaces, one_space: manner.one_space, ..Fence::new(manner.order, manner.scope) };
        self.builder.emit(Op::Fence(fence));
        Ok(())
    }

    /// The spaces that an instruction's `!mmra` tags leave to a fence (G4, G5).
    pub(super) fn tagged_spaces(&self, attachments: &[(&'a str, Metadata<'a>)]) -> Parsed<Spaces> {
        let nodes = &self.linker.module.nodes;
        let Some(node) = attached(attachments, "mmra").and_then(|tags| nodes.get(tags)) else {
            return Ok(Spaces::ALL);
        };
        let mut spaces = None;
        for tag in node.items().filter_map(|tag| nodes.get(tag)).chain([node]) {
            let words: Vec<String> = tag.items().filter_map(Metadata::text).collect();
            match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [] => {}
                ["amdgpu-synchronize-as" | "amdgpu-as", name @ ("local" | "global" | "image")] => {
                    let listed = spaces.get_or_insert(Spaces::NONE);
                    *if *name == "local" { &mut listed.shared } else { &mut listed.global } = true;
                }
                tag => {
                    return Err(self.error(format!(
                        "the memory-model tag `{}` is not modelled",
                        tag.join(":")
                    )));
                }
            }
        }
        Ok(spaces.unwrap_or(Spaces::ALL))
    }
}
