//! Damaged input gives a located error or a program, and never a panic.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift_readers::Input;

use crate::{all_ops, read_input};

const FORMS: &str = include_str!("forms.ptx");

/// Whether it is refused.
fn is_refused_at_a_place(text: &str) -> bool {
    let input = Input::new("forms.ptx", text);
    let target = warpsift_models::targets::named("sm_90a").unwrap();
    let Err(error) = warpsift_readers::ptx::read(&input, &target) else { return false };
    let at = error.at.unwrap_or_else(|| panic!("`{}` has no place in:\n{text}", error.message));
    assert!(text.get(at.span).is_some());
    true
}

#[test]
fn a_file_cut_short_inside_a_kernel_is_refused() {
    let kernel = FORMS.find(".entry").unwrap()..FORMS.find("\n.section").unwrap();
    for length in (0..FORMS.len()).step_by(3) {
        assert!(is_refused_at_a_place(&FORMS[..length]) || !kernel.contains(&length), "{length}");
    }
    assert!(!is_refused_at_a_place(FORMS));
}

#[test]
fn damaged_tokens_never_panic() {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let characters: Vec<char> = FORMS.chars().collect();
    let groups = characters.chunk_by(|&a, &b| is_word(a) && is_word(b));
    let tokens: Vec<String> = groups.map(|group| group.iter().collect()).collect();
    let odd = ["", "0", "-1", "4294967296", "0x7fffffffffffffff", "é", "_", "{}", "[]", "v8", "\""];
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let rounds = std::env::var("WARPSIFT_DAMAGE_ROUNDS").map_or(600, |text| text.parse().unwrap());
    let mut refused = 0;
    for _ in 0..rounds {
        let mut damaged: Vec<&str> = tokens.iter().map(String::as_str).collect();
        let at = below(tokens.len());
        damaged[at] =
            if below(3) == 0 { odd[below(odd.len())] } else { &tokens[below(tokens.len())] };
        refused += usize::from(is_refused_at_a_place(&damaged.concat()));
    }
    assert!((rounds / 2..rounds).contains(&refused));
}

#[test]
fn line_ends_tabs_and_a_byte_order_mark_change_nothing() {
    let ops = |text: &str| {
        let program = read_input(&Input::new("forms.ptx", text)).unwrap();
        all_ops(&program).cloned().collect::<Vec<_>>()
    };
    let varied = format!("\u{feff}/* é }} */{}", FORMS.replace('\n', "\r\n").replace(' ', "\t"));
    assert_eq!(ops(&varied), ops(FORMS));
}

#[test]
fn deep_nesting_is_refused() {
    for (open, close) in [("{", "}"), ("mov.b32 r0, (", ");"), ("mov.b32 r0, -", "1;")] {
        let (start, bracket) = open.split_at(open.len() - 1);
        let closing = if close == "}" { close.repeat(50_000) } else { close.to_owned() };
        let error = crate::kernel(&format!("{start}{}{closing}", bracket.repeat(50_000)));
        assert!(error.unwrap_err().message.contains("nests more than"));
    }
}
