//! Fixes, spelt in the language that the user wrote.

use warpsift_ir::{Language, Scope};

use super::names::Names;
use crate::detect::Site;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Scenario,
    Cuda,
    Triton,
    Ptx,
    Hip,
    Llvm,
}

impl Names<'_> {
    pub fn dialect(&self, site: Site) -> Dialect {
        let location = self.location(site);
        match (self.program(site).language, location.span.is_some()) {
            (Language::Scenario, _) => Dialect::Scenario,
            (_, false)
                if location.text.as_deref().is_some_and(|text| {
                    location.file.ends_with(".py") && text.contains("triton")
                }) =>
            {
                Dialect::Triton
            }
            // The other Python front ends share no spelling but PTX's.
            (Language::Ptx, false) if location.file.ends_with(".py") => Dialect::Ptx,
            (Language::Ptx, false) => Dialect::Cuda,
            (Language::Ptx, true) => Dialect::Ptx,
            (Language::Llvm, false) => Dialect::Hip,
            (Language::Llvm, true) => Dialect::Llvm,
        }
    }
}

impl Dialect {
    /// A barrier that holds threads this far apart, which is at most a cluster.
    pub fn barrier(self, distance: Scope) -> &'static str {
        use Dialect::*;
        match (self, distance) {
            (Scenario, Scope::Thread | Scope::Warp) => "`barrier warp`",
            (Scenario, Scope::Cta) => "`barrier`",
            (Scenario, _) => "`barrier cluster`",
            (Triton, Scope::Thread | Scope::Warp | Scope::Cta) => "`tl.debug_barrier()`",
            (Cuda, Scope::Thread | Scope::Warp) => "`__syncwarp()`",
            (Cuda | Hip, Scope::Cta) => "`__syncthreads()`",
            (Cuda, _) => "`cluster.sync()`",
            (Ptx, Scope::Thread | Scope::Warp) => "`bar.warp.sync`",
            (Ptx, Scope::Cta) => "`bar.sync`",
            (Hip, Scope::Thread | Scope::Warp) => "`__builtin_amdgcn_wave_barrier()`",
            (Llvm, Scope::Thread | Scope::Warp) => "`llvm.amdgcn.wave.barrier`",
            (Llvm, Scope::Cta) => {
                "a workgroup release fence, `s.barrier` and a workgroup acquire fence"
            }
            _ => "a cluster barrier",
        }
    }

    /// How a flag is made to order the data around it.
    pub fn flag(self) -> &'static str {
        match self {
            Dialect::Cuda | Dialect::Hip => {
                "`__threadfence()` before the flag is written and again after it is read"
            }
            Dialect::Triton => {
                "`sem=\"release\"` where the flag is written and `sem=\"acquire\"` where it is read"
            }
            _ => {
                "a release where the flag is written and an acquire where it is read, \
                 both of the device's scope"
            }
        }
    }

    pub fn proxy_fence(self) -> &'static str {
        if self == Dialect::Scenario { "`fence proxy`" } else { "`fence.proxy.async`" }
    }
}

pub fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::Thread => "thread",
        Scope::Warp => "warp",
        Scope::Cta => "CTA",
        Scope::Cluster => "cluster",
        Scope::Device => "device",
        Scope::System => "system",
    }
}
