//! Places in memory: one element of a variable, or an array of them.

use smallvec::SmallVec;
use warpsift_ir::{Operands, RestrictScopeId, Space, TensorMap, Type, VariableId};

use super::types::type_name;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Element {
    Number(Type),
    Mbarrier,
    TensorMap,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Element::Number(ty) => ty.bytes(),
            Element::Mbarrier => 8,
            Element::TensorMap => TensorMap::BYTES,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Element::Number(ty) => type_name(ty),
            Element::Mbarrier => "mbarrier",
            Element::TensorMap => "tensormap",
        }
    }
}

#[derive(Clone)]
pub enum Base {
    Variable(VariableId),
    Words(Operands),
}

/// One element or an array of them. A pointer is an array of one, whose index may run on.
#[derive(Clone)]
pub struct Place {
    pub base: Base,
    pub space: Space,
    pub offset: i32,
    pub element: Element,
    pub dims: SmallVec<[u32; 4]>,
    pub volatile: bool,
    /// The `scoped` parameter that it is based on.
    pub alias_scope: Option<RestrictScopeId>,
}

impl Place {
    pub fn of_variable(id: VariableId, space: Space, element: Element) -> Self {
        let (base, dims) = (Base::Variable(id), SmallVec::new());
        Place { base, space, offset: 0, element, dims, volatile: false, alias_scope: None }
    }

    pub fn is_known(&self) -> bool {
        matches!(self.base, Base::Variable(_))
    }

    pub fn is_number(&self) -> bool {
        self.dims.is_empty() && matches!(self.element, Element::Number(_))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.space, Space::Shared | Space::Cluster)
    }

    pub fn count(&self) -> usize {
        self.dims.iter().fold(1, |count: usize, &dim| count.saturating_mul(dim as usize))
    }

    pub fn bytes(&self) -> usize {
        self.count().saturating_mul(self.element.bytes())
    }

    /// Element `index` of the whole, counted row by row.
    pub fn flat(&self, index: usize) -> Place {
        let offset = self.offset.wrapping_add((index * self.element.bytes()) as i32);
        Place { offset, dims: SmallVec::new(), ..self.clone() }
    }

    pub fn description(&self) -> String {
        let dims: String = self.dims.iter().map(|dim| format!("[{dim}]")).collect();
        let space = match self.space {
            Space::Global => "global memory",
            Space::Shared => "shared memory",
            Space::Cluster => "a cluster's shared memory",
            _ => "local memory",
        };
        format!("`{}{dims}` in {space}", self.element.name())
    }
}
