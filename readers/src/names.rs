//! The names that people wrote, from the symbols that compilers made of them.

use cpp_demangle::{DemangleOptions, Symbol};

/// A longer name has its template arguments folded.
const MAX_UNFOLDED: usize = 64;

pub fn of_function(symbol: &str) -> String {
    match demangle(symbol) {
        Some(name) if name.len() > MAX_UNFOLDED => fold_templates(&name),
        Some(name) => name,
        None => symbol.to_owned(),
    }
}

/// Without the function or the namespaces that it lies in.
pub fn of_variable(symbol: &str) -> String {
    let path = demangle(symbol).map_or_else(|| symbol.to_owned(), |name| fold_templates(&name));
    path.rsplit("::").next().unwrap_or(symbol).to_owned()
}

/// With the types of its parameters.
pub fn signature(symbol: &str) -> Option<String> {
    Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?.demangle().ok()
}

fn demangle(symbol: &str) -> Option<String> {
    // Other symbols would be taken for types: `f` for `float`.
    let mangled = symbol.starts_with("_Z").then_some(symbol)?;
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(mangled).ok()?.demangle_with_options(&options).ok()
}

fn fold_templates(name: &str) -> String {
    let (mut folded, mut depth) = (String::new(), 0);
    for character in name.chars() {
        match (character, depth) {
            ('<', 0) => folded.push_str("<...>"),
            (_, 0) => folded.push(character),
            _ => {}
        }
        depth = (depth + i32::from(character == '<') - i32::from(character == '>')).max(0);
    }
    folded
}
