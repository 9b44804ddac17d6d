//! Lanes that store one butterfly sum to one place, rounded in different ways (I3).

use warpsift_ir::{Access, Operand, Reg};

use super::Registers;
use crate::bits::ones;
use crate::code::{Butterfly, plane};

/// Of a warp's storing lanes, those whose result a higher lane's replaces. None if all such results
/// are equal. The warp's lanes lie from `first` on among the registers'.
pub fn rounded_away(
    butterfly: &Butterfly,
    (access, inputs): (&Access, &[Operand]),
    registers: &Registers,
    (first, lanes): (usize, u64),
) -> u64 {
    if lanes.count_ones() < 2 {
        return 0;
    }
    let word = |reg: Reg, lane: usize| registers.plane(reg)[first + lane];
    let distance = |&partners: &Reg| {
        let distance = word(partners, 0) as usize;
        let swaps = ones(lanes).all(|lane| word(partners, lane) as usize == lane ^ distance);
        if swaps && distance.is_power_of_two() { distance } else { 0 }
    };
    let summed = butterfly.partners.iter().map(distance).fold(0, |all, bit| all | bit);
    let address = [access.address.low, access.address.high].map(plane);
    let (mut replaced, mut differs) = (0, false);
    for lane in ones(lanes) {
        let agree = |reg: Reg, other: usize| word(reg, lane) == word(reg, other);
        let replaces = |&other: &usize| {
            (lane ^ other) & !summed == 0
                && address.iter().chain(&butterfly.operands).all(|&reg| agree(reg, other))
        };
        if let Some(other) = ones(lanes & (u64::MAX << 1) << lane).find(replaces) {
            replaced |= 1 << lane;
            differs |= inputs.iter().any(|&input| !agree(plane(input), other));
        }
    }
    if differs { replaced } else { 0 }
}
