//! The bytes of local memory around and after what a lane allocates on its stack (R4).

use warpsift_ir::{Access, Purpose};

use super::position::At;
use super::region::Target;
use super::{Context, restrictions};
use crate::Kind;
use crate::code::Pc;

/// Marks or clears them, as the access asks. Any other access to them goes nowhere.
#[cold]
pub(super) fn apply(
    cx: &mut Context,
    at: At,
    pc: Pc,
    access: &Access,
    targets: &mut [(usize, Target)],
) {
    for (lane, target) in targets {
        let Target::Local(offset) = *target else { continue };
        let (zones, own) = (&mut cx.threads.warp_mut(at).red_zones, 1 << *lane);
        zones.resize(zones.len().max(offset + access.bytes()), 0);
        let bytes = &mut zones[offset..][..access.bytes()];
        match access.purpose {
            Purpose::RedZone => bytes.iter_mut().for_each(|lanes| *lanes |= own),
            Purpose::Discard => bytes.iter_mut().for_each(|lanes| *lanes &= !own),
            _ if bytes.iter().any(|lanes| lanes & own != 0) => {
                let text =
                    "an access to the stack lies outside what the thread has allocated there";
                restrictions::break_rule(cx, at, pc, own, Kind::OutOfBounds, text);
                *target = Target::Nowhere;
            }
            _ => {}
        }
    }
}
