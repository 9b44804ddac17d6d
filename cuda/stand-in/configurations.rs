//! What a compiler's own code passes from `<<<>>>` to a kernel's stub.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

thread_local! {
    /// Never dropped, since a static object's destructor may still launch.
    static CONFIGURATIONS: RefCell<ManuallyDrop<Vec<Configuration>>> = RefCell::default();
}

#[repr(C)]
struct Dim3([u32; 3]);

/// What stands between `<<<` and `>>>`.
type Configuration = (Dim3, Dim3, usize, u64);

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared: usize,
    stream: u64,
) -> c_int {
    CONFIGURATIONS.with_borrow_mut(|stack| stack.push((grid, block, shared, stream)));
    0
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: &mut Dim3,
    block: &mut Dim3,
    shared: &mut usize,
    stream: &mut u64,
) -> c_int {
    const MISSING_CONFIGURATION: c_int = 52;
    let Some(top) = CONFIGURATIONS.with_borrow_mut(|stack| stack.pop()) else {
        return MISSING_CONFIGURATION;
    };
    (*grid, *block, *shared, *stream) = top;
    0
}

#[unsafe(no_mangle)]
extern "C" fn __hipPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared: usize,
    stream: u64,
) -> c_int {
    __cudaPushCallConfiguration(grid, block, shared, stream)
}

#[unsafe(no_mangle)]
extern "C" fn __hipPopCallConfiguration(
    grid: &mut Dim3,
    block: &mut Dim3,
    shared: &mut usize,
    stream: &mut u64,
) -> c_int {
    __cudaPopCallConfiguration(grid, block, shared, stream)
}
