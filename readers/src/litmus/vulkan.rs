//! The memory instructions of the Vulkan dialect.

use warpsift_ir::{Half, Order, Scope};
use warpsift_models::litmus::{Label, Op, Operator, Tag};

use super::qualifiers::Qualifiers;
use super::table::{ARITHMETIC, Cell};
use crate::cursor::Parsed;

const SCOPES: [(&str, Scope); 4] =
    [("sg", Scope::Warp), ("wg", Scope::Cta), ("qf", Scope::Cluster), ("dv", Scope::Device)];

const ACQUIRE: (&str, Order) = ("acq", Order::Acquire);
const RELEASE: (&str, Order) = ("rel", Order::Release);
const ORDERS: [(&str, Order); 3] = [ACQUIRE, RELEASE, ("acq_rel", Order::AcqRel)];

const CLASSES: [(&str, Tag); 4] =
    [("sc0", Tag::Class0), ("sc1", Tag::Class1), ("sc2", Tag::Class2), ("sc3", Tag::Class3)];

const NAMED_CLASSES: [(&str, Tag); 4] = [
    ("semsc0", Tag::NamesClass0),
    ("semsc1", Tag::NamesClass1),
    ("semsc2", Tag::NamesClass2),
    ("semsc3", Tag::NamesClass3),
];

const OPCODES: [&str; 8] = ["ld", "st", "rmw", "membar", "cbar", "avdevice", "visdevice", "goto"];

/// An order, a scope, and the semantics that go with the order.
fn ordered(
    qualifiers: &mut Qualifiers,
    order: Option<Order>,
    label: fn(Order, Scope) -> Label,
) -> Parsed<Label> {
    let mut label = label(order.unwrap_or(Order::Relaxed), qualifiers.require("a scope", &SCOPES)?);
    let Some(order) = order else { return Ok(label) };
    label = label.with(qualifiers.require("a storage class to order", &NAMED_CLASSES)?);
    while let Some(class) = qualifiers.take(&NAMED_CLASSES) {
        label = label.with(class);
    }
    Ok(label
        .with_if(order.releases() && qualifiers.has("semav"), Tag::MakesAvailable)
        .with_if(order.acquires() && qualifiers.has("semvis"), Tag::MakesVisible))
}

/// An atomic is available and visible at its scope without saying so.
fn atomic(qualifiers: &mut Qualifiers, orders: &[(&str, Order)]) -> Parsed<Label> {
    let order = qualifiers.take(orders);
    let label = ordered(qualifiers, order, Label::access)?;
    let class = qualifiers.require("a storage class", &CLASSES)?;
    Ok(label.with(class).with(Tag::NonPrivate).with(Tag::Available).with(Tag::Visible))
}

/// `own` is the access's own step of availability or visibility.
fn access(qualifiers: &mut Qualifiers, order: (&str, Order), own: (&str, Tag)) -> Parsed<Label> {
    if qualifiers.has("atom") {
        return atomic(qualifiers, &[order]);
    }
    let mut label = Label::default().with(qualifiers.require("a storage class", &CLASSES)?);
    if let Some(step) = qualifiers.take(&[own]) {
        label = label.with(step).with(Tag::NonPrivate);
        label.scope = Some(qualifiers.require("a scope", &SCOPES)?);
    }
    Ok(label.with_if(qualifiers.has("nonpriv"), Tag::NonPrivate))
}

impl Cell<'_, '_> {
    pub fn vulkan(&mut self, qualifiers: &mut Qualifiers) -> Parsed<Op> {
        match qualifiers.opcode.text {
            "ld" => {
                let label = access(qualifiers, ACQUIRE, ("vis", Tag::Visible))?;
                Ok(Op::Load { to: self.register()?, access: self.access(label)? })
            }
            "st" => {
                let label = access(qualifiers, RELEASE, ("av", Tag::Available))?;
                Ok(Op::Store { access: self.access(label)?, value: self.value()? })
            }
            "rmw" => {
                qualifiers.require("to be atomic", &[("atom", ())])?;
                let label = atomic(qualifiers, &ORDERS)?;
                let operator = qualifiers.take(&ARITHMETIC).unwrap_or(Operator::Second);
                let (to, access) = (self.register()?, self.access(label)?);
                Ok(Op::Update { to, access, operator, value: self.value()? })
            }
            "membar" => {
                let order = qualifiers.require("an order", &ORDERS)?;
                ordered(qualifiers, Some(order), Label::fence).map(Op::Fence)
            }
            "cbar" => {
                let order = qualifiers.take(&ORDERS);
                self.barrier(Half::Both, ordered(qualifiers, order, Label::fence)?)
            }
            "avdevice" => Ok(Op::Fence(Label::default().with(Tag::DeviceAvailable))),
            "visdevice" => Ok(Op::Fence(Label::default().with(Tag::DeviceVisible))),
            _ => Err(qualifiers.unknown_opcode(&OPCODES)),
        }
    }
}
