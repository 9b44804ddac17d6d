//! The arithmetic of a test, on 32-bit words that wrap.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// The second operand: a move, or an exchange.
    Second,
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    pub const ALL: [Operator; 19] = {
        use Operator::*;
        [
            Second,
            Add,
            Sub,
            Mul,
            Div,
            Rem,
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRight,
            Min,
            Max,
            Equal,
            NotEqual,
            Less,
            LessOrEqual,
            Greater,
            GreaterOrEqual,
        ]
    };

    /// Dividing by zero gives all ones, as it does on the machine.
    pub fn apply(self, a: i32, b: i32) -> i32 {
        match self {
            Operator::Second => b,
            Operator::Add => a.wrapping_add(b),
            Operator::Sub => a.wrapping_sub(b),
            Operator::Mul => a.wrapping_mul(b),
            Operator::Div | Operator::Rem if b == 0 => -1,
            Operator::Div => a.wrapping_div(b),
            Operator::Rem => a.wrapping_rem(b),
            Operator::And => a & b,
            Operator::Or => a | b,
            Operator::Xor => a ^ b,
            Operator::ShiftLeft => a.unbounded_shl(b as u32),
            Operator::ShiftRight => a.unbounded_shr(b as u32),
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
            Operator::Equal => (a == b).into(),
            Operator::NotEqual => (a != b).into(),
            Operator::Less => (a < b).into(),
            Operator::LessOrEqual => (a <= b).into(),
            Operator::Greater => (a > b).into(),
            Operator::GreaterOrEqual => (a >= b).into(),
        }
    }
}
