//! The audit, the repair and the mutation of barriers, and the fuzzing of a pass and of the readers.

mod audit;
mod commands;
mod mutants;
mod passes;
mod readers;
mod repair;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift::{Case, Input, Loader};

fn cases(path: &str, text: &str) -> Vec<Case> {
    Loader::default().load_text(&Input::new(path, text)).unwrap()
}

fn scenario(text: &str) -> Case {
    cases("test.sift", text).remove(0)
}

/// The first case of a built-in scenario that has these options.
fn library_case(name: &str, settings: &str) -> Case {
    let setting = |pair: &str| pair.split_once('=').map(|(key, value)| (key.into(), value.into()));
    let settings = settings.split(", ").filter_map(setting).collect();
    Loader { settings, ..Loader::default() }.load(name).unwrap().remove(0)
}

fn random_bytes(seed: u64) -> [u8; 256] {
    let mut bytes = [0; 256];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// Two waves swap values through LDS, with `BETWEEN` in the middle.
const LLVM_SWAP: &str = r#"target triple = "amdgcn-amd-amdhsa"
@cells = internal addrspace(3) global [256 x i32] poison, align 4
define amdgpu_kernel void @swap(ptr addrspace(1) %out) #0 {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %own = getelementptr i32, ptr addrspace(3) @cells, i32 %tid
  store i32 %tid, ptr addrspace(3) %own, align 4
BETWEEN
  %peer = xor i32 %tid, 64
  %other = getelementptr i32, ptr addrspace(3) @cells, i32 %peer
  %value = load i32, ptr addrspace(3) %other, align 4
  %row = mul i32 %group, 256
  %index = add i32 %row, %tid
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %index
  store i32 %value, ptr addrspace(1) %to, align 4
  ret void
}
declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workgroup.id.x()
attributes #0 = { "target-cpu"="gfx942" }
"#;
