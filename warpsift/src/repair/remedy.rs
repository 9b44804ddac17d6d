//! What a repair can insert, spelt in each language.

use warpsift_ir::{Language, Order, Queue, Scope};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    /// It leaves this many groups in flight.
    Wait(Queue, u32),
    TensorWait {
        for_stores: bool,
    },
    TensorRelease,
    TensorAcquire,
    DependencyWait,
    ProxyFence,
    MapRelease,
    MapAcquire,
    Fence(Order, Scope),
    /// For a warp, a CTA, a cluster, or with [`Scope::Device`] a cooperative grid.
    Barrier(Scope),
    /// Some of the input's own synchronisation again: its statements, and its code in the source.
    Copy(Vec<String>, Option<String>),
}

/// The language of the user's source.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Scenario,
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

pub fn order_word(order: Order) -> &'static str {
    match order {
        Order::Weak | Order::Relaxed => "relaxed",
        Order::Acquire => "acquire",
        Order::Release => "release",
        Order::AcqRel => "acq_rel",
        Order::SeqCst => "seq_cst",
    }
}

/// The word for a scope, in a sentence.
pub fn scope_name(scope: Scope) -> &'static str {
    if scope == Scope::Cta { "CTA" } else { scope_word(scope, Language::Scenario) }
}

impl Remedy {
    pub fn name(&self) -> String {
        match self {
            Remedy::Wait(Queue::Matrix, _) => "a wait for the matrix products".into(),
            Remedy::Wait(..) => "a wait for the copies".into(),
            Remedy::TensorWait { for_stores: false } => {
                "a wait for the loads from tensor memory".into()
            }
            Remedy::TensorWait { .. } => "a wait for the stores to tensor memory".into(),
            Remedy::TensorRelease | Remedy::TensorAcquire => "a fence of tensor memory".into(),
            Remedy::DependencyWait => "a wait for the launch before".into(),
            Remedy::ProxyFence | Remedy::MapRelease | Remedy::MapAcquire => "a proxy fence".into(),
            Remedy::Fence(_, it) => format!("a {} fence", scope_name(*it)),
            Remedy::Barrier(Scope::Device) => "a grid barrier".into(),
            Remedy::Barrier(it) => format!("a {} barrier", scope_name(*it)),
            Remedy::Copy(..) => "one more of the kernel's own barriers".into(),
        }
    }

    /// Its place among others at one point: a wait ends copies, which a fence then covers, which a
    /// barrier then publishes, after which they are acquired.
    pub fn rank(&self) -> u32 {
        match self {
            Remedy::Wait(..) | Remedy::TensorWait { .. } | Remedy::DependencyWait => 1,
            Remedy::ProxyFence | Remedy::MapRelease | Remedy::TensorRelease => 2,
            Remedy::Fence(Order::Acquire, _) | Remedy::MapAcquire | Remedy::TensorAcquire => 5,
            Remedy::Fence(..) => 3,
            Remedy::Barrier(_) | Remedy::Copy(..) => 4,
        }
    }

    pub fn blocks(&self) -> bool {
        matches!(self, Remedy::Barrier(_) | Remedy::Copy(..) | Remedy::DependencyWait)
    }

