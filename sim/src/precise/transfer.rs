//! What an access moves between its lanes' words and memory, and what those lanes know.

use warpsift_ir::{Address, Operand, Reg};

use super::position::At;
use crate::code::Pc;
use crate::incident::Traits;
use crate::order::{CtaClock, Epoch, View};

#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    Into(&'a [Reg]),
    From(&'a [Operand]),
}

/// One instruction's movement between each lane's words and memory.
pub(super) struct Transfer<'a> {
    pub pc: Pc,
    pub epoch: Epoch,
    pub address: &'a Address,
    pub data: Data<'a>,
    /// Where the bytes lie among the words. A load at 0 clears the rest of them.
    pub start: usize,
    pub size: usize,
    pub element: usize,
    pub traits: Traits,
}

/// The side of an access that its lanes bring.
pub(super) struct Viewpoint<'a> {
    pub at: At,
    pub view: &'a View,
    pub issued: u32,
    /// For a copy that lands later: what its lane had waited for when it was issued.
    pub completed: Option<&'a CtaClock>,
}
