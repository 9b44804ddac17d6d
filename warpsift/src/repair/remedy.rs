//! What a repair can insert, spelt in each language.

use warpsift_ir::{Language, Queue, Scope};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    Wait(Queue),
    DependencyWait,
    ProxyFence,
    Fence(Scope),
    /// For a warp, a CTA, a cluster, or with [`Scope::Device`] a cooperative grid.
    Barrier(Scope),
    /// One of the input's own barriers again: its statements, and its line of the source.
    Copy(Vec<String>, Option<String>),
}

/// The language of the user's source.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Cuda,
    Hip,
    Triton,
}

/// The barrier of cooperative groups, on the counter that the driver provides. The first CTA adds
/// as much as makes the arrivals of all flip the top bit.
const GRID_BARRIER: &str = "bar.sync 0;
{
.reg .pred skip, first;
.reg .b32 a, b, step, old;
.reg .b64 counter;
mov.u32 a, %tid.x; mov.u32 b, %tid.y; or.b32 a, a, b; mov.u32 b, %tid.z; or.b32 a, a, b;
setp.ne.u32 skip, a, 0;
@skip bra GRID_DONE;
mov.u32 a, %ctaid.x; mov.u32 b, %ctaid.y; or.b32 a, a, b; mov.u32 b, %ctaid.z; or.b32 a, a, b;
setp.eq.u32 first, a, 0;
mov.u32 a, %nctaid.x; mov.u32 b, %nctaid.y; mul.lo.u32 a, a, b; mov.u32 b, %nctaid.z; mul.lo.u32 a, a, b;
sub.u32 a, 0x80000001, a;
selp.b32 step, a, 1, first;
mov.u32 a, %envreg2; mov.u32 b, %envreg1; mov.b64 counter, {a, b};
atom.add.release.gpu.u32 old, [counter+4], step;
GRID_WAIT:
ld.acquire.gpu.u32 a, [counter+4];
xor.b32 a, a, old;
setp.ge.s32 skip, a, 0;
@skip bra GRID_WAIT;
GRID_DONE:
}
bar.sync 0;";

