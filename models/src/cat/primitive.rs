//! The sets and relations that every model starts from.

use warpsift_ir::Scope;

use crate::label::Tag;

/// What the events of an execution fix, before anything is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Tagged(Tag),
    Scoped(Scope),
    Identity,
    ProgramOrder,
    SameLocation,
    SameAddress,
    /// The two threads share an instance of this scope.
    Within(Scope),
    /// Each event's scope holds the other's thread.
    InScope,
    ReadModifyWrite,
    AddressDependency,
    DataDependency,
    ControlDependency,
    /// From an arrival at a barrier to each other thread's wait that it meets.
    Meets,
    /// From all of one thread to all of another that starts after it.
    SystemOrder,
}

impl Primitive {
    pub const NAMED: &[(&str, Primitive)] = &[
        ("THREAD", Self::Scoped(Scope::Thread)),
        ("WARP", Self::Scoped(Scope::Warp)),
        ("CTA", Self::Scoped(Scope::Cta)),
        ("CLUSTER", Self::Scoped(Scope::Cluster)),
        ("GPU", Self::Scoped(Scope::Device)),
        ("SYS", Self::Scoped(Scope::System)),
        ("id", Self::Identity),
        ("po", Self::ProgramOrder),
        ("loc", Self::SameLocation),
        ("vloc", Self::SameAddress),
        ("int", Self::Within(Scope::Thread)),
        ("swarp", Self::Within(Scope::Warp)),
        ("scta", Self::Within(Scope::Cta)),
        ("scluster", Self::Within(Scope::Cluster)),
        ("sgpu", Self::Within(Scope::Device)),
        ("sr", Self::InScope),
        ("rmw", Self::ReadModifyWrite),
        ("addr", Self::AddressDependency),
        ("data", Self::DataDependency),
        ("ctrl", Self::ControlDependency),
        ("syncbar", Self::Meets),
        ("ssw", Self::SystemOrder),
    ];

    pub fn is_set(self) -> bool {
        matches!(self, Self::Tagged(_) | Self::Scoped(_))
    }

    /// It says that one event comes before another, and not merely that they are alike.
    pub fn orders(self) -> bool {
        use Primitive::*;
        !self.is_set()
            && !matches!(self, Identity | SameLocation | SameAddress | Within(_) | InScope)
    }
}
