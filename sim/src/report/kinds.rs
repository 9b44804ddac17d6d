//! The kinds of finding, of hazard and of cause, with their names in JSON.

use serde::{Deserialize, Serialize};

macro_rules! named {
    ($(#[$own:meta])* $type:ident { $($(#[$each:meta])* $variant:ident $name:literal,)* }) => {
        $(#[$own])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $type { #[default] $($(#[$each])* #[serde(rename = $name)] $variant,)* }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $($type::$variant => $name,)* }
            }

            pub fn named(name: &str) -> Option<$type> {
                Self::ALL.iter().copied().find(|it| it.name() == name)
            }
        }
    };
}

named! {
    /// Causes come before the findings that tend to follow from them.
    Kind {
        DivergentBarrier "divergent-barrier",
        Race "race",
        StaleRead "stale-read",
        LostWrite "lost-write",
        Restrict "restrict",
        BarrierMisuse "barrier-misuse",
        TensorMemoryMisuse "tensor-memory-misuse",
        InvalidOperation "invalid-operation",
        DeadCtaAccess "dead-cta-access",
        OutOfBounds "out-of-bounds",
        Misaligned "misaligned",
        Deadlock "deadlock",
        Uninitialised "uninitialised",
        Assertion "assertion",
        WrongOutput "wrong-output",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Hazard {
    Raw,
    War,
    Waw,
}

named! {
    /// Why two accesses are in conflict.
    Reason {
        /// No barrier or flag lies between them.
        Unordered "unordered",
        /// The threads meet or pass a flag, but that does not order this memory.
        Unfenced "unfenced",
        /// The first is asynchronous, and its thread has not waited for it.
        InFlight "in-flight",
        NarrowScope "narrow-scope",
        MixedSize "mixed-size",
        Proxy "proxy",
        TensorMap "tensor-map",
        NonCoherent "non-coherent",
        Promise "promise",
    }
}
