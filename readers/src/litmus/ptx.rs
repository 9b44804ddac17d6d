//! The memory instructions of the PTX dialect.

use warpsift_ir::{Half, Order, Scope};
use warpsift_models::litmus::{Label, Op, Operator, Tag};

use super::qualifiers::Qualifiers;
use super::table::{ARITHMETIC, Cell};
use crate::cursor::Parsed;

const SCOPES: [(&str, Scope); 4] = [
    ("cta", Scope::Cta),
    ("cluster", Scope::Cluster),
    ("gpu", Scope::Device),
    ("sys", Scope::System),
];

const WEAK: (&str, Order) = ("weak", Order::Weak);
const RELAXED: (&str, Order) = ("relaxed", Order::Relaxed);
const ACQUIRE: (&str, Order) = ("acquire", Order::Acquire);
const RELEASE: (&str, Order) = ("release", Order::Release);
const ACQ_REL: (&str, Order) = ("acq_rel", Order::AcqRel);

const PROXIES: [(&str, Tag); 4] = [
    ("alias", Tag::Alias),
    ("texture", Tag::Texture),
    ("surface", Tag::Surface),
    ("constant", Tag::Constant),
];

const OPCODES: [&str; 13] = [
    "ld", "tld", "suld", "cold", "st", "sust", "atom", "suatom", "red", "sured", "fence", "bar",
    "goto",
];

fn access_label(qualifiers: &mut Qualifiers, orders: &[(&str, Order)]) -> Parsed<Label> {
    let order = qualifiers.require("an order", orders)?;
    let scope = if order == Order::Weak {
        Scope::Thread
    } else {
        qualifiers.require("a scope", &SCOPES)?
    };
    let proxy = match qualifiers.opcode.text {
        "tld" => Tag::Texture,
        "cold" => Tag::Constant,
        "suld" | "sust" | "suatom" | "sured" => Tag::Surface,
        _ => Tag::Generic,
    };
    Ok(Label::access(order, scope).with(proxy).with(Tag::Global))
}

fn fence_label(order: Order, scope: Scope) -> Label {
    Label::fence(order, scope).with(Tag::Global).with(Tag::Local)
}

impl Cell<'_, '_> {
    pub fn ptx(&mut self, qualifiers: &mut Qualifiers) -> Parsed<Op> {
        let opcode = qualifiers.opcode.text;
        match opcode {
            "ld" | "tld" | "suld" | "cold" => {
                let label = access_label(qualifiers, &[WEAK, RELAXED, ACQUIRE])?;
                Ok(Op::Load { to: self.register()?, access: self.access(label)? })
            }
            "st" | "sust" => {
                let label = access_label(qualifiers, &[WEAK, RELAXED, RELEASE])?;
                Ok(Op::Store { access: self.access(label)?, value: self.value()? })
            }
            "atom" | "suatom" | "red" | "sured" => self.ptx_atomic(qualifiers),
            "fence" if qualifiers.has("proxy") => {
                let proxy = qualifiers.require("a proxy", &PROXIES)?;
                Ok(Op::Fence(Label::default().with(Tag::ProxyFence).with(proxy)))
            }
            "fence" => {
                let orders = [("sc", Order::SeqCst), ACQ_REL, ACQUIRE, RELEASE];
                let order = qualifiers.require("an order", &orders)?;
                Ok(Op::Fence(fence_label(order, qualifiers.require("a scope", &SCOPES)?)))
            }
            "bar" => {
                qualifiers.require("a scope", &SCOPES[..1])?;
                let halves = [("sync", Half::Both), ("arrive", Half::Arrive)];
                let half = qualifiers.require("a mode", &halves)?;
                let order = if half == Half::Both { Order::AcqRel } else { Order::Release };
                self.barrier(half, fence_label(order, Scope::Cta))
            }
            _ => Err(qualifiers.unknown_opcode(&OPCODES)),
        }
    }

    fn ptx_atomic(&mut self, qualifiers: &mut Qualifiers) -> Parsed<Op> {
        let is_reduction = qualifiers.opcode.text.ends_with("red");
        let label = access_label(qualifiers, &[RELAXED, ACQUIRE, RELEASE, ACQ_REL])?;
        let to =
            if is_reduction { self.reader.register(self.thread, "") } else { self.register()? };
        let access = self.access(label.with_if(is_reduction, Tag::Reduction))?;
        if !is_reduction && qualifiers.has("cas") {
            let (expected, value) = (self.value()?, self.value()?);
            return Ok(Op::CompareExchange { to, access, expected, value, failure: label });
        }
        let operator = match qualifiers.has("exch") {
            true => Operator::Second,
            false => qualifiers.require("an operation", &ARITHMETIC)?,
        };
        Ok(Op::Update { to, access, operator, value: self.value()? })
    }
}
