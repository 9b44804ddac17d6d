//! LLVM's types, their layout in memory on amdgcn, and their layout in registers.
//!
//! In registers a scalar takes whole words, with zeros above it. A vector of 8-bit or 16-bit
//! elements is packed as it is in memory; any other vector, and any aggregate, is its members' words
//! in turn.

use std::rc::Rc;

use warpsift_ir::Type;

/// The numbers of the address spaces.
pub mod space {
    pub const FLAT: u32 = 0;
    pub const GLOBAL: u32 = 1;
    pub const REGION: u32 = 2;
    pub const LDS: u32 = 3;
    pub const CONSTANT: u32 = 4;
    pub const PRIVATE: u32 = 5;
    pub const CONSTANT_32_BIT: u32 = 6;
    /// A 32-bit offset, and above it a resource.
    pub const BUFFER_POINTER: u32 = 7;
    pub const BUFFER_RESOURCE: u32 = 8;
    pub const STRIDED_BUFFER_POINTER: u32 = 9;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ty {
    /// Also labels, tokens, metadata and opaque structs: whatever holds no bits.
    Void,
    Int(u32),
    Float(Type),
    Pointer(u32),
    Vector(usize, Rc<Ty>),
    Array(usize, Rc<Ty>),
    Struct(Rc<Struct>),
}

/// A struct with its layout worked out once, since named structs nest and share.
#[derive(Debug)]
pub struct Struct {
    fields: Vec<Member>,
    size: usize,
    align: usize,
    words: usize,
    depth: usize,
}

/// A field of a struct or an element of an array.
#[derive(Clone, Debug)]
pub struct Member {
    pub ty: Ty,
    pub byte: usize,
    pub word: usize,
}

impl PartialEq for Struct {
    /// Shallow, as a deep comparison can take exponential time.
    fn eq(&self, other: &Self) -> bool {
        (self.fields.len(), self.size, self.words) == (other.fields.len(), other.size, other.words)
    }
}

impl Ty {
    pub const BOOL: Ty = Ty::Int(1);
    pub const WORD: Ty = Ty::Int(32);

    pub fn structure(types: Vec<Ty>, packed: bool) -> Ty {
        let mut layout = Struct { fields: Vec::new(), size: 0, align: 1, words: 0, depth: 0 };
        for ty in types {
            let align = if packed { 1 } else { ty.align() };
            let (byte, word) = (round_up(layout.size, align), layout.words);
            layout.size = byte.saturating_add(ty.size());
            layout.words = word.saturating_add(ty.words());
            layout.align = layout.align.max(align);
            layout.depth = layout.depth.max(ty.depth());
            layout.fields.push(Member { ty, byte, word });
        }
        layout.size = round_up(layout.size, layout.align);
        Ty::Struct(Rc::new(layout))
    }

    /// The bits of a scalar or a vector; 0 for the rest.
    pub fn bits(&self) -> usize {
        use space::*;
        match self {
            Ty::Int(bits) => *bits as usize,
            Ty::Float(ty) => ty.bits() as usize,
            Ty::Pointer(REGION | LDS | PRIVATE | CONSTANT_32_BIT) => 32,
            Ty::Pointer(BUFFER_POINTER) => 160,
            Ty::Pointer(BUFFER_RESOURCE) => 128,
            Ty::Pointer(STRIDED_BUFFER_POINTER) => 192,
            Ty::Pointer(_) => 64,
            Ty::Vector(count, element) => count * element.bits(),
            Ty::Void | Ty::Array(..) | Ty::Struct(_) => 0,
        }
    }

    /// The distance between two of them in an array.
    pub fn size(&self) -> usize {
        match self {
            Ty::Array(count, element) => count.saturating_mul(element.size()),
            Ty::Struct(layout) => layout.size,
            _ => round_up(self.bits().div_ceil(8), self.align()),
        }
    }

    pub fn align(&self) -> usize {
        let natural = self.bits().div_ceil(8).next_power_of_two();
        match self {
            Ty::Array(_, element) => element.align(),
            Ty::Struct(layout) => layout.align,
            Ty::Int(_) => natural.min(8),
            _ => natural,
        }
    }

    pub fn words(&self) -> usize {
        match self {
            Ty::Vector(count, element) if !self.is_dense() => count * element.words(),
            Ty::Array(count, element) => count.saturating_mul(element.words()),
            Ty::Struct(layout) => layout.words,
            _ => self.bits().div_ceil(32),
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Ty::Vector(_, element) | Ty::Array(_, element) => 1 + element.depth(),
            Ty::Struct(layout) => 1 + layout.depth,
            _ => 0,
        }
    }

    /// Whether its words are its bits, with no gaps between elements.
    pub fn is_dense(&self) -> bool {
        let bits = self.scalar().bits();
        self.count().is_none() || bits == 8 || bits == 16 || bits.is_multiple_of(32)
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self, Ty::Array(..) | Ty::Struct(_))
    }

    /// The length of a vector.
    pub fn count(&self) -> Option<usize> {
        if let Ty::Vector(count, _) = self { Some(*count) } else { None }
    }

    /// A vector's element, or else the type itself.
    pub fn scalar(&self) -> &Ty {
        if let Ty::Vector(_, element) = self { element } else { self }
    }

    /// `scalar`, or a vector of it if this is a vector.
    pub fn with_scalar(&self, scalar: Ty) -> Ty {
        match self.count() {
            Some(count) => Ty::Vector(count, Rc::new(scalar)),
            None => scalar,
        }
    }

    pub fn member(&self, index: usize) -> Option<Member> {
        match self {
            Ty::Struct(layout) => layout.fields.get(index).cloned(),
            Ty::Array(count, element) if index < *count => Some(Member {
                ty: Ty::clone(element),
                byte: index.saturating_mul(element.size()),
                word: index.saturating_mul(element.words()),
            }),
            _ => None,
        }
    }

    /// The members of an aggregate that hold any bits.
    pub fn members(&self) -> impl Iterator<Item = Member> {
        (0..)
            .map_while(|index| self.member(index).filter(|_| self.words() > 0))
            .filter(|member| member.ty.words() > 0)
    }

    /// The type in which its innermost elements are shown and given by a launch.
    pub fn element(&self) -> Option<Type> {
        match self {
            Ty::Vector(_, element) | Ty::Array(_, element) => element.element(),
            Ty::Float(ty) => Some(*ty),
            Ty::Int(1) => Some(Type::U8),
            Ty::Int(_) => integer(self.bits(), true),
            Ty::Pointer(_) => integer(self.bits(), false),
            Ty::Void | Ty::Struct(_) => None,
        }
    }
}

/// The IR's integer type of exactly this width.
pub fn integer(bits: usize, signed: bool) -> Option<Type> {
    use Type::*;
    let types = if signed { [I8, I16, I32, I64, I128] } else { [U8, U16, U32, U64, U128] };
    types.into_iter().find(|ty| ty.bits() as usize == bits)
}

fn round_up(size: usize, align: usize) -> usize {
    size.checked_next_multiple_of(align).unwrap_or(usize::MAX)
}
