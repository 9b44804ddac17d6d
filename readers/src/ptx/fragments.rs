//! Which elements of a matrix each lane holds.
//!
//! Lanes form eight groups of four. A matrix is cut into tiles of eight lines, and in each tile a
//! group holds one line, and each of its lanes a run of adjacent elements. The lines are rows,
//! except in a right operand, where they are columns.

use hashbrown::HashMap;
use warpsift_ir::{Layout, Type};

use super::WARP_WIDTH;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Left,
    Right,
    Accumulator,
}

/// The sizes of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Shape {
    /// From a qualifier such as `m16n8k8`.
    pub fn named(name: &str) -> Option<Shape> {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let size = |digits: &str| digits.parse::<u16>().ok().map(usize::from);
        Some(Shape { m: size(m)?, n: size(n)?, k: size(k)? })
    }
}

/// One lane's share of one matrix of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    pub role: Role,
    pub ty: Type,
    pub lines: usize,
    /// The elements of each line.
    pub length: usize,
    /// Above the lane's share, elements repeat.
    pub per_lane: usize,
}

impl Fragment {
    pub fn new(role: Role, ty: Type, Shape { m, n, k }: Shape) -> Self {
        let (lines, length) = match role {
            Role::Left => (m, k),
            Role::Right => (n, k),
            Role::Accumulator => (m, n),
        };
        Fragment { role, ty, lines, length, per_lane: lines * length / WARP_WIDTH as usize }
    }

    /// The type of the registers that hold it, and how many they are.
    pub fn registers(self) -> (Type, usize) {
        match self.ty {
            Type::F64 => (Type::F64, self.per_lane),
            _ => (Type::U32, self.per_lane * self.ty.bits() as usize / 32),
        }
    }

    /// How many adjacent elements a lane holds in each tile.
    pub fn run(self) -> usize {
        if self.role == Role::Accumulator { 2 } else { (32 / self.ty.bits() as usize).max(1) }
    }

    /// The line of lane 0's element `index`, and its place in that line.
    pub fn position(self, index: usize) -> (usize, usize) {
        let (down, along) = (self.lines / 8, self.length / (4 * self.run()));
        let tile = index / self.run() % (down * along);
        let (line, place) = match self.role {
            Role::Right => (tile / along, tile % along),
            _ => (tile % down, tile / down),
        };
        (8 * line, 4 * self.run() * place + index % self.run())
    }

    fn layout(self) -> Layout {
        table(self.per_lane, |lane, index| {
            let (line, place) = self.position(index);
            let (line, place) = (line + lane / 4, place + lane % 4 * self.run());
            if self.role == Role::Right {
                place * self.lines + line
            } else {
                line * self.length + place
            }
        })
    }
}

fn table(per_lane: usize, element: impl Fn(usize, usize) -> usize) -> Layout {
    let all = 0..WARP_WIDTH as usize * per_lane;
    let indices = all.map(|at| element(at / per_lane, at % per_lane) as u16).collect();
    Layout { per_lane, indices }
}

/// `mma.m8n8k4` on `f16` is four products, each in two groups of lanes. They are the blocks on
/// the diagonal of one product of this shape.
pub const FOUR_PRODUCTS: Shape = Shape { m: 32, n: 32, k: 4 };

pub fn of_four_products(role: Role, ty: Type, is_row_major: bool) -> Layout {
    table(if role == Role::Accumulator { 8 } else { 4 }, |lane, index| {
        let (block, member) = (lane % 16 / 4 * 8, lane % 4);
        let first = block + lane / 16 * 4;
        match (role, is_row_major) {
            (Role::Left, true) => (first + member) * 4 + index,
            (Role::Left, false) => (first + index) * 4 + member,
            (Role::Right, true) => member * 32 + first + index,
            (Role::Right, false) => index * 32 + first + member,
            _ if ty == Type::F16 => (first + member) * 32 + block + index,
            _ => (first + (lane & 1) + (index & 2)) * 32 + block + (index & 5) + (lane & 2),
        }
    })
}

/// The tables made so far, which instructions share.
#[derive(Default)]
pub struct Layouts(HashMap<Fragment, Layout>);

impl Layouts {
    pub fn of(&mut self, fragment: Fragment) -> Layout {
        self.0.entry(fragment).or_insert_with(|| fragment.layout()).clone()
    }
}
