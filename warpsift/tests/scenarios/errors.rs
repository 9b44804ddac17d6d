//! Bad scenarios get an error at the right words, and never a panic or a hang.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift::ir::InputError;

use crate::read;

fn error_in(body: &str) -> InputError {
    let text = format!(
        "option mode = fast | slow\nglobal cells: i32[4]\nkernel k block 32 {{\n\
         shared full: mbarrier\n{body}\n}}"
    );
    read(&text, &[]).expect_err(body)
}

#[test]
fn a_mistake_is_underlined_and_a_remedy_suggested() {
    let mistakes = [
        ("cels[0] = 1", "cels", "`cells`"),
        ("barier cta", "barier", "`barrier`"),
        ("barrier clutser", "barrier clutser", "`cluster`"),
        ("fence relaese", "relaese", "`release`"),
        ("barrier cta cuont=64", "cuont", "`count`"),
        ("if mode == fats { exit }", "fats", "`fast`"),
        ("atomic_ad(cells[0], 1)", "atomic_ad", "`atomic_add`"),
        ("__syncthreads()", "__syncthreads", "`barrier cta`"),
        ("cells[threadIdx.x] = 1", "threadIdx.x", "`tid`"),
        ("shared s: f33", "f33", "`f32`"),
        ("let x = load(cells[0], release)", "release", "acquire"),
        ("let x = 0; x += 1.5", "1.5", "`i32(…)`"),
        ("let x = load(cells[tid..tid + 2])", "tid", "..+"),
        ("for i in 0..2 { i = 1 }", "i", "`let`"),
        ("cells[0]", "cells[0]", "assert"),
    ];
    for (body, underlined, remedy) in mistakes {
        let error = error_in(body);
        let at = error.at.as_ref().unwrap();
        assert_eq!(&at.text[at.span.clone()], underlined, "{error}");
        assert!(error.help.as_ref().is_some_and(|help| help.contains(remedy)), "{error:?}");
    }
}

#[test]
fn what_the_machine_could_not_run_is_refused_on_its_line() {
    let mistakes = [
        ("let x = load(cells[0..3])", "not 12"),
        ("wait(cells[0], 0)", "an mbarrier"),
        ("wait(full@1, 0)", "of this CTA"),
        ("let x = full", "numbers"),
        ("copy_bulk(view(full, i32), cells[0])", "mbarrier="),
        ("copy_async(cells[0], cells[1])", "shared memory"),
        ("barrier warp arrive", "no halves"),
        ("cells[1 / 0] = 1", "divides by zero"),
        ("cells[1 << 40] = 1", "2 GiB"),
        ("break", "not inside a loop"),
        ("wait_group(tid)", "constant"),
    ];
    for (body, words) in
        mistakes.into_iter().map(|(body, words)| (format!("{body}; assert full == 0"), words))
    {
        let error = error_in(&body).to_string();
        assert!(error.starts_with("test.sift:5:") && error.contains(words), "{body}: {error}");
    }
}

#[test]
fn each_stated_limit_is_an_error() {
    let in_kernel = |body: String| format!("kernel k block 1 {{ {body} }}");
    let doubling: String =
        (1..40).map(|n| format!("fn f{n}() {{ f{0}(); f{0}() }}\n", n - 1)).collect();
    let options: String = (0..13).map(|n| format!("option o{n} = 0 | 1\n")).collect();
    let excesses = [
        (in_kernel(format!("let x = {}", "(".repeat(100_000))), "200 deep"),
        (in_kernel(format!("let x = 1{}", " + 1".repeat(100_000))), "200 deep"),
        (in_kernel("if tid == 0 {".repeat(100_000)), "200 deep"),
        (in_kernel("f()".into()) + "\nfn f() { f() }", "200 deep"),
        (format!("fn f0() {{}}\n{doubling}{}", in_kernel("f39()".into())), "2000000 steps"),
        (options + &in_kernel(String::new()), "4096 cases"),
        ("for i in 0..5000 { kernel k block 1 {} }".into(), "1024 launches"),
        ("global x: i32[65536][65536]".into(), "64 MiB"),
        (" ".repeat(5 << 20), "4 MiB"),
    ];
    for (text, limit) in excesses {
        let error = read(&text, &[]).expect_err(limit);
        assert!(error.message.contains(limit) && error.at.is_some(), "{limit}: {error}");
    }
}

#[test]
fn a_library_scenario_with_words_swapped_lowers_or_gets_a_located_error() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let (mut lowered, mut refused) = (0, 0);
    for entry in warpsift_scenarios::all() {
        let code: Vec<&str> = entry
            .text
            .lines()
            .filter(|line| !line.starts_with("//") && !line.starts_with("case"))
            .collect();
        let code = code.join("\n");
        let words: Vec<&str> =
            code.split_inclusive([' ', '\n', '(', '[', ')', ']']).filter(|w| *w != " ").collect();
        for _ in 0..40 {
            let (mut changed, mut pick) =
                (words.clone(), || random.next_u32() as usize % words.len());
            changed[pick()] = words[pick()];
            match read(&(changed.join(" ") + "\ncase \"one\""), &[]) {
                Ok(_) => lowered += 1,
                Err(error) => {
                    assert!(error.at.is_some(), "{error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(lowered > 20 && refused > 20, "{lowered} lowered, {refused} refused");
}