const WORKGROUP_BARRIER: &str = "fence syncscope(\"workgroup\") release
call void @llvm.amdgcn.s.barrier()
fence syncscope(\"workgroup\") acquire";

const WAVE_BARRIER: &str = "fence syncscope(\"wavefront\") release
call void @llvm.amdgcn.wave.barrier()
fence syncscope(\"wavefront\") acquire";

/// LLVM IR must declare these if it calls them.
pub const INTRINSICS: [&str; 2] = ["@llvm.amdgcn.s.barrier(", "@llvm.amdgcn.wave.barrier("];

/// The word for a scope, in the statements of a language.
pub fn scope_word(scope: Scope, language: Language) -> &'static str {
    let words = match language {
        Language::Scenario => ["thread", "warp", "cta", "cluster", "device", "system"],
        Language::Ptx => ["cta", "cta", "cta", "cluster", "gpu", "sys"],
        Language::Llvm => ["singlethread", "wavefront", "workgroup", "cluster", "agent", ""],
    };
    words[scope as usize]
}

impl Remedy {
    pub fn name(&self) -> String {
        let scope = |scope: &Scope| scope_word(*scope, Language::Scenario).replace("cta", "CTA");
        match self {
            Remedy::Wait(Queue::Matrix) => "a wait for the matrix products".into(),
            Remedy::Wait(_) => "a wait for the copies".into(),
            Remedy::DependencyWait => "a wait for the launch before".into(),
            Remedy::ProxyFence => "a proxy fence".into(),
            Remedy::Fence(it) => format!("a {} fence", scope(it)),
            Remedy::Barrier(Scope::Device) => "a grid barrier".into(),
            Remedy::Barrier(it) => format!("a {} barrier", scope(it)),
            Remedy::Copy(..) => "one more of the kernel's own barriers".into(),
        }
    }

    /// Its place among others at one point: a wait ends copies, which a fence then covers, which a
    /// barrier then publishes.
    pub fn rank(&self) -> u32 {
        match self {
            Remedy::Wait(_) | Remedy::DependencyWait => 1,
            Remedy::ProxyFence => 2,
            Remedy::Fence(_) => 3,
            Remedy::Barrier(_) | Remedy::Copy(..) => 4,
        }
    }

    /// Rises with the number of threads that it holds up.
    pub fn weight(&self) -> u32 {
        match self {
            Remedy::ProxyFence => 1,
            Remedy::Fence(_) => 2,
            Remedy::Wait(_) | Remedy::DependencyWait => 3,
            Remedy::Copy(..) => 3 + 2 * Scope::Cta as u32 - 1,
            Remedy::Barrier(scope) => 3 + 2 * *scope as u32,
        }
    }

    /// Its lines, if the language has it.
    pub fn in_input(&self, language: Language) -> Option<Vec<String>> {
        use Language::{Llvm, Ptx, Scenario};
        let word = |scope: &Scope| scope_word(*scope, language);
        let code: &str = match (language, self) {
            (_, Remedy::Copy(statements, _)) => return Some(statements.clone()),
            (Scenario, Remedy::Wait(Queue::Copy)) => "wait_all()",
            (Scenario, Remedy::Wait(Queue::Bulk)) => "wait_group(0, bulk)",
            (Scenario, Remedy::Wait(Queue::Matrix)) => "wait_group(0, matrix)",
            (Scenario, Remedy::Wait(Queue::Warp)) => "waitcnt(vm=0)",
            (Scenario, Remedy::DependencyWait) => "dependency_wait()",
            (Scenario, Remedy::ProxyFence) => "fence proxy",
            (Scenario, Remedy::Fence(scope)) => &format!("fence acq_rel {}", word(scope)),
            (Scenario | Llvm, Remedy::Barrier(Scope::Device)) => return None,
            (Scenario, Remedy::Barrier(scope)) => &format!("barrier {}", word(scope)),
            (Ptx, Remedy::Wait(Queue::Copy)) => "cp.async.wait_all;",
            (Ptx, Remedy::Wait(Queue::Bulk)) => "cp.async.bulk.wait_group 0;",
            (Ptx, Remedy::Wait(Queue::Matrix)) => "wgmma.wait_group.sync.aligned 0;",
            (Ptx, Remedy::DependencyWait) => "griddepcontrol.wait;",
            (Ptx, Remedy::ProxyFence) => "fence.proxy.async;",
            (Ptx, Remedy::Fence(scope)) => &format!("fence.acq_rel.{};", word(scope)),
            (Ptx, Remedy::Barrier(Scope::Warp)) => "bar.warp.sync -1;",
            (Ptx, Remedy::Barrier(Scope::Cta)) => "bar.sync 0;",
            (Ptx, Remedy::Barrier(Scope::Cluster)) => {
                "barrier.cluster.arrive;\nbarrier.cluster.wait;"
            }
            (Ptx, Remedy::Barrier(Scope::Device)) => GRID_BARRIER,
            (Llvm, Remedy::Wait(Queue::Warp)) => {
                "call void asm sideeffect \"s_waitcnt vmcnt(0)\", \"~{memory}\"()"
            }
            (Llvm, Remedy::Fence(Scope::System)) => "fence acq_rel",
            (Llvm, Remedy::Fence(scope)) => {
                &format!("fence syncscope(\"{}\") acq_rel", word(scope))
            }
            (Llvm, Remedy::Barrier(Scope::Warp)) => WAVE_BARRIER,
            (Llvm, Remedy::Barrier(Scope::Cta)) => WORKGROUP_BARRIER,
            _ => return None,
        };
        Some(code.lines().map(str::to_owned).collect())
    }

    /// A statement of the user's source, if that has one for it.
    pub fn in_source(&self, dialect: Dialect) -> Option<String> {
        use Dialect::{Cuda, Hip, Triton};
        let code = match (dialect, self) {
            (_, Remedy::Copy(_, line)) => return line.clone(),
            (Triton, Remedy::Barrier(Scope::Warp | Scope::Cta)) => "tl.debug_barrier()",
            (Triton, _) => return None,
            (Cuda, Remedy::Barrier(Scope::Warp)) => "__syncwarp();",
            (Hip, Remedy::Barrier(Scope::Warp)) => "__builtin_amdgcn_wave_barrier();",
            (_, Remedy::Barrier(Scope::Cta)) => "__syncthreads();",
            (_, Remedy::Barrier(Scope::Cluster)) => "cooperative_groups::this_cluster().sync();",
            (_, Remedy::Barrier(_)) => "cooperative_groups::this_grid().sync();",
            (_, Remedy::Fence(Scope::Cta)) => "__threadfence_block();",
            (_, Remedy::Fence(Scope::System)) => "__threadfence_system();",
            (_, Remedy::Fence(_)) => "__threadfence();",
            (Hip, _) => "asm volatile(\"s_waitcnt vmcnt(0)\" ::: \"memory\");",
            (Cuda, _) => {
                let code = self.in_input(Language::Ptx)?.concat();
                return Some(format!("asm volatile(\"{code}\" ::: \"memory\");"));
            }
        };
        Some(code.to_owned())
    }
}
