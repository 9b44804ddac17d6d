//! The types of numbers, by name.

use warpsift_ir::Type;

pub const TYPES: [(&str, Type); 18] = {
    use Type::*;
    [
        ("bool", U1),
        ("i8", I8),
        ("u8", U8),
        ("i16", I16),
        ("u16", U16),
        ("i32", I32),
        ("u32", U32),
        ("i64", I64),
        ("u64", U64),
        ("i128", I128),
        ("u128", U128),
        ("e4m3", E4m3),
        ("e5m2", E5m2),
        ("f16", F16),
        ("bf16", Bf16),
        ("tf32", Tf32),
        ("f32", F32),
        ("f64", F64),
    ]
};

pub fn type_named(name: &str) -> Option<Type> {
    TYPES.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

pub fn type_name(ty: Type) -> &'static str {
    TYPES.iter().find(|entry| entry.1 == ty).map_or("number", |entry| entry.0)
}

pub fn fits(number: i128, ty: Type) -> bool {
    let spare = 128 - ty.bits();
    match ty.is_signed() {
        true => (number << spare) >> spare == number,
        false => spare == 0 || number >> ty.bits() == 0,
    }
}
