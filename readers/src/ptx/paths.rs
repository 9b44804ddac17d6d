//! The paths in `.file`, which compilers write with C's escapes.

use std::path::Path;

/// The text of a quoted string. A backslash that begins no escape stands for itself.
pub fn unquote(quoted: &str) -> String {
    let mut rest = &quoted.as_bytes()[1..quoted.len() - 1];
    let mut bytes = Vec::new();
    loop {
        let (byte, after) = match rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', b't', after @ ..] => (b'\t', after),
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] | [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

/// A path as nvcc writes it between the quotes.
pub fn escaped_path(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'\\' | b'"' => format!("\\{}", byte as char),
        b'\t' => "\\t".to_owned(),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(escape).collect()
}
