//! No bytes make the reader of a fatbin, a cubin or a NumPy file panic or hang.

use std::io::Write;
use std::os::fd::AsRawFd;

use warpsift::launch::npy::Array;

const NUMPY_MAGIC: &[u8] = b"\x93NUMPY";
/// No code is too new for it.
const CAPABILITY: u32 = 120;

/// Returns whether the bytes gave PTX or an array.
pub fn reader_survives(bytes: &[u8]) -> bool {
    if bytes.starts_with(NUMPY_MAGIC) {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(bytes).expect("room for a temporary file");
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        return Array::open(path.as_ref()).and_then(Array::read).is_ok();
    }
    let elsewhere = |_, _| unreachable!("an image holds all its bytes");
    warpsift_cuda::image(bytes.to_vec())
        .and_then(|unit| unit.extract(&elsewhere, CAPABILITY, "fuzzed.ptx", ""))
        .is_ok()
}