    /// Its lines, if the language has it.
    pub fn in_input(&self, language: Language) -> Option<Vec<String>> {
        use Language::{Llvm, Ptx, Scenario};
        let word = |scope: &Scope| scope_word(*scope, language);
        let code: &str = match (language, self) {
            (_, Remedy::Copy(statements, _)) => return Some(statements.clone()),
            (Scenario, Remedy::Wait(Queue::Copy, 0)) => "wait_all()",
            (Scenario, Remedy::Wait(Queue::Copy, keep)) => &format!("wait_group({keep})"),
            (Scenario, Remedy::Wait(Queue::Bulk, keep)) => &format!("wait_group({keep}, bulk)"),
            (Scenario, Remedy::Wait(Queue::Matrix, keep)) => &format!("wait_group({keep}, matrix)"),
            (Scenario, Remedy::Wait(Queue::Warp, keep)) => &format!("waitcnt(vm={keep})"),
            (Scenario, Remedy::TensorWait { for_stores: false }) => "tmem_wait(loads)",
            (Scenario, Remedy::TensorWait { .. }) => "tmem_wait(stores)",
            (Scenario, Remedy::TensorRelease) => "fence tmem release",
            (Scenario, Remedy::TensorAcquire) => "fence tmem acquire",
            (Scenario, Remedy::DependencyWait) => "dependency_wait()",
            (Scenario, Remedy::ProxyFence) => "fence proxy",
            (Scenario, Remedy::MapRelease) => "fence tensormap release",
            (Scenario, Remedy::MapAcquire) => "fence tensormap acquire",
            (Scenario, Remedy::Fence(order, scope)) => {
                &format!("fence {} {}", order_word(*order), word(scope))
            }
            (Scenario | Llvm, Remedy::Barrier(Scope::Device)) => return None,
            (Scenario, Remedy::Barrier(scope)) => &format!("barrier {}", word(scope)),
            (Ptx, Remedy::Wait(Queue::Copy, 0)) => "cp.async.wait_all;",
            (Ptx, Remedy::Wait(Queue::Copy, keep)) => &format!("cp.async.wait_group {keep};"),
            (Ptx, Remedy::Wait(Queue::Bulk, keep)) => &format!("cp.async.bulk.wait_group {keep};"),
            (Ptx, Remedy::Wait(Queue::Matrix, keep)) => {
                &format!("wgmma.wait_group.sync.aligned {keep};")
            }
            (Ptx, Remedy::TensorWait { for_stores: false }) => "tcgen05.wait::ld.sync.aligned;",
            (Ptx, Remedy::TensorWait { .. }) => "tcgen05.wait::st.sync.aligned;",
            (Ptx, Remedy::TensorRelease) => "tcgen05.fence::before_thread_sync;",
            (Ptx, Remedy::TensorAcquire) => "tcgen05.fence::after_thread_sync;",
            (Ptx, Remedy::DependencyWait) => "griddepcontrol.wait;",
            (Ptx, Remedy::ProxyFence) => "fence.proxy.async;",
            (Ptx, Remedy::Fence(Order::SeqCst, scope)) => &format!("fence.sc.{};", word(scope)),
            (Ptx, Remedy::Fence(_, scope)) => &format!("fence.acq_rel.{};", word(scope)),
            (Ptx, Remedy::Barrier(Scope::Warp)) => "bar.warp.sync -1;",
            (Ptx, Remedy::Barrier(Scope::Cta)) => "bar.sync 0;",
            (Ptx, Remedy::Barrier(Scope::Cluster)) => {
                "barrier.cluster.arrive;\nbarrier.cluster.wait;"
            }
            (Ptx, Remedy::Barrier(Scope::Device)) => GRID_BARRIER,
            (Llvm, Remedy::Wait(Queue::Warp, keep)) => {
                &format!("call void asm sideeffect \"s_waitcnt vmcnt({keep})\", \"~{{memory}}\"()")
            }
            (Llvm, Remedy::Fence(order, Scope::System)) => &format!("fence {}", order_word(*order)),
            (Llvm, Remedy::Fence(order, scope)) => {
                &format!("fence syncscope(\"{}\") {}", word(scope), order_word(*order))
            }
            (Llvm, Remedy::Barrier(Scope::Warp)) => WAVE_BARRIER,
            (Llvm, Remedy::Barrier(Scope::Cta)) => WORKGROUP_BARRIER,
            _ => return None,
        };
        Some(code.lines().map(str::to_owned).collect())
    }

    /// A statement of a source with this text, if its language has one for it.
    pub fn in_source(&self, dialect: Dialect, text: &str) -> Option<String> {
        use Dialect::{Cuda, Hip, Scenario, Triton};
        let has_groups = || text.contains("cooperative_groups");
        let code: &str = match (dialect, self) {
            (_, Remedy::Copy(_, code)) => return code.clone(),
            (Scenario, _) => &self.in_input(Language::Scenario)?.concat(),
            (Triton, Remedy::Barrier(Scope::Cta)) => "tl.debug_barrier()",
            (Triton, _) => return None,
            (Cuda, Remedy::Barrier(Scope::Warp)) => "__syncwarp();",
            // The builtin alone orders no memory.
            (Hip, Remedy::Barrier(Scope::Warp)) => {
                "__builtin_amdgcn_fence(__ATOMIC_RELEASE, \"wavefront\"); __builtin_amdgcn_wave_barrier(); \
                 __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"wavefront\");"
            }
            (_, Remedy::Barrier(Scope::Cta)) => "__syncthreads();",
            (_, Remedy::Barrier(Scope::Cluster)) if has_groups() => {
                "cooperative_groups::this_cluster().sync();"
            }
            (_, Remedy::Barrier(Scope::Device)) => "cooperative_groups::this_grid().sync();",
            (Cuda, Remedy::Fence(_, Scope::Thread | Scope::Warp | Scope::Cta)) => {
                "__threadfence_block();"
            }
            (Cuda, Remedy::Fence(_, Scope::System)) => "__threadfence_system();",
            (Cuda, Remedy::Fence(..)) => "__threadfence();",
            (Hip, Remedy::Fence(order, scope)) => {
                let (order, scope) =
                    (order_word(*order).to_uppercase(), scope_word(*scope, Language::Llvm));
                &format!("__builtin_amdgcn_fence(__ATOMIC_{order}, \"{scope}\");")
            }
            (Hip, Remedy::Wait(_, keep)) => {
                &format!("asm volatile(\"s_waitcnt vmcnt({keep})\" ::: \"memory\");")
            }
            (Hip, _) => return None,
            (Cuda, _) => &format!(
                "asm volatile(\"{}\" ::: \"memory\");",
                self.in_input(Language::Ptx)?.join(" ")
            ),
        };
        Some(code.to_owned())
    }
}
