//! Casts.

use warpsift_ir::Operands;

use super::{Lowering, Value};
use crate::cursor::Parsed;
use crate::llvm::types::{Ty, space};

impl Lowering<'_, '_> {
    pub fn cast(&mut self, opcode: &str, value: &Value, to: &Ty) -> Parsed<Value> {
        if opcode == "bitcast" {
            self.require(value.bits() == to.bits() && to.bits() > 0)?;
            self.check_fits(to)?;
            let words = self.flatten(value);
            return Ok(self.unflatten(to, words));
        }
        self.map(to, std::slice::from_ref(value), |this, each| {
            this.scalar_cast(opcode, &each[0], to.scalar())
        })
    }

    fn scalar_cast(&mut self, opcode: &str, value: &Value, to: &Ty) -> Parsed<Operands> {
        Ok(match (opcode, &value.ty, to) {
            ("trunc" | "zext" | "sext", Ty::Int(_), Ty::Int(_))
            | ("ptrtoint" | "ptrtoaddr", Ty::Pointer(_), Ty::Int(_))
            | ("inttoptr", Ty::Int(_), Ty::Pointer(_)) => {
                self.resize(value, to.bits(), opcode == "sext")
            }
            ("fptrunc" | "fpext", &Ty::Float(from), &Ty::Float(to)) => {
                self.convert(from, to, &value.words)
            }
            ("fptoui" | "fptosi", &Ty::Float(from), Ty::Int(_)) => {
                let ty = self.container(to.bits(), opcode == "fptosi")?;
                let words = self.convert(from, ty, &value.words);
                self.narrow(words, ty, to.bits())
            }
            ("uitofp" | "sitofp", Ty::Int(_), &Ty::Float(to)) => {
                let (words, from) = self.widen(value, opcode == "sitofp")?;
                self.convert(from, to, &words)
            }
            (
                "addrspacecast",
                Ty::Pointer(space::BUFFER_RESOURCE),
                Ty::Pointer(space::BUFFER_POINTER),
            ) => [&[super::ZERO], &value.words[..]].concat().into(),
            ("addrspacecast", &Ty::Pointer(from), &Ty::Pointer(to)) => {
                self.change_space(&value.words, from, to)?
            }
            _ => return Err(self.ill_typed()),
        })
    }
}
