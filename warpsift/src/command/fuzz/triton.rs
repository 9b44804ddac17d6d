//! `warpsift fuzz --triton`, which the Python package carries out.

use std::os::unix::process::CommandExt;

use warpsift_ir::InputError;

/// Python's own status for a missing module is 1, which would read as a finding.
const START: &str = r#"
import sys
try:
    from warpsift.fuzz.command import main
except ImportError as error:
    print(f"error: {sys.executable} needs warpsift and Triton: {error}", file=sys.stderr)
    print("help: install them with `pip install '.[triton]'` in a checkout", file=sys.stderr)
    sys.exit(2)
sys.exit(main(sys.argv[1:]))
"#;

/// Replaces this process, and so returns only if it cannot.
pub fn hand_to_python() -> InputError {
    let words = std::env::args_os().skip_while(|word| word != "fuzz").skip(1);
    let error = crate::process::python().args(["-P", "-c", START]).args(words).exec();
    InputError::new(format!("cannot run Python: {error}"))
}
